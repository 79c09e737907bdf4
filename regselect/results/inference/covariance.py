"""The covariance of a fit: the inverse information, or one sandwich for every family.

A sandwich is ``H⁻¹ J H⁻¹``, where each kind has its own J, made of the rows' scores. The fit's
factor W, with ``W W' = H⁻¹``, turns the scores into coordinates where H is the identity. So
nothing is inverted here, and the result is as accurate as the fit.
"""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from statsmodels.stats.sandwich_covariance import kernel_dict

from regselect._checks import check_choice, check_count, listing
from regselect._threads import in_worker
from regselect._typing import Array, Matrix, dense
from regselect.design.rows import Rows, each_way
from regselect.solvers.clusters import crossed
from regselect.solvers.estimate import Estimate
from regselect.solvers.factored import Factored, FactoredRoot, scale_rows, without
from regselect.solvers.influence import Influence
from regselect.solvers.problem import Dataset
from regselect.solvers.sparse_influence import SparseInfluence

AnyInfluence = Influence | SparseInfluence

_LAGGED = ("maxlags", "kernel", "weights_func", "use_correction")
#: The options of each kind, besides ``use_t`` and ``scaling_factor``. The first is required.
KINDS = {
    **dict.fromkeys(["nonrobust", "HC0", "HC1", "HC2", "HC3"], ()),
    "cluster": ("groups", "use_correction", "df_correction"),
    "HAC": _LAGGED,
    "hac-panel": (*_LAGGED, "groups", "time", "df_correction"),
    "hac-groupsum": (*_LAGGED, "time", "df_correction"),
}
#: With fewer clusters than this, a clustered covariance is rough.
FEW_CLUSTERS = 30


@dataclass(frozen=True)
class Covariance:
    """A covariance in the solvers' order, with NaN for what is not identified, and its tests."""

    kind: str
    matrix: Array | Factored
    df: float  # of t and F tests
    use_t: bool
    options: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def default_kind(dataset: Dataset) -> str:
    """The errors that the sampling and the family call for."""
    return "cluster" if dataset.design_based else dataset.family.default_cov_type(dataset.obs)


def read_kind(kind: str, options: dict[str, Any], dataset: Dataset) -> str:
    """statsmodels' ``cov_type``, checked against its ``cov_kwds``."""
    kind = {name.lower(): name for name in KINDS}.get(str(kind).lower(), kind)
    check_choice("cov_type", kind, KINDS)
    known = [*KINDS[kind], "use_t", "scaling_factor"]
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f"cov_type={kind!r} takes {listing(known)}, and not {unknown[0]!r}.")
    needed = list(KINDS[kind][:1])
    if kind.startswith("hac") and "groups" not in options:
        needed.append("time")
    known_by_model = kind == "cluster" and dataset.obs.sampling.is_complex
    if not known_by_model and (absent := [name for name in needed if name not in options]):
        raise ValueError(f"cov_type={kind!r} needs cov_kwds={{{absent[0]!r}: ...}}.")
    return kind


def with_use_t(options: Mapping[str, Any] | None, use_t: bool | None) -> dict[str, Any]:
    """``cov_kwds``, with the ``use_t`` that was given beside them."""
    if use_t is None:
        return dict(options or {})
    check_choice("use_t", use_t, (True, False))
    return {**(options or {}), "use_t": use_t}


def read_options(
    kind: str, options: dict[str, Any], dataset: Dataset, rows: Rows
) -> tuple[str, dict[str, Any]]:
    """statsmodels' ``cov_type`` and ``cov_kwds``, with a code for each row in place of labels."""
    kind = read_kind(kind, options, dataset)
    codes = {
        name: np.column_stack([rows.codes(way, name) for way in each_way(options[name])])
        for name in options.keys() & {"groups", "time"}
    }
    return kind, options | codes


