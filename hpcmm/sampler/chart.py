"""The coordinates in which mixtures are fitted and trajectories run. They have no bounds.

A plain chart equals the sampler's own coordinates, except near a bound, where it goes on as the logarithm of the
distance to it. A probit or logit would bend every ridge, and most ridges are straight as they are. A fitted chart then
stretches each coordinate further, by a table.
"""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.jit import brief, inlined
from hpcmm.priors.densities import Priors

_SOFTNESS = 0.37  # of a prior's spread: an eighth of a uniform one's width
_NEAREST = 1e-300
# At each knot: both coordinates; the plain one's derivative by the free one; and that of the derivative's logarithm.
PLAIN, FREE, RATE, SLOPE = range(4)


class Chart(NamedTuple):
    """Between two knots the rate is linear in the plain coordinate, so that both ways have closed forms."""

    walls: np.ndarray  # (3, d) each lower and upper bound, and the distance from them at which a coordinate bends
    knots: np.ndarray  # (d, 4, knot)

    @classmethod
    def plain(cls, priors: Priors) -> Self:
        softness = _SOFTNESS * priors.spread
        return cls.within(np.vstack([priors.bounds, np.where(priors.is_log, np.minimum(softness, 1), softness)]))

    @classmethod
    def within(cls, walls: np.ndarray) -> Self:
        return cls(walls, np.tile([[0.0], [0.0], [1.0], [0.0]], (walls.shape[1], 1, 1)))

    def stretched(self, places: np.ndarray, rates: np.ndarray) -> Self:
        """With these (d, knot) rates at rising places of the plain coordinates."""
        widths, growths = np.diff(places), np.diff(rates) / rates[:, :-1]
        with np.errstate(invalid="ignore"):
            lengths = widths / rates[:, :-1] * np.where(growths, np.log1p(growths) / growths, 1)
        free, slopes = places[:, :1] + np.pad(lengths.cumsum(axis=1), ((0, 0), (1, 0))), np.diff(rates) / widths
        slopes = np.pad((slopes[:, 1:] + slopes[:, :-1]) / 2, ((0, 0), (1, 1)))
        return self._replace(knots=np.stack([places, free, rates, slopes], axis=1))

    def free(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, d) points in these coordinates, and (n,) the log Jacobian of the way back."""
        return _free(points, *self)

    def points(self, free: np.ndarray) -> np.ndarray:
        return _points(free, *self)


@brief
def _free(points: np.ndarray, walls: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    free, log_jacobians = np.empty(points.shape), np.empty(len(points))
    for row in range(len(points)):
        log_jacobians[row] = free_one(points[row], walls, knots, free[row])
    return free, log_jacobians


@brief
def _points(free: np.ndarray, walls: np.ndarray, knots: np.ndarray) -> np.ndarray:
    points = np.empty(free.shape)
    for row in range(len(free)):
        bind_one(free[row], walls, knots, points[row])
    return points


@inlined
def free_one(point: np.ndarray, walls: np.ndarray, knots: np.ndarray, free: np.ndarray) -> float:
    log_jacobian = 0.0
    for i in range(len(point)):
        above, below = (point[i] - walls[0, i]) / walls[2, i], (walls[1, i] - point[i]) / walls[2, i]
        low, high = _log_rise(above), _log_rise(below)
        plain = point[i] + walls[2, i] * (low - high)
        knot, slope = _piece(knots, i, PLAIN, plain)
        length = (plain - knots[i, PLAIN, knot]) / knots[i, RATE, knot]
        growth = np.log1p(slope * length)
        free[i] = knots[i, FREE, knot] + (growth / slope if slope else length)
        log_jacobian += low + high - _log_rise(above + below) + np.log(knots[i, RATE, knot]) + growth
    return log_jacobian


@inlined
def bind_one(free: np.ndarray, walls: np.ndarray, knots: np.ndarray, point: np.ndarray) -> None:
    for i in range(len(free)):
        plain = _unstretched(free[i], knots, i)[0]
        above, below = (plain - walls[0, i]) / walls[2, i], (walls[1, i] - plain) / walls[2, i]
        # Counted from the nearest of the three, so that no digits cancel.
        start = walls[0, i] if above < 0 else walls[1, i] if below < 0 else plain
        point[i] = start + walls[2, i] * (np.log1p(np.exp(-abs(above))) - np.log1p(np.exp(-abs(below))))


@inlined
def bend(free: float, walls: np.ndarray, knots: np.ndarray, i: int) -> tuple[float, float, float]:
    """A coordinate's derivative by its free one; and the slope and the curvature of that derivative's logarithm.

    Those two are smoothed across the knots, since every jolt would cost a trajectory some of its energy.
    """
    plain, rate, knot, slope = _unstretched(free, knots, i)
    turn = 0.0
    if slope:
        turn = (knots[i, SLOPE, knot + 1] - knots[i, SLOPE, knot]) / (knots[i, FREE, knot + 1] - knots[i, FREE, knot])
        slope = knots[i, SLOPE, knot] + turn * (free - knots[i, FREE, knot])
    above, below = (plain - walls[0, i]) / walls[2, i], (walls[1, i] - plain) / walls[2, i]
    low, high, scale = 1 / (1 + np.exp(-above)), 1 / (1 + np.exp(-below)), rate / walls[2, i]
    curvature = (low * (1 - low) + high * (1 - high)) * scale**2 + max(-turn, 0.0)
    return -rate * low * high * np.expm1(-above - below), (high - low) * scale + slope, curvature


@inlined
def _unstretched(free: float, knots: np.ndarray, i: int) -> tuple[float, float, int, float]:
    """The plain coordinate, its rate, and its piece."""
    knot, slope = _piece(knots, i, FREE, free)
    length, rate = free - knots[i, FREE, knot], knots[i, RATE, knot]
    growth = np.expm1(slope * length)
    return knots[i, PLAIN, knot] + rate * (growth / slope if slope else length), rate * (1 + growth), knot, slope


@inlined
def _piece(knots: np.ndarray, i: int, axis: int, value: float) -> tuple[int, float]:
    """The knot from which a value is counted, and how fast the rate rises there. Beyond the knots it stays."""
    knot, after = 0, knots.shape[2]
    while after - knot > 1:
        middle = (knot + after) // 2
        knot, after = (middle, after) if knots[i, axis, middle] <= value else (knot, middle)
    if after == knots.shape[2] or value < knots[i, axis, 0]:
        return knot, 0.0
    return knot, (knots[i, RATE, after] - knots[i, RATE, knot]) / (knots[i, PLAIN, after] - knots[i, PLAIN, knot])


@inlined
def _log_rise(distance: float) -> float:
    return np.log(-np.expm1(-max(distance, _NEAREST))) if distance < 40 else 0.0
