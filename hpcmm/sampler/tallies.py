"""What has happened to the replicas. No step depends on it; adaptation and the run's statistics do."""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import brief, inlined

# A tally's last axis: moves tried, moves accepted, and the summed worth of their jumps.
TRIED, ACCEPTED, REWARD = range(3)
# What a proposal chose, as indices into the tallies, or -1 for none.
MOVE, LEVEL, DIRECTION, SHIFT = range(4)
# Proposals whose thresholds stayed or shifted.
UNSHIFTED, SHIFTED = range(2)


# Each addend is a limited multiple of a power of two. Sums are then exact, and so the same in any order.
_REWARD_GRID, _MOST_REWARD = 2.0**-20, 2.0**16
_TRAVEL_GRID, _LONGEST_JUMP = 2.0**-30, 8.0


class Tallies(NamedTuple):
    """Sums over the chains. They start again whenever adaptation has used them."""

    moves: np.ndarray  # (rung, move, 3)
    levels: np.ndarray  # (rung, gamma level, 3)
    shifts: np.ndarray  # (rung, 2, 3)
    directions: np.ndarray  # (direction, 3); empty after warm-up
    travel: np.ndarray  # (rung, d, d) outer products of jumps, in the archive's spreads; empty after warm-up
    swaps: np.ndarray  # (rung - 1, 2) tries, and summed acceptance probabilities
    transitions: np.ndarray  # (rung, 2) surrogate transitions
    trajectories: np.ndarray  # (2,)
    jumps: np.ndarray  # (2,) annealed ones
    round_trips: np.ndarray  # (1,) arrivals at the prior from the posterior from the prior

    def blank(self) -> "Tallies":
        return Tallies(*map(np.zeros_like, self))

    def add(self, other: "Tallies") -> None:
        for own, more in zip(self, other, strict=True):
            own += more


class Counts(NamedTuple):
    outcomes: np.ndarray  # (chain, cause) solves by status, over the whole run; column 0 is success
    surrogate_solves: np.ndarray  # (chain,) over the whole run
    recent: np.ndarray  # (chain,) moves that rung 0 accepted since the last stored draw


@brief
def record(
    moves: np.ndarray,
    levels: np.ndarray,
    shifts: np.ndarray,
    directions: np.ndarray,
    travel: np.ndarray,
    worth: np.ndarray,
    spread: np.ndarray,
    points: np.ndarray,
    candidates: np.ndarray,
    choices: np.ndarray,
    accepted: np.ndarray,
) -> None:
    """Add one proposal of each replica, which must not have moved yet."""
    for row in range(len(candidates)):
        chain, rung = divmod(row, points.shape[1])
        reward, (move, level, direction, shift) = 0.0, choices[row]
        if accepted[row] and travel.size:
            reward = _weigh(candidates[row] - points[chain, rung], worth[rung], spread[rung], travel[rung])
        _add(moves[rung], move, accepted[row], reward)
        _add(levels[rung], level, accepted[row], reward)
        _add(shifts[rung], shift, accepted[row], reward)
        _add(directions, direction, accepted[row], reward)


@brief
def count_outcomes(outcomes: np.ndarray, rungs: int, rows: np.ndarray, solves: int, status: np.ndarray) -> None:
    """Of these rows the first `solves` were solved anew. The others count only if they failed.

    A solve that was given up has not failed.
    """
    for index, row in enumerate(rows):
        outcomes[row // rungs, max(status[index], 0)] += index < solves or status[index] != 0


@inlined
def _add(tally: np.ndarray, index: int, accepted: bool, reward: float) -> None:
    if 0 <= index < len(tally):
        tally[index, TRIED] += 1
        tally[index, ACCEPTED] += accepted
        tally[index, REWARD] += reward


@inlined
def _weigh(jump: np.ndarray, worth: np.ndarray, spread: np.ndarray, travel: np.ndarray) -> float:
    """Add the jump's outer product to `travel`, and give jump' worth jump."""
    moved, total = np.flatnonzero(jump), 0.0
    scaled = np.minimum(np.maximum(jump / spread, -_LONGEST_JUMP), _LONGEST_JUMP)
    for i in moved:
        for j in moved:
            travel[i, j] += rounded(scaled[i] * scaled[j], _TRAVEL_GRID)
            total += jump[i] * worth[i, j] * jump[j]
    return rounded(min(max(total, 0.0), _MOST_REWARD), _REWARD_GRID)


@inlined
def rounded(value: float, grid: float = _REWARD_GRID) -> float:
    return np.rint(value / grid) * grid
