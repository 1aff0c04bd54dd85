"""A fresh draw from the prior, which is the only move of the hottest rung."""

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.moves.base import Move, Proposer
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tuning import Tuning


class PriorDraw(Move):
    independent = True
    scaling = "fixed"

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        return lambda rows, p: _propose(rows, p.candidates, p.log_factors, p.log_prior, p.prior_draws, len(scales))


@brief
def _propose(
    rows: np.ndarray,
    candidates: np.ndarray,
    log_factors: np.ndarray,
    log_prior: np.ndarray,
    draws: np.ndarray,
    rungs: int,
) -> None:
    for row in rows:
        candidates[row], log_factors[row] = draws[row // rungs, :-1], log_prior[row] - draws[row // rungs, -1]
