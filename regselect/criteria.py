"""Criteria that rank fitted models by their log-likelihood and their number of parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from regselect._checks import check_choice
from regselect._typing import Array

TITLES = {
    "aic": "AIC",
    "bic": "BIC",
    "aicc": "AICc",
    "ebic": "EBIC",
    "cp": "Mallows' Cp",
    "r2": "R-squared",
    "r2_adj": "Adj. R-squared",
    "llf": "Log-likelihood",
}
#: The criteria that every result has, and whose differences give weights.
INFORMATION_CRITERIA = ("aic", "aicc", "bic")
_HIGHEST_WINS = ("r2", "r2_adj", "llf")
#: Log-likelihoods tie if they differ by this share of what was summed to get them.
TIE = 1e-11

Numbers = float | Array


@dataclass(frozen=True)
class NullModel:
    """The model with no columns, against which the criteria measure every candidate."""

    nobs: float
    sample_size: float  # the n in BIC
    llf: float
    k_params: int
    outputs: int = 1  # the parameters of each column
    columns: int = 0  # the candidate columns
    #: For least squares, the log-likelihood at a residual sum of squares of one.
    unit_llf: float | None = None
    full_scale: float = np.nan  # the residual variance of the full model

    def ssr(self, llf: Numbers) -> Array:
        assert self.unit_llf is not None
        return np.exp(2 * (self.unit_llf - llf) / self.nobs)

    def loglike(self, ssr: Array) -> Array:
        assert self.unit_llf is not None
        return self.unit_llf - self.nobs / 2 * np.log(ssr)

    @property
    def total_ssr(self) -> float:
        return float(self.ssr(self.llf))

    def df(self, rank: Numbers) -> Array:
        """The parameters of a model with ``rank`` independent columns."""
        return self.k_params + self.outputs * np.asarray(rank)

    def rounding(self, llf: Numbers) -> Array:
        return TIE * (np.abs(llf - self.llf) + self.nobs)


@dataclass(frozen=True)
class Candidate:
    """What a criterion function is given.

    Attributes
    ----------
    llf, nobs, df_model, aic, bic, ssr : float
        As in the results. ``ssr`` is NaN outside least squares.
    k_params, df_resid : float
        The number of parameters that AIC counts, and ``nobs`` less that.
    """

    llf: float
    nobs: float
    k_params: float
    df_model: float
    df_resid: float
    aic: float
    bic: float
    ssr: float


#: The name of a criterion, or a function whose lowest value wins.
Rule = str | Callable[[Candidate], float]


def information_criterion(name: str, llf: float, df: float | Array, n: float) -> Array:
    """BIC, AICc or else AIC, of a fit with ``df`` parameters."""
    charge = np.multiply(df, np.log(n) if name in ("bic", "ebic") else 2.0)
    if name == "aicc":
        spare = n - df - 1
        charge = charge + np.where(spare > 0, 2 * df * (df + 1) / np.maximum(spare, 1e-9), np.inf)
    return charge - 2 * llf


def check_criterion(criterion: Rule, *others: str) -> None:
    if not callable(criterion):
        check_choice("criterion", criterion, [*TITLES, *others])


@dataclass(frozen=True)
class Criterion:
    """A named criterion or a function, as a *cost*: the lowest cost wins.

    A named criterion is ``slope * misfit + charge``, where both depend on the number of
    parameters alone. So the log-likelihood needed to reach a cost has a closed form.
    """

    rule: Rule
    null: NullModel

    @property
    def name(self) -> str:
        return self.rule if isinstance(self.rule, str) else "criterion"

    @property
    def title(self) -> str:
        return TITLES.get(self.name) or str(getattr(self.rule, "__name__", "criterion")).strip("<>")

    @property
    def favours_largest(self) -> bool:
        return self.rule in ("r2", "llf")

    @property
    def _on_ssr(self) -> bool:
        return self.null.unit_llf is not None and self.rule in ("cp", "r2", "r2_adj")

    def _line(self, df: Array) -> tuple[Numbers, Numbers]:
        """The slope and the charge. The misfit is the residual sum of squares, or -2 llf."""
        null, n = self.null, self.null.nobs
        if self._on_ssr:
            if self.rule == "cp":
                return 1 / null.full_scale, 2 * df - n
            if self.rule == "r2":
                return 1 / null.total_ssr, -1.0
            adjusted = (n - null.k_params) / np.maximum(n - df, 1e-9)
            return adjusted / null.total_ssr, np.where(n > df, -1.0, np.inf)
        if self.rule in ("r2", "r2_adj"):
            charge = (df - null.k_params) * (self.rule == "r2_adj") + null.llf
            return 0.5 / abs(null.llf), charge / abs(null.llf)
        if self.rule == "llf":
            return 0.5, 0.0
        charge = information_criterion(self.name, 0.0, df, null.sample_size)
        if self.rule == "ebic":
            size = np.clip((df - null.k_params) / null.outputs, 0, null.columns)
            ways = -np.log1p(null.columns) - special.betaln(size + 1, null.columns - size + 1)
            charge = charge + 2 * ways
        return 1.0, charge

    def cost(self, llf: Numbers, df: Numbers) -> Array:
        llf, df = np.asarray(llf, dtype=float), np.asarray(df, dtype=float)
        if callable(self.rule):
            return np.vectorize(self._call, otypes=[float])(llf, df)
        slope, charge = self._line(df)
        return slope * (self.null.ssr(llf) if self._on_ssr else -2 * llf) + charge

    def value(self, llf: Numbers, df: Numbers) -> Array:
        """The criterion as users know it."""
        return self.cost(llf, df) * (-1 if self.rule in _HIGHEST_WINS else 1) + 0.0

    def columns(self, llf: Array, df: Array) -> dict[str, Array]:
        """The figures that tables of candidates show: this criterion and the usual ones."""
        null = self.null
        columns = {"df_model": df - null.k_params, "llf": llf}
        if null.unit_llf is not None:
            columns["ssr"] = null.ssr(llf)
        columns |= {rule: replace(self, rule=rule).value(llf, df) for rule in ("r2", "aic", "bic")}
        return columns | {self.name: self.value(llf, df)}

    def needed_llf(self, cost: Numbers, df: Array) -> Array:
        """The log-likelihood at which a model with ``df`` parameters has this cost."""
        slope, charge = self._line(np.asarray(df, dtype=float))
        with np.errstate(invalid="ignore", divide="ignore"):
            misfit = np.where(np.isinf(cost), np.inf, (cost - charge) / slope)
            return self.null.loglike(np.maximum(misfit, 0)) if self._on_ssr else -misfit / 2

    def rounding(self, llf: Numbers, df: Numbers) -> Array:
        """The difference in cost that counts as a tie."""
        with np.errstate(invalid="ignore"):
            change = np.abs(self.cost(llf - self.null.rounding(llf), df) - self.cost(llf, df))
        return np.where(change < np.inf, change, 0.0)

    def _call(self, llf: float, df: float) -> float:
        assert callable(self.rule)
        null = self.null
        aic, bic = (float(replace(self, rule=rule).cost(llf, df)) for rule in ("aic", "bic"))
        n, ssr = null.nobs, np.nan if null.unit_llf is None else float(null.ssr(llf))
        value = self.rule(Candidate(llf, n, df, df - null.k_params, n - df, aic, bic, ssr))
        if np.isnan(value):
            raise ValueError(f"The criterion function gave NaN for a model of {df:g} parameters.")
        return value
