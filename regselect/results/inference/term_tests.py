"""Type II tests: each term against the model that lacks it and the interactions that contain it."""

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import linalg, special

from regselect._cached import cached_property
from regselect._kernels import newton
from regselect._typing import Array
from regselect.design.schema import Schema
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.wald import chi_square
from regselect.solvers.estimate import Estimate, unpenalized
from regselect.solvers.firth import PenalizedRatios
from regselect.solvers.likelihood import Fitter, Optimum
from regselect.solvers.problem import Dataset, Problem
from regselect.solvers.sparse_basis import NO_PART, Independent
from regselect.solvers.sparse_fit import SparseFitter, fits_sparsely
from regselect.solvers.sparse_subsets import precise_fitter


class Test(NamedTuple):
    df: int
    statistic: float = np.nan
    pvalue: float = np.nan

    @classmethod
    def of(cls, df: int, chi2: float, df_resid: float | None) -> "Test":
        """The chi-squared test or, with residual degrees of freedom, the F test."""
        if not df or np.isnan(chi2):
            return cls(df)
        chi2 = max(chi2, 0.0)
        if df_resid is None:
            return cls(df, chi2, special.chdtrc(df, chi2))
        return cls(df, chi2 / df, special.fdtrc(df, df_resid, chi2 / df))


class Contrasts(NamedTuple):
    """Combinations of some parameters, one in each column. They are orthonormal in the fit."""

    places: Array
    weights: Array

    @property
    def rank(self) -> int:
        return int(self.weights.shape[1])

    def of(self, values: Array) -> Array:
        return self.weights.T @ values[self.places]


