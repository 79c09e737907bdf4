"""Bootstrap validation of a whole procedure (Efron 1983; Harrell, Lee and Mark 1996)."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from regselect import plots
from regselect._checks import check_count, listing
from regselect._executor import check_jobs
from regselect._threads import with_serial_blas
from regselect._typing import Array, Axes, Data, Figure
from regselect.assessment import procedures, resampling
from regselect.assessment.calibration import MeanCurve, SurvivalCurve
from regselect.assessment.levels import Levels
from regselect.assessment.resampling import Resample
from regselect.assessment.trials import Draw, Outcome, Subject, Trial
from regselect.design.rows import read_positions
from regselect.design.sampling import Part, Sampling
from regselect.models.base import Model
from regselect.results.display.tables import Displayed, Summary, Table, frame_table, number
from regselect.results.storage import Saveable
from regselect.selection.base import Selector


@dataclass(repr=False, eq=False)
class BootstrapResults(Saveable, Displayed):
    """How well a procedure's fit can be expected to predict new rows.

    Attributes
    ----------
    table : DataFrame
        For each measure, its ``apparent`` value on the rows that were fitted, the ``optimism``
        of that, and the ``corrected`` value, which is their difference.
    training, test : DataFrame
        By resample, the measures of its fit on its own rows and on the original ones.
        A failure is NaN.
    calibration : DataFrame
        At each of some ``predicted`` values, the ``apparent`` and the ``corrected`` mean of what
        is observed. For a Cox model all three are probabilities of surviving past ``time``.
    time : float or None
    frequencies : DataFrame
        The share of the resamples in which each column was chosen.
    selected : list of str
        The columns that were chosen on the original rows.
    failures : DataFrame
        The ``resample`` and ``error`` of each fit that failed.
    n_boot, n_failed, n_lacking : int
        The resamples, those that failed, and those of the others that lacked a level.
    """

    title: str
    table: pd.DataFrame
    training: pd.DataFrame
    test: pd.DataFrame
    calibration: pd.DataFrame
    time: float | None
    frequencies: pd.DataFrame
    selected: list[str]
    failures: pd.DataFrame
    n_lacking: int
    notes: list[str]

    @property
    def n_boot(self) -> int:
        return len(self.training)

    @property
    def n_failed(self) -> int:
        return len(self.failures)

    def summary(self) -> Summary:
        """The measures, the columns chosen most often, and what befell the resamples."""
        tables, shares = [self._measures()], self.frequencies.iloc[:, 0]
        if shares.name != "full":
            often = shares.sort_values(ascending=False, kind="stable").to_frame("frequency")
            often["selected"] = np.where(often.index.isin(self.selected), "yes", "")
            often = often[(often["frequency"] > 0) | (often["selected"] == "yes")]
            tables.append(frame_table(often, "Selection frequencies", 30))
        counts = f"Resamples: {self.n_boot}. Failed: {self.n_failed}."
        return Summary(tables, [f"{counts} Lacked a level: {self.n_lacking}.", *self.notes])

    def _measures(self) -> Table:
        """A small optimism has the decimals of its measure, unless the measures need exponents."""
        table = frame_table(self.table, self.title)
        if any("e" in number(value) for value in self.table["apparent"]):
            return table
        rows = [[str(name), *(f"{v:z.4f}" for v in row)] for name, row in self.table.iterrows()]
        return Table(rows, table.header, table.aligns, self.title)

    def plot(self, kind: str = "calibration", ax: Axes = None) -> Figure:
        """Draw the ``"calibration"`` curves or the ``"frequencies"``, and return the Figure."""
        if kind == "calibration" and self.calibration.empty:
            raise ValueError("Several responses have no one calibration curve. Validate each.")
        return plots.draw(self, kind, ax)

    def __repr__(self) -> str:
        return self._measures().as_text()


@with_serial_blas
def validate(
    model: Model | Sequence[Model],
    selector: Selector | None = None,
    n_boot: int = 200,
    *,
    time: float | None = None,
    resamples: Data = None,
    seed: int = 0,
    n_jobs: int | None = None,
) -> BootstrapResults:
    """Correct a fit's measures for optimism. Selection and tuning are redone in every resample.

    Parameters
    ----------
    model : Model or list of Model
        With all the candidates. Its ``groups`` are drawn whole. With a model for each imputed
        frame, the procedure is that of `pool`.
    selector : Selector, optional
        By default the procedure is ``model.fit()``.
    n_boot : int
        The number of bootstrap samples.
    time : float, optional
        For a Cox model, when survival is calibrated. By default, the median time of the events.
    resamples : list of array_like, optional
        Samples to use in the place of ``n_boot`` random ones. Each lists positions among the
        model's rows, with repeats.
    seed : int
    n_jobs : int, optional
        As in `cross_validate`.

    Returns
    -------
    BootstrapResults

    Examples
    --------
    >>> model = rs.OLS.from_formula("y ~ .", rs.datasets.load_diabetes())
    >>> checked = rs.validate(model, rs.Stepwise("bic"), n_boot=50)
    >>> bool(checked.table.loc["r2", "optimism"] > 0)
    True
    """
    check_jobs(n_jobs)
    procedure, subject = procedures.read_procedure(selector), Subject.of(model)
    model = subject.models[0]
    family, obs, name = model.family, model.dataset.obs, procedures.describe(procedure)
    draws, time = _draws(obs.sampling, n_boot, resamples, seed), family.horizon(obs, time)
    curve = MeanCurve(family) if time is None else SurvivalCurve(family, time)
    fit = subject.fit(procedure)
    own = subject.holdouts(fit)
    trial = Trial(subject.slim(), curve, curve.grid(own[0]), list(map(Levels.of, subject.models)))
    apparent = trial.figures(own, subject.at_maximum(fit))
    outcomes = resampling.run(
        trial, model, {name: procedure}, map(Resample, draws), n_jobs, "Bootstrap"
    )
    notes, found = outcomes.notes("are left out"), outcomes.successes[0]
    training = np.array([one.training for one in found.values()])
    test = np.array([one.test for one in found.values()])
    optimism, count = (training - test).mean(axis=0), len(family.measures)
    figures = pd.DataFrame({"apparent": apparent, "optimism": optimism})
    figures["corrected"] = apparent - optimism
    curves = figures.iloc[count:].drop(columns="optimism").reset_index(drop=True)
    curves[:] = curve.in_range(curves.to_numpy())
    curves.insert(0, "predicted", trial.grid)

    def by_resample(values: Array) -> pd.DataFrame:
        frame = pd.DataFrame(values[:, :count], list(found), list(family.measures))
        return frame.reindex(pd.RangeIndex(len(draws), name="resample"))

    columns = model.schema.names
    shares = resampling.shares_chosen((one.columns for one in found.values()), len(columns))
    return BootstrapResults(
        title=f"Bootstrap validation of {fit.title}",
        table=figures.iloc[:count].set_axis(list(family.measures)),
        training=by_resample(training),
        test=by_resample(test),
        calibration=curves,
        time=time,
        frequencies=pd.DataFrame({name: shares}, columns),
        selected=list(fit.selected),
        failures=outcomes.failures[["split", "error"]].rename(columns={"split": "resample"}),
        n_lacking=sum(bool(one.lacking) for one in found.values()),
        notes=notes + _notes(model, list(found.values()), time) + subject.notes(),
    )


def _draws(sampling: Sampling, n_boot: int, resamples: Data, seed: int) -> list[Draw]:
    check_count("n_boot", n_boot, 1)
    check_count("seed", seed)
    if resamples is None:
        return list(np.random.SeedSequence(seed).spawn(n_boot))
    samples = list(resamples) if np.iterable(resamples) else []
    if not samples or any(np.ndim(rows) != 1 or not len(rows) for rows in samples):
        raise ValueError("resamples must be a list of samples, each a list of row positions.")
    parts = [Part.of(read_positions(rows, len(sampling.counts), "rows")) for rows in samples]
    if sampling.groups and any(sampling.parts_groups(sampling.draws(part)) for part in parts):
        raise ValueError("resamples must draw whole groups: all the rows of one equally often.")
    return list(parts)


def _notes(model: Model, found: list[Outcome], time: float | None) -> list[str]:
    notes = []
    if lacking := Counter(name for one in found for name in one.lacking):
        terms = listing(f"{name} ({count})" for name, count in lacking.most_common())
        notes.append(
            f"A level was lacking in {terms}. Those resamples count, with a coefficient of zero "
            "for what they could not estimate."
        )
    if any(effect.name in lacking for effect in model.schema.effects):
        notes.append(
            "A fixed effect that a resample lacks is estimated from the rows that are scored, so "
            "the measures are of the fit within levels, and not of predictions for new ones."
        )
    empty = sum(not one.columns.size for one in found) if "slope" in model.family.measures else 0
    unconverged = sum(not one.converged for one in found)
    separated = sum(one.separated for one in found)
    counts = {
        "Fits that did not converge, and are scored as they stand": unconverged,
        "Fits of separated data, whose finite estimates are scored": separated,
        "Fits with no column, whose slope counts as one": empty,
    }
    notes += [f"{what}: {count}." for what, count in counts.items() if count]
    if len(model.candidates.schema.names) > len(model.schema.names):
        notes.append(
            "This model was restricted from a larger one. If the response guided that choice, "
            "the correction is too small: validate the larger model, with the selector."
        )
    if time is not None:
        notes.append(f"The calibration curve is of survival past {time:g}.")
    return notes
