"""The moves that use derivatives, which only the replicas at the posterior make.

A trajectory follows a ridge. An annealed jump is a tempered transition (Neal 1996) by way of the archive's mixture: a
replica is heated until it is a draw of the mixture, while a fresh draw is cooled to take its place. So it crosses
between modes, with their true weights, even where the mixture fits them far too badly for a direct jump.
"""

from collections.abc import Sequence

import numpy as np

from hpcmm.sampler.acceptance import Ratio
from hpcmm.sampler.dynamics import Landscape, Metric
from hpcmm.sampler.metropolis import Metropolis
from hpcmm.sampler.moves.base import ACCEPT
from hpcmm.sampler.particles import Particles
from hpcmm.sampler.tallies import ACCEPTED, TRIED, Tallies
from hpcmm.sampler.tuning import Trajectories
from hpcmm.team import by_rows


def travel(
    walker: Metropolis, seeds: Sequence[np.random.SeedSequence], length: int, jumps: bool, tallies: Tallies
) -> None:
    """A trajectory of this `length`, or a jump, for each chain's replicas at the posterior. A chain has a seed."""
    shared, chains, tuning = walker.shared, walker.chains, walker.shared.tuning.trajectories
    rows, twins = np.flatnonzero(np.tile(shared.betas == 1, len(seeds))), int((shared.betas == 1).sum())
    candidates = chains.points.reshape(-1, chains.points.shape[2]).copy()
    landscape = Landscape(walker.target, shared.chart, shared.mixture, tuning.haste._replace(patience=shared.patience))
    children = [child for seed in seeds for child in seed.spawn(twins)]

    def move(part: slice) -> tuple[np.ndarray, ...]:
        given = landscape, tuning, candidates[rows[part]], list(map(np.random.default_rng, children[part]))
        return _jump(*given) if jumps else _roll(*given, length)

    candidates[rows], log_factors, solves = by_rows(move, len(rows))
    walker.outcomes[:, 0] += solves.reshape(len(seeds), -1).sum(axis=1)

    ratio = Ratio(walker.target.priors.log_density(candidates), *np.zeros((3, len(candidates))))
    ratio.log_factors[rows] = log_factors
    uniforms = np.concatenate([np.random.default_rng(seed).random((len(shared.betas), ACCEPT + 1)) for seed in seeds])
    accepted = walker.test(candidates, ratio, rows[np.isfinite(log_factors)], uniforms)
    tally = tallies.jumps if jumps else tallies.trajectories
    tally[TRIED] += len(rows)
    tally[ACCEPTED] += accepted.sum()


def _roll(
    landscape: Landscape, tuning: Trajectories, points: np.ndarray, streams: list[np.random.Generator], length: int
) -> tuple[np.ndarray, ...]:
    """The ends, their log factors and their solves."""
    normals, groups = (
        np.array([s.standard_normal(points.shape[1] + 1) for s in streams]),
        np.zeros(len(points), np.intp),
    )
    metric = Metric.between(tuning.terrain.covariances, tuning.terrain.curvatures)
    return landscape.follow(points, np.ones(len(points)), metric, groups, normals, tuning.terrain.steps[groups], length)


def _jump(
    landscape: Landscape, tuning: Trajectories, points: np.ndarray, streams: list[np.random.Generator]
) -> tuple[np.ndarray, ...]:
    fresh = np.concatenate([landscape.draw(1, stream) for stream in streams])
    particles = Particles(landscape, np.stack([points, fresh], axis=1).reshape(2 * len(points), -1), streams)
    before, rising = particles.log_posterior[::2].copy(), np.tile([False, True], len(points))
    # A step that is short because long trajectories meet rough places need not be so short here.
    terrain = tuning.terrain._replace(steps=np.maximum(tuning.terrain.steps, tuning.terrain.steps**0.5))
    weights = particles.anneal(rising, terrain, 0 * rising, tuning.power, tuning.rungs)
    with np.errstate(invalid="ignore"):  # The test adds the change in the posterior again.
        log_factors = weights[1::2] - weights[::2] - (particles.log_posterior[1::2] - before)
    return particles.points[1::2], log_factors, particles.solves.reshape(-1, 2).sum(axis=1)
