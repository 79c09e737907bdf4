"""The degrees of freedom of the Wishart matrix that is most like a clustered covariance."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from regselect._typing import Array
from regselect.solvers.factored import batches
from regselect.solvers.influence import COPIES, EXACT_FIT

#: What was computed from sparse columns is held for reuse up to this many entries (40 MB).
HELD_ENTRIES = 5 * 10**6


class Scores(NamedTuple):
    """The covariances of the scores of a batch of clusters, each summed over its copies.

    For g and h it is ``along[g].T @ M @ along[h]``, where M is ``left[g] @ right[h].T``, and
    ``own[g]`` more if they are the same. `shared` is that product for one copy of each.
    """

    along: Array
    own: Array
    left: Array
    right: Array
    repeats: Array

    def shared(self) -> Array:
        return self.left @ self.right.swapaxes(1, 2) / self.repeats[:, None, None]


def matched_freedom(scores: Callable[[int], Scores], count: int) -> float:
    """From the `Scores` of so many batches. Only a few of them are held at a time."""
    mean, clusters, height = np.zeros(()), 0, 0
    for each in map(scores, range(count)):
        along, tested, width = each.along, each.along.shape[2], each.left.shape[2]
        inner = (each.own + each.shared()) @ along
        mean = mean + np.tensordot(along, inner, ((0, 1), (0, 1)))
        clusters, height = clusters + len(along), height + along.shape[0] * along.shape[1]
    sizes, axes = np.linalg.eigh(mean)
    if not sizes[0] > EXACT_FIT:
        return 0.0

    def whitened(number: int) -> Scores:
        each = scores(number)
        along = np.tensordot(each.along, axes / np.sqrt(sizes), 1)
        return each._replace(along=along / np.sqrt(each.repeats)[:, None, None])

    pairs = height**2 * (width + tested + height / clusters)
    if pairs < 4 * clusters * (tested * width) ** 2:
        spread = _by_pairs(whitened, count, HELD_ENTRIES * count // (height * (width + tested)) + 1)
    else:
        spread = _by_moments(whitened, count, tested, width)
    return float(tested * (tested + 1) / spread - tested + 1)


def _spread(blocks: Array) -> Array:
    """For each covariance P, its part in the variance of a Wishart matrix: tr(P²) + tr(P)²."""
    return np.einsum("...st,...ts->...", blocks, blocks) + np.einsum("...ss->...", blocks) ** 2


def _own_spread(each: Scores) -> float:
    """What ``own`` adds to the `_spread` of each cluster with itself."""
    products, shared = each.along @ each.along.swapaxes(1, 2), each.shared()
    added = _spread((each.own + shared) @ products) - _spread(shared @ products)
    return float(each.repeats @ added)


def _by_pairs(scores: Callable[[int], Scores], count: int, step: int) -> float:
    """The sum of `_spread` over every pair of clusters. It is quick where they have few rows."""
    total = 0.0
    for start in range(0, count, step):
        held: list[Scores] = []
        for each in map(scores, range(start, count)):
            total += 2 * sum(_between(each, earlier) for earlier in held)
            if len(held) < step:
                total += _own_spread(each) + _between(each, each)
                held.append(each)
    return total


def _between(first: Scores, second: Scores) -> float:
    total, entries = 0.0, first.along.shape[1] * second.along[..., 0].size
    for some in batches(len(first.along), COPIES * entries):
        inner = _all_pairs(first.left[some], second.right)
        outer = _all_pairs(first.along[some], second.along)
        if inner.shape[1] == inner.shape[3] == 1:
            total += 2 * ((inner * outer) ** 2).sum()
        else:
            total += _spread(inner.transpose(0, 2, 1, 3) @ outer.transpose(0, 2, 3, 1)).sum()
    return total


def _all_pairs(first: Array, second: Array) -> Array:
    """Every ``first[g] @ second[h].T``, by g, row, h and column."""
    products = first.reshape(-1, first.shape[2]) @ second.reshape(-1, second.shape[2]).T
    return products.reshape(*first.shape[:2], *second.shape[:2])


def _by_moments(scores: Callable[[int], Scores], count: int, tested: int, width: int) -> float:
    """The same sum, from moments over single clusters. It is quick where few things are tested."""
    total, step = 0.0, HELD_ENTRIES // (tested * width**2) + 1
    for start in range(0, tested, step):
        rows = slice(start * width, min(start + step, tested) * width)
        moments = np.zeros((2, rows.stop - rows.start, tested * width))
        for each in map(scores, range(count)):
            total += 0.0 if start else _own_spread(each)
            for some in batches(len(each.along), tested * width):
                for moment, side in zip(moments, (each.left, each.right)):
                    products = each.along[some].swapaxes(1, 2) @ side[some]
                    flat = products.reshape(-1, tested * width)
                    moment += flat[:, rows].T @ flat
        left, right = moments.reshape(2, -1, width, tested, width)
        total += np.vdot(left, right) + np.einsum("sktl,sltk->", left, right)
    return total
