"""What least squares does differently when it has several responses."""

import numpy as np

from regselect._typing import Array, Data, Matrix, dense
from regselect.design.sample import Sample
from regselect.design.schema import Schema
from regselect.families.base import Family
from regselect.families.multivariate import Multivariate
from regselect.models.base import Model
from regselect.models.calculus import LikelihoodAt
from regselect.results.kinds.least_squares import LeastSquaresResults
from regselect.results.kinds.multivariate import MultivariateResults
from regselect.results.results import Results


class _ResultsClass:
    """That of a model's number of responses. Read from the class, it is that of one."""

    def __get__(self, model: Model | None, owner: type) -> type[Results]:
        several = model is not None and model.family.outputs > 1
        return MultivariateResults if several else LeastSquaresResults


class LeastSquares(Model):
    """A model of one response, or of several together."""

    results_class = _ResultsClass()

    def _observe(self, family: Family, schema: Schema, exog: Matrix, sample: Sample) -> None:
        if len(sample.response) > 1:
            if schema.effects:
                raise ValueError(
                    "The effects after '|' are absorbed for one response only. With several, "
                    "add them as factors, as in 'y1 + y2 ~ x + C(g)'."
                )
            family = Multivariate()
        super()._observe(family, schema, exog, sample)

    def _at(self, params: Data) -> LikelihoodAt:
        kind = _DeterminantAt if self.family.outputs > 1 else LikelihoodAt
        return kind(self.schema, self.dataset, params)

    def score(self, params: Data) -> Array:
        """The gradient of `loglike`."""
        return self._at(params).score()

    def hessian(self, params: Data) -> Array:
        """The Hessian of `loglike`."""
        return self._at(params).hessian()


class _DeterminantAt(LikelihoodAt):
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
