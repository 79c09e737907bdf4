"""Which of the user's rows a model uses."""

import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from regselect._cached import cached_property
from regselect._checks import check_choice, listing
from regselect._typing import Array, Data
from regselect.design.foreign import to_pandas
from regselect.design.frames import counted_from_zero, factorize, lacks_column, so_many_rows


def read_positions(chosen: Data, count: int, kind: str) -> Array:
    """Positions among ``count`` rows or columns, from positions or from a mask."""
    chosen = np.asarray(chosen)
    if chosen.dtype == bool:
        if chosen.shape != (count,):
            raise ValueError(f"The mask has {chosen.size} entries, but there are {count} {kind}.")
        return np.flatnonzero(chosen)
    if chosen.ndim != 1 or (chosen.size and chosen.dtype.kind not in "iu"):
        raise ValueError(f"The {kind} must be given as a list of whole positions, or as a mask.")
    if chosen.size and not -count <= chosen.min() <= chosen.max() < count:
        outside = chosen[(chosen < -count) | (chosen >= count)][0]
        raise ValueError(f"Position {outside} is out of range: there are {count} {kind}.")
    chosen = chosen.astype(np.intp, copy=False)
    return chosen % count if chosen.size and chosen.min() < 0 else chosen


def each_way(groups: Data) -> list[Data]:
    """One grouping, or two: from a list of two, or from a table with two columns."""
    if isinstance(groups, list | tuple) and 0 < len(groups) <= 3:
        named = all(isinstance(way, str) or np.ndim(way) for way in groups)
        ways = list(groups) if named else [groups]
    elif isinstance(groups, pd.DataFrame):
        ways = [column for _, column in groups.items()]
    else:
        ways = list(np.asarray(groups).T) if np.ndim(groups) == 2 else [groups]
    if len(ways) > 2:
        raise ValueError(f"groups can cluster the rows in one way or two, and not {len(ways)}.")
    return ways


def check_gaps(gaps: Sequence[tuple[str, int]], missing: str, in_every_row: bool) -> None:
    """Raise an error if the missing values of some columns may not be dropped, or leave no row."""
    if gaps and missing not in ("drop", "indicator"):
        raise ValueError(f"There are missing values in {_tally(gaps)}. Pass missing='drop'.")
    if in_every_row:
        raise ValueError(f"No rows are left once those with missing values go: {_tally(gaps)}.")


def _tally(gaps: Sequence[tuple[str, int]], most: int = 12) -> str:
    return listing((f"{name} ({count})" for name, count in gaps), most)


