"""DREAM(ZS)'s differential move (ter Braak and Vrugt 2008; Laloy and Vrugt 2012), which is symmetric.

It adds gamma (1 + e) times differences of archive rows, and a tiny noise, to some of the coordinates.
"""

from dataclasses import dataclass

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.moves.base import OWN, SPARE, VARIANT, Move, Proposer, distinct_rows, pick
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tallies import LEVEL
from hpcmm.sampler.tuning import Tuning, earned_shares


@dataclass(frozen=True, kw_only=True)
class Differential(Move):
    """Each `allowed` coordinate moves with probability `crossover`. NaN is any share, but most often a few."""

    allowed: np.ndarray
    crossover: float = np.nan
    translates = True

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        levels = earned_shares(tuning.memory.levels, settings.adapt_gamma, 1).cumsum(axis=1)
        if np.isnan(self.crossover):  # The same uniform number would choose both.
            levels = np.empty((len(scales), 0))
        options = self.crossover, self.scaling == "fixed", settings.pairs, settings.jitter, settings.noise
        given = archive.rows, archive.window, scales, levels, self.allowed, *options
        return lambda rows, p: _propose(rows, p.uniforms, p.candidates, p.choices, *given)


class Leap(Differential):
    """With gamma = 1, which jumps between modes."""

    scaling = "fixed"


@brief
def _propose(
    rows: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    choices: np.ndarray,
    archive: np.ndarray,
    window: tuple[int, int],
    scales: np.ndarray,
    levels: np.ndarray,
    allowed: np.ndarray,
    crossover: float,
    leaps: bool,
    pairs: int,
    jitter: float,
    noise: float,
) -> None:
    selected = np.empty(candidates.shape[1] + 1, np.int64)
    for row in rows:
        u, rung, count = uniforms[row], row % len(scales), 0
        for_jitter, for_noise, for_crossover = u[len(u) - 3 * candidates.shape[1] :].reshape(3, -1)
        chance = len(allowed) ** -u[VARIANT] if np.isnan(crossover) else crossover
        for coordinate in allowed:
            selected[count] = coordinate
            count += for_crossover[coordinate] < chance
        if count == 0:
            selected[0], count = allowed[int(u[SPARE] * len(allowed))], 1
        gamma = scales[rung]
        if levels.size:
            choices[row, LEVEL] = pick(levels[rung], u[VARIANT])
        if not leaps:
            gamma *= 2.38 / np.sqrt(2 * pairs * count) / 2 ** max(choices[row, LEVEL], 0)
        for pair in range(pairs):
            a, b = distinct_rows(window, u[OWN + 2 * pair], u[OWN + 2 * pair + 1])
            for i in selected[:count]:
                stretch = 1 + jitter * (2 * for_jitter[i] - 1)
                candidates[row, i] += gamma * stretch * (archive[rung, a, i] - archive[rung, b, i])
        for i in selected[:count]:
            candidates[row, i] += noise * (2 * for_noise[i] - 1)
