"""The results of a linear mixed model."""

from typing import Any, Self

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Labelled, dense
from regselect.design import frames
from regselect.design.random import RandomColumns, argument_of, encode
from regselect.families.mixed import Mixed
from regselect.results.context import Context
from regselect.results.display.tables import Table, frame_table
from regselect.results.inference import covariance
from regselect.results.inference.evidence import Evidence
from regselect.results.inference.satterthwaite import MixedTests, Satterthwaite
from regselect.results.interop.bridge import refit_mixed
from regselect.results.prediction import Prediction
from regselect.results.results import Results
from regselect.results.selection import ModelLike, Selection
from regselect.solvers.estimate import profiled
from regselect.solvers.factored import quadratic_forms
from regselect.solvers.linalg import triangle


class MixedResults(Results):
    """`Results` with the variances and the predicted effects of the groups.

    As in statsmodels, an unpenalized fit's ``params`` end with the covariances of the random
    effects over ``scale``, which is the residual variance.
    """

    family: Mixed
    term_tests = MixedTests
    _extras_apart = True

    @property
    def reml(self) -> bool:
        """Whether the estimates and ``llf`` are those of restricted maximum likelihood."""
        return self.family.reml

    @property
    def llf_ml(self) -> float:
        return float(self.training.get("llf_ml", self.llf))

    @classmethod
    def by_reml(cls, model: ModelLike) -> Self:
        """All of a model's columns, fitted by REML."""
        dataset, n = model.dataset, model.dataset.obs.nobs
        selection = Selection(model, np.arange(len(model.schema.names)), "")
        fit = MixedTests.fit_for_tests(dataset)
        fitted = np.setdiff1d(np.arange(len(fit.coef)), fit.aliased)
        volume = np.log(abs(triangle(np.asarray(fit.root)[fitted]).diagonal())).sum()
        spread = (n - len(fitted)) * np.log(2 * np.pi * fit.scale) - n * np.log(2 * np.pi / n)
        fit.llf = fit.family.saturated(dataset.obs) + volume - (spread - len(fitted)) / 2
        if not fit.converged:
            selection.warn("The variances did not converge.")
        columns = dataset.exog.suited().design(dataset.intercept)[:, fitted].T
        errors = covariance.covariance(dataset, fit, None, {}, False)
        context, own = Context.of(model, fit.spans_constant), profiled(dataset, columns)[0]
        evidence = Evidence(len(model.candidates.schema.names))
        return cls(model, fit, errors, context, selection, {"llf_ml": own}, evidence)

    def with_covariance(self, cov_type: str | None, cov_kwds: dict[str, Any] | None = None) -> Self:
        if cov_kwds or cov_type not in (None, "nonrobust"):
            raise ValueError(
                "A mixed model's errors are its own, and allow for its groups. For errors that "
                "do not rest on its variances, use OLS with groups."
            )
        return self

    def _errors_and_df(self, places: Array) -> tuple[Array, Array | float]:
        """REML's errors, with Satterthwaite's degrees of freedom."""
        fit = self if self.reml else self.by_reml(self.model)
        spread = Satterthwaite(self.model.dataset, fit.estimate)
        df = np.full(len(self.layout.index), np.nan)
        df[spread.fitted] = spread.df(np.eye(len(spread.fitted)))
        return fit._wald.errors[places], self.layout.to_user(df, 0)[places]

    # Estimates

    @property
    def fe_params(self) -> pd.Series:
        """The fixed effects."""
        return self.params.iloc[: len(self.layout.labels)]

    @property
    def bse_fe(self) -> pd.Series:
        """The standard errors of the fixed effects."""
        return self.bse.iloc[: len(self.layout.labels)]

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance of a group's random effects."""
        names = list(self.family.effects)
        return pd.DataFrame(self.family.relative_covariance * self.scale, names, names)

    @property
    def random_effects(self) -> dict[Any, pd.Series]:
        """By group, the expected effects given its rows."""
        groups, names = self._groups, pd.Index(self.family.effects)
        effects = groups["effects"] @ self.family.basis.T
        labels = self.family.levels[groups["codes"]]
        return {label: pd.Series(own, names) for label, own in zip(labels, effects)}

    @property
    def _groups(self) -> dict[str, Array]:
        """By group: its effects, their covariance, and how they fall as the coefficients rise."""
        if "groups" not in self.training:
            obs, psi, rows = self.model.dataset.obs, self.family.psi, self._new_rows(None)
            found = {"codes": np.unique(obs.sampling.groups[0])}
            found["effects"] = obs.blocks.predicted(psi, obs.net - self._linear(rows.exog))[..., 0]
            if not self.shrunken:
                columns = rows.exog.suited().design(self.model.dataset.intercept).T
                found["slopes"] = obs.blocks.predicted(psi, columns)
                found["uncertainty"] = obs.blocks.uncertainty(psi)
            self.training["groups"] = found
        return self.training["groups"]

    def settle(self) -> None:
        super().settle()
        _ = self._groups

    def for_prediction(self) -> Self:
        _ = self._groups
        return super().for_prediction()

    # Prediction

    def _places(self, exog: Data, groups: Data, length: int) -> Array:
        """Each row's place among the fitted groups, or -1."""
        schema = self.model.schema
        if exog is None:
            return self.model.dataset.obs.blocks.groups
        exog = self._as_rows(exog)
        named = frames.is_frame(exog) and schema.arguments["groups"] in frames.as_frame(exog)
        if groups is None and not named:
            return np.full(length, -1)
        labels = frames.tidy(schema.argument_for("groups", exog, groups, length)).astype(object)
        return self.family.levels[self._groups["codes"]].get_indexer(pd.Index(labels))

    def _random_columns(self, exog: Data, exog_re: Data, length: int) -> Array:
        family, schema = self.family, self.model.schema
        if exog is None:
            return self.model.dataset.obs.extra["random"]
        exog = self._as_rows(exog)
        if exog_re is not None:
            given = RandomColumns.of_matrix(exog_re).columns
            if len(given) != len(family.effects):
                raise ValueError(f"exog_re needs {len(family.effects)} columns, not {len(given)}.")
            names = family.effects if given.keys() == set(family.effects) else given
            own = [schema.argument_for("exog_re", exog, given[name], length) for name in names]
            return np.column_stack([frames.as_numbers(z, "exog_re") for z in own]) @ family.basis
        if family.design:
            return encode(family.design, exog) @ family.basis
        if argument_of(family.effects[0]) in schema.arguments:
            raise ValueError(
                "The random effects' columns of the new rows are missing: pass exog_re=."
            )
        return np.ones((length, 1)) @ family.basis

    def _random_part(
        self, exog: Data, groups: Data, exog_re: Data, length: int
    ) -> tuple[Array, Array, Array]:
        """Which rows have a known group; its place for each of those; and their columns."""
        if exog is None and not (groups is None and exog_re is None):
            raise ValueError("groups and exog_re belong to new rows. Pass those rows too.")
        places = self._places(exog, groups, length)
        if not (known := places >= 0).any():
            return known, places[known], np.empty((0, len(self.family.effects)))
        return known, places[known], self._random_columns(exog, exog_re, length)[known]

    def predict(
        self,
        exog: Data = None,
        which: str = "mean",
        *,
        offset: Data = None,
        exposure: Data = None,
        groups: Data = None,
        exog_re: Data = None,
    ) -> Labelled | Array:
        """Predict with a known group's effects, and without them for a new or unnamed group.

        Parameters
        ----------
        exog, which, offset
            As in `Results.predict`.
        groups, exog_re : array_like, optional
            For the new rows. By default they are read from the columns that training used.
        """
        means = super().predict(exog, which, offset=offset, exposure=exposure)
        if frames.is_dask(exog):
            if groups is not None or exog_re is not None:
                raise ValueError("On a Dask frame, groups and effects are read from its columns.")
            return means
        known, places, columns = self._random_part(exog, groups, exog_re, len(means))
        shift = np.zeros(len(means))
        shift[known] = (columns * self._groups["effects"][places]).sum(axis=1)
        return means + shift

    def get_prediction(
        self,
        exog: Data = None,
        *,
        offset: Data = None,
        exposure: Data = None,
        var_weights: Data = None,
        groups: Data = None,
        exog_re: Data = None,
    ) -> Prediction:
        """`predict`'s means, with errors that take the variances as known.

        A known group's mean also has the error of its effects. For a new group the mean is the
        population's, and the interval for an observation includes the variance between groups.
        """
        plain = super().get_prediction(
            exog, offset=offset, exposure=exposure, var_weights=var_weights
        )
        means, own = plain.predicted_mean.copy(), self._groups
        known, places, columns = self._random_part(exog, groups, exog_re, len(means))
        means[known] += (columns * own["effects"][places]).sum(axis=1)
        fixed = dense(self._new_rows(exog, offset).exog.design(self.model.dataset.intercept))
        fixed = fixed.copy()  # It may be the user's own matrix.
        fixed[known] -= np.einsum("ia,iaj->ij", columns, own["slopes"][places])
        variances = quadratic_forms(fixed, self._need_covariance().matrix)
        left = np.einsum("ia,iab,ib->i", columns, own["uncertainty"][places], columns)
        variances[known] += self.scale * left
        errors = np.sqrt(np.maximum(variances, 0))

        def precision() -> Array:
            z = self._random_columns(exog, exog_re, len(means))
            return 1 / (1 / plain.precision() + ~known * ((z @ self.family.psi) * z).sum(axis=1))

        return Prediction.unlinked(
            means, errors, self.family, scale=self.scale, index=plain.index, precision=precision
        )

    @with_serial_blas
    def to_statsmodels(self) -> Any:
        """statsmodels' ``MixedLMResults``, refitted from these estimates."""
        self._need_data()
        if self.shrunken:
            raise ValueError("A shrunken fit has no counterpart in statsmodels. Pass refit=True.")
        return refit_mixed(self.model, self.estimate)

    # Output

    def _fit_facts(self) -> dict[str, object]:
        method = {"Method": "REML" if self.reml else "ML", "Log-Likelihood": self.llf}
        plain = {"ML Log-Lik.": self.llf_ml} if self.reml else {}
        return {"No. Groups": str(len(self._groups["codes"])), **method, **plain}

    def _tables(self, alpha: float) -> list[Table]:
        cov, grouping = self.cov_re.to_numpy(), self.model.schema.arguments["groups"] or "Group"
        names = ["Intercept" if name == grouping else name for name in self.family.effects]
        variances = np.append(np.maximum(cov.diagonal(), 0), self.scale)
        table = pd.DataFrame(
            {"variance": variances, "std dev": variances**0.5}, [*names, "Residual"]
        )
        with np.errstate(invalid="ignore", divide="ignore"):
            correlations = cov / np.sqrt(np.outer(variances, variances))[:-1, :-1]
        for j, name in enumerate(names[:-1]):
            below = np.where(np.arange(len(names)) > j, correlations[j], np.nan)
            table[f"corr {name}"] = np.append(below, np.nan)
        return [*super()._tables(alpha), frame_table(table.rename_axis(grouping), "Random effects")]

    def _notes(self) -> list[str]:
        said = ["AIC and BIC are those of the fit by maximum likelihood."] if self.reml else []
        if not (self.shrunken or self.tests_withheld):
            said.append("The z tests take the variances as known. Those of anova() do not.")
        return said + super()._notes()
