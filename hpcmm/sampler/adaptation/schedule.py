"""What a sampler learns at a synchronisation, and in which order."""

import numpy as np

from hpcmm.sampler.adaptation import ladder, proposals, trajectories
from hpcmm.sampler.haste import patience_for
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import State, blank_tallies
from hpcmm.sampler.tallies import TRIED
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import Memory
from hpcmm.sampler.warmup import is_milestone

_REFIT_GROWTH = 1.3
_PROBES, _COLD_SOLVED, _SOLVED = 48, 0.9, 0.75  # The shares are of the replicas at the posterior, and of all.


def adapted(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    """The state after a round. If the ladder's length changes, so do the chains."""
    settings, warming = plan.settings, state.step <= state.warmup.end
    if settings.tempered:
        state = _followed(state, plan, target, rng)
    if warming:
        state = _warmed(state, plan, target, rng)
    if settings.warmup is None:
        log_posterior = (state.chains.log_prior + state.chains.log_likelihood)[:, state.tuning.betas == 1]
        state = state._replace(warmup=state.warmup.watched(state.step, log_posterior, plan.round_steps))
    return with_blank_tallies(state) if warming or state.step < state.warmup.end else state


def with_blank_tallies(state: State) -> State:
    return state._replace(tallies=blank_tallies(state.tuning, state.step < state.warmup.end))


def refitted(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    """With the mixture, the patience and the trajectories fitted to the archive."""
    state = state._replace(archive=state.archive.refitted(state.tuning.betas, plan.settings.chains))
    state = with_patience(state, plan, target, rng)
    if plan.has_trajectories and state.step >= state.warmup.step_at(2, plan.round_steps):
        fitted = trajectories.refitted(state, plan, target, rng)
        return state._replace(tuning=state.tuning._replace(trajectories=fitted))
    return state


def with_patience(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    """Among the many cells of a costly solve, a slow one hardly shows."""
    if plan.costly or not plan.settings.tempered:
        return state
    kinds = (state.tuning.betas == 1, _COLD_SOLVED), (state.tuning.betas >= 0, _SOLVED)
    needs = [patience_for(target, rng.choice(state.archive.rows_at(rungs), _PROBES), share) for rungs, share in kinds]
    return state._replace(tuning=state.tuning._replace(patience=max(needs)))


def _followed(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    """What follows the chains for good, ever more rarely: a region that they reach late must not trap them."""
    step, warmup, tallies, tuning = state.step, state.warmup, state.tallies, state.tuning.trajectories
    halfway, warming = warmup.step_at(2, plan.round_steps), step <= warmup.end
    strides, rest = divmod(step - (halfway if step > halfway else warmup.begin), plan.stride)
    is_due = step == warmup.end or (
        not rest and (step > halfway or strides > 3) and is_milestone(strides, _REFIT_GROWTH)
    )
    if warming or is_due:
        tuning = trajectories.with_step(tuning, tallies.trajectories)
        tallies = tallies._replace(trajectories=0 * tallies.trajectories)
    if tallies.jumps[TRIED]:
        tuning = trajectories.with_next_jump(tuning, tallies.jumps, state, plan)
        tallies = tallies._replace(jumps=0 * tallies.jumps)
    state = state._replace(tuning=state.tuning._replace(trajectories=tuning), tallies=tallies)
    return refitted(state, plan, target, rng) if is_due and step != halfway else state


def _warmed(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    step, chains, archive, warmup, settings = state.step, state.chains, state.archive, state.warmup, plan.settings
    tallies = state.tallies._replace(travel=state.tallies.travel * archive.spread[:, None] * archive.spread[:, :, None])
    tuning, quarters = proposals.learned(state.tuning, tallies, plan), warmup.quarters(step)
    if step == warmup.begin + plan.round_steps and not warmup.keeps_ladder:
        tuning = tuning._replace(betas=ladder.spanned(tuning.betas, chains.log_likelihood))
    if step // plan.round_steps % 4 == 1 or step == warmup.end:  # these change slowly and cost the most
        archive = archive.measured()
        tuning = proposals.appraised(tuning, archive.sample(), plan)
        if plan.shifts_thresholds and target.thresholds:
            best = chains.points[chains.log_likelihood[:, 0].argmax(), 0]
            tuning = tuning._replace(guide=target.thresholds.guide(best))
    if settings.tempered and quarters > 1:
        directions = tuning.directions
        tuning = tuning._replace(directions=directions.bred(~directions.within(plan.unsolved), len(plan.unsolved), rng))
        if not warmup.keeps_ladder:
            tuning = tuning._replace(betas=ladder.spaced(tuning.betas, tallies.swaps, 1.0 if quarters < 3 else 0.25))
    elif settings.tempered and warmup.quarters(step + plan.round_steps) > 1:  # What paid while hotter is no guide.
        tuning = tuning._replace(
            memory=Memory(*map(np.zeros_like, tuning.memory))._replace(travel=tuning.memory.travel)
        )
    state = state._replace(archive=archive, tuning=tuning)
    if step == warmup.step_at(2, plan.round_steps) and tuning.memory.swaps.any():
        tuning = tuning._replace(barrier=ladder.barrier_of(tuning))
        return ladder.resized(state._replace(tuning=tuning), plan, False)
    # If the posterior's rungs mix by themselves, solves are worth most right there.
    is_simple = step == warmup.end and plan.has_trajectories and ladder.mixes_by_itself(tuning, plan)
    return ladder.resized(state, plan, True) if is_simple else state
