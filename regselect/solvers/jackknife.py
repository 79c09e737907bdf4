"""Errors from leaving out each cluster (CR3), and their degrees of freedom."""

import numpy as np

from regselect._typing import Array
from regselect.solvers.estimate import Estimate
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
        own, shares, squares = _sums(influence, clusters)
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
    """Over the clusters: the variances, the shares of information, and the shares' squares."""
    repeats, root = influence.dataset.obs.sampling.cluster_repeats(clusters), influence.root
    variances, total, squares = np.zeros((3, len(root)))
    units = np.maximum((root**2).sum(axis=1), np.finfo(float).tiny)  # Squares stay in range.
    for members, scores, leverages in influence.corrected(clusters, 1):
        variances += (1 / repeats[members]) @ (scores @ root.T) ** 2
        variances[influence.rests_on(leverages.axes[leverages.exact])] = np.inf
    for batch in influence.batches(clusters):
        blocks, own = influence.blocks(batch), repeats[batch.members]
        moves = (blocks.reshape(-1, root.shape[1]) @ root.T).reshape(len(own), -1, len(root))
        shares = np.einsum("uak,uak->uk", moves, moves) / units / np.maximum(own, 1)[:, None]
        total += own @ shares
        squares += own @ shares**2
    return variances, total, squares
