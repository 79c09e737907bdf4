"""What results know of the data and of the candidates, even once the rows are removed."""

import hashlib
from dataclasses import asdict, dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from regselect._cached import Deferred
from regselect._threads import with_serial_blas
from regselect._typing import Array
from regselect.criteria import charge_for
from regselect.design.rows import Rows
from regselect.families.base import Family
from regselect.families.observations import Observations
from regselect.results.selection import ModelLike
from regselect.solvers.effective import sample_size, unweighted
from regselect.solvers.estimate import Estimate, null_loglike

_null_loglike = with_serial_blas(null_loglike)


@dataclass
class Context:
    """The digests let `compare` tell whether two fits had the same response, rows and design."""

    labels: list[str]  # of every candidate column, with the intercept
    terms: list[str]
    nobs: float
    sample_size: float
    llnull: Deferred[float] = Deferred(np.nan)
    null_deviance: Deferred[float] = Deferred(np.nan)
    response_digest: Deferred[str] = Deferred("")
    rows_given: int = 0
    rows_digest: Deferred[str] = Deferred("")
    has_data: bool = True
    #: Empty unless the criteria allow for clusters, or for sampling weights.
    groups_digest: str = ""
    weights_digest: str = ""
    #: The parameters of the fixed effects that are nested in the clusters.
    nested: Deferred[int] = Deferred(0)

    def __getstate__(self) -> dict[str, object]:
        return asdict(self)

    def criterion(self, name: str, estimate: Estimate, parameters: float, llf: float) -> float:
        counts = estimate.df, parameters, self.sample_size, estimate.family.scales
        return float(charge_for(name, *counts, estimate.family.counts_scale, self.nested) - 2 * llf)

    @classmethod
    def of(cls, model: ModelLike, spans_constant: bool) -> "Context":
        schema, family, obs = model.schema, model.dataset.family, model.dataset.obs
        null = cache(partial(_null_loglike, model.dataset, spans_constant))
        context = cls(
            labels=schema.labels,
            terms=schema.term_names,
            nobs=obs.nobs,
            sample_size=sample_size(model.dataset),
            llnull=lambda: null()[0],
            null_deviance=lambda: 2 * null()[1],
            response_digest=partial(_response_digest, family, obs),
            rows_given=len(model.rows.given),
            rows_digest=partial(_rows_digest, model.rows),
            nested=lambda: obs.nested,
        )
        if model.dataset.design_based:  # Neither the labels nor the order of the ways matter.
            ways = sorted(
                _digest(pd.factorize(way, size_hint=way.max() + 1)[0])
                for way in obs.sampling.groups
            )
            context.groups_digest = " ".join(ways)
        if obs.sampling.weights is not None:  # Rescaled weights differ in their last digits.
            context.weights_digest = _digest(obs.sampling.weights.astype(np.float32))
        return context


def _response_digest(family: Family, obs: Observations) -> str:
    return _digest(*family.fingerprint(unweighted(obs)))


def _rows_digest(rows: Rows) -> str:
    return _digest(rows.positions)


def _digest(*arrays: Array) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
