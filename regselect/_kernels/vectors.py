"""Vector arithmetic as plain loops, which compile far faster than array expressions."""

from regselect._kernels.compiler import helper
from regselect._typing import Array


@helper
def dot(left: Array, right: Array) -> float:
    """The inner product over the length of ``left``."""
    total = 0.0
    for i in range(left.size):
        total += left[i] * right[i]
    return total


@helper
def add_scaled(target: Array, scale: float, source: Array) -> None:
    for i in range(target.size):
        target[i] += scale * source[i]


@helper
def assign(target: Array, source: Array) -> None:
    for i in range(target.size):
        target[i] = source[i]


@helper
def clear(target: Array) -> None:
    for i in range(target.size):
        target[i] = 0.0
