"""Procedures on resamples of a model, with their failures counted."""

import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from regselect._executor import distribute
from regselect._threads import in_worker, with_serial_blas
from regselect._typing import Array
from regselect.assessment.procedures import Procedure, slim, with_row_labels
from regselect.design.sampling import Shuffle
from regselect.models.base import Model

T = TypeVar("T")
#: A split, or whatever else tells a task which rows to use.
S = TypeVar("S")

#: What a fit raises on rows that do not suit it. Anything else, such as Ctrl-C, a lack of memory
#: or a slip in a custom selector, stops the whole run.
FIT_ERRORS = (ValueError, ArithmeticError, RuntimeError, Warning)


class ResampleWarning(UserWarning):
    """Some resamples failed. The results' ``failures`` lists them."""


class Resample(NamedTuple, Generic[S]):
    split: S
    #: How the responses are shuffled first.
    shuffle: Shuffle | None = None


def shuffled(model: Model, shuffle: Shuffle | None) -> Model:
    """The model with its responses in another order. Weights and offsets move with them."""
    if shuffle is None:
        return model
    obs = model.dataset.obs.take(shuffle.responses)
    return (model if shuffle.rows is None else model.take(shuffle.rows)).with_data(obs=obs)


@dataclass(eq=False)
class _Job(Generic[S, T]):
    """A task with all that its calls share. A call gives the outcome, or the text of an error."""

    task: Callable[[Model, Procedure, S], T]
    model: Model
    procedures: list[Procedure]

    def __call__(self, call: tuple[int, Resample[S]]) -> T | str:
        procedure, (split, shuffle) = call
        try:
            return self.task(shuffled(self.model, shuffle), self.procedures[procedure], split)
        except FIT_ERRORS as error:
            return f"{type(error).__name__}: {error}"

    def __sizeof__(self) -> int:
        # joblib's Dask backend scatters an argument once, provided that it looks large.
        return 4096 + 8 * self.model.dataset.exog.entries


@dataclass
class Outcomes(Generic[T]):
    #: For each procedure, the outcome on each resample where it did not fail.
    successes: list[dict[int, T]]
    failures: pd.DataFrame

    def notes(self, treatment: str) -> list[str]:
        """Warn of any failures, and return the summary's note. If nothing worked, raise."""
        if self.failures.empty:
            return []
        (name, _, error), failed = self.failures.iloc[0], len(self.failures)
        if not (worked := sum(map(len, self.successes))):
            raise ValueError(f"Every resample failed. The first, of {name}: {error}")
        note = (
            f"{failed} of {failed + worked} fits failed, and {treatment}; see failures. "
            f"The first, of {name}: {error}"
        )
        if not in_worker():
            warnings.warn(note, ResampleWarning, stacklevel=3)
        return [note]


@with_serial_blas
def run(
    task: Callable[[Model, Procedure, S], T],
    model: Model,
    procedures: Mapping[Hashable, Procedure],
    resamples: Iterable[Resample[S]],
    n_jobs: int | None,
    title: str,
) -> Outcomes[T]:
    """Do a task with each procedure on each resample.

    All that is random is in the resamples, so the number of workers changes nothing.
    """
    job = _Job(task, slim(model), with_row_labels(list(procedures.values()), model))
    count = len(procedures)
    calls = [(procedure, resample) for resample in resamples for procedure in range(count)]
    outcomes = distribute(job, calls, title, model.dataset.exog.entries, n_jobs)
    successes, errors = [], []
    for first, name in enumerate(procedures):
        own = list(enumerate(outcomes[first::count]))
        successes.append({k: found for k, found in own if not isinstance(found, str)})
        errors += [(name, k, found) for k, found in own if isinstance(found, str)]
    return Outcomes(successes, pd.DataFrame(errors, columns=["procedure", "split", "error"]))


def shares_chosen(selections: Iterable[Array], width: int) -> Array:
    """How often each column is among some selections."""
    selections = list(selections)
    if not selections:
        return np.full(width, np.nan)
    return np.bincount(np.concatenate(selections), minlength=width) / len(selections)
