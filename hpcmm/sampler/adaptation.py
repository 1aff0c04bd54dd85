"""What a sampler learns at a meeting in warm-up, and in which order."""

from typing import TYPE_CHECKING

import numpy as np

from hpcmm.sampler.tuning import rescaled

if TYPE_CHECKING:
    from hpcmm.sampler.dream import Sampler

_MOST_RUNGS = 40
_RUNGS_PER_BARRIER, _MORE_IF_CHEAP = 1.7, 2.5
_TWINS = 2
_SLIDE_ACCEPTANCE = 0.25
_USED_UP = ("detours", "moves", "levels", "corrections", "directions", "travel", "swaps", "round_trips")


def adapt(sampler: "Sampler", rng: np.random.Generator) -> None:
    settings, chains, warmup, step = sampler.settings, sampler.chains, sampler.warmup, sampler.step
    sampler.tuning.learn(chains, settings)
    if step == sampler.meeting_steps:
        sampler.tuning.span_ladder(chains.log_likelihood)
    if step // sampler.meeting_steps % 4 == 1 or not sampler.warming:  # these change slowly and cost the most
        _survey(sampler)
    _learn_directions(sampler, rng)
    if (cooling := warmup.cooling(step)) > 1:
        sampler.tuning.space_ladder(chains, 1.0 if cooling < 3 else 0.25)
    elif settings.tempered and warmup.cooling(step + sampler.meeting_steps) > 1:
        sampler.tuning.forget()
    if sampler.tuning.detour:
        sampler.tuning.fit_detour(chains, sampler.plan.longest_detour)
    for name in _USED_UP:
        getattr(chains, name)[:] = 0
    if settings.warmup is None:
        warmup.watch(step, chains.log_prior[:, 0] + chains.log_likelihood[:, 0])
    halfway = step == warmup.planned // (2 * sampler.meeting_steps) * sampler.meeting_steps
    if settings.tempered and settings.temperatures is None and sampler.tuning.swaps.any():
        # Where solves are cheap, further rungs cost less than they bring: they fill the solver's lanes. But if
        # the posterior's rung crosses all the known modes by itself, solves are worth most right there.
        if halfway:
            _resize_ladder(sampler, _RUNGS_PER_BARRIER * (_MORE_IF_CHEAP if sampler.target.cells == 1 else 1))
        elif not sampler.warming and sampler.target.cells == 1 and sampler.tuning.mixes_by_itself:
            _resize_ladder(sampler, _RUNGS_PER_BARRIER, _TWINS)
    if not sampler.warming:
        sampler.tuning.conclude()
        blank = sampler.blank_chains()
        sampler.chains = sampler.chains._replace(directions=blank.directions, travel=blank.travel)


def _survey(sampler: "Sampler") -> None:
    archive, tuning, chains = sampler.archive, sampler.tuning, sampler.chains
    archive.measure()
    tuning.appraise(archive.sample(), sampler.settings)
    if sampler.settings.tempered:
        archive.refit(tuning.betas)
    if sampler.plan.corrects and (follower := sampler.target.follower):
        tuning.guide = follower.guide(chains.points[chains.log_likelihood[:, 0].argmax(), 0])


def _learn_directions(sampler: "Sampler", rng: np.random.Generator) -> None:
    directions, tallies = sampler.directions, sampler.chains.directions.sum(axis=0)
    directions.learn(tallies)
    directions.scales = rescaled(directions.scales, tallies, _SLIDE_ACCEPTANCE)
    if sampler.settings.tempered and sampler.warmup.cooling(sampler.step) > 1:
        directions.breed(~sampler.cheap_directions(), len(sampler.target.solved), rng)


def _resize_ladder(sampler: "Sampler", per_barrier: float, twins: int = 0) -> None:
    rungs = int(np.clip(1 + np.ceil(per_barrier * sampler.tuning.barrier), 4, _MOST_RUNGS - twins))
    sampler.tuning, nearest = sampler.tuning.resized(rungs, twins)
    archive, old, new = sampler.archive, sampler.chains, sampler.blank_chains()
    archive.rows, archive.spread = archive.rows[nearest], archive.spread[nearest]
    for name in ("points", "log_prior", "log_likelihood"):
        getattr(new, name)[:] = getattr(old, name)[:, nearest]
    sampler.chains = new._replace(recent=old.recent, outcomes=old.outcomes, rough_solves=old.rough_solves)
    sampler.forget_readings()
