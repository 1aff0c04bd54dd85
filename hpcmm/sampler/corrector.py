"""Corrects proposals by what their own solves show, so that far longer ones are accepted.

Time courses fix when things happen much more tightly than anything else, and nearly every rate shifts that. So a
proposal that makes the courses later by a factor is *retimed*: all rates are sped up by that factor, and it is
solved again. Then measurement parameters such as thresholds *follow* the readings that they are tied to.

For a proposal x + step, the result x' is undone by the same recipe from x' - step. The Metropolis-Hastings test
therefore needs that reverse proposal's prior screen, and for a retimed one its solve, which is put off until
all else has accepted.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import compiled, inlined
from hpcmm.sampler import kernel
from hpcmm.sampler.state import FOLLOWED, JUST_OVER, JUST_UNDER, UNFOLLOWED, Chains
from hpcmm.sampler.target import Target

# A retiming has logistic noise, of this share of the tolerated delay and of its own size, so that its reverse
# has a density.
_NOISE_OF_TOLERANCE, _NOISE_OF_DELAY = 0.1, 0.01


class Corrections(NamedTuple):
    """How to correct, for one round.

    Attributes:
        tolerances: (rung,) the change in lateness up to which a proposal is not retimed.
        follow_shares: (rung,) of the proposals, those whose measurement parameters follow.
    """

    tolerances: np.ndarray
    follow_shares: np.ndarray
    guide: np.ndarray


class Corrector:
    """One batch of proposals that passed the prior screen. It updates their `rows` of the arrays that it is given."""

    def __init__(
        self, target: Target, corrections: Corrections, chains: Chains, proposal: kernel.Proposal, rows: np.ndarray
    ) -> None:
        self._target, self._corrections, self._chains = target, corrections, chains
        self._proposal, self._rows = proposal, rows
        self._points = proposal.candidates.take(rows, axis=0)
        self._steps = self._points - chains.points.reshape(proposal.candidates.shape).take(rows, axis=0)
        self._retimed = np.empty(0, np.intp)

    def solve(
        self, before: np.ndarray, uniforms: np.ndarray, log_prior: np.ndarray, bars: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The corrected proposals' readings and status. `before` has the readings of the points that they leave."""
        target, rows, points, choices = self._target, self._rows, self._points, self._proposal.choices
        readings, status = self._retime(before, uniforms) if target.clock else target.solve(points)
        log_jacobians = np.zeros(len(rows))
        if (follower := target.follower) and len(guide := self._corrections.guide):
            # Following between two halves of the step makes the whole read the same in both directions.
            places = follower.coordinates
            halfway = points.take(places, axis=1) - self._steps.take(places, axis=1) / 2
            moves, logs = follower.follow(guide, halfway, before, readings)
            shares = self._corrections.follow_shares
            _follow(points, log_jacobians, choices, rows, uniforms, shares, places, moves, logs)
        self._reverse = points - self._steps
        new, reverse = target.log_prior(np.concatenate([points, self._reverse])).reshape(2, -1)
        priors = new, reverse, self._chains.log_prior.take(rows)
        self._limits = bars[rows]
        _settle(self._proposal.candidates, log_prior, bars, rows, points, priors, log_jacobians)
        return readings, status

    def confirm(self, gains: np.ndarray, betas: np.ndarray, readings: np.ndarray, bars: np.ndarray) -> None:
        """Raise the bars of retimed proposals whose reverse is less likely. `gains` are in log-likelihood."""
        clock = self._target.clock
        if clock and len(hopeful := _hopeful(self._retimed, self._rows, gains, betas, bars)):
            reverse, status = clock.solve(self._reverse[hopeful])
            self._count(hopeful, status)
            delays = np.where(status, np.nan, clock.lateness(reverse) - clock.lateness(readings[hopeful]))
            tolerances = self._corrections.tolerances
            _confirm(bars, self._rows, hopeful, delays, self._delays, self._speedups, self._limits, tolerances)

    def _retime(self, before: np.ndarray, uniforms: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        target, clock, points = self._target, self._target.clock, self._points
        assert clock is not None
        readings, status = clock.solve(points)
        self._delays = np.where(status, np.nan, clock.lateness(readings) - clock.lateness(before))
        self._retimed, self._speedups = _speed_up(
            points,
            self._proposal.choices,
            self._rows,
            uniforms,
            self._delays,
            self._corrections.tolerances,
            clock.direction,
        )
        if not clock.solves_all:
            return target.solve(points)
        if len(retimed := self._retimed):
            self._count(retimed, status[retimed])
            readings[retimed], status[retimed] = target.solve(points[retimed])
        return readings, status

    def _count(self, places: np.ndarray, status: np.ndarray) -> None:
        """A solve of everything counts as an evaluation, though it is never scored."""
        if self._target.clock and self._target.clock.solves_all:
            _add_outcomes(self._chains.outcomes, self._rows, places, status, self._chains.points.shape[1])


@compiled
def _add_outcomes(outcomes: np.ndarray, rows: np.ndarray, places: np.ndarray, status: np.ndarray, rungs: int) -> None:
    for index, place in enumerate(places):
        outcomes[rows[place] // rungs, status[index]] += 1


@inlined
def _noise_scale(delay: float, tolerance: float) -> float:
    return _NOISE_OF_TOLERANCE * tolerance + _NOISE_OF_DELAY * abs(delay)


@inlined
def _log_density(speedup: float, delay: float, tolerance: float) -> float:
    """Of a speed-up, for a proposal with this delay."""
    scale = _noise_scale(delay, tolerance)
    distance = abs(speedup - delay) / scale
    return -distance - 2 * np.log1p(np.exp(-distance)) - np.log(scale) if abs(delay) > tolerance else -np.inf


@compiled
def _speed_up(
    points: np.ndarray,
    choices: np.ndarray,
    rows: np.ndarray,
    uniforms: np.ndarray,
    delays: np.ndarray,
    tolerances: np.ndarray,
    direction: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Retime the points that need it. Gives their places, and each point's log speed-up."""
    retimed, speedups = np.zeros(len(rows), np.bool_), np.zeros(len(rows))
    for place, row in enumerate(rows):
        chain, rung = divmod(row, len(tolerances))
        excess = abs(delays[place]) / tolerances[rung]
        if not kernel.translates(choices[row, kernel.KIND]) or not np.isfinite(excess):
            continue
        if 0.5 < excess < 2:
            choices[row, kernel.BAND] = JUST_OVER if excess > 1 else JUST_UNDER
        if abs(delays[place]) > tolerances[rung]:
            u = uniforms[chain, rung, kernel.RETIME]
            speedups[place] = delays[place] + _noise_scale(delays[place], tolerances[rung]) * np.log(u / (1 - u))
            retimed[place] = True
            for i in range(len(direction)):
                points[place, i] += speedups[place] * direction[i]
    return np.flatnonzero(retimed), speedups


@compiled
def _follow(
    points: np.ndarray,
    log_jacobians: np.ndarray,
    choices: np.ndarray,
    rows: np.ndarray,
    uniforms: np.ndarray,
    shares: np.ndarray,
    coordinates: np.ndarray,
    moves: np.ndarray,
    logs: np.ndarray,
) -> None:
    for place, row in enumerate(rows):
        chain, rung = divmod(row, len(shares))
        if kernel.translates(choices[row, kernel.KIND]):
            follows = uniforms[chain, rung, kernel.FOLLOW] < shares[rung]
            choices[row, kernel.FOLLOWS] = FOLLOWED if follows else UNFOLLOWED
            if follows:
                log_jacobians[place] = logs[place]
                for i, coordinate in enumerate(coordinates):
                    points[place, coordinate] += moves[place, i]


@compiled
def _settle(
    candidates: np.ndarray,
    log_prior: np.ndarray,
    bars: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    priors: tuple[np.ndarray, np.ndarray, np.ndarray],
    log_jacobians: np.ndarray,
) -> None:
    """Put the corrected points in the proposals' place. `priors` are at them, their reverses and their starts."""
    for place, row in enumerate(rows):
        new, reverse, old = priors[0][place], priors[1][place], priors[2][place]
        corrected = False
        for i in range(points.shape[1]):
            corrected |= points[place, i] != candidates[row, i]
        if corrected:
            screens = min(reverse - new, 0.0) - min(log_prior[row] - old, 0.0)
            ratio = new - old + log_jacobians[place] + screens
            bars[row] = bars[row] - ratio if np.isfinite(ratio) else np.inf
            log_prior[row] = new
            # Scoring a point outside the prior would count as a failure of the model.
            for i in range(points.shape[1] if np.isfinite(new) else 0):
                candidates[row, i] = points[place, i]


@compiled
def _hopeful(
    places: np.ndarray, rows: np.ndarray, gains: np.ndarray, betas: np.ndarray, bars: np.ndarray
) -> np.ndarray:
    return places[betas[rows[places] % len(betas)] * gains[places] > bars[rows[places]]]


@compiled
def _confirm(
    bars: np.ndarray,
    rows: np.ndarray,
    hopeful: np.ndarray,
    reverse_delays: np.ndarray,
    delays: np.ndarray,
    speedups: np.ndarray,
    limits: np.ndarray,
    tolerances: np.ndarray,
) -> None:
    """A last stage of delayed acceptance. `limits` are the logarithms of the uniform numbers that decide."""
    for index, place in enumerate(hopeful):
        row = rows[place]
        tolerance, speedup = tolerances[row % len(tolerances)], speedups[place]
        ratio = _log_density(-speedup, reverse_delays[index], tolerance) - _log_density(
            speedup, delays[place], tolerance
        )
        bars[row] = bars[row] - min(ratio, 0.0) if limits[place] < ratio else np.inf
