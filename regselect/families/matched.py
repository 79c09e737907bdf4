"""Conditional logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import pandas as pd
from numpy.random import Generator

from regselect._checks import listing
from regselect._kernels.matched import MatchedLoss
from regselect._kernels.tolerances import TINY
from regselect._typing import Array
from regselect.design.draws import permutation_within
from regselect.design.predictors import Predictors
from regselect.design.sample import Sample
from regselect.design.sampling import Shuffle, Split
from regselect.families.base import Conditional, Family
from regselect.families.observations import Holdout, Observations
from regselect.families.sums import summing


@dataclass(frozen=True)
class Matched(Conditional):
    """The likelihood of who the cases are, given their number in each set."""

    key: ClassVar[str] = "matched"
    design_based: ClassVar[bool] = False
    of_groups: ClassVar[bool] = True
    likelihood: ClassVar[str] = "matched"

    #: The label of a case.
    case: str = "1"
    #: The columns that were left out because they are constant in each set.
    constant: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return "conditional logit"

    @property
    def ratio_name(self) -> str:
        return "Odds ratio"

    @property
    def checks(self) -> tuple[str, ...]:
        return "binned", "outliers"

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        _check_arguments(sample)
        codes, classes = sample.classes()
        if len(classes) > 2 or (sample.response[0].dtype.kind in "iuf" and classes != [0, 1]):
            raise ValueError(
                f"{sample.response[0].name!r} must be 1 for a case and 0 for a control, or have "
                f"two labels, but it has {listing(map(repr, classes), 5)}."
            )
        obs = Observations.of(codes, sample)
        obs.extra["set"] = obs.sampling.groups[0]  # for statsmodels, which is given no sampling
        return replace(self, case=str(classes[1]).removesuffix(".0")), obs

    def informative(self, obs: Observations) -> Array:
        """Which rows are in a set that has both a case and a control."""
        sets = self.centred_within(obs)
        cases = np.bincount(sets, obs.y[0])
        return ((cases > 0) & (cases < np.bincount(sets)))[sets]

    def check(self, obs: Observations) -> None:
        if not self.informative(obs).any():
            raise ValueError("No set among the rows to be fitted has both a case and a control.")

    def loss(self, obs: Observations, scale: float = 1.0) -> MatchedLoss:
        members, starts, copies = obs.sampling.members
        cases = np.add.reduceat(obs.y[0, members], starts[:-1]).astype(np.int64)
        return MatchedLoss(obs.y, obs.weights_times(scale), members, starts, cases, copies * scale)

    def centred_within(self, obs: Observations) -> Array:
        return obs.sampling.clusters[0]

    def scores(
        self, obs: Observations, eta: Array, exog: Predictors, intercept: bool, units: Array
    ) -> Array:
        if obs.sampling.parts_groups(units):
            raise ValueError(
                "The rows of a matched set are not independent, so robust errors need "
                "cov_type='cluster', with clusters that hold whole sets."
            )
        return super().scores(obs, eta, exog, intercept, units)

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        """Exact for a set with one case, and otherwise Hájek's approximation."""
        sets, chances, counts = self.centred_within(obs), self.chances(obs, eta)[0], obs.weights
        sizes, cases = (np.bincount(sets, obs.sampling.counts * w)[sets] for w in (1, obs.y[0]))
        spread = np.where(cases > 1, (1 - chances) * sizes / np.maximum(sizes - 1, 1), 1)
        weights = np.maximum(counts * chances * spread, TINY)
        means = summing(sets, weights / np.bincount(sets, weights)[sets]) @ exog
        return (np.sqrt(weights)[:, None] * (exog - means[sets]))[:, None]

    def fingerprint(self, obs: Observations) -> list[Array]:
        return [*super().fingerprint(obs), pd.factorize(self.centred_within(obs))[0]]

    def row_means(self, obs: Observations, eta: Array) -> Array:
        return self.chances(obs, eta)

    def chances(self, obs: Observations, eta: Array) -> Array:
        """Each row's probability of being a case, given how many its set has."""
        return self.derivatives(obs, eta)[1].fitted

    def permutation(self, obs: Observations, generator: Generator) -> Shuffle:
        return permutation_within(obs.sampling, generator)

    def held_out_means(self, holdout: Holdout[Family]) -> Array:
        obs, etas = holdout.test
        return np.array([self.chances(obs, eta) for eta in etas])

    def held_out_notes(self, obs: Observations, splits: Sequence[Split]) -> list[str]:
        return [
            "Held-out probabilities are given each set's number of cases. Where the sets' shares "
            "of cases differ, that alone lifts a ROC curve above chance."
        ]

    @property
    def measures(self) -> tuple[str, ...]:
        return ("brier", "slope")

    def notes(self, response: str, shrunken: bool) -> list[str]:
        notes = [
            f"Coefficients are log odds ratios of {response} = {self.case} within a set. "
            "BIC counts cases."
        ]
        if self.constant:
            notes.append(f"Left out as constant in each set: {listing(self.constant, 30)}.")
        return notes


def _check_arguments(sample: Sample) -> None:
    if "groups" not in sample.arguments or "second groups" in sample.arguments:
        raise ValueError("groups is required, and has to be one label for each row: its set.")
    if refused := sorted(sample.arguments.keys() & {"var_weights", "prob_weights"}):
        raise ValueError(
            f"{refused[0]} have no meaning in an exact conditional likelihood, which counts the "
            "ways to choose a set's cases. Pass counts of identical rows as freq_weights."
        )
    if (sample.numbers("freq_weights", 1) % 1).any():
        raise ValueError("freq_weights repeat rows within their set, so they must be whole.")