@dataclass
class TermTests:
    """The tests of the terms of an unpenalized fit. Terms are given by their positions."""

    schema: Schema
    dataset: Dataset
    estimate: Estimate

    #: Whether `classical` holds its level on few rows, even where the loss is no sum of squares.
    small_sample: ClassVar[bool] = False

    @staticmethod
    def fit_for_tests(dataset: Dataset) -> Estimate:
        """The fit in which all the candidates are tested."""
        return unpenalized(dataset)

    def table(self, test: Callable[[int], Test], seconds: float) -> pd.DataFrame | None:
        """Each term's test, or None once it is plain that they would take longer than allowed."""
        names, started = self.schema.term_names, perf_counter()
        rows: list[Test] = []
        for term in range(len(names)):
            spent = perf_counter() - started
            if spent > seconds / 4 and spent * len(names) > seconds * term:
                return None
            rows.append(test(term))
        df, statistic, pvalue = np.reshape(rows, (-1, 3)).T
        return pd.DataFrame({"df": df.astype(int), "statistic": statistic, "pvalue": pvalue}, names)

    def classical(self, term: int) -> Test:
        """The F test where a scale is estimated, and otherwise the likelihood ratio."""
        fit, obs = self.estimate, self.dataset.obs
        if fit.family.quadratic:
            contrasts = self.contrasts(term)
            effects = contrasts.of(self.params)
            if (count := fit.family.scales) > 1:
                moves = (effects @ contrasts.of(self.root)).reshape(-1, count)
                spare = obs.nobs - fit.family.per_response(fit.df)
                return Test(*fit.family.joint_test(moves.T @ moves, len(effects), spare))
            df, gain = len(effects), float(effects @ effects)
        else:
            df, gain = self._gain(term)
        if not fit.family.estimates_scale:
            return Test.of(df, gain, None)
        return Test.of(df, gain / fit.scale if fit.scale > 0 else np.nan, obs.nobs - fit.df)

    def wald(self, term: int, covariance: Covariance) -> Test:
        """What a term adds to the Wald statistic of the interactions that contain it."""

        def joint(terms: list[int]) -> tuple[int, float]:
            own = self._vanishing(terms)
            block = covariance.matrix[np.ix_(own.places, own.places)]
            chi2, rank = chi_square(own.of(self.params), own.weights.T @ block @ own.weights)
            return own.rank, chi2 if rank == own.rank <= covariance.df else np.nan

        above = self.containing[term]
        (df, chi2), (df_above, chi2_above) = joint([term, *above]), joint(above)
        return Test.of(
            df - df_above, chi2 - chi2_above, covariance.df if covariance.use_t else None
        )

    @cached_property
    def containing(self) -> list[list[int]]:
        """For each term, the interactions that contain it."""
        found: list[list[int]] = [[] for _ in self.schema.term_names]
        for interaction, margins in self.schema.margins().items():
            for term in margins:
                found[term].append(interaction)
        return found

    def rows_of(self, terms: list[int]) -> Array:
        """The solvers' rows of the columns of some terms."""
        chosen = np.zeros(len(self.containing), dtype=bool)
        chosen[terms] = True
        return np.flatnonzero(chosen[self.schema.term_of]) + self.dataset.intercept

    @cached_property
    def _problem(self) -> Problem:
        return self._fitter.problem

    # By refitting

    @cached_property
    def _fitter(self) -> Fitter:
        return precise_fitter(self.dataset)

    def _rows_without(self, terms: list[int]) -> Array:
        return np.delete(np.arange(self._problem.width), self.rows_of(terms))

    def _penalized(self, without: list[int]) -> PenalizedRatios:
        return PenalizedRatios(self._fitter, self._rows_without(without), self.estimate.eta)

    @cached_property
    def _whole_penalized(self) -> PenalizedRatios:
        return self._penalized([])

    def _without(self, terms: list[int]) -> Optimum:
        if fits_sparsely(self.dataset):
            columns = np.flatnonzero(~np.isin(self.schema.term_of, terms))
            return SparseFitter(Independent(self.dataset.select(columns))).optimum()
        rows = self._rows_without(terms)
        return self._fitter.fit(rows, self._problem.standardized(self.estimate.coef)[rows])

    @cached_property
    def _whole(self) -> Optimum:
        return self._without([])

    def _gain(self, term: int) -> tuple[int, float]:
        """The rank that a term adds, and the deviance that it takes away."""
        above, obs = self.containing[term], self.dataset.obs
        if self.dataset.family.always_firth:
            ratios = self._penalized(above) if above else self._whole_penalized
            return ratios.gain(self._rows_without([term, *above]))
        large, small = self._without(above) if above else self._whole, self._without([term, *above])
        df = (len(large.columns) - len(small.columns)) * len(large.family.free_outputs)
        if newton.FAILED in (large.status, small.status):
            return df, np.nan
        if not large.family.extras:
            return df, 2 * (small.loss - large.loss)
        # Deviances at different extra parameters are not comparable.
        high, low = (fit.family.best_loglike(obs, fit.loss) for fit in (large, small))
        return df, 2 * (high - low)

    # By contrasts

    @cached_property
    def params(self) -> Array:
        """The coefficients, in the order of the covariance."""
        return self.estimate.coef[:, self.estimate.family.free_outputs.start :].ravel()

    @cached_property
    def root(self) -> Array:
        assert self.estimate.root is not None
        return np.nan_to_num(self.estimate.root)

    def contrasts(self, term: int) -> Contrasts:
        """What a term adds to all the others, apart from the interactions that contain it."""
        above = self.containing[term]
        both = self._vanishing([term, *above])
        if not above:
            return both
        overlap = self._vanishing(above).of(self.root) @ both.of(self.root).T
        rest = np.linalg.svd(overlap)[2][len(overlap) :]
        return Contrasts(both.places, both.weights @ rest.T)

    def _vanishing(self, terms: list[int]) -> Contrasts:
        """The contrasts that are zero if the model can do without some terms."""
        rows, aliased = self.rows_of(terms), self.estimate.aliased
        fitted = np.setdiff1d(rows, aliased) if aliased else rows
        places = self.places(fitted)
        weights = np.eye(len(places))
        # An aliased column that stays takes over from those that explained it.
        if aliased and len(places) and (staying := ~np.isin(aliased, rows)).any():
            outputs = len(self.estimate.family.free_outputs)
            parts = self._aliases[places][:, np.repeat(staying, outputs)]
            axes, sizes, _ = np.linalg.svd(parts)
            units = np.repeat(self._scales[fitted], outputs)
            weights = units[:, None] * axes[:, np.count_nonzero(sizes > NO_PART) :]
        spread = self.root[places].T @ weights
        if weights.shape[1] == 1:
            weights = weights / np.linalg.norm(spread)
        elif weights.size:
            triangle = np.linalg.qr(spread, "r")
            weights = linalg.solve_triangular(triangle, weights.T, trans="T").T
        return Contrasts(places, weights)

    def explaining(self, rows: list[int]) -> Array:
        """The places of the parameters that stand in for any aliased ones among some rows."""
        asked = np.isin(self.estimate.aliased, rows)
        if not asked.any():
            return np.arange(0)
        parts = self._aliases[:, np.repeat(asked, len(self.estimate.family.free_outputs))]
        return np.flatnonzero((np.abs(parts) > NO_PART).any(axis=1))

    def places(self, rows: Array) -> Array:
        """Where the parameters of some of the solvers' rows are in the covariance."""
        outputs = len(self.estimate.family.free_outputs)
        return (rows[:, None] * outputs + np.arange(outputs)).ravel()

    @cached_property
    def _scales(self) -> Array:
        """The deviation of each of the solvers' columns, or one if it has none."""
        weights = self.dataset.obs.weights
        sd = self.dataset.exog.moments(weights / weights.sum())[1]
        return np.r_[np.ones(int(self.dataset.intercept)), np.where(sd > 0, sd, 1.0)]

    @cached_property
    def _aliases(self) -> Array:
        """The parameters of each aliased column, as a combination of the others, standardized."""
        fit = self.estimate
        if fits_sparsely(self.dataset):
            parts = Independent(self.dataset).combinations(fit.aliased)
            return parts * self._scales[:, None] / self._scales[fit.aliased]
        if self._problem.is_sparse:  # The small root of the cross-products stands in for the rows.
            root = self._fitter.triangle(np.arange(self._problem.width))
            parts = _on_the_others(root, np.array(fit.aliased))
            return np.kron(parts, np.eye(len(fit.family.free_outputs)))
        rows = fit.family.information_rows(self.dataset.obs, fit.eta, self._problem.values.T)
        return _on_the_others(rows.reshape(-1, rows.shape[2]), self.places(np.array(fit.aliased)))


def _on_the_others(matrix: Array, columns: Array) -> Array:
    """The coefficients of some columns of a matrix, each regressed on the rest."""
    others = matrix.copy()
    others[:, columns] = 0.0
    return np.linalg.lstsq(others, matrix[:, columns], rcond=None)[0]
