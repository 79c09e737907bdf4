"""A model: data, how its rows were sampled, and a likelihood."""

import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from regselect._cached import cached_property
from regselect._checks import as_tuple, check_choice
from regselect._threads import with_serial_blas
from regselect._typing import Array, Data, Matrix
from regselect.design import frames
from regselect.design.expressions import capture_names
from regselect.design.from_arrays import from_arrays
from regselect.design.from_formula import from_formula
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows, read_positions
from regselect.design.sample import Sample
from regselect.design.sampling import Part
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.families.binary import with_firth
from regselect.families.quasi import absorbing, with_scale
from regselect.models import fit_options, fitting
from regselect.models.absorption import absorb
from regselect.models.views import LabelledData, StatsmodelsView
from regselect.penalties import PenaltyOptions
from regselect.results.context import Context
from regselect.results.inference.covariance import covariance, with_use_t
from regselect.results.inference.evidence import BIASED, Evidence
from regselect.results.interop import counterparts
from regselect.results.path import PathResults
from regselect.results.results import Results
from regselect.results.selection import Candidates, Selection
from regselect.solvers.estimate import unpenalized
from regselect.solvers.problem import Dataset

#: For each class that takes a Dask frame, what builds its model. `partitioned` fills this in.
PARTITIONED: dict[type, Callable[..., Any]] = {}
_NO_STRATA = (
    " Survey strata are not supported. If PSUs are numbered within strata, give each its own id,"
    " with groups=df.groupby(['stratum', 'psu']).ngroup()."
)


