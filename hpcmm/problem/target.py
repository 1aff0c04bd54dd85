"""A problem as the sampler sees it: arrays of points, in the priors' coordinates."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from hpcmm.pool import Pool

if TYPE_CHECKING:
    from hpcmm.problem.problem import Problem


class PosteriorTarget:
    def __init__(self, problem: "Problem", pool: Pool) -> None:
        self._problem, self._pool = problem, pool
        used = set().union(*(experiment.trajectories.used_columns for experiment in problem.experiments))
        self.solved = np.array([problem.columns[name] in used for name in problem.names], dtype=bool)
        self.cells = problem.cells
        self.causes: Sequence[str] = problem.causes

    def draw_prior(self, uniforms: np.ndarray) -> np.ndarray:
        return self._problem.priors.draw(uniforms)

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        return self._problem.priors.log_density(points)

    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._problem.solve(self._problem.values_at(points), self._pool)

    def score(self, points: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._problem.score(self._problem.values_at(points), readings)
