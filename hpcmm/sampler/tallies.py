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


class Tallies(NamedTuple):
    """These start again whenever adaptation has used them."""

    moves: np.ndarray  # (chain, rung, move, 3)
    levels: np.ndarray  # (chain, rung, gamma level, 3)
    shifts: np.ndarray  # (chain, rung, 2, 3)
    directions: np.ndarray  # (chain, direction, 3); empty after warm-up
    travel: np.ndarray  # (chain, rung, d, d) summed outer products of jumps; empty after warm-up
    swaps: np.ndarray  # (chain, rung - 1, 2) tries, and summed acceptance probabilities
    transitions: np.ndarray  # (chain, rung, 2) surrogate transitions
    trajectories: np.ndarray  # (chain, 2)
    jumps: np.ndarray  # (chain, 2) annealed ones
    round_trips: np.ndarray  # (chain,) arrivals at the prior from the posterior from the prior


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
            reward = _weigh(candidates[row] - points[chain, rung], worth[rung], travel[chain, rung])
        _add(moves[chain, rung], move, accepted[row], reward)
        _add(levels[chain, rung], level, accepted[row], reward)
        _add(shifts[chain, rung], shift, accepted[row], reward)
        _add(directions[chain], direction, accepted[row], reward)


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
def _weigh(jump: np.ndarray, worth: np.ndarray, travel: np.ndarray) -> float:
    """Add the jump's outer product to `travel`, and give jump' worth jump."""
    moved, total = np.flatnonzero(jump), 0.0
    for i in moved:
        for j in moved:
            travel[i, j] += jump[i] * jump[j]
            total += jump[i] * worth[i, j] * jump[j]
    return max(total, 0.0)
