"""Coordinates without bounds, in which mixtures are fitted and trajectories run.

They equal the sampler's own, except near a bound, where they go on as the logarithm of the distance to it. A probit or
logit would bend every ridge, and most ridges are straight in the sampler's coordinates.
"""

import numpy as np

from hpcmm.jit import brief, inlined
from hpcmm.priors.densities import Priors

_SOFTNESS = 0.37  # of a prior's spread: an eighth of a uniform one's width
_NEAREST = 1e-300


def walls_of(priors: Priors) -> np.ndarray:
    """(3, d) each coordinate's lower and upper bound, and the distance from them at which it bends."""
    softness = _SOFTNESS * priors.spread
    return np.vstack([priors.bounds, np.where(priors.is_log, np.minimum(softness, 1), softness)])


@brief
def unbounded(points: np.ndarray, walls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(n, d) points in these coordinates, and (n,) the log Jacobian of the way back."""
    free, log_jacobians = np.empty(points.shape), np.empty(len(points))
    for row in range(len(points)):
        log_jacobians[row] = free_one(points[row], walls, free[row])
    return free, log_jacobians


@brief
def bounded(free: np.ndarray, walls: np.ndarray) -> np.ndarray:
    points = np.empty(free.shape)
    for row in range(len(free)):
        bind_one(free[row], walls, points[row])
    return points


@inlined
def free_one(point: np.ndarray, walls: np.ndarray, free: np.ndarray) -> float:
    log_jacobian = 0.0
    for i in range(len(point)):
        above, below = (point[i] - walls[0, i]) / walls[2, i], (walls[1, i] - point[i]) / walls[2, i]
        low, high = _log_rise(above), _log_rise(below)
        free[i] = point[i] + walls[2, i] * (low - high)
        log_jacobian += low + high - _log_rise(above + below)
    return log_jacobian


@inlined
def bind_one(free: np.ndarray, walls: np.ndarray, point: np.ndarray) -> None:
    for i in range(len(free)):
        above, below = (free[i] - walls[0, i]) / walls[2, i], (walls[1, i] - free[i]) / walls[2, i]
        # Counted from the nearest of the three, so that no digits cancel.
        start = walls[0, i] if above < 0 else walls[1, i] if below < 0 else free[i]
        point[i] = start + walls[2, i] * (np.log1p(np.exp(-abs(above))) - np.log1p(np.exp(-abs(below))))


@inlined
def bend(free: float, walls: np.ndarray, i: int) -> tuple[float, float, float]:
    """A coordinate's derivative by its unbounded one; and the slope and the curvature of that one's logarithm."""
    above, below = (free - walls[0, i]) / walls[2, i], (walls[1, i] - free) / walls[2, i]
    low, high = 1 / (1 + np.exp(-above)), 1 / (1 + np.exp(-below))
    curvature = (low * (1 - low) + high * (1 - high)) / walls[2, i] ** 2
    return -low * high * np.expm1(-above - below), (high - low) / walls[2, i], curvature


@inlined
def _log_rise(distance: float) -> float:
    return np.log(-np.expm1(-max(distance, _NEAREST))) if distance < 40 else 0.0
