"""Wald tests that all of a term's coefficients are zero, whatever interactions contain it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from regselect._checks import as_tuple
from regselect._typing import Array
from regselect.results.fitted import Fitted
from regselect.results.inference.wald import Hypothesis, Wald


class _Row(NamedTuple):
    statistic: float
    pvalue: float
    df_constraint: int
    df_denom: float


def term_walds(
    fit: Fitted,
    skip_single: bool,
    extra: Sequence[tuple[str, Hypothesis]],
    combine: Sequence[str] | None,
) -> pd.DataFrame:
    wald, places = fit._wald, _places_by_term(fit)
    blocks = [(name, own) for name, own in places.items() if not skip_single or len(own) > 1]
    for part in as_tuple(combine):
        if not (found := [own for name, own in places.items() if part in name]):
            raise ValueError(f"combine_terms has {part!r}, which is in the name of no term.")
        blocks.append((part, np.concatenate(found)))
    tests = [_all_zero(fit, own) for _, own in blocks]
    tests += [_row(wald, hypothesis) for _, hypothesis in extra]
    table = pd.DataFrame(tests, [name for name, _ in [*blocks, *extra]], list(_Row._fields))
    if wald.df is None:
        del table["df_denom"]
    return table


def _places_by_term(fit: Fitted) -> dict[str, Array]:
    """Where each term's coefficients are in ``params``, but for aliased ones."""
    schema, layout = fit.model.schema, fit.layout
    terms = {name: schema.term_names[term] for name, term in zip(schema.names, schema.term_of)}
    aliased = set(layout.names_of(fit.estimate.aliased))
    places: dict[str, list[int]] = {}
    for place, name in enumerate(layout.labels * len(layout.outputs)):
        places.setdefault(terms.get(name, name), []).extend([place] * (name not in aliased))
    return {name: np.array(own, dtype=int) for name, own in places.items()}


def _row(wald: Wald, hypothesis: Hypothesis) -> _Row:
    test = wald.test_all(hypothesis)
    rank = test.df_denom if wald.df is None else test.df_num
    return _Row(float(test.statistic), float(test.pvalue), int(rank), test.df_denom)


def _all_zero(fit: Fitted, places: Array) -> _Row:
    untested = _Row(np.nan, np.nan, len(places), np.nan)
    if not 0 < len(places) <= fit._need_covariance().df:  # Few clusters cannot test many slopes.
        return untested
    row = _row(fit._wald, 1.0 * (places[:, None] == np.arange(len(fit._wald.params))))
    return row if row.df_constraint == len(places) else untested
