"""What a sampler learns at a synchronisation in warm-up, and in which order."""

import numpy as np

from hpcmm.sampler.adaptation import ladder, proposals
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import Chains, State, blank_tallies
from hpcmm.sampler.tallies import Tallies
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import Memory

_TWINS = 2


def adapted(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> State:
    """The state with new tuning and empty tallies. If the ladder's length changes, so do the chains."""
    step, chains, archive, warmup, settings = state.step, state.chains, state.archive, state.warmup, plan.settings
    tallies = Tallies(*(tally.sum(axis=0) for tally in state.tallies))
    tuning, quarters = proposals.learned(state.tuning, tallies, plan), warmup.quarters(step)
    if step == warmup.begin + plan.round_steps and not warmup.keeps_ladder:
        tuning = tuning._replace(betas=ladder.spanned(tuning.betas, chains.log_likelihood))
    if step // plan.round_steps % 4 == 1 or step == warmup.end:  # these change slowly and cost the most
        archive = (archive.refitted(tuning.betas) if settings.tempered else archive).measured()
        tuning = proposals.appraised(tuning, archive.sample(), plan)
        if plan.corrects and target.thresholds:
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
    if settings.warmup is None:
        warmup = warmup.watched(step, chains.log_prior[:, 0] + chains.log_likelihood[:, 0])

    is_halfway, is_last = step == warmup.step_at(2, plan.round_steps), step == warmup.end
    # If the posterior's rung mixes by itself, solves are worth most right there.
    wants_twins = is_last and plan.cells == 1 and ladder.mixes_by_itself(tuning, plan)
    if (is_halfway or wants_twins) and not (settings.temperatures or warmup.keeps_ladder) and tuning.memory.swaps.any():
        tuning, nearest = ladder.resized(tuning, plan, 0 if is_halfway else _TWINS)
        archive = archive._replace(rows=archive.rows[nearest], spread=archive.spread[nearest])
        chains = Chains(*(array.take(nearest, axis=1) for array in chains._replace(heading=0 * chains.heading)))
    tuning = proposals.concluded(tuning) if is_last else tuning
    return State(
        step, chains, blank_tallies(settings.chains, tuning, not is_last), state.counts, archive, tuning, warmup
    )
