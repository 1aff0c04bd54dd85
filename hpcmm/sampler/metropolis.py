"""One move of every replica of some chains: propose, screen, solve, correct, score and decide."""

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler import acceptance
from hpcmm.sampler.acceptance import Ratio
from hpcmm.sampler.moves import threshold_shift
from hpcmm.sampler.moves.base import CHOICE, Proposal, pick
from hpcmm.sampler.rounds import Round
from hpcmm.sampler.state import Chains
from hpcmm.sampler.tallies import MOVE, SHIFT, Tallies, count_outcomes, record
from hpcmm.sampler.target import Haste, Target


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
        self._sitting_out = None
        if shared.patience < 1:
            self.target = target.hastened(Haste(shared.patience))
            is_slow = self.target.solve(chains.points.reshape(len(readings), -1))[1] != 0
            self._sitting_out = is_slow if is_slow.any() else None

    def sweep(self, odds: np.ndarray, uniforms: np.ndarray, prior_draws: np.ndarray, tallies: Tallies) -> np.ndarray:
        """Gives which replicas moved."""
        shared, target, chains = self.shared, self.target, self.chains
        candidates, choices, order, bounds = _choose(chains.points, chains.log_prior.ravel(), odds, uniforms)
        log_factors, *stages = np.zeros((3, len(candidates)))
        proposal = Proposal(uniforms, candidates, log_factors, choices, chains.log_prior.ravel(), prior_draws)
        first = 0
        for proposer, last in zip(shared.proposers, bounds.tolist(), strict=True):
            if last > first:
                proposer(order[first:last], proposal)
                first = last
        ratio = Ratio(target.priors.log_density(candidates), log_factors, *stages)
        self._hold_back(ratio)
        given = chains.points, chains.log_prior, candidates, choices, uniforms, shared.screened, target.solved
        rows, solves = acceptance.screen(ratio.log_prior, log_factors, ratio.screens, ratio.reverse_screens, *given)
        rows, fresh = rows if self.readings.shape[1] else rows[:solves], rows[:solves]
        readings, status = self._solve(candidates, fresh)
        if solves and shared.plan.shifts_thresholds and len(shared.tuning.guide):
            self._shift_thresholds(proposal, ratio, fresh, readings)
        log_likelihood, readings, status = self._score(candidates, rows, readings, status)
        accepted = self._decide(ratio, rows, log_likelihood, status, uniforms)
        counted = tallies.moves, tallies.levels, tallies.shifts, tallies.directions, tallies.travel
        record(*counted, shared.tuning.worth, shared.spread, chains.points, candidates, choices, accepted)
        self._accept(accepted, candidates, ratio, rows, log_likelihood, readings[:solves])
        return accepted

    def test(self, candidates: np.ndarray, ratio: Ratio, rows: np.ndarray, uniforms: np.ndarray) -> np.ndarray:
        """Solve and test the candidates of these rows, which were made elsewhere. Gives which replicas moved."""
        self._hold_back(ratio)
        log_likelihood, readings, status = self._score(candidates, rows, *self._solve(candidates, rows))
        accepted = self._decide(ratio, rows, log_likelihood, status, uniforms)
        self._accept(accepted, candidates, ratio, rows, log_likelihood, readings)
        return accepted

    def _hold_back(self, ratio: Ratio) -> None:
        """A replica that could not come back in this round must not leave."""
        if self._sitting_out is not None:
            ratio.log_factors[self._sitting_out[self.holders]] = -np.inf

    def _solve(self, candidates: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.target.solve(candidates.take(rows, axis=0)) if len(rows) else (self.readings[:0], rows)

    def _shift_thresholds(self, proposal: Proposal, ratio: Ratio, rows: np.ndarray, readings: np.ndarray) -> None:
        shared, target, points = self.shared, self.target, proposal.candidates.take(rows, axis=0)
        assert target.thresholds
        steps = points - self.chains.points.reshape(proposal.candidates.shape).take(rows, axis=0)
        given = (self._readings_of(rows), readings), rows, proposal, shared.translates, shared.shift_shares
        threshold_shift.shift(target.thresholds, shared.tuning.guide, points, steps, *given)
        new, reverse = target.priors.log_density(np.concatenate([points, points - steps])).reshape(2, -1)
        _replace(proposal.candidates, ratio.log_prior, ratio.reverse_screens, rows, points, new, reverse)

    def _score(
        self, candidates: np.ndarray, rows: np.ndarray, readings: np.ndarray, solve_status: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Log-likelihoods, readings and status of the rows. Those after the solved ones keep their readings."""
        solves, status = len(readings), np.zeros(len(rows), np.int64)
        if not len(rows):
            return np.empty(0), readings, status
        if len(rows) > solves:
            readings = np.concatenate([readings, self._readings_of(rows[solves:])])
        status[:solves] = solve_status
        log_likelihood, scored = self.target.score(candidates.take(rows, axis=0), readings)
        status, counted = np.where(status, status, scored), solves if solves or self.target.solved.any() else len(rows)
        count_outcomes(self.outcomes, len(self.shared.betas), rows, counted, status)
        return log_likelihood, readings, status

    def _decide(
        self, ratio: Ratio, rows: np.ndarray, log_likelihood: np.ndarray, status: np.ndarray, uniforms: np.ndarray
    ) -> np.ndarray:
        old = self.chains.log_prior, self.chains.log_likelihood
        return acceptance.decide(*ratio, rows, log_likelihood, status, *old, self.shared.betas, uniforms)

    def _accept(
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

    def _readings_of(self, rows: np.ndarray) -> np.ndarray:
        return self.readings.take(self.holders[rows], axis=0)


@brief
def _choose(
    points: np.ndarray, log_prior: np.ndarray, odds: np.ndarray, uniforms: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """A proposal's first candidates and choices; the rows in the order of their moves, and where each move's end.

    A replica whose log prior is NaN makes none.
    """
    choices, counts = np.full((len(uniforms), SHIFT + 1), -1), np.zeros(odds.shape[1], np.int64)
    rows = np.flatnonzero(~np.isnan(log_prior))
    for row in rows:
        choices[row, MOVE] = pick(odds[row % len(odds)], uniforms[row, CHOICE])
        counts[choices[row, MOVE]] += 1
    order, bounds = np.empty(len(uniforms), np.int64), counts.cumsum() - counts
    for row in rows:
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
