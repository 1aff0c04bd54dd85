"""One step of all replicas of some chains: propose, accept, swap. The caller evaluates in between.

Arrays are (chain, rung, ...), except those that go to the target, which have one row for each replica.
"""

import numpy as np

from hpcmm.jit import compiled, inlined
from hpcmm.sampler.moves import differential, pick, select_coordinates, snooker
from hpcmm.sampler.state import ACCEPTED, JUMP, TRIED

# Kinds of move; those from FIRST_CROSSOVER on are differential moves, one for each crossover value.
PRIOR, SNOOKER, LEAP, CHEAP, FIRST_CROSSOVER = range(5)

# Where each use finds its number in a replica's row of uniforms.
_KIND, _LEVEL, _FALLBACK, _ACCEPT, _SWAP, _ROWS = range(6)
_SNOOKER_UNIFORMS = 4


def uniforms_needed(dimension: int, pairs: int) -> int:
    return _ROWS + max(2 * pairs, _SNOOKER_UNIFORMS) + 3 * dimension


@compiled
def propose(
    points: np.ndarray,
    uniforms: np.ndarray,
    prior_draws: np.ndarray,
    archive: np.ndarray,
    window: tuple[int, int],
    spread: np.ndarray,
    kind_choice: np.ndarray,
    level_choice: np.ndarray,
    scales: np.ndarray,
    widths: np.ndarray,
    crossovers: np.ndarray,
    allowed: np.ndarray,
    options: tuple[int, float, float],
    candidates: np.ndarray,
    corrections: np.ndarray,
    choices: np.ndarray,
) -> None:
    """Write each replica's candidate, its log correction, and its (kind, level, lone coordinate or -1)."""
    pairs, jitter, noise = options
    chains, rungs, dimension = points.shape
    selected, ones = np.empty(dimension + 1, np.int64), np.ones(dimension)
    for row in range(chains * rungs):
        chain, rung = divmod(row, rungs)
        u, candidate, rows = uniforms[chain, rung], candidates[row], archive[rung, window[0] : window[1]]
        kind, level, lone = pick(kind_choice[rung], u[_KIND]), 0, -1
        source = prior_draws[chain] if kind == PRIOR else points[chain, rung]
        for i in range(dimension):
            candidate[i] = source[i]
        corrections[row] = 0.0
        if kind == SNOOKER:
            corrections[row] = snooker(candidate, rows, spread[rung], scales[rung, kind], u[_ROWS:])
        elif kind != PRIOR:
            by_coordinate = u[len(u) - 3 * dimension :].reshape(3, dimension)
            crossover = crossovers[kind]
            if np.isnan(crossover):  # any share of the coordinates, but most often a few
                crossover = len(allowed) ** -u[_LEVEL]
            count = select_coordinates(allowed, crossover, by_coordinate[2], u[_FALLBACK], selected)
            gamma, width = 1.0, ones
            if kind != LEAP:
                level = pick(level_choice[rung], u[_LEVEL]) if kind != CHEAP else 0
                gamma = 2.38 / np.sqrt(2 * pairs * count) / 2**level
                if count == 1:
                    lone = selected[0]
                else:
                    gamma *= scales[rung, kind]
                # A move of few coordinates is held back by the rest, and a move of most is not.
                if count == 1 or 2 * count < len(allowed):
                    width = widths[rung]
            chosen_rows = u[_ROWS : _ROWS + 2 * pairs]
            differential(
                candidate, rows, selected[:count], gamma, width, jitter, noise, chosen_rows, by_coordinate
            )
        choices[row, 0], choices[row, 1], choices[row, 2] = kind, level, lone


@compiled
def screen(
    points: np.ndarray, candidates: np.ndarray, log_prior: np.ndarray, solved: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows whose candidates need a solve, and those that can reuse the last one."""
    rows, needs = np.arange(len(candidates)), np.zeros(len(candidates), np.bool_)
    current = points.reshape(candidates.shape)
    for row in rows:
        for i in range(len(solved)):
            needs[row] |= solved[i] and candidates[row, i] != current[row, i]
    possible = np.isfinite(log_prior)
    return rows[possible & needs], rows[possible & ~needs]


@compiled
def accept(
    points: np.ndarray,
    log_prior: np.ndarray,
    log_likelihood: np.ndarray,
    readings: np.ndarray,
    holders: np.ndarray,
    tallies: tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray],
    betas: np.ndarray,
    spread: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    corrections: np.ndarray,
    choices: np.ndarray,
    new_log_prior: np.ndarray,
    rows: np.ndarray,
    solves: int,
    new_log_likelihood: np.ndarray,
    new_readings: np.ndarray,
    status: np.ndarray,
) -> None:
    """The Metropolis-Hastings test at each replica's temperature.

    The last three arrays follow `rows`, of which the first `solves` were solved anew. `holders` gives each
    replica's row in `readings`.
    """
    moves, levels, coordinates, recent, outcomes = tallies
    rungs = points.shape[1]
    jumps = np.full(len(candidates), -1.0)
    for index, row in enumerate(rows):
        chain, rung = divmod(row, rungs)
        if index < solves or status[index]:
            outcomes[chain, status[index]] += 1
        if status[index] or not np.isfinite(new_log_likelihood[index]):
            continue
        log_ratio = betas[rung] * (new_log_likelihood[index] - log_likelihood[chain, rung]) + corrections[row]
        if choices[row, 0] != PRIOR:
            log_ratio += new_log_prior[row] - log_prior[chain, rung]
        if np.log(uniforms[chain, rung, _ACCEPT]) < log_ratio:
            jumps[row] = 0.0
            for i in range(points.shape[2]):
                jumps[row] += ((candidates[row, i] - points[chain, rung, i]) / spread[rung, i]) ** 2
                points[chain, rung, i] = candidates[row, i]
            log_prior[chain, rung], log_likelihood[chain, rung] = (
                new_log_prior[row],
                new_log_likelihood[index],
            )
            for i in range(readings.shape[1] if index < solves else 0):
                readings[holders[row], i] = new_readings[index, i]
    for row in range(len(candidates)):
        chain, rung = divmod(row, rungs)
        kind, level, lone = choices[row]
        _tally(moves[chain, rung, kind], jumps[row])
        if kind >= FIRST_CROSSOVER:
            _tally(levels[chain, rung, level], jumps[row])
        if lone >= 0:
            _tally(coordinates[chain, rung, lone], jumps[row])
        if rung == 0 and kind != CHEAP:
            recent[chain] += jumps[row] >= 0


@inlined
def _tally(tally: np.ndarray, jump: float) -> None:
    tally[TRIED] += 1
    if jump >= 0:
        tally[ACCEPTED] += 1
        tally[JUMP] += jump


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
