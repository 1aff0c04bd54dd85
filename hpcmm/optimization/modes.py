"""Finds a posterior's modes and weighs them. The highest need not hold the mass, so none is picked by its height."""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from hpcmm.cluster.crew import Crew
from hpcmm.optimization import basins
from hpcmm.optimization.basins import Basins
from hpcmm.optimization.climber import Climber
from hpcmm.optimization.search import GlobalSearch
from hpcmm.pool import Interruption, Pool
from hpcmm.posterior.protocol import Posterior
from hpcmm.posterior.quick import Quick
from hpcmm.sampler.adaptation.arrival import Modes
from hpcmm.sampler.dynamics import Landscape, Metric
from hpcmm.sampler.mixture import Mixture
from hpcmm.sampler.particles import Particles, annealing_power
from hpcmm.sampler.plan import COSTLY_CELLS
from hpcmm.sampler.state import join
from hpcmm.sampler.target import Haste, log_posterior
from hpcmm.sampler.terrain import Terrain

MOST_BASINS, INCUMBENTS = 16, 4
_LEVELS_APART, _AT_A_LEVEL = 0.3, 4  # nats; and optima, since a ridge's are equally high
_MOST_LOOKED_AT, _MOST_WITHOUT_FISHER = 128, 24
_ROUGH_MARGIN, _MARGIN = 30.0, 10.0  # nats below the heaviest, before and after the weighing
_REACHED = 4.0  # the same, for the chains' own basins, unless they are as high; the weights are rough
_HEAVY, _LONGEST_SEARCH = 15.0, 4  # nats below the heaviest, roughly; and times the solves
_PARTICLES = 8  # for each basin. A costly posterior gets half as many of both.
_RUNGS_A_POWER = 6
_LEVEL, _ALIKE = 1.5, 3.0  # standard deviations of the difference between two heights in one mode


class Budget(NamedTuple):
    solves: float  # of the search, at most about
    patience: float  # of its solver
    trajectories: int  # to settle


