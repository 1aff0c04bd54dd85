"""The surrogate transition (Liu 2001): many moves on a cheap surrogate, and one test of their end by the target.

Those moves are reversible for the surrogate's posterior, so their log factor is the fall in its log density. Replicas
make them apart, so they can be shared among ranks, workers and threads.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcmm.pool import LocalPool, Pool, allotted_threads, split
from hpcmm.sampler.acceptance import Ratio
from hpcmm.sampler.metropolis import Metropolis
from hpcmm.sampler.moves.base import uniforms_needed
from hpcmm.sampler.rounds import Round
from hpcmm.sampler.state import Chains, blank_tallies
from hpcmm.sampler.tallies import ACCEPTED, TRIED, Counts, Tallies
from hpcmm.sampler.target import Target, evaluate
from hpcmm.sampler.uniforms import uniforms_from
from hpcmm.team import current_team

_SECONDS_A_CELL = 1e-5  # for sizing a pool's blocks only


class Workers(NamedTuple):
    """A pool, and what can be sent to it to make the surrogate there."""

    pool: Pool
    make_surrogate: Callable[[None], Target]


class Walked(NamedTuple):
    """Where some replicas got to on the surrogate."""

    points: np.ndarray
    log_prior: np.ndarray
    log_factors: np.ndarray
    solves: np.ndarray  # (chain,) of all that were given
    tallies: Tallies


def transition(
    walker: Metropolis,
    workers: Workers | None,
    seeds: list[np.random.SeedSequence],
    uniforms: np.ndarray,
    prior_draws: np.ndarray,
    tallies: Tallies,
    counts: Counts,
) -> np.ndarray:
    """Gives which replicas moved. One whose surrogate fails stays put, as does one at the prior."""
    shared, chains, surrogate = walker.shared, walker.chains, walker.target.surrogate
    assert surrogate is not None
    here, rows = chains.points.reshape(len(uniforms), -1), np.flatnonzero(np.tile(shared.betas > 0, len(seeds)))

    def spread(own: np.ndarray) -> list[Walked]:
        seconds = len(own) * shared.tuning.transition * surrogate.cells * _SECONDS_A_CELL
        blocks = workers.pool.blocks(seconds) if workers else 1
        pool, make = workers if workers and blocks > 1 else (LocalPool(), lambda _: surrogate)
        parts = split(len(own), blocks if blocks > 1 else allotted_threads())
        given = shared, chains, seeds, prior_draws, bool(tallies.travel.size)
        return list(pool.map(_walked, make, [(own[a:b], *given) for a, b in parts]))

    shares = [rows[a:b] for a, b in split(len(rows), current_team().size)]
    walked = [one for some in current_team().map(spread, shares) for one in some]
    candidates, ratio = here.copy(), Ratio(chains.log_prior.flatten(), *np.zeros((3, len(here))))
    for index, whole in enumerate((candidates, ratio.log_prior, ratio.log_factors)):
        whole[rows] = np.concatenate([one[index] for one in walked])
    for one in walked:
        tallies.add(one.tallies)
        counts.surrogate_solves[:] += one.solves
    accepted = walker.test(candidates, ratio, np.flatnonzero((candidates != here).any(axis=1)), uniforms)
    tallies.transitions[:, TRIED] += len(seeds)
    tallies.transitions[:, ACCEPTED] += accepted.reshape(len(seeds), -1).sum(axis=0)
    return accepted


def _walked(
    make: Callable[[None], Target],
    rows: np.ndarray,
    shared: Round,
    chains: Chains,
    seeds: list[np.random.SeedSequence],
    prior_draws: np.ndarray,
    warming: bool,
) -> Walked:
    surrogate, (count, rungs, size) = make(None), chains.points.shape
    touched = slice(rows[0] // rungs, rows[-1] // rungs + 1)
    ends, rows = Chains(*(array[touched].copy() for array in chains)), rows - touched.start * rungs
    points, log_prior, log_likelihood = (
        ends.points.reshape(-1, size),
        ends.log_prior.ravel(),
        ends.log_likelihood.ravel(),
    )
    before, own_readings, status = evaluate(surrogate, points[rows])
    before, prior_before = np.where(status, np.nan, before), log_prior[rows]
    readings = np.zeros((len(points), own_readings.shape[1]))
    log_prior[:], log_prior[rows], log_likelihood[rows], readings[rows] = np.nan, prior_before, before, own_readings

    outcomes, tallies = np.zeros((count, len(surrogate.causes)), np.int64), blank_tallies(shared.tuning, warming)
    inner, streams = (
        Metropolis(shared, surrogate, ends, readings, outcomes[touched]),
        map(np.random.default_rng, seeds[touched]),
    )
    uniforms = uniforms_from(list(streams), (rungs, uniforms_needed(size, shared.plan.settings.pairs)))
    for odds in shared.transition:
        inner.sweep(odds, next(uniforms), prior_draws[touched], tallies)
    log_factors = shared.betas[rows % rungs] * (before - log_likelihood[rows]) + (prior_before - log_prior[rows])
    solves = outcomes.sum(axis=1) + np.bincount(touched.start + rows // rungs, minlength=count)
    return Walked(points[rows], log_prior[rows], log_factors, solves, tallies)
