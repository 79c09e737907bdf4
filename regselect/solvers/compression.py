"""Tall least squares, reduced to a square problem with the same cross-products.

One pass over the data then serves a whole path, and a fold's training rows come by
subtraction. Where cross-products would lose too many digits, the rows are kept instead.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import iadd
from typing import Literal

import numpy as np
from scipy.linalg import lapack

from regselect._cached import cached_property
from regselect._kernels.columns import Dense
from regselect._kernels.scaling import ROUNDING
from regselect._products import mixed_products
from regselect._threads import stop_flag, thread_map
from regselect._typing import Array, dense
from regselect.design.sampling import Part, Sampling, Split
from regselect.families.observations import Observations
from regselect.penalties import Penalty
from regselect.solvers.problem import Dataset, Problem, from_moments
from regselect.solvers.sharing import Shared, can_share, share
from regselect.solvers.sparse import suits_products
from regselect.solvers.swept import without_filling

#: Cross-products are trusted while each column keeps this share of its variance to itself.
LEAST_PIVOT = 1e-7
#: Sparse rows are multiplied in so many pieces, of at least so many rows.
PIECES, LEAST_PIECE = 16, 20_000
#: Dense rows are multiplied so many at a time.
BLOCK_ROWS = 1000
#: Products of less arithmetic than this, or about 2 ms, end too soon for threads to pay.
BRIEF = 1.2e8


class Problems:
    """The problem on all rows of a dataset, and on the training rows of each split.

    Given the ``penalties`` that they are for, large ones may be views of one matrix.
    """

    def __init__(
        self,
        dataset: Dataset,
        unit_scale: bool = True,
        splits: Sequence[Split] = (),
        penalties: Sequence[Penalty] = (),
    ) -> None:
        self.dataset, self.unit_scale, self.splits = dataset, unit_scale, splits
        rows, width = dataset.exog.rows, dataset.exog.width
        pays = rows >= 2 * (width + 2) and rows * width > 2000
        if dataset.exog.compact:
            pays = pays and suits_products(width, dataset.exog.entries) and not dataset.design_based
        self.tall = dataset.family.quadratic and pays and not dataset.obs.effects
        self.shares = not self.tall and can_share(dataset, penalties, splits)
        self.held_out: list[Array] = []
        if self.tall:
            self.total = self._total_products()

    @cached_property
    def _shared(self) -> tuple[Shared, Problem]:
        return share(self.dataset, self.unit_scale)

    def whole(self) -> Problem:
        if self.shares:
            return self._shared[1]
        compressed = self._compress(self.total, self.dataset.obs, self.total) if self.tall else None
        return compressed or without_filling(self.dataset, None, self.unit_scale)

    def training(self, fold: int) -> Problem:
        train, test = self.splits[fold]
        compressed = None
        if self.tall and self.dataset.obs.sampling.is_partition([train, test]):
            held_out = self.held_out[fold] if self.held_out else self._products(test)
            obs = self.dataset.obs.take(train)
            compressed = self._compress(self.total - held_out, obs, self.total)
            if not compressed and self.held_out:  # As when a rare level is held out whole.
                own = sum(self.held_out[:fold] + self.held_out[fold + 1 :], 0 * self.total)
                compressed = self._compress(own, obs, own)
        if not self.dataset.family.quadratic:
            self.dataset.family.check(self.dataset.obs.take(train))
        view = self._shared[0].view(train) if self.shares else None
        return compressed or view or without_filling(self.dataset, train, self.unit_scale)

    @cached_property
    def _origin(self) -> Array:
        """A typical value of each column and response. Without it, large means would cancel."""
        exog, obs = self.dataset.exog, self.dataset.obs
        some = np.arange(0, exog.rows, max(exog.rows // 15, 1))
        probe = np.hstack([dense(exog.part(some).values), (obs.y[:, some] - obs.offset[some]).T])
        return np.sort(probe, axis=0)[len(probe) // 2]

    def _total_products(self) -> Array:
        rows, width = self.dataset.exog.rows, self.dataset.exog.width
        tests = [test for _, test in self.splits]
        partition = 0 < len(tests) * width <= rows and self.dataset.obs.sampling.is_partition(tests)
        brief = rows * width * (width + 100) < BRIEF
        count = 1 if brief else 2 if rows < 16 * width else 4
        every = np.arange(0 if partition else rows, dtype=np.int32)
        parts = tests if partition else list(map(Part, np.array_split(every, count)))
        products = thread_map(self._products, parts, rows * width / len(parts) * (width / 100))
        self.held_out = products if partition else []
        return sum(products[1:], products[0])

    def _products(self, part: Part) -> Array:
        """The weighted cross-products of ones, the columns and the response, on some rows."""
        obs = self.dataset.obs
        rows, weights = part.rows, obs.weights[part.rows]
        weights *= 1 if part.counts is None else part.counts / obs.sampling.counts[rows]
        if self.dataset.exog.compact:
            # Rows are copied a few at a time, but each piece costs a pass over all of them.
            step = max(self.dataset.exog.rows // PIECES + 1, LEAST_PIECE)
            pieces = (slice(start, start + step) for start in range(0, len(rows), step))
            return reduce(iadd, (self._sparse_products(rows[own], weights[own]) for own in pieces))
        return self._dense_products(rows, weights)

    def _dense_products(self, rows: Array, weights: Array) -> Array:
        """The same, through a buffer that holds a block of rows."""
        obs, exog, width = self.dataset.obs, self.dataset.exog.values, self.dataset.exog.width
        size, step = 1 + len(self._origin), BLOCK_ROWS
        order: Literal["C", "F"] = "F" if exog.strides[0] < exog.strides[1] else "C"
        buffer, total = np.empty((min(step, len(rows)), size), order=order), np.zeros((size, size))
        for start in range(0, len(rows), step):
            some = rows[start : start + step]
            block, adjacent = buffer[: len(some)], (np.diff(some) == 1).all()
            source = exog[some[0] : some[-1] + 1] if adjacent else exog[some]
            block[:, 0] = 1.0
            np.subtract(source, self._origin[:width], out=block[:, 1 : width + 1])
            block[:, width + 1 :] = (obs.y[:, some] - obs.offset[some]).T - self._origin[width:]
            if ((own := weights[start : start + step]) != 1).any():
                block *= np.sqrt(own)[:, None]
            total += block.T @ block
            if stop_flag()[0]:
                break
        return total

    def _sparse_products(self, rows: Array, weights: Array) -> Array:
        """The same. A column whose typical value is not zero is mostly full already."""
        obs, width = self.dataset.obs, self.dataset.exog.width
        columns = self.dataset.exog.part(rows).values.T
        filled = np.ones(1 + len(self._origin), bool)
        own = filled[1 : 1 + width]
        own[:] = (self._origin[:width] != 0) | (2 * np.diff(columns.indptr) > len(rows))
        y = obs.y[:, rows] - obs.offset[rows]
        thick = np.vstack([np.ones(len(rows)), columns[own].toarray(), y])
        thick[1:] -= self._origin[filled[1:], None]
        columns = columns[~own]
        return mixed_products(thick, columns, filled, weights)

    def _compress(self, products: Array, obs: Observations, source: Array) -> Problem | None:
        """The square problem, unless products taken from ``source`` have lost too many digits."""
        dataset, width, total = self.dataset, self.dataset.exog.width, products[0, 0]
        shift = products[0, 1:] / total
        covariance = products[1:, 1:] / total - np.outer(shift, shift)
        variance, mean = covariance.diagonal().copy(), shift + self._origin
        if (variance < LEAST_PIVOT * source.diagonal()[1:] / total).any():
            return None
        constant = np.flatnonzero(np.sqrt(variance[:width]) <= ROUNDING * np.abs(mean[:width]))
        variance[constant] = covariance[constant] = covariance[:, constant] = 0.0
        sd = np.sqrt(variance[:width])
        problem = from_moments(dataset, obs, mean[:width], sd, self.unit_scale, None)
        if not dataset.centred:
            covariance += np.outer(mean, mean)
        flat = np.flatnonzero(covariance.diagonal() == 0)
        covariance[flat, flat] = 1.0
        root, failed = lapack.dpotrf(covariance.T, overwrite_a=False)
        if failed or (root.diagonal() ** 2 < LEAST_PIVOT * covariance.diagonal()).any():
            return None
        root[flat, flat] = 0.0
        values = np.eye(problem.first + len(root))
        values[problem.slopes, problem.slopes] = root.T
        values *= np.sqrt(total)
        columns, responses = values[: problem.width], values[problem.width :]
        columns[problem.slopes] /= problem.scale[:, None]
        ones = np.ones(len(values))
        square = Observations(responses, Sampling(ones), ones, np.zeros(len(values)))
        return replace(problem, matrix=Dense(columns), obs=square)
