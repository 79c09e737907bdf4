"""The base of every model: its fits, and the one place where results are assembled."""

import hashlib
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.models.likelihood import Likelihood
from regselect.penalties import PenaltyOptions, by_column, read_alphas
from regselect.results.bridge import Twin
from regselect.results.figures import Context
from regselect.results.path import PathResults
from regselect.results.report import Report
from regselect.results.results import Results
from regselect.solvers import estimate as estimates
from regselect.solvers.compression import Problems
from regselect.solvers.degrees import effective_df
from regselect.solvers.estimate import Estimate
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.refits import supports_of


class Model(Likelihood):
    """Data with a likelihood. Its columns are the candidates of every selector.

    Parameters
    ----------
    endog : array_like
        The response. A Series is aligned with ``exog`` by its index.
    exog : array_like, DataFrame or sparse matrix
        The predictors. A float array is not copied, so do not edit it while the model is in use.
    intercept : bool
        Whether to add an intercept. A constant column that is already there is the intercept.
    missing : {"drop", "raise"}
        Incomplete rows are dropped once, for all candidates.
    freq_weights, var_weights, offset, exposure : array_like, optional
        A value for each row. ``exposure`` needs a log link.
    """

    results_class: type[Results] = Results
    uses_t: ClassVar[bool] = False

    @with_serial_blas
    def fit(self, cov_type: str = "nonrobust", cov_kwds: dict[str, Any] | None = None) -> Results:
        """Fit every column by maximum likelihood.

        Parameters
        ----------
        cov_type : str
            ``"nonrobust"``, or one of statsmodels' robust kinds: ``"HC0"`` to ``"HC3"``,
            ``"cluster"``, ``"HAC"``.
        cov_kwds : dict, optional
            As in statsmodels, such as ``{"groups": labels}``.

        Returns
        -------
        Results
        """
        return self.refit(np.arange(len(self.design.names)), Report()).with_covariance(
            cov_type, cov_kwds
        )

    @with_serial_blas
    def fit_regularized(
        self,
        method: str = "elastic_net",
        alpha: Any = 0.0,
        L1_wt: float = 1.0,
        *,
        refit: bool = False,
        start_params: Any = None,
        profile_scale: bool = False,
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        **penalty: Any,
    ) -> Results:
        """Minimize ``-loglike / n + sum(P(|b|; alpha * L1_wt) + alpha * (1 - L1_wt) * b**2 / 2)``.

        Parameters
        ----------
        method : {"elastic_net", "l1_half", "mcp", "scad", "adaptive"}
            The shape of P.
        alpha : float or array_like
            The strength of the penalty, or one for each column. The intercept has none.
        L1_wt : float
            1 is the sparse penalty alone, and 0 is ridge.
        refit : bool
            Whether to return the unpenalized fit of the selected columns.
        start_params : array_like, optional
            Where to start. By default the fit comes down a path from the null model.
        profile_scale : bool
            Only False is accepted.
        cov_type, cov_kwds
            For a refit, as in `fit`.
        gamma : float, optional
            The concavity: 3 by default for MCP, and 3.7 for SCAD.
        standardize : bool
            Whether the penalty applies to columns of unit variance (the default).
        grouped : bool
            Whether each term, and a column across all classes, is penalized as one block.
        keep : list of str
            Terms that are not penalized.
        penalty_factor : array_like or dict, optional
            What alpha is multiplied by for each column. Infinity excludes a column.
        lower, upper : float, array_like or dict, optional
            Bounds on the coefficients, which have to allow zero.

        Returns
        -------
        Results
        """
        if profile_scale:
            raise ValueError(
                "profile_scale can only be False: the objective does not involve the scale."
            )
        options = _read_penalty(method, L1_wt, penalty)
        options.check_refit(refit)
        if alpha is None:
            raise ValueError("alpha must be a number. PenalizedCV and PenalizedIC choose one.")
        if not np.isscalar(alpha):
            factors = by_column(alpha, "alpha", self.design, 0.0)
            read_alphas(factors, "alpha")
            factors *= by_column(options.penalty_factor, "penalty_factor", self.design, 1.0)
            alpha = factors[np.isfinite(factors)].max(initial=0.0) or 1.0
            options = replace(options, penalty_factor=factors / alpha)
        alpha = read_alphas(alpha, "alpha")[0]
        solver, start = self._solver(options), None
        if start_params is not None:
            start = solver.problem.standardized(self._read_start(start_params))
        results = self.penalized(solver, alpha, start, refit, Report())
        return results.with_covariance(cov_type, cov_kwds)

    def _read_start(self, params: Any) -> Array:
        if isinstance(params, pd.Series | pd.DataFrame) and params.index.inferred_type == "string":
            params = params.reindex(self.exog_names, fill_value=0.0)
        values = np.asarray(params, dtype=float)
        if (
            values.size != len(self.exog_names) * self.family.outputs
            or not np.isfinite(values).all()
        ):
            raise ValueError(
                f"start_params needs a finite value for each of the {len(self.exog_names)} columns."
            )
        return self.design.unarrange(values.reshape(len(self.exog_names), -1))

    @with_serial_blas
    def fit_path(
        self, method: str = "elastic_net", L1_wt: float = 1.0, alphas: Any = None, **penalty: Any
    ) -> PathResults:
        """Fit a penalty at many alphas.

        Parameters
        ----------
        method, L1_wt, **penalty
            As in `fit_regularized`.
        alphas : array_like, optional
            By default 100 values down from where the first column enters.

        Returns
        -------
        PathResults
        """
        solver = self._solver(_read_penalty(method, L1_wt, penalty))
        path = solver.path(solver.grid() if alphas is None else read_alphas(alphas))
        results = PathResults.of(self.design, solver, path)
        if not results.converged:
            Report().warn(
                f"The path did not converge: its residual reaches {path.residuals.max():.1e}."
            )
        return results

    def _solver(self, options: PenaltyOptions) -> PenalizedSolver:
        if np.ndim(options.L1_wt):
            raise ValueError("L1_wt must be one number here. PenalizedCV chooses among several.")
        problem = Problems(self.dataset, options.standardize).whole()
        return PenalizedSolver(problem, options.resolve(self.design)[0])

    # Results are assembled here alone.

    def refit(self, columns: Array, report: Report) -> Results:
        """The results of the unpenalized fit of some columns."""
        smaller = self.select(columns)
        return self.results(smaller, estimates.unpenalized(smaller.dataset), report)

    def penalized(
        self,
        solver: PenalizedSolver,
        alpha: float,
        start: Array | None,
        refit: bool,
        report: Report,
    ) -> Results:
        """The results of a penalized fit at one alpha, or of the refit of its support."""
        penalty, problem, path = solver.penalty, solver.problem, solver.solve(alpha, start)
        report.title = ", ".join(
            filter(None, [penalty.title, report.title.lower(), "refitted" * refit])
        )
        report.attributes |= {
            "alpha": float(alpha),
            "L1_wt": penalty.L1_wt,
            "method": penalty.method,
        }
        report.facts["alpha"] = f"{alpha:.5g}"
        if 0 < penalty.L1_wt < 1:
            report.facts["L1_wt"] = f"{penalty.L1_wt:g}"
        if refit:
            skip = int(problem.intercept)
            return self.refit(path.columns[supports_of(solver, path)[0]][skip:] - skip, report)
        coef, family = path.full(0, problem.width), path.families[0]
        df = effective_df(solver, alpha, coef, family)
        estimate = estimates.shrunken(
            self.dataset, family, problem.restored(coef), df, path.residuals[0]
        )
        return self.results(self, estimate, report)

    def results(self, fitted: "Model", estimate: Estimate, report: Report) -> Results:
        """The results of an estimate of ``fitted``, which has some of this model's columns."""
        obs, rows = self.dataset.obs, self.design.rows
        llnull, null_loss = estimates.null_loglike(self.dataset, estimate.spans_constant)
        response = _digest(*self._explained())
        sizes = (obs.nobs, self.family.sample_size(obs), llnull, 2 * null_loss)
        context = Context(
            self.design.labels,
            self.design.term_names,
            *sizes,
            response,
            len(rows.given),
            _digest(rows.positions),
        )
        if not estimate.converged:
            report.warn(
                f"The fit did not converge: its optimality residual is {estimate.residual:.1e}."
            )
        self._add_to_report(fitted, estimate, report)
        return self.results_class(fitted, estimate, context, report)

    def _explained(self) -> list[Array]:
        """What two models have to share for their likelihoods to be compared."""
        return [self.endog.astype(float), self.dataset.obs.frequency]

    def _add_to_report(self, fitted: "Model", estimate: Estimate, report: Report) -> None:
        """Keep whatever else the results need from the training rows."""

    def twin(self, results: Results, rows: Array) -> Twin:
        """How statsmodels fits the same model, on the given rows."""
        raise ValueError(f"statsmodels has no twin of {type(self).__name__}.")


def _read_penalty(method: str, L1_wt: float, others: dict[str, Any]) -> PenaltyOptions:
    known = [option.name for option in fields(PenaltyOptions)]
    if unknown := [name for name in others if name not in known]:
        raise TypeError(f"There is no option {unknown[0]!r}. A penalty takes {', '.join(known)}.")
    return PenaltyOptions(method=method, L1_wt=L1_wt, **others)


def _digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
