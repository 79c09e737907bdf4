"""What fixed effects leave of a model's rows and columns."""

from dataclasses import replace

import numpy as np

from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.design.sampling import Part
from regselect.effects.separation import absorbed_columns, separated_rows
from regselect.results.selection import ModelLike
from regselect.solvers.problem import Dataset


@with_serial_blas
def absorb(model: ModelLike) -> None:
    """Drop the rows that are fitted exactly whatever the slopes, and the columns with no slope.

    It edits a model that a formula has just built, so that each part is freed as it is replaced.
    """
    exog, before = model.dataset.exog, None
    if not exog.compact:
        exog = replace(exog, values=np.asfortranarray(exog.values))
        model.dataset = replace(model.dataset, exog=exog)
    while found := _uninformative(model.dataset):
        cause, lost = found
        if lost.all():
            raise ValueError(f"No rows are left once the fixed effects' {cause} are dropped.")
        if cause == "separated rows" and before is None:
            before = absorbed_columns(model.dataset.obs.sweep, model.dataset.exog.values)
        _drop_rows(model, lost, cause)
    absorbed = absorbed_columns(model.dataset.obs.sweep, model.dataset.exog.values)
    if absorbed.any():
        names, columns = np.array(model.schema.names, dtype=object), np.flatnonzero(~absorbed)
        separating = absorbed & ~(absorbed if before is None else before)
        schema = replace(model.schema.select(columns), absorbed=list(names[absorbed & ~separating]))
        model.schema = replace(schema, separating=list(names[separating]))
        model.dataset = model.dataset.select(columns)


def _drop_rows(model: ModelLike, lost: Array, cause: str) -> None:
    kept, exact = np.flatnonzero(~lost), model.rows.exact
    count = exact.get(cause, 0) + int(lost.sum())
    model.rows = replace(model.rows.take(kept), exact=exact | {cause: count})
    exog = model.dataset.exog
    if exog.compact:
        exog = exog.part(kept)
    else:  # Each column stays stored whole, as sweeps read them.
        exog = replace(exog, values=_closed_up(exog.values.T, kept).T)
    unweighted = model.dataset.obs.sampling.unweighted
    obs = model.dataset.obs.take(Part(kept))
    model.dataset = replace(model.dataset, exog=exog, obs=obs)  # This frees the old rows.
    groups = tuple(obs.sampling.clusters)  # Numbered anew, so that they are held once.
    sampling = replace(obs.sampling.normalized(), unweighted=unweighted, groups=groups)
    model.dataset = replace(model.dataset, obs=replace(obs, sampling=sampling))


def _closed_up(columns: Array, kept: Array) -> Array:
    """Some entries of each column. Unless most go, they take the columns' own memory."""
    if not columns.flags.writeable or 2 * len(kept) < columns.shape[1]:
        return columns.take(kept, axis=1)
    closed = columns.reshape(-1)[: len(columns) * len(kept)].reshape(len(columns), len(kept))
    for source, target in zip(columns, closed):
        target[:] = source.take(kept)
    return closed


def _uninformative(dataset: Dataset) -> tuple[str, Array] | None:
    """Some rows to drop, and what they are. Dropping them may make more."""
    obs, effects = dataset.obs, dataset.obs.effects
    assert effects
    counted, positive = not dataset.family.quadratic, obs.y[0] > 0
    if counted and (lost := effects.never_positive(positive)).any():
        return "all-zero groups", lost
    if (lost := effects.singletons(obs.sampling.repeats)).any():
        return "singletons", lost
    if counted and (lost := separated_rows(effects, positive, dataset.exog.values)).any():
        return "separated rows", lost
    return None
