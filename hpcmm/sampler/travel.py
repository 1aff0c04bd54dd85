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


def travel(
    walker: Metropolis, streams: Sequence[np.random.Generator], length: int, jumps: bool, tallies: Tallies
) -> None:
    """A trajectory of this `length`, or a jump, for each chain's replicas at the posterior. A chain has a stream."""
    shared, chains, tuning = walker.shared, walker.chains, walker.shared.tuning.trajectories
    rows, twins = np.flatnonzero(np.tile(shared.betas == 1, len(streams))), int((shared.betas == 1).sum())
    candidates = chains.points.reshape(-1, chains.points.shape[2]).copy()
    landscape = Landscape(walker.target, shared.chart, shared.mixture, tuning.haste._replace(patience=shared.patience))
    groups = np.zeros(len(rows), np.intp)
    if jumps:
        here = candidates[rows].reshape(len(streams), -1, candidates.shape[1])
        fresh = np.array([landscape.draw(twins, stream) for stream in streams])
        particles = Particles(landscape, np.stack([here, fresh], axis=2).reshape(2 * len(rows), -1), streams)
        before, rising = particles.log_posterior[::2].copy(), np.tile([False, True], len(rows))
        # A step that is short because long trajectories meet rough places need not be so short here.
        terrain = tuning.terrain._replace(steps=np.maximum(tuning.terrain.steps, tuning.terrain.steps**0.5))
        weights = particles.anneal(rising, terrain, groups.repeat(2), tuning.power, tuning.rungs)
        with np.errstate(invalid="ignore"):  # The test adds the change in the posterior again.
            log_factors = weights[1::2] - weights[::2] - (particles.log_posterior[1::2] - before)
        candidates[rows], solves = particles.points[1::2], particles.solves
    else:
        normals = np.concatenate([stream.standard_normal((twins, candidates.shape[1] + 1)) for stream in streams])
        metric = Metric.between(tuning.terrain.covariances, tuning.terrain.curvatures)
        given = np.ones(len(rows)), metric, groups, normals, tuning.terrain.steps[groups], length
        candidates[rows], log_factors, solves = landscape.follow(candidates[rows], *given)
    walker.outcomes[:, 0] += solves.reshape(len(streams), -1).sum(axis=1)

    ratio = Ratio(walker.target.priors.log_density(candidates), *np.zeros((3, len(candidates))))
    ratio.log_factors[rows] = log_factors
    uniforms = np.concatenate([stream.random((len(shared.betas), ACCEPT + 1)) for stream in streams])
    accepted = walker.test(candidates, ratio, rows[np.isfinite(log_factors)], uniforms).reshape(len(streams), -1)
    tally = tallies.jumps if jumps else tallies.trajectories
    tally[:, TRIED] += twins
    tally[:, ACCEPTED] += accepted.sum(axis=1)
