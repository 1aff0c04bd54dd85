"""How trajectories and annealed jumps are tuned. It goes on after warm-up, but ever more rarely."""

import numpy as np

from hpcmm.sampler.adaptation.ladder import mixes_by_itself
from hpcmm.sampler.dynamics import Landscape
from hpcmm.sampler.particles import ANNEALING_LENGTH, annealing_power
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import State
from hpcmm.sampler.tallies import ACCEPTED, TRIED
from hpcmm.sampler.target import Target
from hpcmm.sampler.terrain import Terrain, measured
from hpcmm.sampler.tuning import Trajectories
from hpcmm.sampler.unbounded import unbounded

ACCEPTANCE = 0.65
STEP_LIMITS = 1e-3, 4.0
_POOR_STEP, _USELESS_STEP = 0.2, 0.01
_LENGTH_LIMITS, _WARMUP_LENGTH = (3, 300), 60
# Of the cost. How far each kind of move jumps is no guide: the others cross plateaus at once, but not between them.
_SHARE, _WARMUP_SHARE, _LOW_SHARE = 0.87, 0.6, 0.2
_OVERHEAD = 25  # solves of a cheap model that cost as much as a chain's share of one step's Python
_SOLVED_SHARE = 0.7  # of the other moves' proposals
_LEAST_SPACING, _PROBES = 5, 16
_JUMP_SHARE = 0.1  # of the derivatives
_JUMP_ACCEPTANCE, _MOST_RUNGS = (0.02, 0.15, 0.5), 400


def with_step(tuning: Trajectories, tally: np.ndarray) -> Trajectories:
    """After so many trajectories were tried and accepted."""
    surplus = (tally[ACCEPTED] - ACCEPTANCE * tally[TRIED]) / (tally[TRIED] + 10)
    steps = np.clip(tuning.terrain.steps * np.exp(surplus), *STEP_LIMITS)
    return tuning._replace(terrain=tuning.terrain._replace(steps=steps))


def with_next_jump(tuning: Trajectories, tally: np.ndarray, step: int, plan: Plan, warming: bool) -> Trajectories:
    """Jumps get more rungs while few are accepted, and then come more rarely."""
    factor = (2, 1.4, 1, 0.7 if warming else 1)[np.searchsorted(_JUMP_ACCEPTANCE, tally[ACCEPTED] / tally[TRIED])]
    rungs, accepted = int(np.clip(factor * tuning.rungs, 4, _MOST_RUNGS)), tuning.accepted_jumps + int(tally[ACCEPTED])
    return _scheduled(tuning._replace(rungs=rungs, accepted_jumps=accepted), step, plan)


def refitted(state: State, plan: Plan, target: Target, rng: np.random.Generator) -> Trajectories:
    """For the archive as it is now. There are none if simpler moves do, or if the derivatives are of no use."""
    tuning, archive, is_open = state.tuning.trajectories, state.archive, state.step <= state.warmup.end
    at_posterior = state.tuning.betas == 1
    is_needless = mixes_by_itself(state.tuning, plan) or tuning.terrain.steps[0] < _USELESS_STEP
    if is_needless if is_open else not tuning.length:
        return tuning._replace(length=0)
    rows = archive.rows_at(at_posterior)
    landscape = Landscape(target, archive.mixture).hurried_for(rng.choice(rows, _PROBES))
    terrain = measured(landscape, unbounded(rows, landscape.walls)[0], rng)._replace(steps=tuning.terrain.steps)
    length = min(length_on(terrain), _WARMUP_LENGTH) if state.step < state.warmup.end else length_on(terrain)
    tuning = tuning._replace(
        terrain=terrain,
        hurried=landscape.hurried,
        length=length,
        power=annealing_power(landscape, landscape.draw(32, rng)),
    )
    tuning = tuning._replace(spacing=_spacing(tuning.length, at_posterior, plan, _share(state)))
    return tuning if tuning.next_jump >= state.step else _scheduled(tuning, state.step, plan)


def length_on(terrain: Terrain) -> int:
    """Between the steps that cross a straight ridge's length, and those that a curved one needs.

    Where steps must be short, trajectories meet failures or rough places, and are better short too.
    """
    stiffest = np.abs(np.linalg.eigvals(terrain.covariances[0] @ terrain.curvatures[0])).max()
    return int(np.clip(2.2 * stiffest**0.45 * min(terrain.steps[0], 1 / terrain.steps[0]), *_LENGTH_LIMITS))


def _share(state: State) -> float:
    """Low if the likelihood is rough, or if tempering gets across it."""
    if state.tuning.trajectories.terrain.steps[0] < _POOR_STEP or state.tuning.ladder_suffices:
        return _LOW_SHARE
    return _WARMUP_SHARE if state.step < state.warmup.end else _SHARE  # The other moves need many steps to be tuned.


def _spacing(length: int, at_posterior: np.ndarray, plan: Plan, share: float) -> int:
    """The steps between two trajectories that give them this share of the cost."""
    overhead = 0 if plan.costly else _OVERHEAD
    cost = length * (at_posterior.sum() * plan.solves_a_gradient + overhead)
    return max(round(cost / (_SOLVED_SHARE * len(at_posterior) + overhead) * (1 - share) / share), _LEAST_SPACING)


def _scheduled(tuning: Trajectories, step: int, plan: Plan) -> Trajectories:
    """A jump is a round's first step."""
    trajectories = 2 * tuning.rungs * ANNEALING_LENGTH / max(tuning.length, 1) * (1 - _JUMP_SHARE) / _JUMP_SHARE
    rounds = max(1, round(trajectories * tuning.spacing / plan.round_steps))
    return tuning._replace(next_jump=step + rounds * plan.round_steps)
