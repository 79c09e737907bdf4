"""Generalized linear models, described by statsmodels' families and links."""

from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy import optimize, special
from statsmodels.genmod import families as sm_families
from statsmodels.genmod.families import links as sm_links

from regselect._kernels import links, losses
from regselect._kernels.tolerances import TINY
from regselect._typing import Array
from regselect.design import frames
from regselect.design.sample import Sample
from regselect.families.base import Family, separating_loss
from regselect.families.observations import Edges, Observations
from regselect.families.sums import tallied

KINDS = {
    "Binomial": links.BINOMIAL,
    "Poisson": links.POISSON,
    "NegativeBinomial": links.NEGATIVE_BINOMIAL,
    "Gamma": links.GAMMA,
    "InverseGaussian": links.INVERSE_GAUSSIAN,
    "Gaussian": links.NORMAL,
    "Tweedie": links.TWEEDIE,
}
# Subclasses come before the classes that they extend.
LINKS = {
    "Probit": links.PROBIT,
    "CLogLog": links.CLOGLOG,
    "LogLog": links.LOGLOG,
    "Cauchy": links.CAUCHY,
    "Logit": links.LOGIT,
    "Log": links.LOG,
    "Power": links.POWER,
}

#: Past this shape, the gamma function's terms cancel, and Stirling's series takes their place.
LARGE_SHAPE = 1e4

E = TypeVar("E", bound="Exponential")


