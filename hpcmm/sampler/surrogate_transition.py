"""The surrogate transition (Liu 2001): many moves on a cheap surrogate, and one test of their end by the target.

Those moves are reversible for the surrogate's posterior, so their log factor is the fall in its log density.
"""

from collections.abc import Iterator

import numpy as np

from hpcmm.sampler.acceptance import Ratio
from hpcmm.sampler.metropolis import Metropolis
from hpcmm.sampler.tallies import ACCEPTED, TRIED, Counts, Tallies
from hpcmm.sampler.target import evaluate


def transition(
    walker: Metropolis,
    uniforms: np.ndarray,
    inner_uniforms: Iterator[np.ndarray],
    prior_draws: np.ndarray,
    tallies: Tallies,
    counts: Counts,
) -> np.ndarray:
    """Gives which replicas moved. One whose surrogate fails stays put, as does one at the prior."""
    shared, chains, surrogate = walker.shared, walker.chains, walker.target.surrogate
    assert surrogate is not None
    here = chains.points.reshape(len(uniforms), -1)
    before, readings, status = evaluate(surrogate, here)
    before = np.where(status, np.nan, before).reshape(chains.log_prior.shape)
    log_prior, at_prior = np.where(shared.betas > 0, chains.log_prior, np.nan), tallies.moves[:, -1].copy()
    ends = chains._replace(points=chains.points.copy(), log_prior=log_prior, log_likelihood=before.copy())
    inner = Metropolis(shared, surrogate, ends, readings, np.zeros_like(counts.outcomes))
    for odds in shared.transition:
        inner.sweep(odds, next(inner_uniforms), prior_draws, tallies)
    tallies.moves[:, -1] = at_prior
    counts.surrogate_solves[:] += inner.outcomes.sum(axis=1) + len(shared.betas)

    candidates = ends.points.reshape(here.shape)
    rows = np.flatnonzero((candidates != here).any(axis=1))
    log_factors = shared.betas * (before - ends.log_likelihood) + (chains.log_prior - ends.log_prior)
    ratio = Ratio(ends.log_prior.ravel(), log_factors.ravel(), *np.zeros((2, len(here))))
    accepted = walker.test(candidates, ratio, rows, uniforms)
    tallies.transitions[..., TRIED] += 1
    tallies.transitions[..., ACCEPTED] += accepted.reshape(before.shape)
    return accepted
