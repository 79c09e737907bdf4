"""A model whose rows stay in a Dask frame. Its ``dataset`` holds their stand-ins."""

from dataclasses import replace
from typing import ClassVar, NoReturn, Self

import pandas as pd

from regselect._typing import Array, Data
from regselect.design import frames
from regselect.design.rows import Rows
from regselect.families.base import Family
from regselect.models.base import Model
from regselect.partitioned import newton
from regselect.partitioned.newton import Point, Quadratic
from regselect.partitioned.passes import refusal
from regselect.partitioned.source import Deal, Key, Source
from regselect.partitioned.stand_ins import StandIns, SummedGaussian
from regselect.solvers.estimate import Estimate
from regselect.solvers.problem import Dataset


class Reduced(Model):
    """The part of a partitioned model that its selectors and its results build on."""

    #: The class of the same model in memory.
    in_memory: ClassVar[type[Model]]

    source: Source
    #: The stand-ins of all the source's columns, and the exact fits of them so far.
    whole: Dataset
    fits: dict[tuple[int, ...], Estimate]

    def _reduce(self, source: Source, dropped: Rows) -> None:
        """Take the second pass. Least squares has its default folds from that too."""
        family, self.schema = source.coder.family, source.coder.schema
        self.source, self.fits = source, {}
        rows = source.stand_ins(source.groups or (Deal(),) * family.quadratic)
        whole = self._dataset(rows, SummedGaussian() if family.quadratic else family)
        self.dataset = self.whole = whole
        self.rows = replace(dropped, given=pd.RangeIndex(len(rows.counts)), picked=None)

    def _dataset(self, rows: StandIns, family: Family) -> Dataset:
        """The first keys of the rows are the model's groups."""
        ways = (frames.factorize(rows.keys[k])[0] for k in range(len(self.source.groups)))
        dataset = rows.dataset(family, bool(self.schema.intercept), tuple(ways))
        is_whole = dataset.exog.width == len(self.source.coder.schema.names)
        precedence = (self.source.coder.schema if is_whole else self.schema).precedence()
        return replace(dataset, exog=replace(dataset.exog, precedence=precedence))

    def _sharing(self, model: Self) -> Self:
        model.source, model.whole, model.fits = self.source, self.whole, self.fits
        return model

    def with_columns(self, columns: Array, dense: bool = False) -> Self:
        return self._sharing(super().with_columns(columns, dense))

    def with_data(self, **changes: Data) -> Self:
        return self._sharing(super().with_data(**changes))

    def without_rows(self) -> Model:
        return self.in_memory.assemble(self.schema, self.dataset, self.rows).without_rows()

    @property
    def columns(self) -> Array:
        """The positions of this model's columns among the source's."""
        return pd.Index(self.source.coder.schema.names).get_indexer(self.schema.names)

    def maximize(self, points: list[Point]) -> list[Estimate]:
        """The exact fits of some of the source's columns. None is fitted twice."""
        if new := {key: p for p in points if (key := tuple(p.columns)) not in self.fits}:
            self.fits.update(zip(new, newton.maximize(self.source, self.whole, [*new.values()])))
        return [replace(self.fits[tuple(point.columns)]) for point in points]

    def stand_in(self, keys: tuple[Key, ...] = ()) -> tuple[Model, dict[Key, Array]]:
        """Least squares in memory, with the same fits on any cells of some keys, and its labels."""
        keys = (*self.source.groups, *keys) or (Deal(),)
        rows = self.source.stand_ins(keys)
        return self._in_memory(self._dataset(rows, self.family).select(self.columns), rows, keys)

    def approximation(
        self, fit: Estimate, keys: tuple[Key, ...] = (), scale: float = 1.0
    ) -> tuple[Model, dict[Key, Array]]:
        """Likewise the quadratic that touches the likelihood at a fit. It takes a pass."""
        keys = (*self.source.groups, *keys)
        (at,) = newton.expand(self.source, [Point(self.columns, fit.coef)], keys)
        dataset = self._dataset(replace(at.rows, weights=at.rows.weights / scale), Quadratic())
        loss = dataset.family.derivatives(dataset.obs, (dataset.columns() @ fit.coef).T)[0]
        dataset = replace(dataset, family=Quadratic(summit=fit.llf + loss))
        return self._in_memory(dataset, at.rows, keys)

    def _in_memory(
        self, dataset: Dataset, rows: StandIns, keys: tuple[Key, ...]
    ) -> tuple[Model, dict[Key, Array]]:
        positions = Rows.of(pd.RangeIndex(dataset.exog.rows), labelled=False)
        labels = {key: frames.factorize(rows.keys[k])[0] for k, key in enumerate(keys)}
        return self.in_memory.assemble(self.schema, dataset, positions), labels

    # What would need the rows themselves

    def check_supports(self, caller: str) -> None:
        if caller not in ("fit", "cross_validate"):
            raise refusal(caller)

    def take(self, rows: Data) -> NoReturn:
        raise refusal("take", "Filter the frame instead.")

    @property
    def endog(self) -> NoReturn:
        raise refusal("endog")

    @property
    def exog(self) -> NoReturn:
        raise refusal("exog")
