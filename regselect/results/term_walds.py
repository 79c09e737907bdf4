"""Wald tests that all of a term's coefficients are zero, whatever interactions contain it."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from statsmodels.stats.contrast import WaldTestResults

from regselect._checks import as_tuple
from regselect._typing import Array
from regselect.results.fitted import Fitted
from regselect.results.inference import Hypothesis, chi_square
from regselect.results.term_tests import Test


def term_walds(
    fit: Fitted,
    skip_single: bool,
    extra: Sequence[tuple[str, Hypothesis]],
    combine: Sequence[str] | None,
) -> WaldTestResults:
    wald, places = fit._wald, _places_by_term(fit)
    blocks = [(name, own) for name, own in places.items() if len(own) > skip_single]
    for part in as_tuple(combine):
        if not (found := [own for name, own in places.items() if part in name]):
            raise ValueError(f"combine_terms has {part!r}, which is in the name of no term.")
        blocks.append((part, np.concatenate(found)))
    tests = [_all_zero(fit, own) for _, own in blocks]
    for _, hypothesis in extra:
        effect, values, cov = wald._contrast(hypothesis)
        chi2, rank = chi_square(effect - values, cov)
        tests.append(Test.of(rank, chi2, wald.df))
    names = [name for name, _ in [*blocks, *extra]]
    table = pd.DataFrame(tests, names, ["df_constraint", "statistic", "pvalue"])
    table = table[["statistic", "pvalue", "df_constraint"]].copy()
    if wald.df is not None:
        table["df_denom"] = wald.df
    if fit.tests_withheld:
        table[["statistic", "pvalue"]] = np.nan
        table.attrs["note"] = " ".join(fit._caveats())
    return WaldTestResults(None, "chi2" if wald.df is None else "F", None, table=table)


def _places_by_term(fit: Fitted) -> dict[str, Array]:
    """Where each term's coefficients are in ``params``, but for aliased ones."""
    schema, layout = fit.model.schema, fit.layout
    terms = {name: schema.term_names[term] for name, term in zip(schema.names, schema.term_of)}
    aliased = set(layout.names_of(fit.estimate.aliased))
    places: dict[str, list[int]] = {}
    for place, name in enumerate(layout.labels * len(layout.outputs)):
        places.setdefault(terms.get(name, name), []).extend([place] * (name not in aliased))
    return {name: np.array(own, dtype=int) for name, own in places.items()}


def _all_zero(fit: Fitted, places: Array) -> Test:
    wald, count = fit._wald, len(places)
    chi2, rank = chi_square(wald.params.to_numpy()[places], wald.cov[np.ix_(places, places)])
    testable = rank == count <= fit._need_covariance().df  # Few clusters cannot test many slopes.
    return Test.of(count, chi2 if testable else np.nan, wald.df)
