"""The variables that terms are built from, and the values that are typical of them."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from regselect._cached import cached_property
from regselect._typing import Array, dense
from regselect.design.encoders import FormulaEncoder
from regselect.design.expressions import Expression
from regselect.design.predictors import Predictors
from regselect.design.rows import Rows
from regselect.design.schema import Schema

#: The points of a curve; and the most values of a number that is shown by level.
POINTS, FEW = 100, 12


@dataclass
class Variable:
    """A column of the data on the training rows, each of which has a weight."""

    name: str
    values: pd.Series
    weights: Array
    #: Whether a term makes levels of it.
    coded: bool

    @cached_property
    def totals(self) -> pd.Series:
        """The weight of each value, in the values' order."""
        values = self.values.reset_index(drop=True)
        return pd.Series(self.weights).groupby(values, observed=True).sum()

    @property
    def discrete(self) -> bool:
        return self.coded or self.values.dtype.kind not in "fiu" or len(self.totals) <= 2

    @property
    def typical(self) -> object:
        """The commonest level, or the median."""
        return self.totals.idxmax() if self.discrete else self.quantiles([0.5])[0]

    @property
    def skewed(self) -> bool:
        """Whether a number is positive, with a tail so long that it suits a log axis."""
        low, median, high = self.quantiles([0, 0.5, 1])
        return bool(low > 0 and high > 20 * median)

    def quantiles(self, shares: ArrayLike) -> pd.Index:
        """Values that occur, so that any code can take them."""
        running = self.totals.to_numpy().cumsum()
        places = running.searchsorted(np.multiply(shares, running[-1] * (1 - 1e-12)))
        return self.totals.index[places]

    def commonest(self, most: int) -> pd.Index:
        """Some levels, in their own order."""
        order = np.argsort(-self.totals.to_numpy(), kind="stable")
        return self.totals.index[np.sort(order[:most])]

    def landmarks(self, most: int) -> pd.Index:
        """A low and a high value and, if there is room, the median."""
        found = self.quantiles([0.1, 0.5, 0.9] if most > 2 else [0.1, 0.9]).unique()
        return found if len(found) > 1 else self.totals.index[[0, -1]]

    def grid(self) -> pd.Index:
        """Points over the whole range, closer where the rows are. Whole numbers stay whole."""
        low, high = self.quantiles([0, 1])
        even = (np.geomspace if self.skewed else np.linspace)(low, high, POINTS)
        even = even.round().astype(np.int64) if self.values.dtype.kind in "iu" else even
        return pd.Index(np.union1d(even, self.quantiles(np.linspace(0, 1, 21))))


def factors_of(schema: Schema, term: str) -> list[tuple[Expression, int]]:
    """The code of each of a term's factors, and the number of its levels, if it has any."""
    encoder = schema.encoder
    if not isinstance(encoder, FormulaEncoder) or term not in encoder.terms:
        return [(Expression.of_column(term), 0)]
    codes = encoder.terms[term].factors
    return [(encoder.expressions[code], len(encoder.levels.get(code, ()))) for code in codes]


def variables_of(schema: Schema, term: str) -> set[str]:
    return {name for code, _ in factors_of(schema, term) for name in code.variables}


def read_variables(
    schema: Schema, terms: list[str], rows: Rows, exog: Predictors, weights: Array
) -> dict[str, Variable]:
    """The variables of some terms, by name."""
    places, found = {name: j for j, name in enumerate(schema.names)}, dict[str, Variable]()
    for code, levels in (factor for term in terms for factor in factors_of(schema, term)):
        if not code.variables:
            raise ValueError(f"{code.label!r} is not built from the data. Make it a column.")
        for name in code.variables:
            if name not in found:
                values = rows.variables.get(name)
                if values is None:
                    values = pd.Series(dense(exog.values[:, [places[name]]])[:, 0])
                found[name] = Variable(name, values, weights, False)
            if levels:  # C(x) takes no value between levels, but I(x > 3) takes any.
                found[name].coded |= len(found[name].totals) <= max(levels, FEW)
    return found
