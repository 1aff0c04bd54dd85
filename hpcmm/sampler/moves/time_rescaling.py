"""Time rescaling: corrects a proposal by what its own solve shows, so that far longer ones are accepted.

Time courses fix when things happen much more tightly than anything else, and nearly every rate shifts that. So if a
proposal makes the courses later by a factor, all rates are sped up by that factor, and it is solved again.

For a proposal x + step, the result x' is undone by the same recipe from x' - step. The test therefore needs that
reverse proposal's solve.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import brief, inlined
from hpcmm.sampler.moves.base import FOR_RESCALING, Proposal
from hpcmm.sampler.tallies import JUST_OVER, JUST_UNDER, MOVE, RESCALING
from hpcmm.sampler.target import Timing

# A speed-up has logistic noise, of this share of the tolerated delay and of its own size, so that its reverse
# has a density.
_NOISE_OF_TOLERANCE, _NOISE_OF_DELAY = 0.1, 0.01


class Rescaling(NamedTuple):
    """Of a batch of proposals, those at `places` were sped up. The other arrays are of the whole batch."""

    places: np.ndarray
    speedups: np.ndarray
    delays: np.ndarray
    tolerances: np.ndarray

    def log_factors(self, places: np.ndarray, reverse_delays: np.ndarray) -> np.ndarray:
        return _log_factors(places, reverse_delays, self.speedups, self.delays, self.tolerances)


def delays_between(timing: Timing, before: np.ndarray, after: np.ndarray, status: np.ndarray) -> np.ndarray:
    return np.where(status, np.nan, timing.lateness(after) - timing.lateness(before))


def rescale(
    timing: Timing,
    points: np.ndarray,
    delays: np.ndarray,
    rows: np.ndarray,
    proposal: Proposal,
    translates: np.ndarray,
    tolerances: np.ndarray,
) -> Rescaling:
    """Speed up, in place, the `points` of a proposal's `rows` whose delay is beyond their rung's tolerance."""
    given = proposal.choices, proposal.uniforms, translates, tolerances, timing.direction
    places, speedups, own_tolerances = _speed_up(points, delays, rows, *given)
    return Rescaling(places, speedups, delays, own_tolerances)


@inlined
def _noise_scale(delay: float, tolerance: float) -> float:
    return _NOISE_OF_TOLERANCE * tolerance + _NOISE_OF_DELAY * abs(delay)


@inlined
def _log_density(speedup: float, delay: float, tolerance: float) -> float:
    """Of a speed-up, for a proposal with this delay."""
    scale = _noise_scale(delay, tolerance)
    distance = abs(speedup - delay) / scale
    return -distance - 2 * np.log1p(np.exp(-distance)) - np.log(scale) if abs(delay) > tolerance else -np.inf


@brief
def _log_factors(
    places: np.ndarray, reverse_delays: np.ndarray, speedups: np.ndarray, delays: np.ndarray, tolerances: np.ndarray
) -> np.ndarray:
    factors = np.empty(len(places))
    for index, place in enumerate(places):
        back = _log_density(-speedups[place], reverse_delays[index], tolerances[place])
        factors[index] = back - _log_density(speedups[place], delays[place], tolerances[place])
    return factors


@brief
def _speed_up(
    points: np.ndarray,
    delays: np.ndarray,
    rows: np.ndarray,
    choices: np.ndarray,
    uniforms: np.ndarray,
    translates: np.ndarray,
    by_rung: np.ndarray,
    direction: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rescaled, speedups, tolerances = np.zeros(len(rows), np.bool_), np.zeros(len(rows)), by_rung[rows % len(by_rung)]
    for place, row in enumerate(rows):
        excess = abs(delays[place]) / tolerances[place]
        if not translates[choices[row, MOVE]] or not np.isfinite(excess):
            continue
        if 0.5 < excess < 2:
            choices[row, RESCALING] = JUST_OVER if excess > 1 else JUST_UNDER
        if abs(delays[place]) > tolerances[place]:
            u = uniforms[row, FOR_RESCALING]
            speedups[place] = delays[place] + _noise_scale(delays[place], tolerances[place]) * np.log(u / (1 - u))
            rescaled[place] = True
            for i in range(len(direction)):
                points[place, i] += speedups[place] * direction[i]
    return np.flatnonzero(rescaled), speedups, tolerances
