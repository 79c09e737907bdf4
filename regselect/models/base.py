"""The base of every model."""

import hashlib
from dataclasses import fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from statsmodels.base.data import ModelData
from statsmodels.base.model import LikelihoodModel

from regselect._checks import as_tuple
from regselect._threads import serial_blas
from regselect._typing import Array, Matrix
from regselect.design import frames
from regselect.design.design import Design
from regselect.design.expressions import capture_names
from regselect.design.from_arrays import from_arrays
from regselect.design.from_formula import from_formula
from regselect.design.sample import Sample
from regselect.families.base import Family, Observations
from regselect.penalties import PenaltyOptions, by_column, read_alphas
from regselect.results.path import PathResults
from regselect.results.report import Report
from regselect.results.results import Context, Results
from regselect.solvers import calculus
from regselect.solvers import estimate as estimates
from regselect.solvers.compression import Problems
from regselect.solvers.degrees import effective_df
from regselect.solvers.estimate import Estimate
from regselect.solvers.penalized import PenalizedSolver
from regselect.solvers.problem import Dataset
from regselect.solvers.refits import supports_of


class Model(LikelihoodModel):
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

    #: The per-row arguments that the model takes.
    arguments: ClassVar[tuple[str, ...]] = ("freq_weights", "var_weights", "offset")
    results_class: type[Results] = Results
    uses_t: ClassVar[bool] = False

    design: Design
    dataset: Dataset

    def __init__(
        self,
        endog: Any,
        exog: Any = None,
        *,
        intercept: bool = True,
        missing: str = "drop",
        **options: Any,
    ) -> None:
        # statsmodels' constructor would copy the data, and decompose it twice.
        family, given = self._read_options(options)
        with serial_blas():
            self._observe(family, *from_arrays(endog, exog, given, intercept, missing))

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        subset: Any = None,
        *,
        missing: str = "drop",
        eval_env: Any = 0,
        **options: Any,
    ) -> Self:
        """Build a model from a formula.

        Parameters
        ----------
        formula : str
            A patsy formula, with ``.`` for all other columns, ``offset(...)``, and backticks.
        data : DataFrame
            A pandas or Polars frame, or a dict of columns.
        subset : array_like, optional
            A mask, or index labels, of the rows to use.
        missing : {"drop", "raise"}
        eval_env : int or dict
            Where the formula's other names are looked up: a dict, or a number of calls up.
        **options
            As for the class. A per-row argument may be the name of a column.

        Returns
        -------
        Model
        """
        model = cls.__new__(cls)
        family, given = model._read_options(options)
        visible, data = capture_names(eval_env, depth=1), frames.as_frame(data)
        with serial_blas():
            model._observe(family, *from_formula(formula, data, given, visible, subset, missing))
        model.formula = formula
        model.design.source = data.copy(deep=False)
        return model

    @classmethod
    def assemble(cls, design: Design, family: Family, obs: Observations) -> Self:
        """A model from parts that have been checked already."""
        model = cls.__new__(cls)
        model.design, model.dataset = (
            design,
            Dataset(family, design.exog, obs, bool(design.intercept)),
        )
        return model

    def _family(self) -> Family:
        """The likelihood. Its parameters are the model's own keywords."""
        raise NotImplementedError

    def _read_options(self, options: dict[str, Any]) -> tuple[Family, dict[str, Any]]:
        given = {name: options.pop(name) for name in self.arguments if name in options}
        code = self._family.__code__
        own = code.co_varnames[1 : code.co_argcount]
        if unknown := [name for name in options if name not in own]:
            known = ", ".join([*own, *self.arguments, "missing"])
            raise TypeError(
                f"{type(self).__name__} has no option {unknown[0]!r}. It takes {known}."
            )
        family = self._family(**options)
        if given.get("exposure") is not None and getattr(family, "link", None) != "Log":
            raise ValueError("exposure needs a log link. Pass an offset instead.")
        return family, given

    def _observe(self, family: Family, design: Design, sample: Sample) -> None:
        if design.offsets and "offset" not in self.arguments:
            raise ValueError(f"{type(self).__name__} takes no offset.")
        family, obs = family.observe(sample)
        family.check(obs)
        self.design = design if family.has_intercept else replace(design, intercept=None)
        self.dataset = Dataset(family, design.exog, obs, bool(self.design.intercept))

    def __repr__(self) -> str:
        shape = f"{self.nobs:g} observations, {len(self.design.names)} columns"
        return f"<{type(self).__name__} of {self.design.response}: {shape}>"

    # The data, as statsmodels shows it

    @property
    def family(self) -> Family:
        return self.dataset.family

    @property
    def nobs(self) -> float:
        """The number of observations, which is the sum of the frequency weights."""
        return self.dataset.obs.nobs

    @property
    def endog(self) -> Array:
        obs = self.dataset.obs
        several = self.family.outputs > 1 or self.family.learns_rule
        return np.array(self.family.labels(obs) if several else obs.extra.get("time", obs.y[0]))

    @cached_property
    def exog(self) -> Matrix:
        """The design matrix, with the intercept's column."""
        return self.design.with_constant(self.design.exog)

    @property
    def endog_names(self) -> str:
        return self.design.response

    @property
    def exog_names(self) -> list[str]:
        return self.design.labels

    @property
    def k_constant(self) -> int:
        return int(self.dataset.intercept)

    @cached_property
    def data(self) -> ModelData:
        data = ModelData(self.endog, None, hasconst=False)
        data.xnames, data.ynames = self.exog_names, self.endog_names
        data.param_names = self.exog_names + ["alpha"] * self.family.nuisances
        return data

    def column(self, values: Any, name: str) -> pd.Series:
        """One value for each row in use, from such values, or from a column of the data."""
        return self.design.column(values, name)

    # Other models of the same data

    def restrict(self, names: Any) -> Self:
        """The same model with only some candidates, on the same rows.

        Parameters
        ----------
        names : list of str
            Terms or columns, such as the ``selected`` of some results.

        Examples
        --------
        >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
        >>> model.restrict(["bmi", "ltg"])
        <OLS of y: 442 observations, 2 columns>
        """
        return self.select(self.design.find(as_tuple(names), "restrict"))

    def select(self, columns: Array) -> Self:
        """`restrict`, by the columns' positions."""
        return self.assemble(self.design.select(columns), self.family, self.dataset.obs)

    def take(self, rows: Array) -> Self:
        """The same model on some of its rows, given by position."""
        obs = self.dataset.obs.take(rows)
        self.family.check(obs)
        return self.assemble(self.design.take(rows), self.family, obs)

    def without_rows(self) -> Self:
        return self.assemble(
            self.design.without_rows(), self.family, self.dataset.obs.take(np.arange(0))
        )

    # The likelihood

    def _at(self, params: Any) -> tuple[Family, Array]:
        """The family and the linear predictor at some parameters, in the order of ``params``."""
        family, rows, flat = (
            self.family,
            len(self.exog_names),
            np.asarray(params, dtype=float).ravel(order="F"),
        )
        if family.nuisances:
            family, flat = replace(family, dispersion=float(flat[-1])), flat[:-1]  # type: ignore[call-arg]
        if flat.size not in (rows * len(family.free_outputs), rows * family.outputs):
            raise ValueError(f"params has {np.size(params)} values, but there are {rows} columns.")
        coef = np.zeros((family.outputs, rows))
        coef.reshape(-1)[coef.size - flat.size :] = flat
        return family, (self.exog @ coef.T).T + self.dataset.obs.offset

    def loglike(self, params: Any) -> float:
        """The log-likelihood, with any scale estimated as the results estimate it."""
        family, eta = self._at(params)
        loss = family.derivatives(self.dataset.obs, eta)[0]
        return family.loglike(self.dataset.obs, eta, loss, np.size(params))

    def score(self, params: Any) -> Array:
        """The gradient of `loglike`."""
        return calculus.score(*self._at(params), self.dataset.obs, self.exog)

    def hessian(self, params: Any) -> Array:
        """The Hessian of `loglike`."""
        return calculus.hessian(*self._at(params), self.dataset.obs, self.exog)

    def information(self, params: Any) -> Array:
        return -self.hessian(params)

    # Fits

    @serial_blas()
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

    @serial_blas()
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

    @serial_blas()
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

    # The twin in statsmodels

    def twin(
        self, results: Results, rows: Array
    ) -> tuple[Any, Array, dict[str, Any], dict[str, Any]]:
        """statsmodels' class, its response, its other arguments and the options of its fit."""
        raise ValueError(f"statsmodels has no twin of {type(self).__name__}.")

    def twin_rows(self) -> Array:
        """The twin's rows. Whole frequencies become repeated rows."""
        frequency = self.dataset.obs.frequency
        whole = (frequency == np.round(frequency)).all() and frequency.sum() <= max(
            10**7, len(frequency)
        )
        return np.repeat(np.arange(len(frequency)), frequency.astype(int) if whole else 1)

    def robust_options(self, cov_type: str, cov_kwds: dict[str, Any], rows: int) -> dict[str, Any]:
        options: dict[str, Any] = {"cov_kwds": dict(cov_kwds)} if cov_kwds else {}
        return {"cov_type": cov_type, **options}


def _read_penalty(method: str, L1_wt: float, others: dict[str, Any]) -> PenaltyOptions:
    known = [option.name for option in fields(PenaltyOptions)]
    if unknown := [name for name in others if name not in known]:
        raise TypeError(f"There is no option {unknown[0]!r}. A penalty takes {', '.join(known)}.")
    return PenaltyOptions(method=method, L1_wt=L1_wt, **others)


def _digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
