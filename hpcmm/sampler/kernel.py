"""One step of all replicas of some chains: propose, accept, swap. The caller evaluates in between.

Arrays are (chain, rung, ...), except those that go to the target, which have one row for each replica.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import compiled, inlined
from hpcmm.sampler.fitted import DEGREES, independent
from hpcmm.sampler.moves import differential, pick, select_coordinates, slide, snooker
from hpcmm.sampler.state import ACCEPTED, REWARD, TRIED

# Kinds of move; those from FIRST_CROSSOVER on are differential moves, one for each crossover value.
PRIOR, CHEAP_SLIDE, CHEAP, SNOOKER, FITTED, LEAP, SLIDE, FIRST_CROSSOVER = range(8)

# The columns of a proposal's choices; -1 stands for none. The last two are indices into `Chains.corrections`.
KIND, LEVEL, DIRECTION, FOLLOWS, BAND = range(5)

# Where each use finds its number in a replica's row of uniforms.
_KIND, _LEVEL, _FALLBACK, ACCEPT, _SWAP, RETIME, FOLLOW, _ROWS = range(8)


class Proposal(NamedTuple):
    candidates: np.ndarray  # (replica, d)
    log_ratios: np.ndarray  # (replica,) of the reverse proposal's density to this one's
    choices: np.ndarray  # (replica, 5)

    @classmethod
    def empty(cls, replicas: int, dimension: int) -> "Proposal":
        return cls(np.empty((replicas, dimension)), np.empty(replicas), np.full((replicas, BAND + 1), -1))


def uniforms_needed(dimension: int, pairs: int) -> int:
    return _ROWS + max(2 * pairs, DEGREES // 2) + 3 * dimension


@inlined
def translates(kind: int) -> bool:
    """Whether a move adds a step that does not depend on the point, and is as likely as its opposite."""
    return kind >= LEAP


@compiled
def propose(
    points: np.ndarray,
    uniforms: np.ndarray,
    prior_draws: np.ndarray,
    archive: np.ndarray,
    window: tuple[int, int],
    spread: np.ndarray,
    mixture: tuple[np.ndarray, np.ndarray, np.ndarray],
    kind_choice: np.ndarray,
    level_choice: np.ndarray,
    scales: np.ndarray,
    directions: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    crossovers: np.ndarray,
    allowed: np.ndarray,
    options: tuple[int, float, float],
    candidates: np.ndarray,
    log_ratios: np.ndarray,
    choices: np.ndarray,
) -> None:
    """Fill a `Proposal`, the last three arrays."""
    pairs, jitter, noise = options
    chains, rungs, dimension = points.shape
    selected = np.empty(dimension + 1, np.int64)
    direction_choice, indices, weights, lengths = directions
    for row in range(chains * rungs):
        chain, rung = divmod(row, rungs)
        u, candidate, rows = uniforms[chain, rung], candidates[row], archive[rung, window[0] : window[1]]
        kind = pick(kind_choice[rung], u[_KIND])
        level, direction, by_coordinate = 0, -1, u[len(u) - 3 * dimension :].reshape(3, dimension)
        source = prior_draws[chain] if kind == PRIOR else points[chain, rung]
        for i in range(dimension):
            candidate[i] = source[i]
        log_ratios[row] = 0.0
        if kind == SNOOKER:
            log_ratios[row] = snooker(candidate, rows, spread[rung], scales[rung, kind], u[_ROWS:])
        elif kind == FITTED:
            log_ratios[row] = independent(candidate, mixture, u[_LEVEL], u[_ROWS : _ROWS + DEGREES // 2], by_coordinate)
        elif kind in (SLIDE, CHEAP_SLIDE):
            direction = np.searchsorted(direction_choice, u[_LEVEL], side="right")
            slide(
                candidate,
                rows,
                indices[direction],
                weights[direction],
                lengths[direction] * scales[rung, kind],
                u[_ROWS:],
            )
        elif kind != PRIOR:
            crossover = crossovers[kind]
            if np.isnan(crossover):  # any share of the coordinates, but most often a few
                crossover = len(allowed) ** -u[_LEVEL]
            count = select_coordinates(allowed, crossover, by_coordinate[2], u[_FALLBACK], selected)
            gamma = scales[rung, kind]
            if kind != LEAP:
                level = pick(level_choice[rung], u[_LEVEL]) if kind != CHEAP else 0
                gamma *= 2.38 / np.sqrt(2 * pairs * count) / 2**level
            chosen_rows = u[_ROWS : _ROWS + 2 * pairs]
            differential(candidate, rows, selected[:count], gamma, jitter, noise, chosen_rows, by_coordinate)
        choices[row, KIND], choices[row, LEVEL], choices[row, DIRECTION] = kind, level, direction
        choices[row, FOLLOWS] = choices[row, BAND] = -1


@compiled
def screen(
    points: np.ndarray,
    log_prior: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    log_ratios: np.ndarray,
    choices: np.ndarray,
    new_log_prior: np.ndarray,
    solved: np.ndarray,
    slack: float,
) -> tuple[np.ndarray, int, np.ndarray]:
    """Reject what can be rejected on the prior alone, by delayed acceptance (Christen and Fox 2005).

    The log ratio r of priors and proposals is split into the part beyond +-slack, which is tested now, and the
    rest. That first part changes sign with the move's direction, so the target stays exact.

    Gives the rows that remain, of which so many need a solve and come first; and for each replica, the gain in
    tempered log-likelihood above which its candidate is accepted.
    """
    rungs = points.shape[1]
    fresh, reused = np.zeros(len(candidates), np.bool_), np.zeros(len(candidates), np.bool_)
    bars = np.empty(len(candidates))
    for row in range(len(candidates)):
        chain, rung = divmod(row, rungs)
        ratio = log_ratios[row] + new_log_prior[row] - log_prior[chain, rung]
        if not np.isfinite(ratio):
            continue
        ratio = 0.0 if choices[row, KIND] == PRIOR else ratio
        needs = False
        for i in range(len(solved)):
            needs |= solved[i] and candidates[row, i] != points[chain, rung, i]
        # A fitted move's ratio is mostly there to cancel the likelihood's, so it must be tested with that.
        first = ratio - max(-slack, min(ratio, slack)) if needs and choices[row, KIND] != FITTED else 0.0
        left = np.log(uniforms[chain, rung, ACCEPT]) - min(first, 0.0)
        fresh[row], reused[row], bars[row] = needs and left < 0, not needs, left - (ratio - first)
    return np.concatenate((np.flatnonzero(fresh), np.flatnonzero(reused))), fresh.sum(), bars


@compiled
def accept(
    points: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    readings: np.ndarray,
    holders: np.ndarray,
    tallies: tuple[np.ndarray, ...],
    betas: np.ndarray,
    worth: np.ndarray,
    candidates: np.ndarray,
    new_log_prior: np.ndarray,
    choices: np.ndarray,
    rows: np.ndarray,
    solves: int,
    bars: np.ndarray,
    new_log_likelihood: np.ndarray,
    new_readings: np.ndarray,
    status: np.ndarray,
) -> None:
    """The Metropolis-Hastings test at each replica's temperature.

    The last three arrays follow `rows`, of which the first `solves` were solved anew. `holders` gives each
    replica's row in `readings`.
    """
    moves, levels, corrections, directions, travel, recent, outcomes = tallies
    rungs = points.shape[1]
    jumps = np.full(len(candidates), -1.0)
    for index, row in enumerate(rows):
        chain, rung = divmod(row, rungs)
        if index < solves or status[index]:
            outcomes[chain, status[index]] += 1
        if status[index] or not np.isfinite(new_log_likelihood[index]):
            continue
        if betas[rung] * (new_log_likelihood[index] - log_likelihood[chain, rung]) > bars[row]:
            jumps[row] = 0.0
            if travel.size:
                jumps[row] = _weigh(candidates[row] - points[chain, rung], worth[rung], travel[chain, rung])
            for i in range(points.shape[2]):
                points[chain, rung, i] = candidates[row, i]
            log_prior[chain, rung], log_likelihood[chain, rung] = (new_log_prior[row], new_log_likelihood[index])
            if index < solves and readings.shape[1]:
                _copy(new_readings[index], readings[holders[row]])
    for row in range(len(candidates)):
        chain, rung = divmod(row, rungs)
        kind, level, direction, follows, band = choices[row]
        _tally(moves[chain, rung, kind], jumps[row])
        for correction in (follows, band):
            if correction >= 0:
                _tally(corrections[chain, rung, correction], jumps[row])
        if kind >= FIRST_CROSSOVER:
            _tally(levels[chain, rung, level], jumps[row])
        if direction >= 0 and directions.size:
            _tally(directions[chain, direction], jumps[row])
        if rung == 0 and kind > CHEAP:
            recent[chain] += jumps[row] >= 0


@inlined
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    for i in range(len(target)):
        target[i] = source[i]


@compiled
def _weigh(jump: np.ndarray, worth: np.ndarray, travel: np.ndarray) -> float:
    """Add the jump's outer product to `travel`, and give jump' worth jump."""
    moved, total = np.flatnonzero(jump), 0.0
    for i in moved:
        for j in moved:
            travel[i, j] += jump[i] * jump[j]
            total += jump[i] * worth[i, j] * jump[j]
    return max(total, 0.0)


@inlined
def _tally(tally: np.ndarray, jump: float) -> None:
    tally[TRIED] += 1
    if jump >= 0:
        tally[ACCEPTED] += 1
        tally[REWARD] += jump


@compiled
def swap(
    points: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    holders: np.ndarray,
    heading: np.ndarray,
    swaps: np.ndarray,
    round_trips: np.ndarray,
    betas: np.ndarray,
    uniforms: np.ndarray,
    parity: int,
) -> None:
    """Offer swaps to the even or the odd pairs of rungs, so that replicas keep their direction (Syed et al.)."""
    chains, rungs, dimension = points.shape
    for chain in range(chains if rungs > 1 else 0):
        for cold in range(parity, rungs - 1, 2):
            hot = cold + 1
            gain = log_likelihood[chain, hot] - log_likelihood[chain, cold]
            probability = np.exp(min(0.0, (betas[cold] - betas[hot]) * gain))
            swaps[chain, cold, TRIED] += 1
            swaps[chain, cold, ACCEPTED] += probability
            if uniforms[chain, cold, _SWAP] < probability:
                for i in range(dimension):
                    _exchange(points[chain, :, i], cold)
                _exchange(log_prior[chain], cold)
                _exchange(log_likelihood[chain], cold)
                _exchange(heading[chain], cold)
                _exchange(holders, chain * rungs + cold)
        round_trips[chain] += heading[chain, -1] == -1
        heading[chain, -1] = 1
        heading[chain, 0] = -abs(heading[chain, 0])


@inlined
def _exchange(values: np.ndarray, index: int) -> None:
    values[index], values[index + 1] = values[index + 1], values[index]
