"""Natural cubic splines, in the basis of R's ``splines::ns``."""

import numpy as np
import patsy
from scipy.interpolate import BSpline

from regselect._typing import Array, Data


def learn_knots(
    x: Data,
    df: int | None = None,
    knots: Data = None,
    intercept: bool = False,
    boundary_knots: Data = None,
) -> dict[str, Data]:
    """The arguments of `natural_basis`. By default the knots are at quantiles of ``x``."""
    x = np.asarray(x, dtype=float)
    if x.ndim != 1 or not len(x := x[np.isfinite(x)]):
        raise ValueError("ns takes one numeric variable, as in ns(x, df=3).")
    ends = np.sort(np.ravel([x.min(), x.max()] if boundary_knots is None else boundary_knots))
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise ValueError("ns needs a variable that varies, and two different boundary knots.")
    if knots is None:
        count = 0 if df is None else df - 1 - intercept
        if count < 0 or count % 1:
            raise ValueError(f"df must be a whole number of at least {1 + intercept}, not {df}.")
        knots = _quantiles(x[(ends[0] <= x) & (x <= ends[1])], int(count), *ends)
    knots = np.sort(np.ravel(knots)).astype(float)
    if not ((ends[0] < knots) & (knots < ends[1])).all():
        raise ValueError(
            f"The knots must lie strictly between {ends[0]:g} and {ends[1]:g}, but they are "
            f"{knots.tolist()}. Give other knots=, or a smaller df."
        )
    return {"inner": knots, "ends": ends.astype(float), "intercept": bool(intercept)}


def _quantiles(x: Array, count: int, lower: float, upper: float) -> Array:
    """As in R, one that falls on a boundary moves an eighth of the way to the next."""
    knots = np.quantile(x, np.linspace(0, 1, count + 2)[1:-1])
    if (knots > lower).any():
        knots[knots == lower] += (knots[knots > lower].min() - lower) / 8
    if (knots < upper).any():
        knots[knots == upper] -= (upper - knots[knots < upper].max()) / 8
    return knots


def natural_basis(x: Data, inner: Array, ends: Array, intercept: bool) -> Array:
    """The combinations of B-splines that have no curvature at the ends, and go on straight."""
    x = np.asarray(x, dtype=float)
    knots = np.r_[[ends[0]] * 4, inner, [ends[1]] * 4]
    splines = np.eye(len(inner) + 4)[:, int(not intercept) :]
    curvature = BSpline(knots, splines, 3)(ends, nu=2) + 0.0  # A zero's sign would steer the QR.
    natural = BSpline(knots, splines @ np.linalg.qr(curvature.T, "complete")[0][:, 2:], 3)
    inside = np.clip(x, *ends)
    return natural(inside) + (x - inside)[:, None] * natural(ends, nu=1)[(x > ends[1]).astype(int)]


class _Natural:
    """``ns`` as patsy runs it, in the formulas that statsmodels is given."""

    def memorize_chunk(self, *args: Data, **kwargs: Data) -> None:
        self.learned = learn_knots(*args, **kwargs)

    def memorize_finish(self) -> None:
        """The rows come as one chunk."""

    def transform(self, x: Data, *args: Data, **kwargs: Data) -> Array:
        return natural_basis(x, **self.learned)


ns = patsy.stateful_transform(_Natural)
