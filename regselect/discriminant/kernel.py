"""The kernel discriminant: ridge on features whose inner products are the kernel."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from regselect._cached import cached_property
from regselect._checks import check_between, check_choice, check_count
from regselect._threads import interruptible
from regselect._typing import Array, Labelled, Matrix, dense
from regselect.design.layout import Intercept
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows
from regselect.design.schema import Schema
from regselect.discriminant.base import DiscriminantModel
from regselect.discriminant.results import DiscriminantResults
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.solvers.linalg import solve_upper
from regselect.solvers.problem import Dataset, standardized

#: The kernel matrix of this many rows takes 800 MB.
MAX_ROWS = 10_000
_ROWS_AT_ONCE = 2000


@dataclass(frozen=True)
class Kernel:
    """An inner product of standardized rows."""

    name: str
    gamma: float
    degree: int
    centre: Array
    inverse_scale: Array  # zero for a constant column

    @classmethod
    def of(cls, model: Model, name: str, gamma: float | None, degree: int) -> "Kernel":
        check_choice("kernel", name, ("rbf", "poly"))
        check_count("degree", degree, 1)
        if (rows := model.dataset.exog.rows) > MAX_ROWS:
            raise ValueError(
                f"A kernel discriminant takes at most {MAX_ROWS:,} rows, and there are {rows:,}. "
                "Fit it to a sample of them."
            )
        problem = standardized(replace(model.dataset, exog=model.dataset.exog.dense()))
        varies = problem.norm[1:] > 0
        gamma = 1 / max(varies.sum(), 1) if gamma is None else gamma
        check_between("gamma", gamma, 1e-12, 1e12)
        return cls(name, float(gamma), int(degree), problem.centre, varies / problem.scale)

    def __call__(self, left: Matrix, right: Matrix) -> Array:
        left, right = ((dense(rows) - self.centre) * self.inverse_scale for rows in (left, right))
        values = left @ right.T
        if self.name == "poly":
            values *= self.gamma
            values += 1
            with np.errstate(over="ignore"):
                return np.power(values, self.degree, out=values)
        values -= (left**2).sum(axis=1)[:, None] / 2
        values -= (right**2).sum(axis=1) / 2
        values *= 2 * self.gamma
        return np.exp(np.minimum(values, 0, out=values), out=values)

    def __str__(self) -> str:
        shape = f"poly {self.degree}" if self.name == "poly" else self.name
        return f"{shape}, gamma {self.gamma:.3g}"


class FeatureMap:
    """The pivoted Cholesky factor of a model's kernel matrix, which has a row for each row."""

    def __init__(self, model: Model, kernel: Kernel) -> None:
        self.model, self.kernel = model, kernel
        gram = kernel(model.dataset.exog.values, model.dataset.exog.values)
        if not np.isfinite(gram.diagonal()).all():
            raise ValueError("The kernel overflows. Use a smaller gamma or degree.")
        factor, order, rank, _ = interruptible(
            lambda: lapack.dpstrf(gram.T, lower=True, overwrite_a=True), gram.size
        )
        self.pivots = order[:rank] - 1
        self.features = np.tril(factor[:, :rank])[np.argsort(order)]

    def parts(self) -> tuple[Schema, Dataset, Rows]:
        """Those of the model that has the features as its columns."""
        model, names = self.model, [f"feature {k}" for k in range(len(self.pivots))]
        schema = replace(model.schema, names=names, term_names=names, term_of=np.arange(len(names)))
        dataset = replace(model.dataset, exog=Predictors(self.features))
        return replace(schema, intercept=Intercept("Intercept")), dataset, model.rows

    def results(self, fit: Results) -> Results:
        """A fit of the features, expressed as a weight on the kernel of each training row."""
        model, found, coef = self.model, fit.selection, fit.estimate.coef
        weights = np.zeros((len(self.features), coef.shape[1]))
        weights[self.pivots] = solve_upper(self.features[self.pivots].T, coef[1:])
        found.path, found.model, found.facts["Kernel"] = None, None, str(self.kernel)
        found.notes.append(
            "The likelihood is that of the kernel's features. Compare this fit with others by "
            "held-out error, not by AIC or BIC."
        )
        return KernelResults(
            KernelRFDA.assemble(model.schema, model.dataset, model.rows),
            replace(fit.estimate, coef=np.vstack([coef[0], weights])),
            fit.covariance,
            replace(fit.context, labels=model.exog_names, terms=model.schema.term_names),
            found,
            fit.training | {"kernel": self.kernel},
        )


class KernelResults(DiscriminantResults):
    """A kernel discriminant. ``params`` has the intercept and a weight for each training row."""

    @cached_property
    def _columns(self) -> Array:
        return np.arange(len(self.model.schema.names))

    @property
    def kernel(self) -> Kernel:
        return self.training["kernel"]

    @property
    def params(self) -> Labelled:
        return self._by_axis(self._canonical, ["Intercept", *self.model.rows.index])

    @property
    def params_full(self) -> Labelled:
        raise AttributeError("A kernel discriminant has no coefficients for the columns.")

    def _linear(self, exog: Predictors) -> Array:
        coef, eta = self.estimate.coef, np.empty((exog.rows, self.family.outputs))
        for start in range(0, len(eta), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            products = self.kernel(exog.values[rows], self.model.dataset.exog.values)
            eta[rows] = products @ coef[1:] + coef[0]
        return eta.T

    def _coefficient_tables(self) -> dict[str, pd.DataFrame]:
        return {}

    def remove_data(self) -> None:
        """Raise an error, because the training rows are part of the classifier."""
        raise ValueError(
            "A kernel discriminant predicts from its training rows, so they cannot be removed."
        )


class KernelRFDA(DiscriminantModel):
    """The model that the results of ``RFDA.fit(kernel=...)`` hold, and that their files name."""

    results_class = KernelResults

    def results_of(self, selection: Selection) -> Results:
        raise ValueError("This model only describes a kernel fit. Fit an RFDA model instead.")
