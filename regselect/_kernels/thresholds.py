"""Penalties on the size ``t >= 0`` of one coefficient, or of one block of them.

The lasso is from Tibshirani (1996), SCAD from Fan and Li (2001), MCP from Zhang (2010), and
half thresholding from Xu, Chang, Xu and Zhang (2012).
"""

import math

from regselect._kernels.compiler import helper

LASSO, HALF, MCP, SCAD = range(4)


@helper
def penalty_at(kind: int, gamma: float, level: float, t: float) -> tuple[float, float, float]:
    """The penalty and its first two derivatives, at a positive size."""
    if kind == HALF:
        root = math.sqrt(t)
        return level * root, level / (2 * root), -level / (4 * root * t)
    if kind == LASSO or (kind == SCAD and t <= level):
        return level * t, level, 0.0
    if kind == MCP:
        if t >= gamma * level:
            return gamma * level * level / 2, 0.0, 0.0
        return level * t - t * t / (2 * gamma), level - t / gamma, -1 / gamma
    gap = max(gamma * level - t, 0.0)
    value = ((gamma + 1) * level * level - gap * gap / (gamma - 1)) / 2
    return value, gap / (gamma - 1), -1 / (gamma - 1) if gap > 0 else 0.0


@helper
def threshold(
    kind: int, gamma: float, level: float, z: float, curvature: float, cap: float
) -> float:
    """The global minimizer of ``curvature * t**2 / 2 - z * t + penalty(t)`` on [0, cap].

    A concave penalty can have several local minima. Each smooth piece offers its own.
    """
    free = z / curvature
    soft = max(z - level, 0.0) / curvature
    if kind == LASSO or level == 0:
        return min(soft, cap)
    curved = 0.0
    if kind == HALF:
        # The largest root of a cubic in sqrt(t), where it has three.
        cosine = level / (4 * curvature) * (3 / free) ** 1.5 if free > 0 else math.inf
        if cosine <= 1:
            curved = 2 * free / 3 * (1 + math.cos(2 * (math.pi - math.acos(cosine)) / 3))
    elif kind == MCP and curvature * gamma > 1:
        curved = (z - level) / (curvature - 1 / gamma)
    elif kind == SCAD and curvature * (gamma - 1) > 1:
        curved = (z - gamma * level / (gamma - 1)) / (curvature - 1 / (gamma - 1))
    best, lowest = 0.0, 0.0
    for candidate in (curved, soft, free):
        t = min(candidate, cap)
        if t > 0:
            value = t * (curvature * t / 2 - z) + penalty_at(kind, gamma, level, t)[0]
            if value < lowest:
                best, lowest = t, value
    return best


@helper
def enters(kind: int, gamma: float, level: float, z: float, curvature: float) -> bool:
    """Whether ``threshold`` moves a coefficient off zero. This test is cheap enough to scan."""
    if kind == LASSO:
        return z > level
    if kind == HALF:
        return z * z * z > 27 / 8 * level * level * curvature
    plateau = gamma if kind == MCP else gamma + 1
    return z > level or z * z > plateau * level * level * curvature
