"""The columns of random effects. They travel as per-row arguments, so their gaps drop rows."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from regselect._typing import Array, Data, dense
from regselect.design import frames
from regselect.design.from_formula import from_formula
from regselect.design.predictors import Predictors
from regselect.design.schema import Schema

#: The most random effects of a group. Their covariances number half the square of this.
MAX_EFFECTS = 12


class RandomColumns(NamedTuple):
    """Each effect's column, by name, and the schema that built them, if one did."""

    columns: dict[str, Data]
    schema: Schema | None = None

    @classmethod
    def of_matrix(cls, exog_re: Data) -> "RandomColumns":
        """As in statsmodels, no intercept is added. A frame's rows are aligned by its index."""
        if isinstance(exog_re, pd.Series):
            exog_re = exog_re.to_frame(exog_re.name or "x_re1")
        if frames.is_frame(exog_re):
            return cls({str(k): column for k, column in frames.as_frame(exog_re).items()})
        if np.ndim(exog_re) not in (1, 2):
            raise ValueError("exog_re must be a matrix, with a column for each random effect.")
        matrix = np.column_stack([dense(exog_re)])
        return cls({f"x_re{j}": column for j, column in enumerate(matrix.T, 1)})

    @classmethod
    def of_formula(
        cls, text: str, frame: pd.DataFrame, visible: Mapping[str, Data], subset: Data, group: str
    ) -> "RandomColumns":
        """The columns of a right-hand side. Its intercept is called after the ``group``."""
        if not isinstance(text, str) or "~" in (right := text.strip().removeprefix("~")):
            raise ValueError(f"re_formula must be a right-hand side such as '~ x', not {text!r}.")
        stand_in = frame.assign(response_of_re_formula=0.0)
        formula = f"response_of_re_formula ~ {right}"
        schema, exog, sample = from_formula(formula, stand_in, {}, visible, subset)
        if schema.effects or schema.offsets:
            raise ValueError("re_formula takes no '|' and no offset. Name the grouping in groups=.")
        check_count_of(len(schema.labels))
        matrix = np.full((len(schema.names), len(frame)), np.nan)
        matrix[:, sample.rows.positions] = dense(exog.values).T
        level: dict[str, Data] = {group + "_" * (group in schema.names): None}
        columns = dict(zip(schema.names, matrix))
        return cls(level | columns if schema.intercept else columns, schema)

    def arguments(self) -> dict[str, Data]:
        """A column of None is the intercept."""
        check_count_of(len(self.columns))
        return {argument_of(name): column for name, column in self.columns.items()}


def check_count_of(effects: int) -> None:
    if not 0 < effects <= MAX_EFFECTS:
        raise ValueError(f"MixedLM takes 1 to {MAX_EFFECTS} random effects, and not {effects}.")


def argument_of(effect: str) -> str:
    return f"{effect} (random effect)"


def encode(schema: Schema, data: Data) -> Array:
    """The random effects' columns of new rows."""
    columns = Predictors.of(schema.encode(data, np.arange(len(schema.names))))
    return dense(schema.with_constant(columns))
