"""What a model is before any fit: data, and a likelihood."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from statsmodels.base.data import ModelData
from statsmodels.base.model import LikelihoodModel

from regselect._cached import cached_property
from regselect._checks import as_tuple
from regselect._typing import Array, Matrix
from regselect.design import frames
from regselect.design.design import Design
from regselect.design.expressions import capture_names
from regselect.design.from_arrays import from_arrays
from regselect.design.from_formula import from_formula
from regselect.design.rows import read_positions
from regselect.design.sample import Sample
from regselect.families.base import Family, Observations
from regselect.solvers import calculus
from regselect.solvers.problem import Dataset


class Likelihood(LikelihoodModel):
    """The part of `Model` that reads the data, and that statsmodels sees."""

    #: The per-row arguments that the model takes.
    arguments: ClassVar[tuple[str, ...]] = ("freq_weights", "var_weights", "offset")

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
        if design.intercept and not family.has_intercept:
            design = replace(design, intercept=None, absorbs_intercept=True)
        self.design = design
        self.dataset = Dataset(family, design.exog, obs, bool(design.intercept))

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
        """`restrict`, by the columns' positions or a mask. The columns keep their order."""
        return self.assemble(self.design.select(columns), self.family, self.dataset.obs)

    def take(self, rows: Array) -> Self:
        """The same model on some of its rows, given by position or by a mask."""
        rows = read_positions(rows, len(self.design.rows.positions), "rows")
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