@dataclass(frozen=True)
class Exponential(Family):
    """An exponential family with a link. Its log-likelihoods and scales are statsmodels'."""

    key: ClassVar[str] = "glm"

    kind: str = "Binomial"
    link: str = "Logit"
    power: float = 1.0
    dispersion: float = 0.0  # of a negative binomial, or a Tweedie's variance power
    #: How many training rows have a fitted mean on the edge of its range.
    on_edge: int = 0

    @property
    def name(self) -> str:
        link = {1.0: "identity", -1.0: "inverse"}.get(self.power, f"power {self.power:g}")
        return f"{self.kind} ({link if self.link == 'Power' else self.link.lower()})"

    @property
    def ratio_name(self) -> str:
        if self.kind == "Binomial":
            names = {"Logit": "Odds ratio", "Log": "Risk ratio", "CLogLog": "Hazard ratio"}
            return names.get(self.link, "")
        counts = self.kind in ("Poisson", "NegativeBinomial")
        return "" if self.link != "Log" else "Rate ratio" if counts else "Ratio of means"

    @property
    def estimates_scale(self) -> bool:
        return self._is_continuous

    @property
    def _is_continuous(self) -> bool:
        return self.kind in ("Gamma", "InverseGaussian", "Gaussian")

    @property
    def self_concordant(self) -> bool:
        if self.link == "Log":
            return self.kind in ("Poisson", "NegativeBinomial", "Gamma", "Tweedie")
        return (self.kind, self.link) == ("Binomial", "Logit")

    @property
    def has_firth(self) -> bool:
        return self.kind == "Binomial" and self.link not in ("Log", "Power")

    def statsmodels(self) -> Any:
        """A new statsmodels family like this one."""
        powers = {1.0: "Identity", -1.0: "InversePower", -2.0: "InverseSquared", 0.5: "Sqrt"}
        name = powers.get(self.power) if self.link == "Power" else self.link
        link = getattr(sm_links, name)() if name else sm_links.Power(self.power)
        shape = {"NegativeBinomial": "alpha", "Tweedie": "var_power"}.get(self.kind)
        if shape == "alpha" and not self.dispersion:
            return sm_families.Poisson(link, check_link=False)
        extra = {shape: self.dispersion} if shape else {}
        return getattr(sm_families, self.kind)(link, check_link=False, **extra)

    def variance(self, mean: Array) -> Array:
        return self.statsmodels().variance(mean)

    def recast(self, kind: type[E], **more: Any) -> E:
        """A family of another class, with this variance and link."""
        return kind(**{item.name: getattr(self, item.name) for item in fields(Exponential)} | more)

    def at_scale(self, scale: float) -> Family:
        """The same likelihood with its scale fixed."""
        if not self.estimates_scale and scale != 1:
            raise ValueError(f"The scale of the family {self.name} is 1, not {scale!r}.")
        return self.recast(_KnownScale, value=scale) if self.estimates_scale else self

    def observe(self, sample: Sample) -> tuple[Self, Observations]:
        if self.link != "Log":
            sample.refuse_exposure()
        if self.kind == "Binomial":
            family, obs = self._observe_binomial(sample)
            if family.labels(obs) is not None:
                sample.warn_of_weights("trials")
            return family, obs
        y, name = sample.numeric_response(), sample.response[0].name
        if self.kind != "Gaussian" and (y.min() < 0 or (y.min() == 0 and self._is_continuous)):
            needed = "positive" if self._is_continuous else "zero or more"
            raise ValueError(f"A {self.kind} response must be {needed}; {name!r} has {y.min():g}.")
        if not self.estimates_scale and "var_weights" in sample.arguments and not (y % 1).any():
            sample.warn_of_weights("observations")
        return self, Observations.of(y, sample)

    def _observe_binomial(self, sample: Sample) -> tuple[Self, Observations]:
        column = sample.response[0]
        if len(sample.response) == 2:
            counts = np.array([frames.as_numbers(part, str(part.name)) for part in sample.response])
            trials = counts.sum(axis=0)
            if counts.min() < 0 or trials.min() == 0:
                raise ValueError(
                    "Successes and failures cannot be negative, and each row needs a trial."
                )
            obs = Observations.of(counts[0] / trials, sample, trials=trials)
            return replace(self, classes=(0, 1)), obs
        if column.dtype.kind in "fi":
            y = sample.numeric_response()
            if y.min() < 0 or y.max() > 1:
                raise ValueError(
                    f"A binomial response must be from 0 to 1, but {column.name!r} has "
                    f"{y.min() if y.min() < 0 else y.max():g}. Pass labels as text or a "
                    "categorical, and counts as 'successes + failures'."
                )
            return replace(self, classes=(0, 1)), Observations.of(y, sample)
        codes, classes = sample.classes()
        if len(classes) > 2:
            raise ValueError(
                f"{column.name!r} has {len(classes)} classes ({classes[0]!r}, {classes[1]!r}, "
                f"{classes[2]!r}, ...), and a binomial response has two. Use MNLogit."
            )
        return replace(self, classes=tuple(classes)), Observations.of(codes, sample)

    def check(self, obs: Observations) -> None:
        if self.kind == "Binomial" and (obs.y.max() == 0 or obs.y.min() == 1):
            only = self.classes[int(obs.y.max())]
            raise ValueError(
                f"The response has only one class, {only!r}, in the rows to be fitted."
            )
        if obs.y[0] @ obs.weights <= 0:
            raise ValueError(f"The response's mean must be positive for the family {self.name}.")
        if self.estimates_scale and np.ptp(obs.y) == 0:
            raise ValueError("The response is constant, so there is nothing to explain.")

    def loss(self, obs: Observations, scale: float = 1.0) -> losses.GlmLoss:
        shape = KINDS[self.kind], LINKS[self.link], self.power, self.dispersion
        return losses.GlmLoss(obs.y, obs.weights_times(scale), *shape, losses.POSITIVE)

    def start(self, obs: Observations) -> Array:
        mean = obs.y @ obs.weights / obs.weights.sum()
        if self.link == "Log":
            top = obs.offset.max()
            level = np.log(mean / obs.average(np.exp(obs.offset - top))) - top
            in_range = self.kind != "Binomial" or level[0] + top < 0
            return level if in_range else np.log(mean) - top
        shift = obs.offset.min() if self.link == "Power" else obs.offset.mean()
        return self.statsmodels().link(mean) - shift

    def step_unit(self, obs: Observations) -> float:
        if self.link != "Power":
            return 1.0
        return float(np.average(obs.y[0], weights=obs.weights) ** self.power)

    def separated_below(self, obs: Observations) -> float:
        # Only a symmetric link puts one half at 0, so that the sides of it are a separation.
        symmetric = self.kind == "Binomial" and self.link in ("Logit", "Probit", "Cauchy")
        if symmetric and not obs.offset.any() and not (obs.y * (1 - obs.y)).any():
            return separating_loss(obs)
        return -np.inf

    def edges(self, obs: Observations) -> Edges | None:
        y, power = obs.y[0], self.link == "Power"
        found = []  # which rows, their limit, and the side of it that they stay on
        if self.kind == "Binomial" and (power or self.link == "Log"):
            found.append((y == 1, float(power), -np.sign(self.power) if power else -1.0))
        if power and self.power > 0:
            found.append((y == 0 if self.kind != "Gaussian" else self.power != 1, 0.0, 1.0))
        chosen = [np.flatnonzero(np.broadcast_to(mask, y.shape)) for mask, _, _ in found]
        if not any(counts := list(map(len, chosen))):
            return None
        limits, sides = np.repeat([edge[1:] for edge in found], counts, axis=0).T
        return Edges(np.concatenate(chosen), limits, sides, self.step_unit(obs))

    def trained(self, obs: Observations, eta: Array) -> Self:
        edges = self.edges(obs)
        return replace(self, on_edge=int(edges.reached(eta).sum())) if edges else self

    def mean(self, eta: Array) -> Array:
        out = np.empty(eta.shape)
        losses.glm_means(LINKS[self.link], self.power, eta.flatten(), out.reshape(-1))
        return np.where(np.isnan(eta), np.nan, out)

    def probabilities(self, eta: Array) -> Array:
        if not self.classes:
            return super().probabilities(eta)
        mean = self.mean(eta)
        return np.concatenate([1 - mean, mean], axis=-2)

    def labels(self, obs: Observations) -> Array | None:
        binary = self.classes and not (obs.y * (1 - obs.y)).any()
        return obs.y[0].astype(np.int64) if binary else None

    def saturated(self, obs: Observations) -> float:
        y, trials = obs.y[0], obs.extra.get("trials", 1.0)
        if self.kind == "Binomial":
            hits, misses = trials * y, trials * (1 - y)
            terms = special.xlogy(hits, y) + special.xlogy(misses, 1 - y)
            terms -= np.log1p(trials) + special.betaln(hits + 1, misses + 1)
            return float(terms @ (obs.weights / trials))
        if self.dispersion == 0:
            return float((special.xlogy(y, y) - y - special.gammaln(y + 1)) @ obs.weights)
        (y, weights), size = obs.tally, 1 / self.dispersion
        terms = special.xlogy(y, y / (y + size)) - size * np.log1p(y / size)
        return float((terms - np.log(y + size) - special.betaln(y + 1, size)) @ weights)

    def scale(self, obs: Observations, eta: Array, df: float) -> float:
        """Pearson's estimate."""
        if not self.estimates_scale:
            return 1.0
        return float(self._scales(obs, eta[None], np.array([df]))[0])

    def _scales(self, obs: Observations, etas: Array, dfs: Array) -> Array:
        means = self.mean(etas)[:, 0]
        pearson = (obs.y[0] - means) ** 2 / self.variance(means) @ obs.weights
        return pearson / np.where(obs.nobs > dfs, obs.nobs - dfs, np.nan)

    def _loglikes_at(self, obs: Observations, losses: Array, scales: Array) -> Array:
        precisions, weights = tallied(obs.precision, obs.frequency)
        shapes, logs = precisions / scales[:, None], 0.0
        if self.kind == "Gamma":
            exact = shapes * (np.log(shapes) - 1) - special.gammaln(shapes)
            stirling = np.log(shapes / (2 * np.pi)) / 2 - 1 / (12 * shapes)
            terms = np.where(shapes < LARGE_SHAPE, exact, stirling)
        else:
            terms = np.log(shapes / (2 * np.pi)) / 2
        if self.kind != "Gaussian":
            logs = np.log(obs.y[0]) @ obs.frequency * (1 if self.kind == "Gamma" else 1.5)
        return terms @ weights - logs - losses / scales

    def loglike_at_scale(self, obs: Observations, loss: float, scale: float) -> float:
        return float(self._loglikes_at(obs, np.array([loss]), np.array([scale]))[0])

    @property
    def at_pearson_scale(self) -> bool:
        return self._is_continuous

    def loglike(self, obs: Observations, eta: Array, loss: float, df: float) -> float:
        if not self.at_pearson_scale:
            return self.best_loglike(obs, loss)
        return float(self.loglikes(obs, eta[None], np.array([loss]), np.array([df]))[0])

    def loglikes(self, obs: Observations, etas: Array, losses: Array, dfs: Array) -> Array:
        scales = np.maximum(self._scales(obs, etas, dfs), TINY)
        return self._loglikes_at(obs, np.maximum(losses, 0.0), scales)

    def best_loglike(self, obs: Observations, loss: float) -> float:
        if not self.estimates_scale:
            return super().best_loglike(obs, loss)
        scale = max(2 * loss / obs.nobs, TINY)
        if self.kind == "Gamma" and np.isfinite(loss):
            scale *= _likeliest_share(obs, scale)
        return self.loglike_at_scale(obs, loss, scale)

    def working_weights(self, obs: Observations, eta: Array, observed: bool = False) -> Array:
        loss = self.loss(obs)._replace(information=losses.OBSERVED if observed else losses.EXPECTED)
        at = losses.new_derivatives(loss)
        losses.evaluate_loss(loss, np.array(eta, order="C"), at)
        if not observed and (edges := self.edges(obs)):
            at.curvature[0, edges.reached(eta)] = 0.0  # An infinite one would claim certainty.
        return at.curvature[0]

    def notes(self, response: str, shrunken: bool) -> list[str]:
        notes = [f"The event modelled is {response} = {event}." for event in self.classes[1:]]
        if self.on_edge:
            rows = "1 row has" if self.on_edge == 1 else f"{self.on_edge} rows have"
            errors = " Errors use the other rows' information, if it suffices, and tests are rough."
            notes.append(
                f"The fit is on the boundary: {rows} a mean at the edge of its range."
                + errors * (not shrunken)
            )
        return notes


def _likeliest_share(obs: Observations, scale: float) -> float:
    """The likeliest Gamma scale over the mean deviance, ``scale``. It is from a half to one."""
    precisions, weights = tallied(obs.precision, obs.frequency)

    def slope(share: float) -> Array:
        shapes = precisions / (share * scale)
        exact = 2 * shapes * (np.log(shapes) - special.digamma(shapes))
        terms = np.where(shapes < LARGE_SHAPE, exact, 1 + 1 / (6 * shapes))
        return share * terms @ weights - obs.nobs

    return optimize.brentq(slope, 0.49, 1.01, xtol=1e-9)


@dataclass(frozen=True)
class _KnownScale(Exponential):
    """A family whose scale is given, and not Pearson's."""

    value: float = 1.0

    def _scales(self, obs: Observations, etas: Array, dfs: Array) -> Array:
        return np.full(len(etas), float(self.value))
