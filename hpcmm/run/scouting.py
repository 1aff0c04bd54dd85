"""A run's searches for modes: one in warm-up, and another, with the evidence, before it is called converged.

Their effort is a share of the run's own, counted in solves, so that it is the same on every machine.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcmm.cluster.crew import Crew
from hpcmm.diagnostics import evidence, mode_audit
from hpcmm.optimization import basins
from hpcmm.optimization.modes import INCUMBENTS, MOST_BASINS, Budget, Survey, survey
from hpcmm.pool import Pool
from hpcmm.posterior.protocol import Posterior
from hpcmm.sampler import Sampler
from hpcmm.team import working_as

_SEARCH_A_PARAMETER = 8000  # solves
_SEARCH_SHARE, _SETTLING_SHARE, _EVIDENCE_SHARE = 0.03, 0.04, 0.4  # of the run's solves, if that is more
_MORE_PATIENT = 8  # than most rounds, since an unseen mode may be slower to solve
_LEAST_EVIDENCE_CELLS = 300_000
_LEAST_TRAJECTORIES, _MOST_AT_FIRST = 4, 24


@dataclass(frozen=True)
class Scout:
    posterior: Posterior
    pool: Pool
    crew: Crew
    sampler: Sampler

    def first_survey(self) -> Survey:
        points = self.sampler.state.chains.points[:INCUMBENTS, 0]
        # A run that makes no trajectories needs the basins only as places to go on from.
        wanted = points.shape[1] // 2 * self.sampler.plan.has_trajectories
        return self._survey(points, int(np.clip(wanted, _LEAST_TRAJECTORIES, _MOST_AT_FIRST)))

    def audit(
        self, draws: np.ndarray, heights: np.ndarray, searching: bool, has_failed: bool
    ) -> tuple[evidence.Evidence, dict[str, Any] | None, Survey | None]:
        """From (chain, draw, d) points and their log posterior: the evidence; and the audit's record and survey."""
        target, solves = self.sampler.target, self._solves
        affordable = max(_EVIDENCE_SHARE * solves, min(_LEAST_EVIDENCE_CELLS / target.cells, 3 * solves))
        with working_as(self.crew):
            halves = evidence.halves_of(target, draws, self._seed)
            weighed = evidence.estimate(target, halves, affordable, self.crew)
        if not searching:
            return weighed, None, None
        each = MOST_BASINS * basins.LENGTH * (1 + target.solved.sum())
        found = self._survey(draws[:INCUMBENTS, -1], max(_LEAST_TRAJECTORIES, int(_SETTLING_SHARE * solves / each)))
        highest = self.sampler.state.warmup.highest_start if has_failed else None
        record = mode_audit.judge(found, halves, heights, highest, weighed)
        return weighed, {"step": self.sampler.step} | record, found

    @property
    def _solves(self) -> int:
        return int(self.sampler.state.counts.outcomes.sum())

    @property
    def _seed(self) -> int:
        return int(np.random.SeedSequence([self.sampler.seed, self.sampler.step]).generate_state(1)[0])

    def _survey(self, incumbents: np.ndarray, trajectories: int) -> Survey:
        solves = max(_SEARCH_A_PARAMETER * incumbents.shape[1], _SEARCH_SHARE * self._solves)
        budget = Budget(solves, min(_MORE_PATIENT * self.sampler.state.tuning.patience, 1.0), trajectories)
        with working_as(self.crew):
            return survey(self.posterior, self.pool, self.crew, self._seed, incumbents, budget)
