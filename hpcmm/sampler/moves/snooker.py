"""The snooker move (ter Braak and Vrugt 2008).

It goes along the line through archive row z, by the projection of the difference of rows a and b, in units of the
archive's spread. Its log factor is (d - 1) log(|x' - z| / |x - z|).
"""

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.moves.base import OWN, Move, Proposer, distinct_rows
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tuning import Tuning


class Snooker(Move):
    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        given = archive.rows, archive.window, archive.spread, scales
        return lambda rows, p: _propose(rows, p.uniforms, p.candidates, p.log_factors, *given)


@brief
def _propose(
    rows: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    log_factors: np.ndarray,
    archive: np.ndarray,
    window: tuple[int, int],
    spread: np.ndarray,
    scales: np.ndarray,
) -> None:
    for row in rows:
        u, x, rung = uniforms[row, OWN:], candidates[row], row % len(scales)
        z = archive[rung, window[0] + int(u[0] * (window[1] - window[0]))]
        a, b = distinct_rows(window, u[1], u[2])
        along, length = 0.0, 0.0
        for i in range(len(z)):
            direction = (x[i] - z[i]) / spread[rung, i]
            along += direction * (archive[rung, a, i] - archive[rung, b, i]) / spread[rung, i]
            length += direction * direction
        stretch = scales[rung] * (1.2 + u[3]) * along / length if length else 0.0
        for i in range(len(z)):
            x[i] += stretch * (x[i] - z[i])
        log_factors[row] = (len(z) - 1) * np.log(abs(1 + stretch)) if length else -np.inf
