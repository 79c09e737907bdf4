"""The logarithm of Wilks' lambda, as a function of the coefficients of some scores."""

from collections.abc import Iterator

import numpy as np

from regselect._typing import Array, Matrix, dense


class LogWilks:
    """``log det(P'WP) - log det(P'TP)``, for the within-class and the total sums of squares.

    Axes of P that are zero are left out. Derivatives are flattened an axis after another.
    """

    def __init__(self, exog: Matrix, indicators: Array, weights: Array, params: Array) -> None:
        exog = dense(exog)
        weighted, root = indicators * weights, np.sqrt(weights)[:, None]
        means = weighted @ exog / weighted.sum(axis=1, keepdims=True)
        self.within = (exog - indicators.T @ means) * root
        self.total = (exog - weights @ exog / weights.sum()) * root
        self.params = params

    def _parts(self) -> Iterator[tuple[int, Array, Array, Array]]:
        """For each determinant: its sign, the centred columns, the scores, and their products."""
        for sign, centred in ((1, self.within), (-1, self.total)):
            scores = centred @ self.params
            yield sign, centred, scores, scores.T @ scores + np.diag(~scores.any(axis=0))

    def value(self) -> float:
        return float(sum(sign * np.linalg.slogdet(gram)[1] for sign, _, _, gram in self._parts()))

    def gradient(self) -> Array:
        within, total = (
            np.linalg.solve(gram, scores.T @ centred) for _, centred, scores, gram in self._parts()
        )
        return 2 * (within - total).ravel()

    def hessian(self) -> Array:
        hessian = np.zeros((self.params.size, self.params.size))
        for sign, centred, scores, gram in self._parts():
            slopes = np.linalg.solve(gram, scores.T @ centred)
            left = centred - scores @ slopes
            crossed = np.einsum("bi,aj->aibj", slopes, slopes).reshape(hessian.shape)
            hessian += 2 * sign * (np.kron(np.linalg.inv(gram), left.T @ left) - crossed)
        return hessian
