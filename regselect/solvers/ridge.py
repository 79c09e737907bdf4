"""Ridge regression through one decomposition, in the smaller of its two dimensions."""

from functools import partial

import numpy as np
from scipy import linalg

from regselect._kernels.tolerances import TINY
from regselect._threads import interruptible, stop_flag
from regselect._typing import Array

#: Past this size in both dimensions, Lanczos' partial decomposition beats the full one.
LANCZOS_SIZE = 1200


def spectrum(columns: Array) -> tuple[Array, Array]:
    """The positive eigenvalues of the smaller cross-product matrix, and their vectors."""
    products = columns.T @ columns if columns.shape[0] > columns.shape[1] else columns @ columns.T
    values, vectors = interruptible(lambda: np.linalg.eigh(products), len(products) ** 2)
    positive = values > 1e-14 * values[-1]
    return values[positive], vectors[:, positive]


def ridge_path(columns: Array, y: Array, alphas: Array) -> Array:
    """Solve ``(C C' + alpha I) b = C y`` for each alpha and each row of ``y``.

    Returns an array by alpha, column and response.
    """
    width, rows = columns.shape
    coefs = np.empty((len(alphas), width, len(y)))
    if min(width, rows) > LANCZOS_SIZE:
        for k, response in enumerate(y):
            solve = partial(_lanczos, columns, columns @ response, alphas)
            coefs[:, :, k] = interruptible(solve, columns.size)
        return coefs
    values, vectors = spectrum(columns)
    for k, response in enumerate(y):
        along = (response if width > rows else columns @ response) @ vectors
        solved = along / (values + alphas[:, None]) @ vectors.T
        coefs[:, :, k] = solved @ columns.T if width > rows else solved
    return coefs


def leave_one_out(columns: Array, y: Array, fixed: Array, alphas: Array) -> Array:
    """Each row's squared error under the ridge fit of all the other rows, by row and alpha.

    ``fixed`` is each row's leverage from the intercept, which is out of the columns and ``y``.
    """
    work = columns.size * min(columns.shape) / 50
    vectors, sizes, _ = interruptible(lambda: np.linalg.svd(columns.T, full_matrices=False), work)
    rank = np.count_nonzero(sizes > 1e-14 * sizes[0])
    vectors, left = vectors[:, :rank], alphas / (sizes[:rank, None] ** 2 + alphas)
    # Summing what the fit leaves, and not what it takes, keeps the digits of a near-perfect fit.
    incomplete = rank + fixed.any() < len(fixed)
    spare = vectors**2 @ left + incomplete * (1 - fixed - (vectors**2).sum(axis=1))[:, None]
    squares = np.zeros(spare.shape)
    for response, along in zip(y, y @ vectors):
        unexplained = incomplete * (response - vectors @ along)
        squares += (vectors @ (along[:, None] * left) + unexplained[:, None]) ** 2
    return squares / spare**2


def _lanczos(columns: Array, gradient: Array, alphas: Array) -> Array:
    """The same solutions, from one Krylov space that grows until the least alpha is solved."""
    length = float(np.linalg.norm(gradient))
    basis, diagonal, beside = np.empty((32, len(gradient))), [], []
    basis[0] = gradient / (length or 1.0)
    for size in range(1, min(columns.shape) + 1):
        image = columns @ (basis[size - 1] @ columns)
        diagonal.append(basis[size - 1] @ image)
        for _ in range(2):
            image -= (basis[:size] @ image) @ basis[:size]
        beside.append(float(np.linalg.norm(image)))
        exhausted = beside[-1] <= 1e-13 * max(diagonal) or size == min(columns.shape)
        if size % 8 == 0 or exhausted:
            values, vectors = linalg.eigh_tridiagonal(diagonal, beside[:-1])
            solved = length * vectors[0] / np.maximum(values + alphas[:, None], TINY) @ vectors.T
            # What is left of the gradient lies along the next vector of the basis.
            left = np.abs(solved[:, -1]).max() * np.abs(image).max()
            if left <= 1e-7 * np.abs(gradient).max() or exhausted or stop_flag()[0]:
                break
        if size == len(basis):
            basis = np.vstack([basis, np.empty_like(basis)])
        basis[size] = image / beside[-1]
    return solved @ basis[:size]
