"""Moves the chains to the modes that a search has found, from where warm-up goes on."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcmm.sampler.adaptation.ladder import resized
from hpcmm.sampler.adaptation.schedule import refitted, with_blank_tallies
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.mixture import Mixture
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.starting import rescored
from hpcmm.sampler.state import State
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import Trajectories

# Colder replicas move too. Left in a poor mode, they would draw the ladder's rungs together and rise to the posterior.
_MOVED_BETA = 0.25
_HIGHEST_BARRIER = 10.0  # Beyond it, too few replicas get from the prior to the posterior.
_SEEDS = 8  # for each chain


class Modes(NamedTuple):
    """A component for each, in the plain chart; and (n, d) points in them, mode after mode, with their shares.

    `were_reached` says whether the chains were in the heaviest already.
    """

    mixture: Mixture
    points: np.ndarray
    shares: np.ndarray
    were_reached: bool


def arrived(state: State, modes: Modes, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    """Each replica gets a point of its own, as far as they go round, so that the chains start apart."""
    suffices = modes.were_reached and state.tuning.barrier < _HIGHEST_BARRIER
    state = state._replace(
        tuning=state.tuning._replace(ladder_suffices=suffices),
        warmup=state.warmup.halfway_at(state.step, plan.round_steps)._replace(has_modes=True),
    )
    if plan.has_trajectories and not suffices:  # A long ladder would keep replicas waiting for their trajectories.
        state = resized(state, plan, True)
    chains, archive, count = state.chains, state.archive, plan.settings.chains
    moved, points = state.tuning.betas >= (1 if suffices else _MOVED_BETA), chains.points.copy()

    def picked(*shape: int, order: Callable[[int], np.ndarray] = rng.permutation) -> np.ndarray:
        places = (rng.random() + order(math.prod(shape))) / math.prod(shape) * modes.shares.sum()
        return modes.points[modes.shares.cumsum()[:-1].searchsorted(places)].reshape(*shape, -1)

    points[:, moved] = picked(count, moved.sum())
    # A chain's twins take turns to give its draws. Were each chain given some of every mode, all would agree at once.
    points[:, state.tuning.betas == 1] = picked(count, (state.tuning.betas == 1).sum(), order=np.arange)
    log_prior = target.priors.log_density(points.reshape(-1, points.shape[2])).reshape(points.shape[:2])
    chains = rescored(target, chains._replace(points=points, log_prior=log_prior))
    highest = np.nanmax([state.warmup.highest_start, *(log_prior + chains.log_likelihood)[:, moved].ravel()])
    if not suffices:
        seeds = archive.rows[:, max(archive.size - _SEEDS * count, 0) : archive.size].copy()
        seeds[moved] = picked(moved.sum(), seeds.shape[1])
        archive = Archive.seeded(seeds, count, archive.rows.shape[1], archive.chart, modes.mixture)
    # What the independent move earned elsewhere says nothing of its worth here.
    moves = state.tuning.memory.moves * [[not move.independent] for move in plan.moves]
    untried = Trajectories.untried(points.shape[2])
    state = state._replace(
        chains=chains,
        warmup=state.warmup._replace(highest_start=float(highest)),
        archive=archive._replace(modes=modes.mixture),
        tuning=state.tuning._replace(memory=state.tuning.memory._replace(moves=moves), trajectories=untried),
    )
    return with_blank_tallies(refitted(state, plan, target, rng))
