"""The one executor, which runs the folds of a tuning and the resamples of an assessment."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TypeVar

from regselect._progress import Progress
from regselect._threads import as_worker, in_worker, new_stop_flag, thread_count, thread_map

T = TypeVar("T")
Item = TypeVar("Item")


def check_jobs(n_jobs: object) -> None:
    whole = isinstance(n_jobs, Integral) and not isinstance(n_jobs, bool)
    if n_jobs is not None and not (whole and n_jobs):
        raise ValueError(
            f"n_jobs must be None, a number of workers, or -1 for all cores, not {n_jobs!r}."
        )


def execute(
    task: Callable[[Item], T], items: Sequence[Item], title: str, size: float, threads: int = 0
) -> list[T]:
    """Do a task on each item, in threads if its ``size`` pays for them, and show the progress."""

    def counted(item: Item) -> T:
        outcome = as_worker(new_stop_flag(), task, item)
        progress.update()
        return outcome

    with Progress(title, len(items), unit=" fits") as progress:
        return thread_map(counted, items, size, threads)


def distribute(
    task: Callable[[Item], T], items: Sequence[Item], title: str, size: float, n_jobs: int | None
) -> list[T]:
    """`execute` a task that can be pickled, on joblib's backend if the user has named one."""
    import joblib

    check_jobs(n_jobs)
    backend, _ = joblib.parallel.get_active_backend(prefer="threads")
    workers = n_jobs or joblib.parallel.get_active_backend()[1]  # With prefer, it reports one.
    if in_worker() or workers == 1 or getattr(backend, "uses_threads", False):
        threads = joblib.effective_n_jobs(workers) if workers else thread_count()
        return execute(task, items, title, size if threads == 1 else float("inf"), threads)
    returns = "generator" if backend.supports_return_generator else "list"
    calls = (joblib.delayed(as_worker)(new_stop_flag(), task, item) for item in items)
    with Progress(title, len(items), unit=" fits") as progress:
        outcomes = []
        for outcome in joblib.Parallel(workers or thread_count(), return_as=returns)(calls):
            outcomes.append(outcome)
            progress.update()
        return outcomes
