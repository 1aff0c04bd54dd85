"""One move of every replica of some chains: propose, screen, solve, correct, score and decide."""

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler import acceptance
from hpcmm.sampler.acceptance import Ratio
from hpcmm.sampler.moves import threshold_shift, time_rescaling
from hpcmm.sampler.moves.base import CHOICE, Proposal, pick
from hpcmm.sampler.rounds import Round
from hpcmm.sampler.state import Chains
from hpcmm.sampler.tallies import MOVE, RESCALING, Tallies, count_outcomes, record
from hpcmm.sampler.target import Target

Solved = tuple[np.ndarray, np.ndarray]  # readings and status


class Metropolis:
    """Moves `chains` in place, and counts `outcomes`. Arrays go by row, which is a replica.

    Attributes:
        readings: the last solution at each replica's point, or no columns if none is ever reused.
        holders: each replica's row in `readings`. Swaps exchange these, which is cheaper than moving the readings.
    """

    def __init__(
        self, shared: Round, target: Target, chains: Chains, readings: np.ndarray, outcomes: np.ndarray
    ) -> None:
        self.shared, self.target, self.chains, self.outcomes = shared, target, chains, outcomes
        self.readings, self.holders = readings, np.arange(len(readings))

    def sweep(self, odds: np.ndarray, uniforms: np.ndarray, prior_draws: np.ndarray, tallies: Tallies) -> np.ndarray:
        """Gives which replicas moved."""
        shared, target, chains = self.shared, self.target, self.chains
        candidates, choices, order, bounds = _choose(chains.points, odds, uniforms)
        log_factors, *stages = np.zeros((4, len(candidates)))
        proposal = Proposal(uniforms, candidates, log_factors, choices, chains.log_prior.ravel(), prior_draws)
        first = 0
        for proposer, last in zip(shared.proposers, bounds.tolist(), strict=True):
            if last > first:
                proposer(order[first:last], proposal)
                first = last
        ratio = Ratio(target.priors.log_density(candidates), log_factors, *stages)
        given = chains.points, chains.log_prior, candidates, choices, uniforms, shared.screened, target.solved
        rows, solves = acceptance.screen(ratio.log_prior, log_factors, ratio.screens, ratio.reverse_screens, *given)
        rows, fresh = rows if self.readings.shape[1] else rows[:solves], rows[:solves]
        correction = Correction(self, proposal, ratio, fresh) if solves and shared.plan.corrects else None
        solved = correction.solved if correction else self.solve(candidates, fresh)
        log_likelihood, readings, status = self.score(candidates, rows, *solved)
        accepted = self.decide(ratio, rows, log_likelihood, status, uniforms)
        if correction and correction.confirm(accepted, readings):
            accepted = self.decide(ratio, rows, log_likelihood, status, uniforms)
        counted = tallies.moves, tallies.levels, tallies.corrections, tallies.directions, tallies.travel
        record(*counted, shared.tuning.worth, chains.points, candidates, choices, accepted)
        self.accept(accepted, candidates, ratio, rows, log_likelihood, readings[:solves])
        return accepted

    def solve(self, candidates: np.ndarray, rows: np.ndarray) -> Solved:
        return self.target.solve(candidates.take(rows, axis=0)) if len(rows) else (self.readings[:0], rows)

    def score(
        self, candidates: np.ndarray, rows: np.ndarray, readings: np.ndarray, solve_status: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log-likelihoods, readings and status of the rows. Those after the solved ones keep their readings."""
        solves, status = len(readings), np.zeros(len(rows), np.int64)
        if not len(rows):
            return np.empty(0), readings, status
        if len(rows) > solves:
            readings = np.concatenate([readings, self.readings_of(rows[solves:])])
        status[:solves] = solve_status
        log_likelihood, scored = self.target.score(candidates.take(rows, axis=0), readings)
        self.count(rows, solves, status := np.where(status, status, scored))
        return log_likelihood, readings, status

    def decide(
        self, ratio: Ratio, rows: np.ndarray, log_likelihood: np.ndarray, status: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        old = self.chains.log_prior, self.chains.log_likelihood
        return acceptance.decide(*ratio, rows, log_likelihood, status, *old, self.shared.betas, uniforms)

    def accept(
        self,
        accepted: np.ndarray,
        candidates: np.ndarray,
        ratio: Ratio,
        rows: np.ndarray,
        log_likelihood: np.ndarray,
        readings: np.ndarray,
    ) -> None:
        state = self.chains.points, self.chains.log_prior, self.chains.log_likelihood, self.readings, self.holders
        _accept(*state, accepted, candidates, ratio.log_prior, rows, log_likelihood, readings)

    def readings_of(self, rows: np.ndarray) -> np.ndarray:
        return self.readings.take(self.holders[rows], axis=0)

    def count(self, rows: np.ndarray, solves: int, status: np.ndarray) -> None:
        counted = solves if solves or self.target.solved.any() else len(rows)
        count_outcomes(self.outcomes, len(self.shared.betas), rows, counted, status)


class Correction:
    """Solves a proposal's `rows` with time rescaling and the threshold shift, and updates it and its ratio."""

    def __init__(self, walker: Metropolis, proposal: Proposal, ratio: Ratio, rows: np.ndarray) -> None:
        self._walker, self._ratio, self._rows, self._rescaling = walker, ratio, rows, None
        shared, target, before = walker.shared, walker.target, walker.readings_of(rows)
        points = proposal.candidates.take(rows, axis=0)
        steps = points - walker.chains.points.reshape(proposal.candidates.shape).take(rows, axis=0)
        readings, status = (target.timing or target).solve(points)
        if timing := target.timing:
            delays = time_rescaling.delays_between(timing, before, readings, status)
            given = rows, proposal, shared.translates, shared.tuning.tolerances
            self._rescaling = time_rescaling.rescale(timing, points, delays, *given)
            if not timing.solves_all:
                readings, status = target.solve(points)
            elif len(places := self._rescaling.places):
                walker.count(rows[places], len(places), status[places])
                readings[places], status[places] = target.solve(points[places])
        if target.thresholds and len(guide := shared.tuning.guide):
            given = rows, proposal, shared.translates, shared.shift_shares
            threshold_shift.shift(target.thresholds, guide, points, steps, (before, readings), *given)
        self.solved, self._reverse = (readings, status), points - steps
        new, reverse = target.priors.log_density(np.concatenate([points, self._reverse])).reshape(2, -1)
        _replace(proposal.candidates, ratio.log_prior, ratio.reverse_screens, rows, points, new, reverse)

    def confirm(self, accepted: np.ndarray, readings: np.ndarray) -> bool:
        """Fill in the last stage of the rescaled proposals that are accepted so far. Gives whether there are any."""
        rescaling, timing, rows = self._rescaling, self._walker.target.timing, self._rows
        if not (rescaling and timing and len(places := rescaling.places[accepted[rows[rescaling.places]]])):
            return False
        reverse, status = timing.solve(self._reverse[places])
        if timing.solves_all:  # A solve of everything counts as an evaluation, though it is never scored.
            self._walker.count(rows[places], len(places), status)
        delays = time_rescaling.delays_between(timing, readings[places], reverse, status)
        self._ratio.last_stages[rows[places]] = rescaling.log_factors(places, delays)
        return True


@brief
def _choose(
    points: np.ndarray, odds: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A proposal's first candidates and choices; the rows in the order of their moves, and where each move's end."""
    choices, counts = np.full((len(uniforms), RESCALING + 1), -1), np.zeros(odds.shape[1], np.int64)
    for row in range(len(uniforms)):
        choices[row, MOVE] = pick(odds[row % len(odds)], uniforms[row, CHOICE])
        counts[choices[row, MOVE]] += 1
    order, bounds = np.empty(len(uniforms), np.int64), counts.cumsum() - counts
    for row in range(len(uniforms)):
        order[bounds[choices[row, MOVE]]] = row
        bounds[choices[row, MOVE]] += 1
    return points.copy().reshape(len(uniforms), -1), choices, order, bounds


@brief
def _replace(
    candidates: np.ndarray,
    log_prior: np.ndarray,
    reverse_screens: np.ndarray,
    rows: np.ndarray,
    points: np.ndarray,
    new: np.ndarray,
    reverse: np.ndarray,
) -> None:
    """Put corrected points in their proposals' place. `new` and `reverse` are the log priors of them and back."""
    for place, row in enumerate(rows):
        corrected = False
        for i in range(points.shape[1]):
            corrected |= points[place, i] != candidates[row, i]
        if corrected:
            log_prior[row], reverse_screens[row] = new[place], np.minimum(reverse[place] - new[place], 0.0)
            # Scoring a point outside the prior would count as a failure of the model.
            for i in range(points.shape[1] if np.isfinite(new[place]) else 0):
                candidates[row, i] = points[place, i]


@brief
def _accept(
    points: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    readings: np.ndarray,
    holders: np.ndarray,
    accepted: np.ndarray,
    candidates: np.ndarray,
    new_log_prior: np.ndarray,
    rows: np.ndarray,
    new_log_likelihood: np.ndarray,
    new_readings: np.ndarray,
) -> None:
    for index, row in enumerate(rows):
        if accepted[row]:
            chain, rung = divmod(row, points.shape[1])
            for i in range(points.shape[2]):
                points[chain, rung, i] = candidates[row, i]
            log_prior[chain, rung], log_likelihood[chain, rung] = new_log_prior[row], new_log_likelihood[index]
            for i in range(readings.shape[1] if index < len(new_readings) else 0):
                readings[holders[row], i] = new_readings[index, i]