class Survey(NamedTuple):
    """Points in each basin, whose weights add up to the mass that was found, on average."""

    mixture: Mixture  # a component for each basin
    points: np.ndarray  # (basin, particle, d)
    log_posterior: np.ndarray  # (basin, particle)
    log_weights: np.ndarray
    incumbents: int  # the first basins are theirs
    searches: int
    solves: int

    def modes(self) -> Modes:
        """The weights are rough, so the lighter modes get more than their share, for the sampler to correct."""
        masses = logsumexp(self.log_weights, axis=1)
        heights, spread = np.median(self.log_posterior, axis=1), np.sqrt(self.points.shape[2])
        is_level = np.isclose(heights, heights[masses.argmax()], rtol=0, atol=_LEVEL * spread)
        is_near = masses > masses.max() - np.where(is_level, _ROUGH_MARGIN / 2, _REACHED)
        shares = np.exp((masses - masses.max()) / 2) * (masses > masses.max() - _MARGIN)
        # One particle may have nearly all of a basin's weight, but the chains must start apart. So others count too,
        # unless their height shows that they are in another mode than it.
        is_better = self.log_weights >= np.sort(self.log_weights, axis=1)[:, [self.points.shape[1] // 2]]
        heaviest = np.take_along_axis(self.log_posterior, self.log_weights.argmax(axis=1)[:, None], axis=1)
        with np.errstate(invalid="ignore"):
            is_better &= np.abs(self.log_posterior - heaviest) <= _ALIKE * spread
        own = np.sqrt(shares)[:, None] * (is_better & np.isfinite(self.log_weights))
        points, own = self.points[order := np.argsort(heights, kind="stable")], own[order]
        return Modes(
            self.mixture.weighted(shares), points[own > 0], own[own > 0], bool(is_near[: self.incumbents].any())
        )


def survey(posterior: Posterior, pool: Pool, crew: Crew, seed: int, incumbents: np.ndarray, budget: Budget) -> Survey:
    """Search; then settle and weigh the best optima, along with the `incumbents`, which the chains have found."""
    (solves, patience, trajectories), target = budget, posterior.target(pool)
    quick = Quick(posterior, Haste(patience))
    search = GlobalSearch(Climber(quick, pool, crew.exchange, crew.wish), quick(pool), seed)
    landscape = basins.bare_landscape(quick(pool).hastened(Haste()))
    # A false optimum that is easily found can end a search early, and here a miss would cost a whole run.
    least, thrift = (0, 2) if target.cells >= COSTLY_CELLS else (solves / _LONGEST_SEARCH, 1)
    for most in (solves, _LONGEST_SEARCH * solves):
        while search.solves < least or not (search.is_done or search.solves > most):
            search.advance()
            if search.climber.stopped_by:
                raise Interruption
        starts, curvatures, is_highest_heavy = _promising(landscape, search, incumbents, MOST_BASINS // thrift)
        # Higher optima take long to find in a rugged landscape, which is worth it only while they hold mass.
        if search.is_done or not is_highest_heavy:
            break
    streams = [np.random.default_rng([seed, 0, index]) for index in range(len(starts))]
    metric, parts = Metric.between(basins.extents_of(landscape, curvatures), curvatures), crew.parts(len(starts))
    landscape = landscape.patient_for(starts).roughened_for(starts, metric, np.ones(1), basins.LENGTH)
    settle = partial(basins.settled, landscape, trajectories=trajectories)
    found = join(crew.map(lambda part: settle(starts[part], curvatures[part], streams[part]), parts))

    mixture = Mixture.of(np.ones(len(starts)), found.centres, found.scales)
    landscape = landscape.with_mixture(mixture)
    power = annealing_power(landscape, landscape.draw(32, np.random.default_rng([seed, 1, 0])))
    weighed = crew.map(lambda part: _weighed(landscape, found, part, _PARTICLES // thrift, power, seed), parts)
    points, approximate, log_weights, spent = map(np.concatenate, zip(*weighed, strict=True))
    exact = log_posterior(target, points) if target.surrogate else approximate
    with np.errstate(invalid="ignore"):
        log_weights += exact - approximate - np.log(len(points))
    log_weights[np.isnan(log_weights)] = -np.inf
    if np.isneginf(log_weights).all():  # Every draw failed, so only the settled points are known to have a likelihood.
        points = found.points.repeat(_PARTICLES // thrift, axis=0)
        log_weights = exact = log_posterior(target, points)
    spent = (search.solves + found.solves.sum() + spent.sum()) * landscape.target.cells / target.cells
    points, exact, log_weights = (x.reshape(len(starts), -1, *x.shape[1:]) for x in (points, exact, log_weights))
    return Survey(mixture, points, exact, log_weights, len(incumbents), len(search.ends.values), int(spent))


def _promising(
    landscape: Landscape, search: GlobalSearch, incumbents: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray, bool]:
    """The incumbents, and the distinct optima with the most mass by Laplace's approximation; their curvatures; and
    whether the highest optimum is among the heavy ones.
    """
    if search.searches.values.max(initial=-np.inf) > search.best:
        search.add(search.leader, np.array([search.best]))
    values, looked_at = search.ends.values, list[int]()
    for best in search.levels(_LEVELS_APART, len(values)):
        at_level = (values <= values[best]) & (values > values[best] - _LEVELS_APART)
        looked_at += np.flatnonzero(at_level)[:_AT_A_LEVEL].tolist()
    most = _MOST_LOOKED_AT if landscape.target.has_fisher else _MOST_WITHOUT_FISHER
    if len(looked_at) > most:  # The highest, and some of all the rest, since a low optimum may be a wide one.
        rest = np.linspace(most // 2, len(looked_at) - 1, most // 2).astype(int)
        looked_at = looked_at[: most // 2] + [looked_at[index] for index in rest]
    points = basins.off_the_walls(landscape, search.ends.points[looked_at]) if looked_at else incumbents[:0]
    curvatures = basins.curvatures_at(landscape, points := np.vstack([incumbents, points]))
    masses, free = basins.rough_log_masses(landscape, points, curvatures), landscape.chart.free(points)[0]
    is_highest_heavy = not looked_at or masses[len(incumbents) :][:_AT_A_LEVEL].max() > np.nanmax(masses) - _HEAVY
    chosen, masses[: len(incumbents)] = list(range(len(incumbents))), -np.inf
    for index in np.argsort(-masses, kind="stable").tolist():
        if len(chosen) == count or not masses[index] > masses.max() - _ROUGH_MARGIN:
            break
        offsets = free[chosen[len(incumbents) :]] - free[index]
        if ((offsets @ curvatures[index]) * offsets).sum(axis=1).min(initial=np.inf) > 1:
            chosen.append(index)
    return points[chosen], curvatures[chosen], bool(is_highest_heavy)


def _weighed(
    landscape: Landscape, found: Basins, part: slice, count: int, power: float, seed: int
) -> tuple[np.ndarray, ...]:
    """Annealed importance sampling from some of the components: the ends, their densities, weights and solves."""
    mixture, numbers = landscape.mixture, np.arange(len(found.steps))
    streams = [np.random.default_rng([seed, 2, number]) for number in numbers[part]]
    starts = [
        landscape.with_mixture(mixture.weighted(numbers == number)).draw(count, stream)
        for number, stream in zip(numbers[part], streams, strict=True)
    ]
    particles, groups = Particles(landscape, np.concatenate(starts), streams), numbers[part].repeat(count)
    terrain = Terrain(found.extents + found.scales, found.curvatures, mixture.precisions, found.steps)
    rungs = 1 + round(_RUNGS_A_POWER * (power - 1))
    log_weights = particles.anneal(np.ones(len(groups), bool), terrain, groups, power, rungs)
    return particles.points, particles.log_posterior, log_weights, particles.solves
