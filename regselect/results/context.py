"""What results know of the data and of the candidates, even once the rows are removed."""

import hashlib
from dataclasses import dataclass

from regselect._typing import Array
from regselect.criteria import information_criterion
from regselect.results.selection import ModelLike
from regselect.solvers.estimate import Estimate, null_loglike


@dataclass
class Context:
    """The digests let `compare` tell whether two fits had the same response and rows."""

    labels: list[str]  # of every candidate column, with the intercept
    terms: list[str]
    nobs: float
    sample_size: float
    llnull: float
    null_deviance: float
    response_digest: str
    rows_given: int
    rows_digest: str
    has_data: bool = True

    def criterion(self, name: str, estimate: Estimate, parameters: float) -> float:
        return float(information_criterion(name, estimate.llf, parameters, self.sample_size))

    @classmethod
    def of(cls, model: ModelLike, spans_constant: bool) -> "Context":
        schema, family, obs = model.schema, model.dataset.family, model.dataset.obs
        llnull, null_loss = null_loglike(model.dataset, spans_constant)
        sizes = obs.nobs, family.sample_size(obs)
        response = _digest(*family.fingerprint(obs))
        rows = len(model.rows.given), _digest(model.rows.positions)
        return cls(schema.labels, schema.term_names, *sizes, llnull, 2 * null_loss, response, *rows)


def _digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()
