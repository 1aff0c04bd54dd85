"""Where a run starts: at draws from the prior, or where an earlier run's chains were."""

from typing import NamedTuple

import numpy as np

from hpcmm.errors import InputError
from hpcmm.sampler.archive import Archive, capacity
from hpcmm.sampler.chart import Chart
from hpcmm.sampler.mixture import Mixture
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import Chains, State, blank_tallies
from hpcmm.sampler.tallies import Counts
from hpcmm.sampler.target import Target, evaluate
from hpcmm.sampler.tuning import Tuning, first_ladder

_TRIES = 200


class Earlier(NamedTuple):
    """An earlier run's ladder and its (rung, row, d) states, the latest last. What it does not know is NaN.

    Attributes:
        step: from which the count of steps goes on.
        keeps_ladder: whether draws at this ladder are in the store, so that it must stay.
    """

    betas: np.ndarray
    rows: np.ndarray
    step: int = 0
    keeps_ladder: bool = False


def first_state(
    target: Target,
    plan: Plan,
    for_seeds: np.random.Generator,
    for_directions: np.random.Generator,
    earlier: Earlier | None,
) -> State:
    settings, dimension, count = plan.settings, len(target.solved), plan.settings.chains
    betas, warmup, step = first_ladder(plan.first_rungs), plan.warmup, earlier.step if earlier else 0
    if earlier:
        # Twin rungs at the posterior are for the end of warm-up to choose.
        own = earlier.betas if earlier.keeps_ladder else np.unique(earlier.betas)[::-1]
        fits = settings.tempered and settings.temperatures in (None, len(own)) and len(own) > 2
        betas = own.copy() if fits or earlier.keeps_ladder else betas
    seeds = np.tile(target.priors.draw(for_seeds.random((plan.seeds, dimension))), (len(betas), 1, 1))
    shape = count, len(betas)
    chains = Chains(np.zeros((*shape, dimension)), np.zeros(shape), np.full(shape, np.nan), np.zeros(shape, np.int64))
    if earlier:
        gaps = np.abs(np.subtract.outer(*(np.log(ladder + 1e-300) for ladder in (betas, earlier.betas))))
        rows = earlier.rows[gaps.argmin(axis=1)]
        known = rows[:, np.linspace(0, rows.shape[1] - 1, max(plan.seeds, count)).astype(int)]
        known[:, -min(count, rows.shape[1]) :] = rows[:, -count:]
        seeds = np.where(np.isnan(known), seeds, known)
        chains.points[:] = seeds[:, -count:].swapaxes(0, 1)
        chains.log_prior[:] = target.priors.log_density(chains.points.reshape(-1, dimension)).reshape(shape)
        chains = rescored(target, chains)
        # Cooling would forget the start, which is right only if little of it is known.
        skipped = -(-warmup.planned // (4 * plan.round_steps)) * (np.isnan(rows).mean() <= 0.5 or earlier.keeps_ladder)
        begin = int(step // plan.round_steps - skipped) * plan.round_steps
        warmup = warmup._replace(begin=begin, end=begin + warmup.planned, keeps_ladder=earlier.keeps_ladder)
    tuning = Tuning.untuned(betas, len(plan.moves), settings.gamma_levels, dimension, for_directions)
    tuning = tuning._replace(transition=plan.longest_transition / 2)
    counts = Counts(np.zeros((count, len(target.causes)), np.int64), np.zeros(count, np.int64), np.zeros(count))
    tallies = blank_tallies(tuning, step < warmup.end)
    archive = Archive.seeded(
        seeds, count, capacity(plan.seeds, count), Chart.plain(target.priors), Mixture.empty(dimension)
    )
    return State(step, chains, tallies, counts, archive, tuning, warmup)


def rescored(target: Target, chains: Chains) -> Chains:
    """With the target's own log-likelihoods. A replica that has none will start afresh."""
    found = np.full(chains.log_prior.shape, np.nan)
    if (inside := np.isfinite(chains.log_prior)).any():
        log_likelihood, _, status = evaluate(target, chains.points[inside])
        found[inside] = np.where((status == 0) & np.isfinite(log_likelihood), log_likelihood, np.nan)
    return chains._replace(log_likelihood=found)


def start(target: Target, chains: Chains, outcomes: np.ndarray, streams: list[np.random.Generator]) -> None:
    """Put every replica that has no finite likelihood at a draw from the prior that has one."""
    for _ in range(_TRIES):
        if not (lacking := ~np.isfinite(chains.log_likelihood)).any():
            return
        shapes = [(count, len(target.solved)) for count in lacking.sum(axis=1)]
        points = target.priors.draw(np.concatenate([s.random(n) for s, n in zip(streams, shapes, strict=True)]))
        log_likelihood, _, status = evaluate(target, points)
        np.add.at(outcomes, (np.nonzero(lacking)[0], status), 1)
        chains.points[lacking], chains.log_prior[lacking] = points, target.priors.log_density(points)
        usable = (status == 0) & np.isfinite(chains.log_prior[lacking])
        chains.log_likelihood[lacking] = np.where(usable, log_likelihood, np.nan)
    causes = ", ".join(f"{target.causes[i]} ({n} times)" for i, n in enumerate(outcomes.sum(axis=0)) if i and n)
    raise InputError(
        f"{_TRIES} draws from the prior gave a chain no start with a finite likelihood: "
        f"{causes or 'the data were impossible at each'}. Narrow the priors, or check the model and the data."
    )
