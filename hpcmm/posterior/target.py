"""A problem as the sampler sees it: arrays of points, in the priors' coordinates."""

from functools import cached_property, partial

import numpy as np

from hpcmm.experiment.solving import side_by_side, solve_all
from hpcmm.experiment.surrogate import PILOT_DRAWS, Interpolator, worthwhile
from hpcmm.faults import naming_parameters
from hpcmm.ode import DEFAULT_RTOL
from hpcmm.pool import Pool
from hpcmm.posterior.likelihood import Likelihood
from hpcmm.posterior.thresholds import TiedThresholds
from hpcmm.posterior.timing import CourseTiming
from hpcmm.priors.densities import Priors


class ModelTarget:
    def __init__(self, problem: Likelihood, pool: Pool) -> None:
        self._problem, self._pool = problem, pool
        used = set().union(*(experiment.trajectories.used_columns for experiment in problem.experiments))
        self.solved = np.array([problem.columns[name] in used for name in problem.names], dtype=bool)
        # Scoring reads the measurement parameters alone, so only those are turned into natural values for it.
        read = {c for dataset in problem.datasets.values() for cs in dataset.parameters.values() for c in cs.tolist()}
        scored = {name: prior for name, prior in problem.priors.by_name.items() if problem.columns[name] in read}
        self._scored = np.array([problem.names.index(name) for name in scored], dtype=np.intp)
        columns = np.array([problem.columns[name] for name in scored], dtype=np.intp)
        self._scored_values = partial(Priors(scored).place, row=problem.values()[0], columns=columns)
        self.cells, self.causes, self.priors = problem.cells, problem.causes, problem.priors

    @cached_property
    def surrogate(self) -> "SurrogateTarget | None":
        if not self._problem.populations:
            return None
        # Tightening the tolerance would buy the surrogate nothing.
        problem, usual = self._problem, self._problem.scenario.simulation.rtol or DEFAULT_RTOL
        problem = problem.with_precision(rtol=max(problem.rtol, usual))
        pilot = problem.values_at(self.priors.draw(np.random.default_rng(0).random((PILOT_DRAWS, len(self.solved)))))
        interpolators = [Interpolator(experiment, pilot) for experiment in problem.experiments]
        return SurrogateTarget(problem, self._pool, interpolators) if worthwhile(interpolators, self.cells) else None

    @cached_property
    def timing(self) -> CourseTiming | None:
        timing = CourseTiming(self._problem)
        return timing if timing.direction.any() else None

    @cached_property
    def thresholds(self) -> TiedThresholds | None:
        thresholds = TiedThresholds(self._problem, self.solved)
        return thresholds if len(thresholds.coordinates) else None

    @naming_parameters
    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._problem.solve(self._problem.values_at(points), self._pool)

    @naming_parameters
    def score(self, points: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._problem.score(self._scored_values(points.take(self._scored, axis=1)), readings)


class SurrogateTarget(ModelTarget):
    """The same posterior with most cells interpolated."""

    def __init__(self, problem: Likelihood, pool: Pool, interpolators: list[Interpolator]) -> None:
        super().__init__(problem, pool)
        self._interpolators, self._anchors = interpolators, [interpolator.anchors for interpolator in interpolators]
        self.cells = sum(anchors.units for anchors in self._anchors)

    @naming_parameters
    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts, status = solve_all(self._anchors, self._problem.values_at(points), self._pool)
        expanded = [interpolator.expand(part) for interpolator, part in zip(self._interpolators, parts, strict=True)]
        return side_by_side(expanded, len(points)), status
