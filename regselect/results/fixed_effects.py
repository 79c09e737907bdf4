"""The fixed effects of a fit, and their part in its predictions."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from regselect._threads import with_serial_blas
from regselect._typing import Array, Data
from regselect.design.effects import Effect, first_labels, labels_of
from regselect.design.sampling import Part
from regselect.effects.levels import can_predict
from regselect.families.absorbed import Absorbing
from regselect.families.observations import Observations


@dataclass
class FixedEffects:
    """By label, the effects and their `Effects.witnesses`. A level that was not fitted has NaN."""

    values: Array
    witnesses: Array

    @classmethod
    @with_serial_blas
    def of(cls, effects: list[Effect], family: Absorbing, obs: Observations, eta: Array) -> Self:
        """The best effects to add to a linear predictor."""
        if len(rows := family.informative(obs)) < len(obs.offset):
            obs, eta = obs.take(Part(rows)), eta[:, rows]
        assert obs.effects
        count = first_labels(effects)[-1] + 1  # The last stands for any unknown level.
        values = obs.effects.by_label(family.fit_effects(obs, eta)[0], count)
        return cls(obs.effects.anchored(values), obs.effects.witnesses(count))

    def labelled(self, effects: list[Effect]) -> dict[str, pd.Series]:
        parts = zip(effects, np.split(self.values, first_labels(effects)[1:]))
        return {e.name: pd.Series(own, e.levels, name=e.name).dropna() for e, own in parts}

    def of_new_rows(self, effects: list[Effect], data: Data) -> Array:
        """The sum of each row's effects, or NaN if the training rows do not determine it."""
        labels = labels_of(effects, data)
        return np.where(
            can_predict(self.witnesses, labels), self.values[labels].sum(axis=0), np.nan
        )
