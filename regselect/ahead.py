"""Compiling ahead of time, by fitting made-up data of every kind.

The fits go through the public calls, so they reach whichever kernels those use.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
import pandas as pd
from scipy import sparse
from statsmodels.genmod import families

from regselect._options import options
from regselect._progress import Progress
from regselect._typing import Data, Matrix
from regselect.design.predictors import SMALL_ENTRIES
from regselect.discriminant import ENDA, FDA, RDA, RFDA, RRDA, LaDA
from regselect.discriminant.base import DiscriminantModel
from regselect.models.base import Model
from regselect.models.classes import (
    GLM,
    OLS,
    Logit,
    MNLogit,
    NegativeBinomial,
    PHReg,
    Poisson,
    Probit,
)
from regselect.models.matched import ConditionalLogit
from regselect.models.mixed import MixedLM
from regselect.models.ordinal import OrderedModel
from regselect.models.weighted import WLS
from regselect.selection.bruteforce import Bruteforce
from regselect.selection.likelihood_explorer import FEW_UNITS
from regselect.selection.penalized_cv import LassoCV, PostLassoCV
from regselect.selection.stepwise import Stepwise

Rehearsal = Callable[[], object]
#: Large enough to be held sparse, and to be shared among folds.
LARGE = 1.1 * SMALL_ENTRIES


@dataclass(frozen=True)
class _Case:
    """A class, the column of `_outcomes` that it models, and options, which may name others."""

    kind: type[Model]
    response: str
    options: dict[str, Data] = field(default_factory=dict)

    def of_arrays(self, exog: Matrix) -> Model:
        frame = _outcomes(exog.shape[0])
        given = {k: frame[v] if isinstance(v, str) else v for k, v in self.options.items()}
        return self.kind(frame[self.response], exog, **given)

    def of_formula(self, terms: str, rows: int = 240, **more: Data) -> Model:
        formula = f"{self.response} ~ {terms}"
        return self.kind.from_formula(formula, _outcomes(rows), **self.options, **more)


_CASES = [
    _Case(OLS, "real"),
    _Case(WLS, "real", {"weights": "positive"}),
    _Case(Logit, "binary"),
    _Case(Probit, "binary"),
    _Case(Poisson, "count"),
    _Case(NegativeBinomial, "count"),
    _Case(GLM, "binary", {"family": families.Binomial()}),
    _Case(GLM, "real", {"family": families.Gaussian()}),
    _Case(GLM, "amount", {"family": families.Tweedie(var_power=1.5)}),
    _Case(MNLogit, "grade"),
    _Case(OrderedModel, "grade"),
    _Case(PHReg, "positive", {"status": "binary"}),
    _Case(MixedLM, "real", {"groups": "group"}),
    _Case(ConditionalLogit, "binary", {"groups": "group"}),
    *(_Case(kind, "grade") for kind in (FDA, RDA, RRDA, LaDA, ENDA, RFDA)),
]


def precompile(*models: type[Model]) -> None:
    """Compile the solvers now, and cache them on disk, so that no later fit waits.

    Call it while building a container image. See :doc:`limits` for where the cache is.

    Parameters
    ----------
    *models : model classes
        Compile only what these need, such as ``rs.OLS, rs.Logit``. By default, everything.
    """
    for model in models:
        if not any(_serves(case, model) for case in _CASES):
            raise TypeError(f"precompile takes model classes, such as rs.OLS, and not {model!r}.")
    cases = [case for case in _CASES if not models or any(_serves(case, m) for m in models)]
    rehearsals = [rehearsal for case in cases for rehearsal in _rehearsals(case)]
    with Progress("Compiling", len(rehearsals)) as progress, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They would be about the made-up data.
        shown, options.progress = options.progress, False
        try:
            progress.update(0)
            for rehearsal in rehearsals:
                rehearsal()
                progress.update()
        finally:
            options.progress = shown


def _serves(case: _Case, model: object) -> bool:
    """Whether a case is that of a class, or of the nearest of its parents that has one."""
    known = {other.kind for other in _CASES}
    parents = model.__mro__ if isinstance(model, type) else ()
    return case.kind is next((parent for parent in parents if parent in known), None)


def _rehearsals(case: _Case) -> Iterator[Rehearsal]:
    steps = [_layouts]
    if not issubclass(case.kind, DiscriminantModel):
        steps += [_small, _factors, _sparse, _wide]
    if case.kind in (OLS, WLS, Poisson):
        steps.append(_absorbed)
    if case.response == "real" or issubclass(case.kind, DiscriminantModel):
        steps.append(_wide_groups)
    return (partial(step, case) for step in steps)


def _layouts(case: _Case) -> None:
    """numba compiles for arrays by row, by column, and strided."""
    exog = np.random.default_rng(1).normal(size=(240, 8))
    for layout in (exog, np.asfortranarray(exog), exog[:, ::2]):
        case.of_arrays(layout).fit().summary()


def _small(case: _Case) -> None:
    model = case.of_formula("x + z + C(few)")
    _select(model)
    # The exact search of a likelihood is compiled only if it has more than a few terms.
    exog = np.random.default_rng(1).normal(size=(240, FEW_UNITS + 1))
    Bruteforce("bic", top=1).fit(case.of_arrays(exog))
    PostLassoCV(cv=3).fit(model)
    if case.kind is PHReg:
        LassoCV(cv=3, scoring="concordance").fit(model)


def _factors(case: _Case) -> None:
    """Tall and sparse, with few entries in a row."""
    _select(case.of_formula("x + z + C(few) + C(many)", int(LARGE / 100)))


def _sparse(case: _Case) -> None:
    """Wide and sparse."""
    _penalize(model := case.of_arrays(_draw_sparse(600, LARGE / 100, 0.01)))
    if model.family.by_row:
        _shared()


@cache
def _shared() -> None:
    """So many sparse entries that folds share them. That is slow, and the same for every class."""
    wide, tall = _draw_sparse(1000, LARGE, 0.2), _draw_sparse(int(LARGE / 20), LARGE, 0.2)
    for case in (_Case(OLS, "real"), _Case(Logit, "binary")):
        _penalize(case.of_arrays(wide))
        _penalize(model := case.of_arrays(tall))
        model.fit_regularized(alpha=1e-3, L1_wt=0.5).summary()
        _penalize(case.of_formula("x + C(many)", int(LARGE / 100)))


def _draw_sparse(rows: int, entries: float, density: float) -> Matrix:
    shape = rows, int(entries / density / rows)
    return sparse.random_array(shape, density=density, random_state=np.random.default_rng(1))


def _wide(case: _Case) -> None:
    _penalize(case.of_arrays(np.random.default_rng(1).normal(size=(240, int(LARGE / 240)))))


def _wide_groups(case: _Case) -> None:
    """Least squares that selects more columns than there are rows."""
    groups = {f"g{j}": list(range(j, j + 4)) for j in range(0, 80, 4)}
    case.of_arrays(np.random.default_rng(1).normal(size=(30, 80))).fit_path(grouped=groups)


def _absorbed(case: _Case) -> None:
    _select(case.of_formula("x + z | group + few", groups="group"))
    case.of_formula("x + z | group + few").fit(cov_type="HC1").summary()


def _select(model: Model) -> None:
    model.fit().summary()
    if model.family.by_row and np.isin(model.endog, (0, 1)).all():
        model.fit(firth=True)
    Stepwise("bic").fit(model)
    Bruteforce("bic").fit(model)
    _penalize(model)


def _penalize(model: Model) -> None:
    """The alphas are so high that this takes no time."""
    alphas = [1e4, 1e3]
    model.fit_path(alphas=alphas)
    model.fit_path(alphas=alphas, method="mcp")
    LassoCV(alphas=alphas, cv=5).fit(model).summary()


def _outcomes(rows: int) -> pd.DataFrame:
    """Some predictors, and a response of each kind."""
    rng = np.random.default_rng(0)
    x, z = rng.normal(size=(2, rows))
    group = np.arange(rows) // 6
    eta = (x + np.sin(group)) / 2
    count = rng.poisson(rng.gamma(3, np.exp(eta) / 2))
    columns = {
        "x": x,
        "z": z,
        "few": rng.integers(3, size=rows),
        "many": rng.integers(100, size=rows),
        "group": group,
        "real": rng.normal(eta),
        "positive": rng.exponential(np.exp(eta)),
        "binary": (rng.logistic(eta) > 0).astype(int),
        "count": count,
        "amount": rng.gamma(count),
        "grade": np.digitize(rng.logistic(eta), [-1, 1]),
    }
    return pd.DataFrame(columns)
