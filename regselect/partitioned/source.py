"""The rows of a Dask frame as arrays, a block at a time, for the passes that follow the survey."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.design import frames
from regselect.design.coding import Values, is_declared, pick_rows
from regselect.design.expressions import Expression
from regselect.design.predictors import Predictors
from regselect.design.sample import WAYS
from regselect.design.sampling import Sampling
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.partitioned.passes import one_pass
from regselect.partitioned.screening import Screen
from regselect.partitioned.stand_ins import StandIns
from regselect.solvers.problem import Dataset

T = TypeVar("T")

#: A partition is coded in blocks of about this many entries, however wide its design is.
BLOCK_ENTRIES = 4_000_000


class Deal(NamedTuple):
    """Folds that are dealt in each partition, from a seed and the partition's number."""

    k: int = 10
    seed: int = 0
    depth: int = 0  # of nesting

    def labels(self, rows: int, partition: int) -> Array:
        generator = np.random.default_rng([self.seed, self.depth, partition])
        turns = generator.permutation(self.k).astype(np.min_scalar_type(self.k))
        return generator.permutation(np.tile(turns, rows // self.k + 1)[:rows])


#: What puts rows into cells: the name of a column, or a deal.
Key = str | Deal


class Block(NamedTuple):
    dataset: Dataset
    keys: pd.DataFrame  # a column for each key


@dataclass(frozen=True)
class Coder:
    """What a worker needs in order to turn a partition into arrays."""

    schema: Schema
    screen: Screen
    response: list[Expression]
    family: Family

    def blocks(self, part: pd.DataFrame, number: int, keys: Sequence[Key]) -> Iterator[Block]:
        columns, width = self.screen.tidied(part), len(self.schema.names)
        rows = np.flatnonzero(self.screen.usable(columns, self.screen.evaluate(columns))[0])
        own = [columns[k] if isinstance(k, str) else k.labels(len(part), number) for k in keys]
        labels = pd.DataFrame(dict(enumerate(own)), pd.RangeIndex(len(part)))
        others = columns.keys() - frames.numeric_columns(part)
        table = part.reset_index(drop=True).assign(**{name: columns[name] for name in others})
        if len(rows) < len(part):
            table, labels = table.iloc[rows], labels.iloc[rows]
        if gappy := [key for key, gaps in zip(keys, labels.isna().any()) if gaps]:
            raise ValueError(f"{gappy[0]!r} has missing values. It needs a label for every row.")
        count = round(len(rows) / max(BLOCK_ENTRIES // (width + 1), 4 * width))
        step = len(rows) // max(count, 1) + 1
        for start in range(0, len(rows), step):
            some = table.iloc[start : start + step]
            exog = Predictors.of(self.schema.encode(some, np.arange(width))).dense()
            dataset = Dataset(self.family, exog, self.observe(some), bool(self.schema.intercept))
            yield Block(dataset, labels.iloc[start : start + step])

    def observe(self, table: pd.DataFrame) -> Observations:
        """The responses and weights of usable rows. The survey has made the checks of all rows."""

        def weights(name: str) -> Array:
            source = self.screen.arguments.get(name)
            return frames.as_numbers(table[source], name) if source else np.ones(len(table))

        y, *failures = (column for part in self.response for column in self._numbers(part, table))
        extra = {"trials": y + failures[0]} if failures else {}
        if not np.all(trials := extra.get("trials", 1)):
            raise ValueError("Each row of successes and failures needs a trial.")
        offset = self.schema.offset_for(table, len(table), None, None)
        sampling, precision = Sampling(weights("freq_weights")), weights("var_weights") * trials
        return Observations((y / trials)[None], sampling, precision, offset, extra)

    def _numbers(self, response: Expression, table: pd.DataFrame) -> Array:
        columns = {name: frames.tidy(table[name]) for name in response.variables}
        result = pick_rows(response.evaluate(columns), response.label, np.arange(len(table)))
        is_label = is_declared(result) or (result.ndim == 1 and result.dtype.kind not in "fiub")
        if is_label and self.family.classes:
            classes = list(self.family.classes)
            return Values.read(result, response.label, len(table), classes).data[None] * 1.0
        return np.atleast_2d(np.asarray(result, dtype=float).T)


@dataclass
class Source:
    """A Dask frame with its coding. All the models that are restricted from one share it."""

    frame: Data
    coder: Coder
    rows_given: int
    #: A sum of hashes of the responses and counts, which no order of the rows changes.
    digest: int = 0
    _reduced: dict[tuple[Key, ...], StandIns] = field(default_factory=dict)

    @property
    def groups(self) -> tuple[str, ...]:
        arguments = self.coder.screen.arguments
        return tuple(arguments[way] for way in WAYS if way in arguments)

    def total(
        self, task: Callable[[Block], T], merge: Callable[[list[T]], T], keys: Sequence[Key] = ()
    ) -> T:
        """One pass: do a task on every block, and merge the answers."""
        named = [key for key in keys if isinstance(key, str)]
        if absent := [name for name in named if name not in self.frame.columns]:
            raise ValueError(f"The data has no column {absent[0]!r}.")
        each = partial(_over_blocks, self.coder, task, merge, keys)
        return one_pass(self.frame, self.coder.screen.variables + named, each, merge)

    def stand_ins(self, keys: tuple[Key, ...]) -> StandIns:
        """The rows, reduced within the cells of some keys. It takes a pass the first time."""
        if keys not in self._reduced:
            self._reduced[keys], self.digest = self.total(_reduce, _merge, keys)
        return self._reduced[keys]


def _over_blocks(
    coder: Coder,
    task: Callable[[Block], T],
    merge: Callable[[list[T]], T],
    keys: Sequence[Key],
    part: pd.DataFrame,
    number: int,
) -> T | None:
    answer = None
    for block in coder.blocks(part, number, keys):
        answer = task(block) if answer is None else merge([answer, task(block)])
    return answer


def _reduce(block: Block) -> tuple[StandIns, int]:
    data, obs = block.dataset, block.dataset.obs
    values = np.vstack([data.exog.values.T, obs.y - obs.offset if data.family.quadratic else obs.y])
    logs = obs.frequency * np.log(obs.precision)
    hashes = pd.util.hash_array(obs.y[0] + 0.0) * (obs.frequency.view(np.uint64) >> 20 | 1)
    rows = StandIns(block.keys, values, obs.weights, obs.frequency, logs)
    return rows.reduced(), int(hashes.sum())


def _merge(parts: list[tuple[StandIns, int]]) -> tuple[StandIns, int]:
    return StandIns.merged([rows for rows, _ in parts]), sum(code for _, code in parts) % 2**64
