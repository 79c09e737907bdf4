"""Errors from leaving out each cluster (CR3), and their degrees of freedom."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from regselect._typing import Array
from regselect.design.sampling import Part
from regselect.solvers.estimate import Estimate
from regselect.solvers.factored import BATCH_ENTRIES
from regselect.solvers.influence import Influence
from regselect.solvers.problem import Dataset

#: A test with fewer degrees of freedom than this is withheld.
LEAST_DF = 1.0


def jackknife(dataset: Dataset, estimate: Estimate) -> tuple[Array, Array]:
    """The errors and their degrees of freedom, in the solvers' order.

    The usual clustered errors are far too small where a few clusters carry a coefficient, and
    half of the data has few. Two ways of clustering add their variances.
    """
    root, sampling = np.asarray(estimate.root), dataset.obs.sampling
    influence = Influence(dataset, estimate.family, estimate.eta, np.nan_to_num(root))
    variances, df = np.zeros(len(root)), np.full(len(root), np.inf)
    for clusters in sampling.clusters or (None,):
        own, shares, squares = np.sum([_sums(*some) for some in _batches(influence, clusters)], 0)
        # How many equal clusters would share a parameter's information as evenly
        # (Carter, Schnepel and Steigerwald 2017).
        most = sampling.cluster_repeats(clusters).sum()
        effective = np.divide(
            shares**2, squares, out=np.full(len(root), 1.0 * most), where=squares > 0
        )
        variances, df = variances + own, np.minimum(df, np.minimum(effective, most) - 1)
    errors = np.where(estimate.separated | (df < LEAST_DF), np.inf, np.sqrt(variances))
    return np.where(np.isnan(root).any(axis=1), np.nan, errors), np.maximum(df, LEAST_DF)


def _sums(influence: Influence, clusters: Array | None) -> tuple[Array, Array, Array]:
    """Over some clusters: the variances, the shares of information, and the shares' squares."""
    repeats, root = influence.dataset.obs.sampling.cluster_repeats(clusters), influence.root
    scores, exact = influence.adjusted(1, clusters)
    variances = (1 / repeats) @ (scores @ root.T) ** 2
    variances[influence.rests_on(exact)] = np.inf
    shares = np.zeros((len(repeats), len(root)))
    for members, leverages, axes in influence.leverages(clusters):
        shares[members] = np.einsum("ua,uak->uk", leverages, (axes @ root.T) ** 2)
    shares /= np.maximum(
        (root**2).sum(axis=1), np.finfo(float).tiny
    )  # Their squares stay in range.
    return variances, repeats @ shares, repeats @ shares**2


def _batches(whole: Influence, clusters: Array | None) -> Iterator[tuple[Influence, Array | None]]:
    """A few clusters at a time, so that only their rows of sparse columns are made dense."""
    dataset, exog = whole.dataset, whole.dataset.exog
    if not (exog.compact and whole.family.by_row) or dataset.obs.effects:
        yield whole, clusters
        return
    labels = np.arange(exog.rows) if clusters is None else clusters
    turns = (np.cumsum(np.bincount(labels)) * exog.width // BATCH_ENTRIES)[labels]
    for rows in (np.flatnonzero(turns == turn) for turn in np.unique(turns)):
        some = replace(dataset, exog=exog.part(rows), obs=dataset.obs.take(Part(rows)))
        own = None if clusters is None else labels[rows] - labels[rows].min()
        yield replace(whole, dataset=some, eta=whole.eta[:, rows]), own
