"""An independence proposal (Tierney 1994) from the archive's mixture."""

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.archive import FITTED_BETA, Archive
from hpcmm.sampler.chart import bind_one, free_one
from hpcmm.sampler.mixture import DEGREES, look_at
from hpcmm.sampler.moves.base import OWN, VARIANT, Move, Proposer, pick
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tuning import Tuning


class MixtureDraw(Move):
    independent = True
    scaling = "fixed"

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        given = *archive.chart, *archive.mixture
        return lambda rows, p: _propose(rows, p.uniforms, p.candidates, p.log_factors, *given)

    def reserve(self, betas: np.ndarray) -> np.ndarray:
        return 0.05 * (betas >= FITTED_BETA)  # The fit may become good only late in warm-up.


@brief
def _propose(
    rows: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    log_factors: np.ndarray,
    walls: np.ndarray,
    knots: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    factors: np.ndarray,
    whiteners: np.ndarray,
    heights: np.ndarray,
) -> None:
    (free, normals), odds = np.empty((2, candidates.shape[1])), weights.cumsum()
    scores, shares = np.empty(centres.shape), np.empty((2, len(centres)))
    for row in rows:
        u, x = uniforms[row], candidates[row]
        for sign in (1, -1):
            log_jacobian = free_one(x, walls, knots, free)
            log_factors[row] += sign * (look_at(free, centres, whiteners, heights, scores, shares) - log_jacobian)
            if sign < 0:
                break
            component, pairs = pick(odds, u[VARIANT]), u[len(u) - 3 * len(x) :].reshape(3, -1)
            stretch = np.sqrt(DEGREES / (-2 * np.log1p(-u[OWN : OWN + DEGREES // 2]).sum()))
            for i in range(len(x)):
                normals[i] = stretch * np.sqrt(-2 * np.log1p(-pairs[0, i])) * np.cos(2 * np.pi * pairs[1, i])
                free[i] = centres[component, i]
                for j in range(i + 1):
                    free[i] += factors[component, i, j] * normals[j]
            bind_one(free, walls, knots, x)