class Model(StatsmodelsView):
    """Data with a likelihood. Its columns are the candidates of every selector.

    Parameters
    ----------
    endog : array_like
        The response. A Series is aligned with ``exog`` by its index.
    exog : array_like, DataFrame or sparse matrix
        The predictors. A float array is not copied, so do not edit it while the model is in use.
    intercept : bool
        Whether to add an intercept. A constant column that is already there is the intercept.
    missing : {"drop", "indicator", "raise"}
        Incomplete rows are dropped once, for all candidates. For prediction, ``"indicator"``
        :doc:`fills and marks </missing>` the gaps of predictors.
    freq_weights, var_weights, offset, exposure : array_like, optional
        A value for each row. ``exposure`` needs a log link.
    groups : array_like, optional
        Each row's cluster. Resamples then move whole groups, and errors and criteria allow for
        them. A list of two means *crossed* ways, such as firm and year. Clusters that are
        numbered within strata need :doc:`one id </clusters>`.
    prob_weights : array_like, optional
        Sampling weights. Errors and criteria allow for them, and their scale does not matter.
    """

    #: The per-row arguments that the model takes.
    arguments: ClassVar[tuple[str, ...]] = (
        "freq_weights",
        "var_weights",
        "prob_weights",
        "groups",
        "offset",
    )
    #: The calls such as ``strata()`` that its formulas take, and the argument that each gives.
    specials: ClassVar[dict[str, str]] = {}
    results_class: ClassVar[type[Results]] = Results
    uses_t: ClassVar[bool] = False
    #: Whether the class's name leaves the likelihood open, so that a summary has to name it.
    _shows_family: ClassVar[bool] = False
    #: How `Results.to_statsmodels` builds statsmodels' model.
    counterpart = staticmethod(counterparts.none)
    #: What takes the place of `cross_validate`, where the rows are not in memory.
    own_validation: ClassVar[Callable[..., Any] | None] = None

    #: The columns that this model was restricted from, if it was.
    _origin: Candidates | None = None

    def __init__(
        self,
        endog: Data,
        exog: Data = None,
        *,
        intercept: bool = True,
        missing: str = "drop",
        **options: Any,
    ) -> None:
        if any(hasattr(data, "__dask_graph__") for data in (endog, exog)):
            raise TypeError("Dask data would be collected into memory here. Use from_formula.")
        # statsmodels' constructor would copy the data, and decompose it twice.
        family, given = self._read_options(options)
        schema, matrix, sample = from_arrays(endog, exog, given, intercept, missing)
        with sample.rows.blaming_gaps():
            self._observe(family, schema, matrix, sample)
            del matrix, sample  # What the model has not kept is freed before any fit.
            self._consult_full_model()
        self.rows.warn_if_most_are_lost()

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Data,
        subset: Data = None,
        *,
        missing: str = "drop",
        eval_env: int | dict[str, object] = 0,
        **options: Any,
    ) -> Self:
        """Build a model from a formula.

        Parameters
        ----------
        formula : str
            A patsy formula, with ``.`` for all other columns, ``offset(...)``, and backticks.
            `OLS` and `Poisson` absorb :doc:`fixed effects </fixed_effects>` after a ``|``.
        data : DataFrame
            A pandas or Polars frame, a dict of columns, or a :doc:`Dask frame </dask>`.
        subset : array_like, optional
            A mask, or index labels, of the rows to use.
        missing : {"drop", "indicator", "raise"}
        eval_env : int or dict
            Where the formula's other names are looked up: a dict, or a number of calls up.
        **options
            As for the class. A per-row argument may be the name of a column.

        Returns
        -------
        Model
        """
        if frames.is_dask(data):
            if cls not in PARTITIONED:
                known = ", ".join(kind.__name__ for kind in PARTITIONED)
                raise ValueError(f"{cls.__name__} takes no Dask frame. These do: {known}.")
            names = capture_names(eval_env, depth=1)
            return PARTITIONED[cls](formula, data, subset, missing, names, options)
        model = cls.__new__(cls)
        family, given = model._read_options(options)
        visible, data = capture_names(eval_env, depth=1), frames.as_frame(data)
        parts = from_formula(formula, data, given, visible, subset, missing, specials=cls.specials)
        with parts[2].rows.blaming_gaps():
            model._observe(family, *parts)
            del parts  # The model's own rows can then be freed as `absorb` replaces them.
            model.formula, model.rows = formula, replace(model.rows, source=data.copy(deep=False))
            if model.schema.effects:
                absorb(model)
            model._consult_full_model()
        model.rows.warn_if_most_are_lost()
        return model

    @classmethod
    def assemble(
        cls, schema: Schema, dataset: Dataset, rows: Rows, origin: Candidates | None = None
    ) -> Self:
        """A model from parts that have been checked already."""
        model = cls.__new__(cls)
        model.schema, model.dataset, model.rows = schema, dataset, rows
        model._origin = origin
        return model

    def _family(self) -> Family:
        """The likelihood. Its parameters are the model's own keywords."""
        raise NotImplementedError

    def _read_options(self, options: dict[str, Any]) -> tuple[Family, dict[str, Data]]:
        """Split the keywords into those of `_family`, and the per-row arguments."""
        given = {name: options.pop(name) for name in self.arguments if name in options}
        own = list(inspect.signature(self._family).parameters) if options else []
        if unknown := [name for name in options if name not in own]:
            known = ", ".join([*own, *self.arguments, "missing"])
            kind, hint = type(self).__name__, _NO_STRATA if unknown[0] == "strata" else ""
            raise TypeError(f"{kind} has no option {unknown[0]!r}. It takes {known}.{hint}")
        return self._family(**options), given

    def _observe(self, family: Family, schema: Schema, exog: Matrix, sample: Sample) -> None:
        """Let the family code the response, and keep the three parts of a model."""
        if schema.offsets and "offset" not in self.arguments:
            raise ValueError(f"{type(self).__name__} takes no offset.")
        if schema.effects:
            family = absorbing(family, type(self).__name__)
        family, obs = family.observe(sample)
        family.check(obs)
        if schema.intercept and not family.has_intercept:
            schema = replace(schema, intercept=None, absorbs_intercept=True)
        self.schema, self.rows = schema, sample.rows.keeping(schema.variables)
        self.dataset = Dataset(family, Predictors.of(exog), obs, bool(schema.intercept))

    def _consult_full_model(self) -> None:
        """Give the family what it needs from all the candidates, or else from the model's own."""
        if not self.family.needs_full_model:
            return
        family, obs = self.family, self.dataset.obs
        full = self._origin.beside(self.dataset) if self._origin else self.dataset
        for dataset in full, self.dataset:
            if dataset.exog.width + dataset.constants < obs.nobs:
                fit = with_serial_blas(unpenalized)(dataset)
                family = family.from_full_model(obs, fit.eta, fit.df)
                break
        family.check_ready()
        self.dataset = replace(self.dataset, family=family)

    def __repr__(self) -> str:
        shape = f"{self.nobs:g} observations, {len(self.schema.names)} columns"
        return f"<{type(self).__name__} of {self.schema.response}: {shape}>"

    def facts(self) -> dict[str, str]:
        """What a summary says of the model."""
        is_open = self._shows_family or self.family.counts_scale
        family = {"Family": self.family.name} if is_open else {}
        effects = ", ".join(effect.name for effect in self.schema.effects)
        absorbed = {"Fixed effects": effects} if effects else {}
        return {"Model": type(self).__name__} | family | absorbed

    @cached_property
    def data(self) -> LabelledData:
        return LabelledData(self.with_data(), self.endog)

    # Other models of the same data

    @property
    def candidates(self) -> Candidates:
        """The columns that ``P adj.`` is judged against: all that this model came from."""
        return self._origin or Candidates(self.schema.without_code(), self.dataset.exog)

    def restrict(self, names: str | list[str]) -> Self:
        """The same model with only some candidates, on the same rows.

        It remembers the others, so that ``P adj.`` after a search of it allows for them too.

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
        return self.with_columns(self.schema.find(as_tuple(names), "restrict"), dense=True)

    def with_columns(self, columns: Array, dense: bool = False) -> Self:
        """`restrict`, by increasing positions."""
        if len(columns) == len(self.schema.names):
            return self.with_data()
        schema, exog = self.schema.select(columns), self.dataset.exog.part(columns=columns)
        dataset = replace(self.dataset, exog=exog.suited() if dense else exog)
        return self.assemble(schema, dataset, self.rows.keeping(schema.variables), self.candidates)

    def with_data(self, **changes: Any) -> Self:
        """The same columns and rows, with another family or other observations."""
        return self.assemble(self.schema, replace(self.dataset, **changes), self.rows, self._origin)

    def take(self, rows: Data) -> Self:
        """The same model on some of its rows, given by position or by a mask."""
        count = self.dataset.exog.rows
        part = rows if isinstance(rows, Part) else Part(read_positions(rows, count, "rows"))
        origin = self._origin and self._origin.take(part.rows)
        dataset = self.dataset.take(part)
        model = self.assemble(self.schema, dataset, self.rows.take(part.rows), origin)
        self.family.check(model.dataset.obs)
        model._consult_full_model()
        return model

    def without_rows(self) -> Self:
        """What results keep of the model after ``remove_data``."""
        nothing = self.dataset.take(Part(np.arange(0)))
        return self.assemble(self.schema, nothing, self.rows.emptied())

    # Fits

    def check_supports(self, caller: str) -> None:
        """Raise an error if the function of this name cannot work on the model."""
        if caller in ("split_inference", "double_selection") and self.schema.filled:
            raise ValueError(f"{caller} would give tests that do not hold. {BIASED}")

    def run_selector(self, selector: Any, select: Callable[..., Selection]) -> Selection:
        """Every ``select`` is called from here, so that a model can give it other data."""
        return select(selector, self)

    def fit(
        self,
        cov_type: str | None = None,
        cov_kwds: dict[str, Any] | None = None,
        *,
        scale: str | float | None = None,
        firth: bool = False,
        **options: Data,
    ) -> Results:
        """Fit every column by maximum likelihood.

        Parameters
        ----------
        cov_type : str, optional
            ``"nonrobust"``, ``"HC0"`` to ``"HC3"``, ``"cluster"``, ``"HAC"``, ``"hac-panel"``
            or ``"hac-groupsum"``. The default is ``"cluster"`` with ``groups`` or
            ``prob_weights``, and otherwise ``"nonrobust"``.
        cov_kwds : dict, optional
            As in statsmodels, such as ``{"groups": labels}``.
        scale : "X2" or float, optional
            For a quasi-likelihood, as in the constructors of `Poisson`, `Logit` and `GLM`.
        firth : bool
            Whether a binomial model gives Firth's estimates even if the data are not separated.
        use_t : bool, optional
            Whether tests use Student's t.
        start_params, method, maxiter, tol, disp, full_output
            statsmodels' options are checked, and change nothing: every fit runs to convergence,
            in silence. A ``maxiter`` below 5, which asks for less, is an error.

        Returns
        -------
        Results
        """
        cov_type, cov_kwds = fit_options.read(self, cov_type, cov_kwds, options)
        model = self._with_scale(scale).with_firth(firth)
        return model.refit(np.arange(len(self.schema.names))).with_covariance(cov_type, cov_kwds)

    def _with_scale(self, scale: str | float | None) -> Self:
        if (family := with_scale(self.family, scale, self.dataset.obs)) is self.family:
            return self
        self.check_supports("A quasi-likelihood")
        model = self.with_data(family=family)
        model._consult_full_model()
        return model

    def with_firth(self, firth: bool) -> Self:
        """The model whose unpenalized fits give Firth's estimates, if they are asked for."""
        check_choice("firth", firth, (True, False))
        if not firth:
            return self
        family = with_firth(self.family)
        self.check_supports("firth=True")
        return self.with_data(family=family)

    def refit(self, columns: Data) -> Results:
        """The unpenalized fit of some columns: their names, their positions, or a mask."""
        return self.results_of(Selection(self, columns, title=""))

    @with_serial_blas
    def fit_regularized(
        self,
        method: str = "elastic_net",
        alpha: Data = 0.0,
        L1_wt: float = 1.0,
        *,
        refit: bool = False,
        start_params: Data = None,
        profile_scale: bool = False,
        cov_type: str | None = None,
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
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
        cov_type, cov_kwds, use_t
            For a refit, as in `fit`.
        maxiter, cnvrg_tol, disp, full_output
            They change nothing, as in `fit`.
        gamma : float, optional
            The concavity: 3 by default for MCP, and 3.7 for SCAD.
        standardize : bool
            Whether the penalty applies to columns of unit variance (the default).
        grouped : bool or dict
            Whether each term, and a column across all classes, is penalized as one block.
            ``{name: columns}`` also joins some columns or terms, such as a pathway's, into
            each named block. The results then have ``selected_groups``.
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
            raise ValueError("profile_scale can only be False: the objective has no scale.")
        fit_options.check_penalty(method)
        penalty, cov_kwds = fit_options.without_steering(penalty), with_use_t(cov_kwds, use_t)
        options = PenaltyOptions.read(method=method, L1_wt=L1_wt, **penalty)
        selection = fitting.at_alpha(self, options, alpha, start_params, refit)
        selection.keep = tuple(map(str, options.keep))
        return self.results_of(selection).with_covariance(cov_type, cov_kwds)

    @with_serial_blas
    def fit_path(
        self, method: str = "elastic_net", L1_wt: float = 1.0, alphas: Data = None, **penalty: Any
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
        options = PenaltyOptions.read(method=method, L1_wt=L1_wt, **penalty)
        return fitting.path(self, options, alphas)

    @with_serial_blas
    def results_of(self, selection: Selection) -> Results:
        """Fit what was selected among this model's columns. All results are assembled here."""
        if selection.shrunken:  # The selector has fitted it already, on every column.
            fitted, estimate, errors = self, selection.shrunken, None
        else:
            fitted = self.with_columns(selection.columns, dense=True)
            with self.rows.blaming_gaps():
                estimate = unpenalized(fitted.dataset)
            errors = covariance(fitted.dataset, estimate, None, {}, self.uses_t)
        if not estimate.converged:
            residual = estimate.residual
            selection.warn(f"The fit did not converge: its optimality residual is {residual:.1e}.")
        context = Context.of(self, estimate.spans_constant)
        evidence = Evidence(len((self._origin or self).schema.names))
        return self.results_class(fitted, estimate, errors, context, selection, evidence=evidence)
