"""Which levels a resample lacks."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from regselect._typing import Array
from regselect.design.sampling import Part
from regselect.models.base import Model

#: A level with more rows than this, and more than half of them all, is not watched.
COMMON = 1000


@dataclass(frozen=True)
class Levels:
    """The levels of a model's factors, indicators, fixed effects and classes."""

    names: Array  # of each level's term
    members: sparse.csr_array  # by level and row

    @classmethod
    def of(cls, model: Model) -> "Levels":
        count, names = model.dataset.exog.rows, []
        blocks = [sparse.csr_array((0, count), dtype=bool)]
        for name, codes in _labellings(model):
            members = sparse.csr_array((np.ones(count, dtype=bool), (codes, np.arange(count))))
            sizes = np.bincount(codes)
            watched = np.flatnonzero((sizes > 0) & (sizes <= max(COMMON, count / 2)))
            blocks.append(members[watched])
            names += [name] * len(watched)
        return cls(np.array(names, dtype=object), sparse.vstack(blocks, format="csr"))

    def lacking(self, part: Part) -> list[str]:
        """The terms that have a level with no row in the part."""
        drawn = np.zeros(self.members.shape[1], dtype=bool)
        drawn[part.rows] = True
        return list(dict.fromkeys(self.names[~(self.members @ drawn)]))


def _labellings(model: Model) -> Iterator[tuple[str, Array]]:
    """A term has levels if its rows take no more patterns than it and a constant can fit."""
    schema, obs, generator = model.schema, model.dataset.obs, np.random.default_rng(0)
    starts = np.flatnonzero(np.diff(schema.term_of, prepend=-1))
    for start, end in zip(starts, [*starts[1:], len(schema.names)]):
        patterns = model.dataset.exog.values[:, start:end] @ generator.uniform(1, 2, end - start)
        codes, found = pd.factorize((patterns / (np.abs(patterns).max() or 1)).round(12))
        if len(found) <= end - start + 1:
            yield schema.term_names[schema.term_of[start]], codes
    if obs.effects:
        yield from zip((effect.name for effect in schema.effects), obs.effects.labels)
    if (labels := model.family.labels(obs)) is not None:
        yield schema.response, labels
