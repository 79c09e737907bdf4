"""What fixed effects leave of a model's rows and columns."""

from dataclasses import replace

import numpy as np

from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.design.rows import Rows
from regselect.design.sampling import Part
from regselect.design.schema import Schema
from regselect.effects.separation import absorbed_columns, separated_rows
from regselect.solvers.problem import Dataset


@with_serial_blas
def absorb(schema: Schema, dataset: Dataset, rows: Rows) -> tuple[Schema, Dataset, Rows]:
    """Drop the rows that are fitted exactly whatever the slopes, and the columns with no slope.

    It takes the dataset's matrix, which a formula has just built.
    """
    exog, before = dataset.exog.dense(), None
    dataset = replace(dataset, exog=replace(exog, values=np.asfortranarray(exog.values)))
    while found := _uninformative(dataset):
        cause, lost = found
        if lost.all():
            raise ValueError(f"No rows are left once the fixed effects' {cause} are dropped.")
        if cause == "separated rows" and before is None:
            before = absorbed_columns(dataset.obs.sweep, dataset.exog.values)
        kept, count = np.flatnonzero(~lost), rows.exact.get(cause, 0) + int(lost.sum())
        dataset = _on_rows(dataset, kept)
        rows = replace(rows.take(kept), exact=rows.exact | {cause: count})
    absorbed = absorbed_columns(dataset.obs.sweep, dataset.exog.values)
    if not absorbed.any():
        return schema, dataset, rows
    names, columns = np.array(schema.names, dtype=object), np.flatnonzero(~absorbed)
    separating = absorbed & ~(absorbed if before is None else before)
    schema = replace(schema.select(columns), absorbed=list(names[absorbed & ~separating]))
    return replace(schema, separating=list(names[separating])), dataset.select(columns), rows


def _on_rows(dataset: Dataset, kept: Array) -> Dataset:
    """Some rows, with each column still stored whole, as sweeps read them."""
    obs, unweighted = dataset.obs.take(Part(kept)), dataset.obs.sampling.unweighted
    sampling = replace(obs.sampling.normalized(), unweighted=unweighted)
    exog = dataset.exog
    exog = (
        exog.part(kept) if exog.compact else replace(exog, values=_closed_up(exog.values.T, kept).T)
    )
    return replace(dataset, exog=exog, obs=replace(obs, sampling=sampling))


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
