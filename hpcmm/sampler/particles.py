"""Points that move by trajectories, at one temperature or on the way between a mixture and the posterior."""

from collections.abc import Sequence

import numpy as np

from hpcmm.sampler.dynamics import Landscape, Metric
from hpcmm.sampler.terrain import Terrain

ANNEALING_LENGTH = 4  # steps at each temperature: about a quarter of a swing across a ridge


class Particles:
    """The rows of `points` are shared evenly among the `streams`, so that no row's fate depends on another stream's.

    Attributes:
        log_posterior, log_mixture: the densities at the points, in the sampler's coordinates.
        solves: what each particle has cost.
    """

    def __init__(self, landscape: Landscape, points: np.ndarray, streams: Sequence[np.random.Generator]) -> None:
        self._landscape, self._streams, self.points = landscape, streams, points.copy()
        self.log_posterior, self.log_mixture = landscape.densities(points)
        self.solves = np.ones(len(points), np.int64)

    def move(self, betas: np.ndarray, metric: Metric, groups: np.ndarray, steps: np.ndarray, length: int) -> np.ndarray:
        """One trajectory each, with its test. Gives the chances that they had."""
        landscape, each = self._landscape, len(self.points) // len(self._streams)
        normals = np.concatenate([s.standard_normal((each, self.points.shape[1] + 1)) for s in self._streams])
        uniforms = np.concatenate([stream.random(each) for stream in self._streams])
        ends, log_factors, solves = landscape.follow(self.points, betas, metric, groups, normals, steps, length)
        log_posterior, log_mixture = landscape.densities(ends)
        with np.errstate(invalid="ignore"):
            gains = betas * (log_posterior - self.log_posterior) + (1 - betas) * (log_mixture - self.log_mixture)
            chances = np.nan_to_num(np.exp(np.minimum(gains + log_factors, 0)))
        moved = uniforms < chances
        self.points[moved], self.log_posterior[moved] = ends[moved], log_posterior[moved]
        self.log_mixture[moved] = log_mixture[moved]
        self.solves += 1 + solves
        return chances

    def anneal(self, rising: np.ndarray, terrain: Terrain, groups: np.ndarray, power: float, rungs: int) -> np.ndarray:
        """Take the `rising` particles from the mixture to the posterior, and the others back, over so many rungs.

        Gives each one's log weight as if it had risen. The mean weight of those that rose from the mixture's draws is
        the evidence (Neal 2001). With no rungs between, it is that of plain importance sampling.
        """
        places = np.linspace(0, 1, rungs + 2)
        betas, log_weights = places**power, np.zeros(len(self.points))
        kinds, metrics = np.unique(np.column_stack([groups, rising]), axis=0, return_inverse=True)
        own, goes_up = kinds.T
        for index in range(rungs + 1):
            gaps = np.diff(betas)[np.where(rising, index, rungs - index)]
            log_weights += gaps * (self.log_posterior - self.log_mixture)
            if index < rungs:
                rung = np.where(goes_up, index + 1, rungs - index)
                beta = betas[rung, None, None]
                curvatures = beta * terrain.curvatures[own] + (1 - beta) * terrain.precisions[own]
                # Short, since a particle that is refused falls behind. Far off the ridges the likelihood is steeper.
                steps = terrain.steps[own] * np.clip(1.5 * places[rung], 0.25, 0.75)
                metric, rows = Metric.between(terrain.covariances[own], curvatures), metrics.ravel()
                self.move(betas[rung][rows], metric, rows, steps[rows], ANNEALING_LENGTH)
        return log_weights


def annealing_power(landscape: Landscape, fresh: np.ndarray) -> float:
    """The power of even steps that makes the first tenth of the way as hard as the others, from a mixture's draws."""
    log_posterior, log_mixture = landscape.densities(fresh)
    finite = (log_posterior - log_mixture)[np.isfinite(log_posterior)]
    return float(np.clip(np.log10(1 + np.ptp(np.quantile(finite, [0.25, 0.9]))), 1, 8)) if len(finite) else 1.0
