"""The model of matched sets."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from regselect._typing import Array, Matrix
from regselect.design.sample import Sample
from regselect.design.sampling import Part
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.families.matched import Matched
from regselect.families.observations import Observations
from regselect.models.base import Model
from regselect.results.interop.counterparts import Recipe
from regselect.results.matched import MatchedResults


class ConditionalLogit(Model):
    """Logistic regression within matched sets. See `Model` for the other parameters.

    The likelihood is exact for any number of cases in a set. The response is 0/1, boolean or
    two labels, of which the last is a case. Sets with no case or no control are dropped, and
    so are columns that are constant in each set. The summary reports both.

    Parameters
    ----------
    groups : array_like or str
        Each row's set. It is required, unless the formula has ``strata()``. Resamples
        move whole sets.
    freq_weights : array_like or str, optional
        Whole numbers, which repeat rows within their set. Other weights are refused.

    Examples
    --------
    >>> pairs = {"case": [1, 0] * 4, "smokes": [1, 0, 1, 0, 1, 0, 0, 1], "pair": list("aabbccdd")}
    >>> fit = rs.ConditionalLogit.from_formula("case ~ smokes", pairs, groups="pair").fit()
    >>> fit.predict({"smokes": [0, 1]}).round(2).tolist()
    [1.0, 3.0]
    """

    family: Matched
    specials: ClassVar[dict[str, str]] = {"strata": "groups"}
    results_class = MatchedResults

    def _family(self) -> Family:
        return Matched()

    @staticmethod
    def counterpart(family: Family, obs: Observations) -> Recipe:
        if (obs.frequency != 1).any():
            raise ValueError("statsmodels' ConditionalLogit takes no weights.")
        offset = {"offset": obs.offset} if obs.offset.any() else {}
        return Recipe("ConditionalLogit", obs.y[0], {"groups": obs.extra["set"], **offset})

    def _observe(self, family: Family, schema: Schema, exog: Matrix, sample: Sample) -> None:
        super()._observe(family, schema, exog, sample)
        self._drop_uninformative_sets()
        self._drop_constant_columns()

    def _drop_uninformative_sets(self) -> None:
        obs = self.dataset.obs
        if (lost := ~self.family.informative(obs)).any():
            kept, sets = np.flatnonzero(~lost), len(np.unique(obs.extra["set"][lost]))
            cause = f"{sets} set{'s' * (sets > 1)} with no case or no control"
            self.rows = replace(self.rows.take(kept), exact={cause: int(lost.sum())})
            self.dataset = self.dataset.take(Part(kept))

    def _drop_constant_columns(self) -> None:
        sets = self.family.centred_within(self.dataset.obs)
        varies = _varies_within(self.dataset.exog.values, sets)
        if not varies.all():
            constant = tuple(self.schema.names[j] for j in np.flatnonzero(~varies))
            columns, family = np.flatnonzero(varies), replace(self.family, constant=constant)
            self.schema = self.schema.select(columns)
            self.dataset = replace(self.dataset.select(columns), family=family)


def _varies_within(values: Matrix, sets: Array) -> Array:
    """Which columns differ between the rows of some set."""
    first = np.unique(sets, return_index=True)[1][sets]
    return np.asarray((values != values[first]).sum(axis=0)) > 0