@contextmanager
def _adding_to_errors(note: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        if note:
            error.args = (f"{error} {note}",)
        raise


@dataclass
class Rows:
    """The rows in use, as positions in the user's data."""

    given: pd.Index
    picked: Array | None  # None for all of them, in order
    labelled: bool  # whether the index is the user's own
    incomplete: int = 0
    gaps: tuple[tuple[str, int], ...] = ()  # the missing values of each column, most first
    weightless: int = 0
    #: The rows, or the groups, that were lost to a sampling weight of zero.
    unweighted: int = 0
    #: On the rows in use, the columns of the data that code or factors were built from.
    variables: dict[str, pd.Series] = field(default_factory=dict)
    #: The user's frame, in which options may name columns. It is never saved.
    source: pd.DataFrame | None = None
    #: By kind, the rows that were dropped because fixed effects fit them exactly.
    exact: dict[str, int] = field(default_factory=dict)

    @classmethod
    def of(cls, index: pd.Index, labelled: bool = True, subset: Data = None) -> "Rows":
        """All rows, or those picked by a mask or by index labels."""
        rows = cls(index, None, labelled)
        if subset is None:
            return rows
        if pd.api.types.is_bool_dtype(pd.Series(subset).dtype):
            mask = rows.spread(subset, "subset").astype("boolean").fillna(False)
            return rows.take(np.flatnonzero(mask.to_numpy(dtype=bool)))
        positions, absent = index.get_indexer_non_unique(pd.Index(subset))
        if len(absent):
            lacking = listing(pd.Index(subset)[absent])
            raise ValueError(f"subset has labels that the data lacks: {lacking}.")
        return rows.take(positions)

    def __len__(self) -> int:
        return len(self.given if self.picked is None else self.picked)

    @property
    def positions(self) -> Array:
        return np.arange(len(self.given)) if self.picked is None else self.picked

    @property
    def index(self) -> pd.Index:
        return self.given if self.are_all else self.given[self.positions]

    @cached_property
    def are_all(self) -> bool:
        if (positions := self.picked) is None:
            return True
        return len(positions) == len(self.given) and bool((positions[1:] > positions[:-1]).all())

    @property
    def chosen(self) -> Array | slice:
        """What picks the rows in use from all the rows. It copies nothing if they are the same."""
        return slice(None) if self.are_all else self.positions

    def take(self, chosen: Array) -> "Rows":
        variables = {k: v.iloc[chosen].reset_index(drop=True) for k, v in self.variables.items()}
        return replace(self, picked=self.positions[chosen], variables=variables)

    def keeping(self, variables: set[str]) -> "Rows":
        return replace(self, variables={k: v for k, v in self.variables.items() if k in variables})

    def emptied(self) -> "Rows":
        """What a summary says of the rows, without the rows."""
        dropped = self.incomplete, self.gaps, self.weightless
        return Rows(pd.RangeIndex(0), np.arange(0), False, *dropped, exact=self.exact)

    def spread(self, values: Data, name: str) -> pd.Series:
        """One value for each row that the user gave. A Series is aligned by its index."""
        if isinstance(values, pd.Series) and self.labelled and not values.index.equals(self.given):
            if values.index.has_duplicates or not self.index.isin(values.index).all():
                raise ValueError(
                    f"{name} cannot be aligned with the data, because its index has repeated "
                    "labels or lacks some. To match rows by position, pass an array."
                )
            values = values.reindex(self.given)
        if np.ndim(values) == 2 and np.shape(values)[1] == 1:
            values = np.asarray(values)[:, 0]
        if np.ndim(values) != 1 or len(values) != len(self.given):
            size = len(values) if np.ndim(values) == 1 else f"shape {np.shape(values)}"
            raise ValueError(
                f"{name} needs one value for each of the {len(self.given)} rows, "
                f"but its length is {size}."
            )
        return counted_from_zero(pd.Series(to_pandas(values)))

    def codes(self, labels: Data, name: str) -> Array:
        """A `column` of labels, numbered in their order."""
        if (codes := factorize(self.column(labels, name))[0]).min() < 0:
            raise ValueError(f"{name} has missing values. It needs a label for every row.")
        return codes

    def column(self, values: Data, name: str) -> pd.Series:
        """One value for each row in use, from values for those rows or for all, or from a name."""
        if isinstance(values, str):
            if self.source is None or values not in self.source.columns:
                raise lacks_column(name, values, self.source)
            values = self.source[values]
        in_use = np.ndim(values) == 1 and len(values) == len(self) != len(self.given)
        by_label = isinstance(values, pd.Series) and self.labelled
        if in_use and (not by_label or values.index.equals(self.index)):
            return pd.Series(values).reset_index(drop=True)
        return self.spread(values, name).iloc[self.positions].reset_index(drop=True)

    def complete(self, gaps: Mapping[str, Array], missing: str) -> "Rows":
        """Drop the rows with gaps, which are masks over the rows in use."""
        check_choice("missing", missing, ("drop", "indicator", "raise", "none"))
        counts = {name: int(mask.sum()) for name, mask in gaps.items() if mask.any()}
        if not counts:
            return self
        worst = sorted([*self.gaps, *counts.items()], key=lambda item: -item[1])
        lost = np.logical_or.reduce([gaps[name] for name in counts])
        check_gaps(worst, missing, in_every_row=bool(lost.all()))
        total = self.incomplete + int(lost.sum())
        return replace(self.take(~lost), incomplete=total, gaps=tuple(worst))

    def weighted(self, columns: Mapping[str, pd.Series]) -> "Rows":
        """Drop the rows of zero weight, as repeating a row no times would."""
        keep = np.ones(len(self), dtype=bool)
        for name in ("freq_weights", "var_weights", "prob_weights"):
            if name in columns:
                keep &= columns[name].to_numpy()[self.positions] != 0
        if not keep.any():
            raise ValueError("No rows are left: the data is empty, or every weight is zero.")
        if keep.all():
            return self
        rows = replace(self.take(keep), weightless=self.weightless + int((~keep).sum()))
        if "prob_weights" in columns:
            units = self.positions
            if "groups" in columns:
                units = columns["groups"].to_numpy()[units]
            zero = columns["prob_weights"].to_numpy()[self.positions] == 0
            rows.unweighted = len(set(units[zero]) - set(units[keep]))
        return rows

    def _gap_note(self) -> str:
        if not self.incomplete:
            return ""
        rows, named = so_many_rows(self.incomplete), _tally(self.gaps, most=5)
        return f"Dropped {rows} with missing values, in {named}."

    def blaming_gaps(self) -> AbstractContextManager[None]:
        """A context whose errors tell of the rows lost to gaps, which may be their cause."""
        return _adding_to_errors(self._gap_note())

    def warn_if_most_are_lost(self) -> None:
        """Warn the caller of a model's constructor if gaps cost more than half of the rows."""
        complete = len(self) + self.weightless + sum(self.exact.values())
        if self.incomplete > complete:
            warnings.warn(
                f"{self._gap_note()} That leaves {complete} of {complete + self.incomplete}. If "
                "predictors are to blame, leave them out, fill their gaps, or see "
                "missing='indicator'.",
                stacklevel=3,
            )

    def notes(self) -> list[str]:
        """What a summary says about the rows that were dropped."""
        notes = [self._gap_note()] if self.incomplete else []
        if self.weightless:
            notes.append(f"Rows of zero weight left out: {self.weightless}.")
        for kind, count in self.exact.items():
            rows = so_many_rows(count)
            notes.append(f"Dropped {rows} ({kind}), which the fit could match exactly.")
        return notes
