"""The groups of columns that a penalty takes in or out together."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np

from regselect._checks import as_tuple
from regselect._typing import Array, Data
from regselect.design.schema import Schema


class Block(NamedTuple):
    """Columns that are made orthonormal, and those that are first partialled out of them."""

    columns: Array
    margins: Array


@dataclass(frozen=True)
class Grouping:
    """A partition of a model's columns."""

    order: Array  # the columns, one group after another
    starts: Array  # where each group begins in that order, and then the end
    blocks: list[Block] = field(default_factory=list)
    #: The columns of the groups that the user named.
    named: dict[str, Array] = field(default_factory=dict)

    @classmethod
    def singly(cls, width: int) -> Self:
        return cls(np.arange(width), np.arange(width + 1))

    @classmethod
    def of_units(cls, schema: Schema) -> Self:
        """Single columns, but for those that move with a marker of their gaps."""
        if not schema.filled:
            return cls.singly(len(schema.names))
        return cls(*_partition(schema.units()), _blocks(schema, schema.units()))

    @classmethod
    def of(cls, schema: Schema, given: Mapping[str, Data], standardize: bool) -> Self:
        """The named groups, and a group for what they leave of each term.

        A term is always made orthonormal, and with ``standardize`` so is a named group.
        """
        named, labels = _find_groups(schema, given), schema.term_of.copy()
        terms = len(schema.term_names)
        for k, columns in enumerate(named.values()):
            labels[columns] = terms + k
        pieces = labels if standardize else labels * terms + schema.term_of
        return cls(*_partition(labels), _blocks(schema, pieces), named)

    @property
    def is_trivial(self) -> bool:
        """Whether each column stands for itself."""
        return len(self.starts) > len(self.order) and not self.blocks

    def check_shared(self, factor: Array, schema: Schema) -> None:
        """Raise an error if the columns of a group differ in their penalty."""
        leaders = np.repeat(self.order[self.starts[:-1]], np.diff(self.starts))
        for column in self.order[factor[self.order] != factor[leaders]][:1]:
            owners = (name for name, columns in self.named.items() if column in columns)
            name = next(owners, schema.term_names[schema.term_of[column]])
            raise ValueError(f"The columns of {name!r} are grouped, and so share one penalty.")

    def selected(self, columns: Array) -> dict[str, Array]:
        """The named groups that have any of some columns, each with those that it has."""
        chosen = np.isin(np.arange(len(self.order)), columns)
        return {name: own[chosen[own]] for name, own in self.named.items() if chosen[own].any()}


def _partition(labels: Array) -> tuple[Array, Array]:
    """The order that brings equal labels together, and where each run of them begins."""
    order = np.argsort(labels, kind="stable")
    return order, np.append(np.unique(labels[order], return_index=True)[1], len(labels))


def _find_groups(schema: Schema, given: Mapping[str, Data]) -> dict[str, Array]:
    places = {name: j for j, name in enumerate(schema.names)}
    owners: dict[int, str] = {}
    found: dict[str, Array] = {}
    for name, members in given.items():
        members = as_tuple(members)
        if not members:
            raise ValueError(f"The group {name!r} has no columns.")
        # Most members are columns, which are found without a search of the terms.
        others = [member for member in members if str(member) not in places]
        own = [places[str(member)] for member in members if str(member) in places]
        if others and all(isinstance(member, int | np.integer) for member in members):
            own = schema.positions(members).tolist()
        else:
            own += schema.find(others, f"The group {name!r}").tolist()
        own = schema.whole_units(np.array(own, dtype=int)).tolist()
        for column in own:
            if owners.setdefault(column, name) != name:
                raise ValueError(
                    f"Groups cannot overlap, but {schema.names[column]!r} is in both "
                    f"{owners[column]!r} and {name!r}. Give each group its own copy of it."
                )
        found[str(name)] = np.array(own, dtype=int)
    return found


def _blocks(schema: Schema, pieces: Array) -> list[Block]:
    """The pieces that have several columns or, being an interaction with a factor, margins."""
    (order, starts), margins, blocks = _partition(pieces), schema.margins(), []
    edges = schema.term_starts()
    for start, end in zip(starts.tolist(), starts[1:].tolist()):
        columns = order[start:end]
        term = int(schema.term_of[columns[0]])
        coded = term in margins and schema.encoder.has_contrast(schema.term_names[term])
        whole = coded and np.array_equal(columns, np.arange(*edges[term : term + 2]))
        inside = np.flatnonzero(np.isin(schema.term_of, margins[term])) if whole else columns[:0]
        if len(columns) > 1 or inside.size:
            blocks.append(Block(columns, inside))
    return blocks
