"""A log-likelihood and its derivatives, at the user's parameters."""

import numpy as np

from regselect._typing import Array, Data, Matrix, dense
from regselect.design.schema import Schema
from regselect.solvers.problem import Dataset


class LikelihoodAt:
    """A model at some parameters, in the order of ``params``: a shrunken fit's or a plain one's."""

    def __init__(self, schema: Schema, dataset: Dataset, params: Data) -> None:
        family, params = dataset.family, np.asarray(params, dtype=float)
        self.dataset, self.obs, self.layout = dataset, dataset.obs, family.layout(schema)
        shrunken = family.layout(schema, shrunken=True)
        given = shrunken if params.size == len(shrunken.index) else self.layout
        coef, extras = given.from_user(params)
        coef = np.pad(coef, [(0, 0), (family.outputs - coef.shape[1], 0)])
        self.eta = dataset.exog.times(*given.split(coef)) + self.obs.offset
        # A shrunken fit's ``params`` leave out the extra parameters, which are then the likeliest.
        self.family = (
            family.with_extras(extras) if extras.size else family.given(self.obs, self.eta)
        )
        self.loss, self.size = self.family.loss_at(self.obs, self.eta), params.size

    @property
    def scale(self) -> float:
        """Least squares has its scale profiled out. Other families say which they use."""
        if self.family.quadratic:
            return 2 * self.loss / self.obs.nobs
        return self.family.loglike_scale(self.obs, self.eta, self.size)[0]

    def loglike(self) -> float:
        return self.family.loglike(self.obs, self.eta, self.loss, self.size)

    def score(self) -> Array:
        exog, together = self.dataset.exog, np.zeros(self.dataset.exog.rows, int)
        (total,) = self.family.scores(self.obs, self.eta, exog, self.dataset.intercept, together)
        return self.layout.to_user(total, 1) / self.scale

    def hessian(self) -> Array:
        columns = self.dataset.exog.suited().design(self.dataset.intercept).T
        information = self.family.joint_information(self.obs, self.eta, columns, observed=True)
        of_scale = self.family.loglike_scale(self.obs, self.eta, self.size)[1]
        of_scale = self.obs.nobs / 2 if self.family.quadratic else of_scale
        hessian = -self.layout.square_to_user(information, 1) / self.scale
        if of_scale < np.inf:  # The scale has been profiled out.
            score = self.score()
            hessian += np.outer(score, score) / of_scale
        return hessian


class DeterminantAt(LikelihoodAt):
    """The derivatives of ``-n/2 log|E|``, where E holds the residuals' cross-products."""

    def _parts(self) -> tuple[Matrix, Array, Array]:
        """The columns, their products with the residuals, and the inverse of E."""
        self.family.check_criterion("llf")
        columns = self.dataset.exog.suited().design(self.dataset.intercept).T
        weighted = self.family.score(self.obs, self.eta)
        return columns, columns @ weighted.T, np.linalg.inv(weighted @ (self.obs.y - self.eta).T)

    def score(self) -> Array:
        _, products, inverse = self._parts()
        return self.layout.to_user(self.obs.nobs * (products @ inverse).ravel(), 1)

    def hessian(self) -> Array:
        columns, products, inverse = self._parts()
        slopes, gram = products @ inverse, dense((columns * self.obs.weights) @ columns.T)
        hessian = np.kron(slopes @ products.T - gram, inverse)
        hessian += np.einsum("al,bk->akbl", slopes, slopes).reshape(hessian.shape)
        return self.layout.square_to_user(self.obs.nobs * hessian, 1)
