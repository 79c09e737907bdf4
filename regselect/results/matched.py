"""The results of a conditional logit."""

import numpy as np
import pandas as pd

from regselect._typing import Array, Data, Labelled
from regselect.design import frames
from regselect.design.sampling import Sampling
from regselect.families.matched import Matched
from regselect.families.observations import Observations
from regselect.results import prediction
from regselect.results.results import Results


class MatchedResults(Results):
    """`Results` that predict within matched sets."""

    family: Matched

    def _fit_facts(self) -> dict[str, object]:
        return {"No. Cases": f"{self.context.sample_size:g}", **super()._fit_facts()}

    def predict(
        self,
        exog: Data = None,
        which: str = "mean",
        *,
        offset: Data = None,
        exposure: Data = None,
        groups: Data = None,
        cases: Data = None,
    ) -> Labelled | Array:
        """Predict new rows, or the training rows.

        Parameters
        ----------
        exog, offset, exposure
            As in `Results.predict`.
        which : {"mean", "linear", "prob"}
            ``"mean"`` is the odds ratio against a row of zeros in the same set, and ``"linear"``
            its logarithm. They need no sets. ``"prob"`` is the probability of being a case,
            given the set's other rows and its number of cases. One incomplete row makes it NaN
            for the whole set.
        groups : array_like or str, optional
            The sets of new rows. By default they are read from the column that training used.
        cases : int, array_like or str, optional
            How many cases each new row's set has: by default one. Training sets have their own.

        Returns
        -------
        Series or ndarray
        """
        if (groups is not None or cases is not None) and (which != "prob" or exog is None):
            raise ValueError("groups and cases are for which='prob', on new rows.")
        if which != "prob":
            return super().predict(exog, which, offset=offset, exposure=exposure)
        if frames.is_dask(exog):
            raise ValueError("which='prob' needs whole sets, which a Dask frame's partitions cut.")
        rows = self._new_rows(exog, offset, exposure)
        eta = self._eta(rows)
        if exog is None:
            chances = self.family.chances(self.model.dataset.obs, eta)
        else:
            data, read = self._as_rows(exog), self.model.schema.argument_for
            sets = pd.factorize(read("groups", data, groups, rows.exog.rows))[0]
            counts = read("cases", data, 1 if cases is None else cases, rows.exog.rows)
            chances = _chances(self.family, eta, sets, frames.as_numbers(counts, "cases"))
        return prediction.labelled(chances, rows.index, self.family)


def _chances(family: Matched, eta: Array, sets: Array, cases: Array) -> Array:
    """The probabilities of new rows. A row with no set has the code -1."""
    known = (sets >= 0) & ~np.isin(sets, sets[~np.isfinite(eta[0] + cases)])
    chances, sets, cases = np.full(eta.shape, np.nan), sets[known], cases[known]
    if not known.any():
        return chances
    by_set = pd.Series(cases).groupby(sets)
    possible = (cases % 1 == 0) & (cases >= 0) & (cases <= np.bincount(sets)[sets])
    if not (possible & (cases == by_set.transform("first"))).all():
        raise ValueError("cases must be one whole number for each set, from 0 to the set's size.")
    # Which of a set's rows stand as its cases makes no difference to the probabilities.
    y, ones = (by_set.cumcount().to_numpy() < cases)[None].astype(float), np.ones(len(sets))
    obs = Observations(y, Sampling(ones, (sets,)), ones, 0 * ones)
    chances[:, known] = family.chances(obs, eta[:, known])
    return chances
