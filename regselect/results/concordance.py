"""Harrell's concordance."""

import numpy as np

from regselect._kernels.ranks import concordant_pairs
from regselect._typing import Array
from regselect.design.sampling import Part
from regselect.families.observations import Observations


def count_pairs(obs: Observations, etas: Array) -> tuple[Array, Array]:
    """For each row of ``etas``, the weights of the concordant and of all comparable pairs."""
    pairs = np.zeros((len(etas), 2))
    for stratum in np.unique(obs.extra["stratum"]):
        rows = np.flatnonzero(obs.extra["stratum"] == stratum)
        rows = rows[np.lexsort((obs.y[0, rows], -obs.extra["time"][rows]))]
        part = obs.take(Part(rows))
        time, entry = part.extra["time"], part.extra["entry"]
        leaving = np.argsort(-entry)
        for k, eta in enumerate(etas[:, rows]):
            ranks = np.unique(eta, return_inverse=True)[1]
            pairs[k] += concordant_pairs(time, entry, leaving, part.y[0], part.weights, ranks)
    return pairs[:, 0], pairs[:, 1]
