"""The tests of a fit's terms, which are put off until they are needed, and what is said of them."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Protocol

import numpy as np
import pandas as pd

from regselect._checks import listing
from regselect._threads import with_serial_blas
from regselect.results.context import Context
from regselect.results.inference.adjusted import FILLED, Adjusted, adjust, seconds_to_fit
from regselect.results.inference.covariance import Covariance
from regselect.results.inference.term_tests import TermTests
from regselect.results.inference.wald import NoInference
from regselect.results.selection import BUDGET, ModelLike, Selection
from regselect.solvers.estimate import Estimate, unpenalized

BIASED = (
    "missing='indicator' serves prediction, and biases the coefficients. For tests, impute the "
    "gaps several times, and see rs.pool."
)


class Fit(Protocol):
    """What the tests need of `Results`."""

    model: ModelLike
    estimate: Estimate
    covariance: Covariance | None
    context: Context
    selection: Selection
    term_tests: ClassVar[type[TermTests]]


@dataclass
class Evidence:
    """The tests that have been worked out so far. A file keeps them."""

    #: The number of columns of the full model. A file of format 1 does not tell.
    candidates: int | None = None
    adjusted: Adjusted | None = None
    anova: pd.DataFrame | None = None
    #: Whether the budget has been found too short for ``adjusted``.
    slow: bool = False

    def _reaches_candidates(self, fit: Fit) -> bool:
        return fit.context.has_data and self.candidates == len(fit.model.candidates.schema.names)

    @with_serial_blas
    def find_adjusted(self, fit: Fit, seconds: float = np.inf) -> Adjusted | None:
        """The full model's tests, unless they would take too long or its data are gone."""
        hopeless = self.slow and seconds < np.inf
        if self.adjusted is None and not hopeless and self._reaches_candidates(fit):
            keep = fit.selection.keep
            self.adjusted = adjust(fit.model, keep, fit.covariance, seconds, fit.term_tests)
            self.slow = self.adjusted is None
        return self.adjusted

    @with_serial_blas
    def find_anova(self, fit: Fit, seconds: float = np.inf) -> pd.DataFrame | None:
        """The fit's own tests, unless they would take too long or its data are gone."""
        dataset, errors = fit.model.dataset, fit.covariance
        if self.anova is None and errors and fit.context.has_data:
            if seconds_to_fit(dataset, "nonrobust") > seconds:
                return None
            if (estimate := fit.estimate).root is None:  # A file does not hold the factorization.
                estimate = unpenalized(replace(dataset, family=estimate.family))
            tests = fit.term_tests(fit.model.schema, dataset, estimate)
            robust = partial(tests.wald, covariance=errors)
            self.anova = tests.table(
                tests.classical if errors.kind == "nonrobust" else robust, seconds
            )
        return self.anova

    def pvalues(self, fit: Fit, terms: list[str]) -> pd.Series:
        if (adjusted := self.find_adjusted(fit)) is None:
            raise NoInference(self._absence(fit))
        return adjusted.pvalues[terms].rename("pvalue_adjusted")

    def table(self, fit: Fit) -> pd.DataFrame:
        """The type II tests and, after a selection, the adjusted p-values."""
        if (table := self.find_anova(fit)) is None:
            raise NoInference(
                "These results lack the tests of their terms, and the rows to compute them from. "
                "Call anova() before remove_data()."
                if self.candidates is not None
                else "Results saved in format 1 without their rows lack anova(). Fit them again."
            )
        plain = not (fit.selection.title or fit.model.schema.filled)
        if plain or (adjusted := self.find_adjusted(fit)) is None:
            return table.copy()
        table = table.assign(pvalue_adjusted=adjusted.pvalues[table.index])
        if adjusted.obstacle:
            table[["statistic", "pvalue"]] = np.nan
            table.attrs["note"] = withheld_note(adjusted)
        return table

    def _absence(self, fit: Fit) -> str:
        if self.candidates is None:
            return "Results saved in format 1 lack P adj. (pvalues_adjusted). Fit them again."
        if self._reaches_candidates(fit):
            return (
                f"P adj. would take more than the {BUDGET:g} seconds that a summary or a save "
                "gives it. Read pvalues_adjusted, and both will then have it."
            )
        return (
            "These results lack P adj., and the candidates to compute it from. Read "
            "pvalues_adjusted before save() or remove_data()."
        )

    def notes(self, fit: Fit, terms: list[str]) -> list[str]:
        """What a summary says of P adj., for some selected terms."""
        if (adjusted := self.adjusted) is None:
            return [self._absence(fit)]
        if adjusted.obstacle:
            return [withheld_note(adjusted)]
        said = [
            "P adj. alone allows for the selection. It asks whether a term is needed beside all "
            f"the candidates: it is the term's test in the full model of {len(adjusted.pvalues)} "
            "terms, with Holm's correction. So terms that can stand in for each other may all "
            "have large values. Columns of one term share its value. No interval is adjusted."
        ]
        pvalues = adjusted.pvalues.to_dict()
        untested = [term for term in terms if np.isnan(pvalues[term])]
        remarks = {
            "Kept in advance, so tested in the full model with no correction: {}.": adjusted.kept,
            "No P adj. for {}: in the full model, aliased, separated or resting on too few rows "
            "or clusters.": untested,
            "The full model has the other sign for {}.": _other_signs(fit, adjusted.slopes),
        }
        return said + [text.format(listing(names)) for text, names in remarks.items() if names]


def withheld_note(adjusted: Adjusted) -> str:
    """Why no tests are shown."""
    if adjusted.obstacle == FILLED:
        return f"No tests or intervals are shown. {BIASED}"
    return (
        "No tests or intervals are shown. They would ignore the selection, and the model of all "
        f"the candidates, which could allow for it, {adjusted.obstacle}. See split_inference."
    )


def _other_signs(fit: Fit, full: pd.DataFrame) -> list[str]:
    slopes = fit.estimate.coef[int(fit.model.dataset.intercept) :]
    if fit.estimate.family.free_outputs.start:  # A shrunken fit has no reference class.
        slopes = slopes - slopes[:, :1]
    own = dict(zip(fit.model.schema.names, slopes))
    rivals = zip(full.index.tolist(), full.to_numpy())
    return [name for name, rival in rivals if (own.get(name, 0.0) * rival < 0).any()]
