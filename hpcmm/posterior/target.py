"""A problem as the sampler sees it: arrays of points, in the priors' coordinates."""

from copy import copy
from functools import cached_property, partial

import numpy as np

from hpcmm.experiment.solving import side_by_side, solve_all
from hpcmm.experiment.surrogate import PILOT_DRAWS, Interpolator, worthwhile
from hpcmm.faults import naming_parameters
from hpcmm.ode import DEFAULT_RTOL, Status
from hpcmm.pool import Pool
from hpcmm.posterior.dataset import Details
from hpcmm.posterior.derivatives import quick_derivatives
from hpcmm.posterior.grouping import Grouping
from hpcmm.posterior.likelihood import Likelihood
from hpcmm.posterior.protocol import Information
from hpcmm.posterior.thresholds import TiedThresholds
from hpcmm.priors.densities import Priors
from hpcmm.sampler.target import GIVEN_UP, Haste
from hpcmm.team import ALONE, working_as


class ModelTarget:
    """Over the problem's priors; or over other `priors`, with the parameters that they lack as in the row `rest`."""

    def __init__(
        self, problem: Likelihood, pool: Pool, priors: Priors | None = None, rest: np.ndarray | None = None
    ) -> None:
        self._problem, self._pool, self.priors = problem, pool, (priors := priors or problem.priors)
        self.cells, self.causes = problem.cells, problem.causes
        self._experiments, self._is_impatient, self._hastened = problem.experiments, False, {Haste(): self}
        self.width = sum(experiment.width for experiment in problem.experiments)
        columns = np.array([problem.columns[name] for name in priors.names], dtype=np.intp)
        row = problem.values()[0] if rest is None else rest
        self._values_at = partial(priors.place, row=row, columns=columns)
        used = [c for experiment in problem.experiments for c in experiment.trajectories.used_columns]
        self.solved = priors.behind(np.isin(columns, used))
        # Scoring reads few parameters, so only those are turned into natural values for it.
        read = [c for dataset in problem.datasets.values() for cs in dataset.parameters.values() for c in cs]
        self._scored = np.flatnonzero(priors.behind(np.isin(columns, [*read, *problem.scaled.parameters])))
        self._scored_values = partial(priors.only(self._scored).place, row=row, columns=columns[self._scored])

    @cached_property
    def surrogate(self) -> "SurrogateTarget | None":
        if not self._problem.populations:
            return None
        # Tightening the tolerance would buy the surrogate nothing.
        problem, usual = self._problem, self._problem.scenario.simulation.rtol or DEFAULT_RTOL
        problem = problem.with_precision(rtol=max(problem.rtol, usual))
        pilot = problem.values_at(self.priors.draw(np.random.default_rng(0).random((PILOT_DRAWS, len(self.solved)))))
        interpolators = [Interpolator(experiment, pilot) for experiment in problem.experiments]
        surrogate = SurrogateTarget(problem, self._pool, interpolators)
        return surrogate if worthwhile(surrogate.cells, self.cells) else None

    @cached_property
    def has_fisher(self) -> bool:
        point = self.priors.draw(np.full((1, len(self.solved)), 0.5))
        with working_as(ALONE):
            return bool(self.information(point, self.solve(point)[0]).terms.size)

    @cached_property
    def thresholds(self) -> TiedThresholds | None:
        thresholds = TiedThresholds(self._problem, self.solved)
        return thresholds if len(thresholds.coordinates) else None

    @naming_parameters
    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._read(self._values_at(points))

    def solve_variants(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._values_at(points.reshape(-1, points.shape[2])).reshape(*points.shape[:2], -1)
        return self._read(values)

    @naming_parameters
    def score(self, points: np.ndarray, readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._problem.score(*self._completed(points, readings))

    @naming_parameters
    def information(self, points: np.ndarray, readings: np.ndarray, *, weighed: int = 0) -> Information:
        (values, readings), count = self._completed(points, readings), len(points)
        details = Details([np.empty((count, 0))], [])
        scores, weighed = self._problem.score(values, readings, details), min(weighed, count)
        terms = [np.empty((count, 0)), *(term.reshape(count, -1) for term, _ in details.terms)]
        weights = [np.empty((weighed, 0)), *(w[:weighed].reshape(weighed, w[0].size) for _, w in details.terms)]
        return Information(*scores, np.hstack(details.parts), np.hstack(terms), np.hstack(weights))

    def derivatives(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return quick_derivatives(self, points, self._hastened[Haste()]._grouping)

    @cached_property
    def _grouping(self) -> Grouping:
        return Grouping.of(self)

    def hastened(self, haste: Haste) -> "ModelTarget":
        if haste not in self._hastened:
            other = copy(self)
            other._experiments = [experiment.hastened(*haste) for experiment in self._hastened[Haste()]._experiments]
            other._is_impatient = haste.patience < 1
            self._hastened[haste] = other
        return self._hastened[haste]

    def _read(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        parts, status = solve_all(self._experiments, values, self._pool)
        if self._is_impatient and np.count_nonzero(status):
            status[(status == Status.STEP_BUDGET) | (status == Status.NO_STEADY_STATE)] = GIVEN_UP
        return side_by_side(self._expanded(parts), status)

    def _expanded(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        return parts

    def _completed(self, points: np.ndarray, solved: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = self._scored_values(points.take(self._scored, axis=1))
        return values, self._problem.scaled.appended(values, solved)


class SurrogateTarget(ModelTarget):
    """The same posterior with most cells interpolated."""

    def __init__(self, problem: Likelihood, pool: Pool, interpolators: list[Interpolator]) -> None:
        super().__init__(problem, pool)
        self._interpolators, self._experiments = interpolators, [interpolator.anchors for interpolator in interpolators]
        # It saves solves only. A small model's cells can cost as much to score as to solve.
        species = max(len(anchors.trajectories.simulator.species) for anchors in self._experiments)
        scoring = sum(dataset.scoring_cost for dataset in problem.datasets.values()) // max(species, 1)
        self.cells = sum(anchors.units for anchors in self._experiments) + scoring

    def _expanded(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        return [
            interpolator.expand(part.reshape(-1, part.shape[-1])).reshape(*part.shape[:-1], -1)
            for interpolator, part in zip(self._interpolators, parts, strict=True)
        ]
