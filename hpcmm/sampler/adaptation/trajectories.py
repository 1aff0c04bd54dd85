"""How trajectories and annealed jumps are tuned. It goes on after warm-up, but ever more rarely."""

import numpy as np

from hpcmm.sampler.adaptation.ladder import mixes_by_itself
from hpcmm.sampler.dynamics import Landscape, Metric
from hpcmm.sampler.particles import ANNEALING_LENGTH, annealing_power
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import State
from hpcmm.sampler.tallies import ACCEPTED, TRIED
from hpcmm.sampler.target import Haste, Target
from hpcmm.sampler.terrain import Terrain, measured
from hpcmm.sampler.tuning import Trajectories

ACCEPTANCE = 0.65
STEP_LIMITS = 1e-3, 4.0
_POOR_STEP, _USELESS_STEP = 0.2, 0.01
_LENGTH_LIMITS, _WARMUP_LENGTH = (3, 300), 60
# Of the cost. How far each kind of move jumps is no guide: the others cross plateaus at once, but not between them.
_SHARE, _WARMUP_SHARE, _SHARE_WITH_LADDER, _LEAST_SHARE = 0.87, 0.6, 0.5, 0.1
_OVERHEAD = 25  # solves of a cheap model that cost as much as a chain's share of one step's Python
_SOLVED_SHARE = 0.7  # of the other moves' proposals
_LEAST_SPACING, _PROBES = 10, 16
_JUMP_SHARE, _WARMUP_JUMP_SHARE = 0.05, 0.2
_JUMP_ACCEPTANCE, _MOST_RUNGS = (0.02, 0.15, 0.5), 400


def with_step(tuning: Trajectories, tally: np.ndarray) -> Trajectories:
    """After so many trajectories were tried and accepted."""
    surplus = (tally[ACCEPTED] - ACCEPTANCE * tally[TRIED]) / (tally[TRIED] + 10)
    steps = np.clip(tuning.terrain.steps * np.exp(surplus), *STEP_LIMITS)
    return tuning._replace(terrain=tuning.terrain._replace(steps=steps))


def with_next_jump(tuning: Trajectories, tally: np.ndarray, state: State, plan: Plan) -> Trajectories:
    """Jumps get more rungs while few are accepted, and then come more rarely."""
    factors = 2, 1.4, 1, 0.7 if state.step <= state.warmup.end else 1
    rungs = factors[np.searchsorted(_JUMP_ACCEPTANCE, tally[ACCEPTED] / tally[TRIED])] * tuning.rungs
    accepted = tuning.accepted_jumps + int(tally[ACCEPTED])
    tuning = tuning._replace(rungs=int(np.clip(rungs, 4, _MOST_RUNGS)), accepted_jumps=accepted)
    return tuning._replace(next_jump=_next_jump(tuning, state, plan))


def refitted(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> Trajectories:
    """For the archive as it is now. There are none if simpler moves do, or if the derivatives are of no use."""
    tuning, archive, is_open = state.tuning.trajectories, state.archive, state.step <= state.warmup.end
    is_needless = mixes_by_itself(state.tuning, plan) or tuning.terrain.steps[0] < _USELESS_STEP
    if is_needless if is_open else not tuning.length:
        return tuning._replace(length=0)
    rows = archive.rows_at(state.tuning.betas == 1)
    landscape = Landscape(target, archive.chart, archive.mixture, Haste(state.tuning.patience))
    terrain = measured(landscape, archive.chart.free(rows)[0], rng)._replace(steps=tuning.terrain.steps)
    length = min(length_on(terrain), _WARMUP_LENGTH) if state.step < state.warmup.end else length_on(terrain)
    metric = Metric.between(terrain.covariances, terrain.curvatures)
    tuning = tuning._replace(
        terrain=terrain,
        haste=landscape.roughened_for(rng.choice(rows, _PROBES), metric, terrain.steps, length).haste,
        length=length,
        power=annealing_power(landscape, landscape.draw(32, rng)),
    )
    tuning = tuning._replace(spacing=_spacing(tuning, state, plan))
    # The first comes at once, since the search's weights are rough, and may have put replicas in a light mode.
    soonest = min(tuning.next_jump, _next_jump(tuning, state, plan)) if tuning.next_jump >= state.step else state.step
    return tuning._replace(next_jump=soonest)


def length_on(terrain: Terrain) -> int:
    """Fewer than the steps that cross a ridge's length: a replica gets to another height only with a new push.

    Where steps must be short, trajectories meet failures or rough places, and are better short too.
    """
    stiffest = np.abs(np.linalg.eigvals(terrain.covariances[0] @ terrain.curvatures[0])).max()
    return int(np.clip(2.6 * stiffest ** (1 / 3) * min(terrain.steps[0], 1), *_LENGTH_LIMITS))


def _spacing(tuning: Trajectories, state: State, plan: Plan) -> int:
    """The steps between two trajectories. Their share is low if the likelihood is rough, or if tempering crosses it."""
    share = _WARMUP_SHARE if state.step < state.warmup.end else _SHARE  # The other moves need many steps to be tuned.
    if (step := tuning.terrain.steps[0]) < _POOR_STEP or state.tuning.ladder_suffices:
        share = max(_LEAST_SHARE, _SHARE_WITH_LADDER * min(step, 1) ** 2)
    return max(round(tuning.length * _gradient_cost(state, plan) * (1 - share) / share), _LEAST_SPACING)


def _next_jump(tuning: Trajectories, state: State, plan: Plan) -> int:
    """A round's first step."""
    gradient, share = _gradient_cost(state, plan), _WARMUP_JUMP_SHARE if state.step < state.warmup.end else _JUMP_SHARE
    steps = 2 * tuning.rungs * ANNEALING_LENGTH * gradient / (1 + gradient * tuning.length / max(tuning.spacing, 1))
    return state.step + max(1, round(steps * (1 - share) / share / plan.round_steps)) * plan.round_steps


def _gradient_cost(state: State, plan: Plan) -> float:
    """That of one for each replica at the posterior, in steps of the other moves."""
    betas, overhead = state.tuning.betas, 0 if plan.costly else _OVERHEAD
    return ((betas == 1).sum() * plan.solves_a_gradient + overhead) / (_SOLVED_SHARE * len(betas) + overhead)
