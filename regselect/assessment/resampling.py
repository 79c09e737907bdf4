"""The one mechanism that runs procedures on resamples, in threads, processes or a cluster."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from regselect._progress import Progress
from regselect._threads import (
    as_worker,
    in_worker,
    interruptible,
    new_stop_flag,
    thread_count,
    with_serial_blas,
)
from regselect._typing import Array
from regselect.assessment.procedures import Procedure, slim, with_row_labels
from regselect.models.base import Model
from regselect.selection.folds import Folds, check_size, label_codes

#: What a fit raises on rows that do not suit it. Anything else, such as Ctrl-C, a lack of memory
#: or a slip in a custom selector, stops the whole run.
FIT_ERRORS = (ValueError, ArithmeticError, RuntimeError, Warning)


class ResampleWarning(UserWarning):
    """Some resamples failed. The results' ``failures`` lists them."""


@dataclass(frozen=True)
class Resample:
    """The rows to select on, and the rows held out, as positions."""

    train: Array
    test: Array
    #: How often each training row was drawn. Its copies stay one row, which no fold can split.
    counts: Array | None = None
    #: The order into which the responses are shuffled first.
    shuffle: Array | None = None

    def training(self, model: Model) -> Model:
        part = model.take(self.train)
        if self.counts is None:
            return part
        obs = replace(part.dataset.obs, frequency=part.dataset.obs.frequency * self.counts)
        return part.assemble(part.design, part.family, obs)


def bootstrap(model: Model, folds: Folds) -> list[Resample]:
    """Rows, or the groups of ``folds``, drawn with replacement within its strata."""
    units = np.arange(model.design.exog.shape[0])
    units = units if folds.groups is None else label_codes(model, folds.groups, "groups")
    count = int(units.max()) + 1
    check_size(folds.repeats, len(units))
    strata = folds.strata_of(model, units, count)
    strata = np.zeros(count) if strata is None else strata
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    generator, resamples = np.random.default_rng(folds.seed), []
    for _ in range(folds.repeats):
        drawn = np.concatenate([generator.choice(own, len(own)) for own in members])
        counts = np.bincount(drawn, minlength=count)[units]
        train = np.flatnonzero(counts)
        resamples.append(Resample(train, np.flatnonzero(counts == 0), counts[train]))
    return resamples


def shuffled(model: Model, order: Array | None) -> Model:
    """The model with its responses in another order. Weights and offsets move with them."""
    if order is None:
        return model
    return model.assemble(model.design, model.family, model.dataset.obs.take(order))


@dataclass(frozen=True)
class Failure:
    """What a task gives in place of its outcome."""

    error: str


#: What to do with one procedure on one resample. It returns plain values.
Task = Callable[[Model, Procedure, Resample], Any]


@dataclass(eq=False)
class _Job:
    """All that the tasks share."""

    task: Task
    model: Model
    procedures: list[Procedure]
    stop: Array = field(default_factory=new_stop_flag)

    def __sizeof__(self) -> int:
        # joblib's Dask backend scatters an argument once, provided that it looks large.
        return 4096 + 8 * self.model.dataset.entries


def _attempt(job: _Job, procedure: int, resample: Resample) -> Any:
    model = shuffled(job.model, resample.shuffle)
    try:
        return as_worker(job.stop, job.task, model, job.procedures[procedure], resample)
    except FIT_ERRORS as error:  # It is counted and reported by `failures_of`.
        return Failure(f"{type(error).__name__}: {error}")


def check_jobs(n_jobs: Any) -> None:
    if n_jobs is not None and (
        isinstance(n_jobs, bool) or not isinstance(n_jobs, Integral) or not n_jobs
    ):
        raise ValueError(
            f"n_jobs must be None, a number of workers, or -1 for all cores, not {n_jobs!r}."
        )


def _outcomes(
    job: _Job, calls: Iterable[tuple[int, Resample]], n_jobs: int | None
) -> Iterator[Any]:
    if n_jobs == 1 or in_worker():
        size = job.model.dataset.entries
        return (interruptible(partial(_attempt, job, *call), size) for call in calls)
    import joblib

    backend, configured = joblib.parallel.get_active_backend()
    parallel = joblib.Parallel(
        n_jobs or configured or thread_count(),
        prefer="threads",
        return_as="generator" if backend.supports_return_generator else "list",
    )
    return iter(parallel(joblib.delayed(_attempt)(job, *call) for call in calls))


@with_serial_blas
def run(
    task: Task,
    model: Model,
    procedures: Iterable[Procedure],
    resamples: list[Resample],
    n_jobs: int | None,
    title: str,
) -> list[list[Any]]:
    """Each procedure's outcome, or `Failure`, on each resample.

    All that is random is in the resamples, so the number of workers changes nothing.
    """
    check_jobs(n_jobs)
    job = _Job(task, slim(model), with_row_labels(list(procedures), model))
    count, outcomes = len(job.procedures), []
    calls = [(procedure, resample) for resample in resamples for procedure in range(count)]
    try:
        with Progress(title, len(calls), unit=" fits") as bar:
            for outcome in _outcomes(job, calls, n_jobs):
                outcomes.append(outcome)
                bar.update()
    finally:
        job.stop[0] = True
    return [outcomes[procedure::count] for procedure in range(count)]


def successes(outcomes: list[Any]) -> dict[int, Any]:
    """The outcomes that are not failures, by resample."""
    return {k: outcome for k, outcome in enumerate(outcomes) if not isinstance(outcome, Failure)}


def failures_of(names: Iterable[Any], outcomes: list[list[Any]]) -> pd.DataFrame:
    """A row for each failure."""
    rows = [
        (name, split, outcome.error)
        for name, own in zip(names, outcomes)
        for split, outcome in enumerate(own)
        if isinstance(outcome, Failure)
    ]
    return pd.DataFrame(rows, columns=["procedure", "split", "error"])


def report_failures(failures: pd.DataFrame, total: int, treatment: str) -> list[str]:
    """Warn of any failures, and return the summary's note. If nothing worked, raise."""
    if failures.empty:
        return []
    name, _, error = failures.iloc[0][["procedure", "split", "error"]]
    if len(failures) == total:
        raise ValueError(f"Every resample failed. The first, of {name}: {error}")
    note = (
        f"{len(failures)} of {total} fits failed, and {treatment}; see failures. "
        f"The first, of {name}: {error}"
    )
    if not in_worker():
        warnings.warn(note, ResampleWarning, stacklevel=3)
    return [note]


def shares_chosen(selections: Iterable[Array], width: int) -> Array:
    """How often each column is among some selections."""
    selections = list(selections)
    if not selections:
        return np.full(width, np.nan)
    return np.bincount(np.concatenate(selections), minlength=width) / len(selections)
