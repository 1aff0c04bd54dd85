"""A step in an argument of other parameters' priors, while those keep their values (Yu and Meng 2011).

Their coordinates are normal scores, which suits the other moves while the data say little of them. Where the data pin
their values down, the argument could hardly move without this.
"""

from dataclasses import dataclass

import numpy as np

from hpcmm.priors.densities import Priors
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.moves.base import OWN, VARIANT, Move, Proposal, Proposer
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tuning import Tuning

_LENGTH_RANGE = 2.5  # e-folds: the narrower a spread, the shorter its centre's steps must be


@dataclass(frozen=True, kw_only=True)
class Recentring(Move):
    priors: Priors

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        def propose(rows: np.ndarray, proposal: Proposal) -> None:
            uniforms, rungs = proposal.uniforms[rows], rows % len(scales)
            parents = self.priors.parents[(uniforms[:, VARIANT] * len(self.priors.parents)).astype(np.intp)]
            steps = scales[rungs] * archive.spread[rungs, parents] * (4 * uniforms[:, OWN] - 2)
            steps *= np.exp(_LENGTH_RANGE * (0.3 - uniforms[:, OWN + 1]))
            moved, log_jacobians = self.priors.recentred(proposal.candidates[rows], parents, steps)
            proposal.log_factors[rows] = np.where(is_usable := np.isfinite(log_jacobians), log_jacobians, -np.inf)
            proposal.candidates[rows[is_usable]] = moved[is_usable]

        return propose

    def reserve(self, betas: np.ndarray) -> float:
        return 0.1
