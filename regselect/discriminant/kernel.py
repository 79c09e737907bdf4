"""The kernel discriminant: ridge on features whose inner products are the kernel."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import lapack

from regselect._cached import cached_property
from regselect._checks import check_between, check_choice, check_count
from regselect._threads import interruptible
from regselect._typing import Array, Matrix, dense
from regselect.design.design import Design, Intercept
from regselect.discriminant.base import DiscriminantModel
from regselect.discriminant.results import DiscriminantResults
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.solvers.linalg import solve_upper
from regselect.solvers.problem import standardized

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
        if (rows := model.design.exog.shape[0]) > MAX_ROWS:
            raise ValueError(
                f"A kernel discriminant takes at most {MAX_ROWS:,} rows, and there are {rows:,}. "
                "Fit it to a sample of them."
            )
        problem = standardized(replace(model.dataset, exog=dense(model.design.exog)))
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
        gram = kernel(model.design.exog, model.design.exog)
        if not np.isfinite(gram.diagonal()).all():
            raise ValueError("The kernel overflows. Use a smaller gamma or degree.")
        factor, order, rank, _ = interruptible(
            lambda: lapack.dpstrf(gram.T, lower=True, overwrite_a=True), gram.size
        )
        self.pivots = order[:rank] - 1
        self.features = np.tril(factor[:, :rank])[np.argsort(order)]

    def design(self) -> Design:
        """The features as columns, on the model's rows."""
        names = [f"feature {k}" for k in range(len(self.pivots))]
        return replace(
            self.model.design,
            exog=self.features,
            names=names,
            term_names=names,
            term_of=np.arange(len(names)),
            intercept=Intercept("Intercept"),
        )

    def results(self, fit: Results) -> Results:
        """A fit of the features, expressed as a weight on the kernel of each training row."""
        model, report, coef = self.model, fit.report, fit.estimate.coef
        weights = np.zeros((len(self.features), coef.shape[1]))
        weights[self.pivots] = solve_upper(self.features[self.pivots].T, coef[1:])
        report.attributes.pop("path", None)
        report.attributes["kernel"], report.facts["Kernel"] = self.kernel, str(self.kernel)
        report.notes.append(
            "The likelihood is that of the kernel's features. Compare this fit with others by "
            "held-out error, not by AIC or BIC."
        )
        return KernelResults(
            KernelRFDA.assemble(model.design, model.family, model.dataset.obs),
            replace(fit.estimate, coef=np.vstack([coef[0], weights])),
            replace(fit.context, labels=model.design.labels, terms=model.design.term_names),
            report,
        )


class KernelResults(DiscriminantResults):
    """A kernel discriminant. ``params`` has the intercept and a weight for each training row."""

    @cached_property
    def _columns(self) -> Array:
        return np.arange(len(self.design.names))

    @cached_property
    def _coefficients(self) -> pd.Series | pd.DataFrame:
        return self._by_axis(self._canonical, ["Intercept", *self.design.rows.index])

    @property
    def params_full(self) -> Any:
        raise AttributeError("A kernel discriminant has no coefficients for the columns.")

    def _linear(self, matrix: Matrix) -> Array:
        coef, eta = self.estimate.coef, np.empty((matrix.shape[0], self.family.outputs))
        for start in range(0, len(eta), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            eta[rows] = self.kernel(matrix[rows], self.design.exog) @ coef[1:] + coef[0]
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

    def results(self, fitted: Model, estimate: Any, report: Any) -> Results:
        raise ValueError("This model only describes a kernel fit. Fit an RFDA model instead.")