def covariance(
    dataset: Dataset,
    estimate: Estimate,
    kind: str | None,
    options: dict[str, Any],
    uses_t: bool,
    meat: "Meat | None" = None,
) -> Covariance:
    """The covariance of an unpenalized estimate, by default the one that its sampling calls for.

    A ``meat`` that was summed elsewhere takes the place of that of the dataset's rows.
    """
    if estimate.separated and kind not in (None, "nonrobust"):
        raise ValueError("Robust errors need a maximum of the likelihood. This fit is separated.")
    kind = kind or default_kind(dataset)
    influence, unknown = _influence(dataset, estimate)
    parameters = estimate.family.per_response(estimate.df)
    df, notes = dataset.obs.nobs - parameters + len(estimate.family.extras), []
    if kind == "nonrobust" or unknown.all():
        matrix = estimate.family.classical_covariance(influence.inverse(), estimate.scale)
    elif estimate.separated:
        matrix, notes = influence.inverse(), ["A separated fit has no robust errors."]
        unknown[:] = True
    else:
        meat = meat or MEATS[kind](influence, parameters, options)
        matrix, notes = _sandwich(influence, meat), meat.notes
        if meat.df and options.get("df_correction", True):
            df = meat.df
        if (exact := influence.rests_on(meat.unknown)).any():
            unknown |= exact
            notes.append("A coefficient that rests on rows which are fitted exactly has no error.")
    matrix = without(matrix, unknown)
    use_t = options.get("use_t", kind == "cluster" or (uses_t and kind == "nonrobust"))
    return Covariance(kind, matrix * options.get("scaling_factor", 1), df, use_t, options, notes)


def _influence(dataset: Dataset, estimate: Estimate) -> tuple[AnyInfluence, Array]:
    """How rows move an estimate, and which of its parameters are not identified."""
    root, fit = estimate.root, (dataset, estimate.family, estimate.eta)
    assert root is not None
    if isinstance(root, FactoredRoot):
        return SparseInfluence(*fit, root), root.unknown
    return Influence(*fit, np.nan_to_num(root)), np.isnan(root.sum(axis=1))


def _sandwich(influence: AnyInfluence, meat: "Meat") -> Array | Factored:
    matrix = influence.sandwich(meat.matrix)
    if not meat.indefinite:
        return matrix
    variances, axes = np.linalg.eigh(np.asarray(matrix))
    return axes * np.maximum(variances, 0) @ axes.T


@dataclass
class Meat:
    matrix: Matrix
    df: float | None = None
    #: The directions, one in each row, in which the scores say nothing.
    unknown: Array | None = None
    notes: list[str] = field(default_factory=list)
    indefinite: bool = False


def _rows(power: float, corrected: bool = False) -> Callable[..., Meat]:
    """White's meat, with each residual divided by a power of one less its leverage."""

    def meat(influence: AnyInfluence, parameters: float, options: dict[str, Any]) -> Meat:
        obs = influence.dataset.obs
        matrix, unknown = influence.products(None, power)
        factor = obs.nobs / max(obs.nobs - parameters, 1) if corrected else 1.0
        return Meat(factor * matrix, unknown=unknown)

    return meat


def _clusters(influence: AnyInfluence, parameters: float, options: dict[str, Any]) -> Meat:
    """The products of the clusters' scores. Two ways add theirs, less those of their cells."""
    sampling, correction = influence.dataset.obs.sampling, options.get("use_correction", True)
    ways = list(np.atleast_2d(options["groups"].T)) if "groups" in options else sampling.clusters
    if effects := influence.dataset.obs.effects:
        parameters -= effects.nested(ways)

    def products(clusters: Array | None) -> tuple[Array, float]:
        repeats = sampling.cluster_repeats(clusters)
        if len(repeats) < 2:
            raise ValueError("groups needs at least two different labels.")
        factor = _correction(correction and "cluster", influence, repeats.sum(), parameters)
        return factor * influence.products(clusters)[0], float(repeats.sum())

    matrices, counts = zip(*map(products, ways or [None]))
    meat = Meat(sum(matrices), min(counts) - 1)
    if ways:
        meat.notes = _about_clusters(counts, meat.matrix.shape[0] - influence.dataset.intercept)
    if len(ways) == 2:
        meat.matrix -= products(crossed(*ways))[0]
        sizes = np.linalg.eigvalsh(dense(meat.matrix))
        if sizes[0] < -1e-12 * abs(sizes[-1]):
            meat.indefinite = True
            meat.notes.append("The two-way covariance had negative eigenvalues, now set to zero.")
    return meat


