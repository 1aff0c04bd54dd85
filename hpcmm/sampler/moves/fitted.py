"""An independence proposal (Tierney 1994): Student's t about each component of the archive's mixture."""

import numpy as np

from hpcmm.jit import brief, inlined
from hpcmm.sampler.archive import FITTED_BETA, Archive
from hpcmm.sampler.moves.base import LEAST_OWN, OWN, VARIANT, Move, Proposer, pick
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tuning import Tuning

DEGREES = 2 * LEAST_OWN  # so that a replica's own uniform numbers give its chi-squared


class MixtureDraw(Move):
    independent = True
    scaling = "fixed"

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        return lambda rows, p: _propose(rows, p.uniforms, p.candidates, p.log_factors, *archive.mixture)

    def reserve(self, betas: np.ndarray) -> np.ndarray:
        return 0.05 * (betas >= FITTED_BETA)  # The fit may become good only late in warm-up.


@brief
def _propose(
    rows: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    log_factors: np.ndarray,
    weights: np.ndarray,
    centres: np.ndarray,
    factors: np.ndarray,
) -> None:
    scores, odds, mixture = np.empty(candidates.shape[1]), weights.cumsum(), (weights, centres, factors)
    for row in rows:
        u, x = uniforms[row], candidates[row]
        component, pairs = pick(odds, u[VARIANT]), u[len(u) - 3 * len(x) :].reshape(3, -1)
        old = _log_density(x, mixture, scores)
        stretch = np.sqrt(DEGREES / (-2 * np.log1p(-u[OWN : OWN + DEGREES // 2]).sum()))
        for i in range(len(x)):
            scores[i] = stretch * np.sqrt(-2 * np.log1p(-pairs[0, i])) * np.cos(2 * np.pi * pairs[1, i])
            x[i] = centres[component, i]
            for j in range(i + 1):
                x[i] += factors[component, i, j] * scores[j]
        log_factors[row] = old - _log_density(x, mixture, scores)


@inlined
def _log_density(point: np.ndarray, mixture: tuple[np.ndarray, np.ndarray, np.ndarray], scores: np.ndarray) -> float:
    """Up to a constant. `scores` is room to work in."""
    weights, centres, factors = mixture
    total = -np.inf
    for component in range(len(weights)):
        factor, squares, log_volume = factors[component], 0.0, 0.0
        for i in range(len(point)):
            rest = point[i] - centres[component, i]
            for j in range(i):
                rest -= factor[i, j] * scores[j]
            scores[i] = rest / factor[i, i]
            squares, log_volume = squares + scores[i] ** 2, log_volume + np.log(factor[i, i])
        tail = (DEGREES + len(point)) / 2 * np.log(DEGREES + squares)
        total = np.logaddexp(total, np.log(weights[component]) - log_volume - tail)
    return total
