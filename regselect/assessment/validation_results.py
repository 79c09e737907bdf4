"""What a cross-validation found, by one score or by several."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import pandas as pd

from regselect import plots
from regselect._checks import check_choice, listing
from regselect._typing import Axes, Figure
from regselect.plots.validation import comparisons
from regselect.results.display.tables import Displayed, Summary, frame_table
from regselect.results.storage import Saveable

#: The columns of a table that do not depend on the score.
SHARED = ["size", "time"]


def headings(name: str) -> dict[str, str]:
    """What one score's columns are called in a table of several."""
    return {"score": name, "se": f"{name}_se", "pvalue": f"{name}_pvalue"}


def check_names(names: Iterable[str]) -> None:
    columns = pd.Index([*SHARED, *(column for name in names for column in headings(name).values())])
    if columns.has_duplicates:
        raise ValueError(
            f"The table would have two columns called {columns[columns.duplicated()][0]!r}. "
            "Pass scoring as a dict with other names."
        )


@dataclass(repr=False, eq=False)
class ValidationResults(Saveable, Displayed):
    """The out-of-sample figures of some procedures.

    Attributes
    ----------
    table : DataFrame
        For each procedure the mean ``score`` with its ``se``, the mean ``size`` in columns, the
        mean ``time`` of a fit in seconds and, with permutations, the ``pvalue``.
    scores : DataFrame
        By split and procedure. A failure is NaN.
    frequencies : DataFrame
        The share of the splits in which each procedure chose each column.
    predictions : DataFrame
        ``procedure``, ``split``, ``row``, ``observed`` and ``predicted`` of each held-out row.
        Two classes give 0 or 1 and the event's probability. More give labels, and a column
        ``P(label)`` for each. A Cox model gives the time, ``status``, and the hazard relative
        to the mean of the split's training rows. A conditional logit gives the probability of
        being a case, given the set's number of cases. Unequal weights add a column ``weight``.
    comparisons : DataFrame
        For each pair, the first's mean score less the second's, with Nadeau and Bengio's
        standard error, which allows for overlapping training sets, and its t test.
    failures : DataFrame
        The ``procedure``, ``split`` and ``error`` of each fit that failed. With permutations,
        ``permutation`` says which one it was in, and 0 is the real response.
    permutation_scores : DataFrame
        The mean score of each procedure under each shuffled response.
    scoring : str or list of str
        The name of the score, or those of several.

    Notes
    -----
    With several scores, ``table`` has columns such as ``auc``, ``auc_se`` and ``auc_pvalue`` for
    each. The score is the outer level of the columns of ``scores`` and ``permutation_scores``,
    and of the rows of ``comparisons``. `only` gives one score's results in the usual shapes.
    """

    table: pd.DataFrame
    scores: pd.DataFrame
    frequencies: pd.DataFrame
    predictions: pd.DataFrame
    comparisons: pd.DataFrame
    failures: pd.DataFrame
    permutation_scores: pd.DataFrame
    scoring: str | list[str]
    notes: list[str]

    @property
    def title(self) -> str:
        return f"Out-of-sample {listing(self._names)} over {len(self.scores)} splits"

    @property
    def _names(self) -> list[str]:
        return [self.scoring] if isinstance(self.scoring, str) else self.scoring

    def only(self, score: str) -> "ValidationResults":
        """The results by one of the scores, as if it had been the only one."""
        check_choice("score", score, self._names)
        if isinstance(self.scoring, str):
            return self
        own = {heading: figure for figure, heading in headings(score).items()}
        mean, se, pvalue = own
        order = [column for column in (mean, se, *SHARED, pvalue) if column in self.table]
        pairs = self.comparisons[self.comparisons.index.get_level_values("score") == score]
        return replace(
            self,
            table=self.table[order].rename(columns=own),
            scores=self.scores[score],
            comparisons=pairs.droplevel("score"),
            permutation_scores=self.permutation_scores[score],
            scoring=score,
        )

    def summary(self) -> Summary:
        """The scores, the paired comparisons, and the columns chosen most often."""
        parts = list(map(self.only, self._names))
        tables = [frame_table(part.table, part.title) for part in parts]
        for part in parts if len(self.comparisons) else ():
            which = f" in {part.scoring}" * (len(parts) > 1)
            labels = [f"{first} - {second}" for first, second in part.comparisons.index]
            pairs = part.comparisons.set_axis(labels)
            tables.append(frame_table(pairs, f"Paired differences{which}"))
        often = self.frequencies.mean(axis=1).sort_values(ascending=False, kind="stable")
        chosen = self.frequencies.loc[often.index[often > 0]]
        return Summary([*tables, frame_table(chosen, "Selection frequencies", 15)], self.notes)

    def plot(self, kind: str = "comparison", ax: Axes = None) -> Figure:
        """Draw the ``"comparison"``, ``"roc"`` or ``"calibration"``, and return the Figure.

        Several scores get a panel each.
        """
        if kind == "comparison" and not isinstance(self.scoring, str):
            return comparisons(list(map(self.only, self.scoring)), ax)
        return plots.draw(self, kind, ax)

    def remove_data(self) -> None:
        """Forget the held-out rows' predictions."""
        self.predictions = self.predictions.head(0).copy()

    def __repr__(self) -> str:
        return frame_table(self.table, self.title).as_text()


def joined(parts: dict[str, ValidationResults]) -> ValidationResults:
    """The results of the same fits by several scores, as one. `only` takes them apart."""
    first = next(iter(parts.values()))
    own = [p.table.drop(columns=SHARED).rename(columns=headings(n)) for n, p in parts.items()]

    def stacked(frame: str, axis: int) -> pd.DataFrame:
        frames = {name: getattr(part, frame) for name, part in parts.items()}
        return pd.concat(frames, axis=axis, names=["score"])

    return replace(
        first,
        table=pd.concat([*own, first.table[SHARED]], axis=1),
        scores=stacked("scores", 1),
        comparisons=stacked("comparisons", 0),
        permutation_scores=stacked("permutation_scores", 1),
        scoring=list(parts),
    )
