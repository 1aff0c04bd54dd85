"""How trajectories and annealed jumps are tuned. It goes on after warm-up, but ever more rarely."""

import numpy as np

from hpcmm.sampler.adaptation.ladder import mixes_by_itself
from hpcmm.sampler.dynamics import Landscape
from hpcmm.sampler.particles import ANNEALING_LENGTH, annealing_power
from hpcmm.sampler.plan import STEPS_A_STRIDE, Plan
from hpcmm.sampler.state import State
from hpcmm.sampler.tallies import ACCEPTED, TRIED
from hpcmm.sampler.target import Target
from hpcmm.sampler.terrain import Terrain, measured
from hpcmm.sampler.tuning import Trajectories
from hpcmm.sampler.unbounded import unbounded

ACCEPTANCE = 0.65
STEP_LIMITS = 1e-3, 4.0
_USELESS_STEP = 0.01  # The likelihood is not smooth.
_LENGTH_LIMITS = 3, 150
_JUMP_SHARE = 0.2  # of the derivatives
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
    if mixes_by_itself(state.tuning, plan) or tuning.terrain.steps[0] < _USELESS_STEP if is_open else not tuning.length:
        return tuning._replace(length=0)
    landscape = Landscape(target, archive.mixture)
    rows = unbounded(archive.rows_at(state.tuning.betas == 1), landscape.walls)[0]
    terrain = measured(landscape, rows, rng)._replace(steps=tuning.terrain.steps)
    tuning = tuning._replace(
        terrain=terrain, length=length_on(terrain), power=annealing_power(landscape, landscape.draw(32, rng))
    )
    return tuning if tuning.next_jump >= state.step else _scheduled(tuning, state.step, plan)


def length_on(terrain: Terrain) -> int:
    """Between the steps that cross a straight ridge's length, and those that a curved one needs."""
    stiffest = np.abs(np.linalg.eigvals(terrain.covariances[0] @ terrain.curvatures[0])).max()
    return int(np.clip(1.5 * stiffest**0.375 / terrain.steps[0], *_LENGTH_LIMITS))


def _scheduled(tuning: Trajectories, step: int, plan: Plan) -> Trajectories:
    strides = 2 * tuning.rungs * ANNEALING_LENGTH * (1 - _JUMP_SHARE) / _JUMP_SHARE / STEPS_A_STRIDE
    return tuning._replace(next_jump=step + plan.stride * max(1, round(strides)))
