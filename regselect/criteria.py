"""Criteria that rank fitted models by their log-likelihood and their number of parameters."""

from collections.abc import Callable
from dataclasses import dataclass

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
    scales: int = 0  # the estimated scales, which AICc counts
    charged_scales: int = 0  # those that every criterion counts
    #: Whether clusters or sampling weights give each fit an effective number of parameters.
    design_based: bool = False
    #: The parameters of the fixed effects, which every candidate has, besides their constant.
    absorbed: int = 0
    nested: int = 0  # those of them that are nested in the clusters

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
        return self.k_params + self.absorbed + self.outputs * np.asarray(rank)

    @property
    def max_rank(self) -> int:
        """The most independent columns that leave each response a residual degree of freedom."""
        taken = max(self.scales, 1) + self.absorbed + self.k_params // self.outputs
        return int(max(np.ceil(self.nobs) - taken, 0))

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
        The number of parameters that AIC counts, and ``nobs`` less that. Under clusters
        or sampling weights it is the effective number.
    sample_size : float
        The n in BIC: rows, events or clusters.
    """

    llf: float
    nobs: float
    k_params: float
    df_model: float
    df_resid: float
    aic: float
    bic: float
    ssr: float
    sample_size: float = np.nan


#: The name of a criterion, or a function whose lowest value wins.
Rule = str | Callable[[Candidate], float]


def charge_for(
    name: str,
    df: Numbers,
    effective: Numbers,
    n: float,
    scales: int,
    charged_scales: int = 0,
    nested: int = 0,
) -> Array:
    """What BIC, AICc or else AIC charges for ``df`` parameters that count as ``effective``.

    Those of effects that are ``nested`` in the n clusters use up none of them.
    """
    charge = np.multiply(effective + charged_scales, np.log(n) if name in ("bic", "ebic") else 2.0)
    if name != "aicc":
        return charge
    df, effective = df - nested, effective - nested
    # With several responses this is Bedrick and Tsai's correction.
    k, lost = df + scales * (scales + 1) / 2, df / max(scales, 1) + scales + 1
    correction = np.where(n > lost, 2 * k * lost / np.maximum(n - lost, 1e-9), np.inf)
    return charge + correction * _design_effect(df, effective)


def _design_effect(df: Numbers, effective: Numbers) -> Array:
    return np.maximum(effective / np.maximum(df, 1e-9), 1.0)


def check_criterion(criterion: Rule, *others: str) -> None:
    if not callable(criterion):
        check_choice("criterion", criterion, [*TITLES, *others])


@dataclass(frozen=True)
class Criterion:
    """A named criterion or a function, as a *cost*: the lowest cost wins.

    A named criterion is ``slope * misfit + charge``, where both depend on the number of
    parameters alone. So the log-likelihood needed to reach a cost has a closed form.

    ``df`` counts a fit's parameters, and ``effective`` is what they are charged as. That is
    ``df`` by default, and never less, so the default bounds the cost of a named criterion.
    """

    rule: Rule
    null: NullModel

    @property
    def name(self) -> str:
        return self.rule if isinstance(self.rule, str) else "criterion"

    @property
    def title(self) -> str:
        if self.null.charged_scales and self.name in INFORMATION_CRITERIA:
            return f"Q{TITLES[self.name]}"
        return TITLES.get(self.name) or str(getattr(self.rule, "__name__", "criterion")).strip("<>")

    @property
    def favours_largest(self) -> bool:
        return self.rule in ("r2", "llf")

    def none_finite(self) -> ValueError:
        units = "clusters or rows" if self.null.design_based else "rows"
        message = f"No candidate has a finite {self.title}: there are too few {units}."
        if count := self.null.absorbed - self.null.nested:
            message += f" The fixed effects count too, as {count} more parameters."
        return ValueError(message)

    @property
    def _on_ssr(self) -> bool:
        return self.null.unit_llf is not None and self.rule in ("cp", "r2", "r2_adj")

    def _line(self, df: Array, effective: Array) -> tuple[Numbers, Numbers]:
        """The slope and the charge. The misfit is the residual sum of squares, or -2 llf."""
        null, n = self.null, self.null.nobs
        if self._on_ssr:
            if self.rule == "cp":
                return 1 / null.full_scale, 2 * effective - n
            if self.rule == "r2":
                return 1 / null.total_ssr, -1.0
            adjusted = (n - null.k_params) / np.maximum(n - effective, 1e-9)
            return adjusted / null.total_ssr, np.where(n > effective, -1.0, np.inf)
        if self.rule in ("r2", "r2_adj"):
            charge = (effective - null.k_params) * (self.rule == "r2_adj") + null.llf
            return 0.5 / abs(null.llf), charge / abs(null.llf)
        if self.rule == "llf":
            return 0.5, 0.0
        scales = null.scales, null.charged_scales
        charge = charge_for(self.name, df, effective, null.sample_size, *scales, null.nested)
        if self.rule == "ebic":
            size = np.clip((df - null.df(0)) / null.outputs, 0, null.columns)
            ways = -np.log1p(null.columns) - special.betaln(size + 1, null.columns - size + 1)
            charge = charge + 2 * ways * _design_effect(df, effective)
        return 1.0, charge

    def cost(self, llf: Numbers, df: Numbers, effective: Numbers | None = None) -> Array:
        llf, df = np.asarray(llf, dtype=float), np.asarray(df, dtype=float)
        effective = df if effective is None else np.asarray(effective, dtype=float)
        if callable(self.rule):
            return np.vectorize(self._call, otypes=[float])(llf, df, effective)
        slope, charge = self._line(df, effective)
        return slope * (self.null.ssr(llf) if self._on_ssr else -2 * llf) + charge

    def value(self, llf: Numbers, df: Numbers, effective: Numbers | None = None) -> Array:
        """The criterion as users know it."""
        return self.cost(llf, df, effective) * (-1 if self.rule in _HIGHEST_WINS else 1) + 0.0

    def columns(self, llf: Array, df: Array, effective: Array | None = None) -> dict[str, Array]:
        """The figures that tables of candidates show: this criterion and the usual ones."""
        null = self.null
        columns = {"df_model": df - null.k_params}
        if null.design_based and effective is not None:
            columns["k_params"] = effective + null.charged_scales
        columns["llf"] = llf
        if null.unit_llf is not None:
            columns["ssr"] = null.ssr(llf)
        for rule in ("r2", "aic", "bic"):
            columns[rule] = Criterion(rule, null).value(llf, df, effective)
        return columns | {self.name: self.value(llf, df, effective)}

    def needed_llf(self, cost: Numbers, df: Array) -> Array:
        """The log-likelihood below which no model with ``df`` parameters reaches this cost."""
        if callable(self.rule):
            return np.full(np.broadcast(cost, df).shape, -np.inf)
        df = np.asarray(df, dtype=float)
        slope, charge = self._line(df, df)
        with np.errstate(invalid="ignore", divide="ignore"):
            misfit = np.where(np.isinf(cost), np.inf, (cost - charge) / slope)
            return self.null.loglike(np.maximum(misfit, 0)) if self._on_ssr else -misfit / 2

    def cost_and_tie(
        self, llf: Numbers, df: Numbers, effective: Numbers | None = None
    ) -> tuple[Array, Array]:
        """The cost, and the difference in it that counts as a tie."""
        costs = self.cost(np.array([llf, llf - self.null.rounding(llf)]), df, effective)
        with np.errstate(invalid="ignore"):
            change = abs(costs[1] - costs[0])
        return costs[0], np.where(change < np.inf, change, 0.0)

    def _call(self, llf: float, df: float, k: float) -> float:
        assert callable(self.rule)
        null = self.null
        aic, bic = (float(Criterion(rule, null).cost(llf, df, k)) for rule in ("aic", "bic"))
        n, ssr = null.nobs, np.nan if null.unit_llf is None else float(null.ssr(llf))
        k_params, df_model = k + null.charged_scales, df - null.k_params
        fit = Candidate(llf, n, k_params, df_model, n - k, aic, bic, ssr, null.sample_size)
        value = self.rule(fit)
        if np.isnan(value):
            raise ValueError(f"The criterion function gave NaN for a model of {df:g} parameters.")
        return value