def _about_clusters(counts: tuple[float, ...], slopes: int) -> list[str]:
    note = f"The errors allow for {' and '.join(f'{count:.0f}' for count in counts)} clusters."
    if min(counts) < FEW_CLUSTERS:
        note += " With so few they are rough, and the tests can overstate the evidence."
        if min(counts) <= slopes and not in_worker():
            warnings.warn(f"{note} The slopes cannot be tested together.", stacklevel=2)
    return [note]


def _series(influence: AnyInfluence, parameters: float, options: dict[str, Any]) -> Meat:
    """Newey and West's meat: over all rows in their order, or within each panel."""
    obs = influence.dataset.obs
    starts = np.zeros(len(obs.frequency), dtype=bool)  # of each panel after the first
    if "groups" in options:
        starts[1:] = np.diff(options["groups"][:, 0]) != 0
    elif "time" in options:
        starts[1:] = np.diff(options["time"][:, 0]) < 0
    check_count("maxlags", options["maxlags"])
    lengths, matrix = obs.sampling.repeats, 0
    ends = np.cumsum(lengths)
    for band in influence.bands():  # With the rows in reach after it, less the pairs among those.
        last = ends.searchsorted(ends[band][-1] + options["maxlags"]) + 1
        both, later = slice(band.start, last), slice(band.stop, last)
        scores = influence.scores_in(both)
        matrix = matrix + _lagged_products(scores, lengths[both], starts[both], options)
        if count := len(lengths[later]):
            matrix -= _lagged_products(scores[-count:], lengths[later], starts[later], options)
    correction = options.get("use_correction", "groups" in options or "time" in options)
    factor = _correction(correction, influence, starts.sum() + 1, parameters)
    return Meat(factor * matrix, int(starts.sum()))


def _periods(influence: AnyInfluence, parameters: float, options: dict[str, Any]) -> Meat:
    """Driscoll and Kraay's meat: Newey and West's, on the sums of each period."""
    scores = influence.scores(options["time"][:, 0])
    periods = scores.shape[0]
    matrix = _lagged_products(scores, np.ones(periods), np.zeros(periods), options)
    correction = options.get("use_correction", "cluster")
    factor = _correction(correction, influence, periods, parameters)
    return Meat(factor * matrix, periods - 1)


def _correction(name: object, influence: AnyInfluence, groups: float, parameters: float) -> float:
    nobs = influence.dataset.obs.nobs
    if name == "cluster":
        return influence.family.cluster_factor(influence.dataset.obs, groups, parameters)
    return nobs / (nobs - parameters) if name else 1.0


def _lagged_products(
    scores: Matrix, lengths: Array, starts: Array, options: dict[str, Any]
) -> Matrix:
    """Kernel-weighted products of a series in which each row lasts for its frequency."""
    check_count("maxlags", most := options["maxlags"])
    kernel = options.get("kernel", options.get("weights_func", "bartlett"))
    if not callable(kernel):
        check_choice("kernel", kernel, kernel_dict)
    lags = np.arange(-most, most + 1)
    weights = np.asarray(kernel_dict.get(kernel, kernel)(most))[np.abs(lags)]
    totals, moments = (np.append(0, np.cumsum(v)) for v in (weights, lags * weights))

    def ramp(distance: Array) -> Array:
        """The kernel, summed twice. Its second differences weigh a pair of runs."""
        below = np.searchsorted(lags, distance)
        return distance * totals[below] - moments[below]

    ends = np.cumsum(lengths + (most + 1) * starts)
    scores, matrix = scale_rows(scores, 1 / lengths), 0.0
    for lag in range(len(lengths)):
        early, late = slice(len(lengths) - lag), slice(lag, None)
        apart, first, second = ends[late] - ends[early], lengths[early], lengths[late]
        if not (near := (gap := apart - second) < most).any():
            break
        pairs = ramp(apart + first) - ramp(apart) - ramp(gap + first) + ramp(gap)
        products = scores[early].T @ scale_rows(scores[late], pairs * near)
        matrix = matrix + products + products.T if lag else products
    return matrix


MEATS = {
    "HC0": _rows(0),
    "HC1": _rows(0, corrected=True),
    "HC2": _rows(0.5),
    "HC3": _rows(1),
    "cluster": _clusters,
    "HAC": _series,
    "hac-panel": _series,
    "hac-groupsum": _periods,
}
