"""What the discriminant models share."""

from typing import Any, ClassVar

import numpy as np

from regselect._typing import Array, Data, Matrix
from regselect.design.sample import Sample
from regselect.design.schema import Schema
from regselect.discriminant.results import DiscriminantResults
from regselect.discriminant.wilks import LogWilks
from regselect.families.base import Family
from regselect.families.discriminant import Discriminant
from regselect.models.base import Model
from regselect.results.results import Results
from regselect.results.selection import Selection
from regselect.selection.folds import read_cv
from regselect.selection.penalized_cv import PenalizedCV
from regselect.selection.scoring import check_scoring
from regselect.solvers.estimate import null_loglike
from regselect.solvers.problem import standardized


class DiscriminantModel(Model):
    """Least squares on coded classes, followed by LDA on the fitted scores."""

    arguments: ClassVar[tuple[str, ...]] = ("freq_weights", "prob_weights", "groups")
    results_class = DiscriminantResults

    def _family(self, priors: Data = None) -> Family:
        return Discriminant(priors=priors)

    def _observe(self, family: Family, schema: Schema, exog: Matrix, sample: Sample) -> None:
        if not schema.intercept:
            kind = type(self).__name__
            raise ValueError(f"{kind} needs an intercept, because it compares class means.")
        super()._observe(family, schema, exog, sample)

    def _log_wilks(self, params: Data) -> LogWilks:
        obs, shape = self.dataset.obs, (len(self.exog_names), self.family.outputs)
        if np.size(params) != np.prod(shape):
            raise ValueError(f"params has {np.size(params)} values, but needs the shape {shape}.")
        values = np.asarray(params, dtype=float).reshape(shape, order="F")
        return LogWilks(self.exog, self.family.outcome(obs), obs.weights, values)

    def loglike(self, params: Data) -> float:
        """The log-likelihood when the classes differ only along these canonical coefficients.

        It does not depend on their scale, and so at a shrunken fit it exceeds ``llf``.
        """
        return null_loglike(self.dataset, True)[0] - self.nobs / 2 * self._log_wilks(params).value()

    def score(self, params: Data) -> Array:
        """The gradient of `loglike`."""
        return -self.nobs / 2 * self._log_wilks(params).gradient()

    def hessian(self, params: Data) -> Array:
        """The Hessian of `loglike`."""
        return -self.nobs / 2 * self._log_wilks(params).hessian()

    def results_of(self, selection: Selection) -> Results:
        if not selection.shrunken:
            self._check_within_rank(selection.columns)
        if selection.picture == "coefficients":
            selection.picture = "scores"
        return super().results_of(selection)

    def _check_within_rank(self, columns: Array) -> None:
        """Refuse more independent columns than the rows can vary in within their classes."""
        rows, classes = self.dataset.exog.rows, len(self.family.classes)
        if len(columns) <= rows - classes:
            return
        problem = standardized(self.dataset.select(columns))
        if np.linalg.matrix_rank(problem.dense(np.arange(problem.width))) - 1 > rows - classes:
            raise ValueError(
                f"With {len(columns)} columns, and {rows} rows in {classes} classes, the "
                "within-class covariance is singular. Use RFDA, RRDA, LaDA or ENDA, with an "
                "alpha above zero."
            )

    def _fit_penalized(self, alpha: Data, cv: Data, scoring: Data, **options: Any) -> Results:
        """The fit at ``alpha``, or at the one that cross-validation chooses."""
        if alpha is None:
            results = PenalizedCV(cv=cv, scoring=scoring, **options).fit(self)
            results.selection.picture = "scores"
            return results
        read_cv(cv)
        check_scoring(scoring)
        if unused := [name for name in ("alphas", "rule") if name in options]:
            raise ValueError(f"{unused[0]} is for choosing alpha, so it cannot be given with it.")
        if np.all(np.asarray(alpha) == 0):
            self._check_within_rank(np.arange(len(self.schema.names)))
        return self.fit_regularized(alpha=alpha, **options)
