"""Robust and clustered errors, from one pass over the rows' scores."""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from regselect._typing import Array, Data
from regselect.design.rows import each_way
from regselect.families.sums import summing
from regselect.partitioned.newton import Point
from regselect.partitioned.passes import refusal
from regselect.partitioned.source import Block, Source
from regselect.partitioned.stand_ins import cells_of
from regselect.results.inference.covariance import MEATS, Covariance, Meat, covariance, read_kind
from regselect.solvers.estimate import Estimate
from regselect.solvers.influence import Influence
from regselect.solvers.problem import Dataset

#: The labels of some cells, and their scores.
_Cells = tuple[pd.DataFrame, Array]


@dataclass
class _CellInfluence(Influence):
    """The influence of the cells that one or two ways of clustering make."""

    cells: Array = field(kw_only=True)

    def scores(self, units: Array | None = None) -> Array:
        return self.cells if units is None else summing(units, np.ones(len(units))) @ self.cells


def robust(
    source: Source,
    columns: Array,
    dataset: Dataset,
    fit: Estimate,
    kind: str,
    options: dict[str, Data],
) -> Covariance:
    """The sandwich of a fit of some of the source's columns, whose stand-ins are ``dataset``."""
    assert fit.root is not None
    root, kind = np.nan_to_num(fit.root), read_kind(kind, options, dataset)
    influence = partial(_influence, Point(columns, fit.coef), root)
    if kind == "cluster":
        ways = each_way(options["groups"]) if "groups" in options else source.groups
        if not all(isinstance(way, str) for way in ways):
            raise refusal("groups as anything but a column's name", "Assign it to the frame.")
        keys, scores = source.total(partial(_cell_scores, influence), _merge_cells, ways)
        codes = np.column_stack([pd.factorize(labels)[0] for _, labels in keys.items()])
        cells = _CellInfluence(dataset, fit.family, fit.eta, root, cells=scores)
        meat = MEATS[kind](cells, fit.df, options | {"groups": codes})
    elif kind.startswith("HC"):
        meat = source.total(partial(_row_meat, influence, kind), _merge_meats)
        if kind == "HC1":
            meat.matrix *= dataset.obs.nobs / max(dataset.obs.nobs - fit.df, 1)
    else:
        raise refusal(f"cov_type={kind!r}, which needs lags across partitions,")
    return covariance(dataset, fit, kind, options, False, meat)


def _influence(point: Point, root: Array, block: Block) -> Influence:
    dataset = block.dataset
    return Influence(dataset.select(point.columns), dataset.family, point.eta(dataset), root)


def _row_meat(influence: partial[Influence], kind: str, block: Block) -> Meat:
    return MEATS["HC0" if kind == "HC1" else kind](influence(block), 0, {})


def _merge_meats(meats: list[Meat]) -> Meat:
    unknown = [meat.unknown for meat in meats if meat.unknown is not None]
    matrix = np.sum([meat.matrix for meat in meats], axis=0)
    return Meat(matrix, unknown=np.vstack(unknown) if unknown else None)


def _cell_scores(influence: partial[Influence], block: Block) -> _Cells:
    cells = cells_of(block.keys)
    return _labels(block.keys, cells), influence(block).scores(cells)


def _merge_cells(parts: list[_Cells]) -> _Cells:
    keys = pd.concat([labels for labels, _ in parts], ignore_index=True)
    cells, scores = cells_of(keys), np.vstack([scores for _, scores in parts])
    return _labels(keys, cells), summing(cells, np.ones(len(cells))) @ scores


def _labels(keys: pd.DataFrame, cells: Array) -> pd.DataFrame:
    return keys.iloc[np.unique(cells, return_index=True)[1]].astype(object)
