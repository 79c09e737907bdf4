"""Several unordered classes."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
from scipy import special

from regselect._kernels.losses import MultinomialLoss
from regselect._typing import Array
from regselect.design.sample import Sample
from regselect.families.base import Coupled, separating_loss
from regselect.families.observations import Observations

#: More classes than this mean that the response is not categorical.
MAX_CLASSES = 200


def read_classes(sample: Sample) -> tuple[Array, tuple[Hashable, ...]]:
    codes, classes = sample.classes()
    fractional = any(isinstance(label, float) and not label.is_integer() for label in classes)
    if len(classes) > (20 if fractional else MAX_CLASSES) or len(classes) == len(codes):
        raise ValueError(
            f"{sample.response[0].name!r} has {len(classes)} different values in {len(codes)} "
            f"rows, and does not look like classes (the limit is {MAX_CLASSES})."
        )
    return codes, tuple(classes)


@dataclass(frozen=True)
class Multinomial(Coupled):
    """Softmax. Penalized fits treat all classes alike; others hold the first at zero."""

    key: ClassVar[str] = "multinomial"

    @property
    def outputs(self) -> int:
        return len(self.classes)

    @property
    def free_outputs(self) -> range:
        return range(1, self.outputs)

    @property
    def ratio_name(self) -> str:
        return f"Odds ratio against {self.classes[0]}"

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        codes, classes = read_classes(sample)
        sample.warn_of_weights("trials")
        indicators = codes == np.arange(len(classes))[:, None]
        return replace(self, classes=classes), Observations.of(indicators, sample)

    def loss(self, obs: Observations, scale: float = 1.0) -> MultinomialLoss:
        return MultinomialLoss(obs.y, obs.weights_times(scale))

    def start(self, obs: Observations) -> Array:
        logs = np.log(np.maximum(obs.y @ obs.weights / obs.weights.sum(), 1e-10))
        return logs - logs[0]

    def separated_below(self, obs: Observations) -> float:
        return separating_loss(obs)

    def saturated(self, obs: Observations) -> float:
        return 0.0

    def mean(self, eta: Array) -> Array:
        return special.softmax(eta, axis=-2)

    def probabilities(self, eta: Array) -> Array:
        return self.mean(eta)

    def labels(self, obs: Observations) -> Array:
        return obs.y.argmax(axis=0)

    def endog(self, obs: Observations) -> Array:
        return self.labels(obs)

    def information_rows(self, obs: Observations, eta: Array, exog: Array) -> Array:
        shares = self.mean(eta).T
        centred = np.eye(self.outputs) - shares[:, None]
        roots = np.sqrt(obs.weights[:, None] * shares)[..., None] * centred
        return np.einsum("ick,ij->icjk", roots[..., 1:], exog).reshape(*shares.shape, -1)

    def notes(self, response: str, shrunken: bool) -> list[str]:
        return [] if shrunken else [f"The reference class is {self.classes[0]}."]
