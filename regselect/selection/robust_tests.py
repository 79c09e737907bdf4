"""The tests that steer a stepwise search under clusters or sampling weights."""

from dataclasses import replace

import numpy as np
from scipy import special

from regselect._kernels.tolerances import TINY
from regselect._typing import Array
from regselect.design.predictors import Predictors
from regselect.solvers.clusters import Clusters, inverse_root, ways_of
from regselect.solvers.estimate import unpenalized
from regselect.solvers.influence import Influence
from regselect.solvers.problem import Dataset

#: The statistic and the p-value of columns that the clusters cannot test.
NO_EVIDENCE = (0.0, 1.0)
#: A covariance with an eigenvalue below this share of its largest is singular.
SINGULAR = 1e-10


def robust_test(dataset: Dataset, others: Array, tested: Array) -> tuple[float, float]:
    """The F statistic and the p-value of some columns beside others.

    It is a Wald test with the CR2 covariance, referred to Hotelling's distribution (Pustejovsky
    and Tipton 2018). Two ways give the least statistic of each alone and of both together.
    """
    # The tested columns come last, so that it is they that give way if any are aliased.
    dataset = replace(dataset, exog=Predictors.of(dataset.exog.values[:, np.r_[others, tested]]))
    fit = unpenalized(dataset)
    assert fit.root is not None
    root, free = np.nan_to_num(fit.root), fit.family.free_outputs
    coef = fit.coef[:, free.start :].ravel()
    places = np.arange(len(coef) - len(tested) * len(free), len(coef))
    places = places[root[places].any(axis=1)]
    if not places.size:
        return NO_EVIDENCE
    axes, lengths = np.linalg.qr(root[places].T)
    effects, q = np.linalg.solve(lengths.T, coef[places]), len(places)
    influence, ways = Influence(dataset, fit.family, fit.eta, root), ways_of(dataset.obs.sampling)
    tested_only = replace(influence, root=root @ axes)
    unit = inverse_root(tested_only.variance())[0]
    df = min(_degrees_of_freedom(way, tested_only, unit) for way in ways[:2])
    if df <= q - 1:
        return NO_EVIDENCE
    covariances = []
    for way in ways:
        meat, lost = influence.products(way.labels if dataset.obs.sampling.groups else None, 0.5)
        if influence.rests_on(lost)[places].any():
            return NO_EVIDENCE
        covariances.append(axes.T @ meat @ axes)
    if len(ways) > 1:
        covariances[2] = covariances[0] + covariances[1] - covariances[2]
    spectra = map(np.linalg.eigh, covariances)
    walds = [(effects @ v) ** 2 @ (1 / s) for s, v in spectra if s[0] > SINGULAR * s[-1]]
    statistic = float(min(walds, default=0.0) * (df - q + 1) / (df * q))
    return statistic, float(special.fdtrc(q, df - q + 1, statistic))


def _degrees_of_freedom(way: Clusters, influence: Influence, unit: Array) -> float:
    """One less than the number of equal clusters that would estimate the covariance as well.

    Times ``unit``, the score of independent rows would have the identity as its variance.
    """
    q, variance = len(unit), 0.0
    for members, roots in influence.weighted_blocks(way.labels):
        blocks = np.tensordot(roots, unit, 1)
        turned = blocks.transpose(0, 2, 1)
        shares = turned @ blocks if blocks.shape[1] > q else blocks @ turned
        spread = (shares**2).sum(axis=(1, 2)) + np.einsum("uii->u", shares) ** 2
        variance += spread @ (1 / way.repeats[members])
    return float(min(q * (q + 1) / max(variance, TINY), way.repeats.sum()) - 1)
