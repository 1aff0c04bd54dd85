"""What warm-up learns. Unless said otherwise, each array's first axis is the rung."""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.sampler.directions import Directions
from hpcmm.sampler.tallies import REWARD, TRIED
from hpcmm.sampler.target import Haste
from hpcmm.sampler.terrain import Terrain

_FIRST_HOTTEST = 1e-4
_FLOOR = 0.1  # the share of probability that is spread evenly, so that no choice dies out


class Memory(NamedTuple):
    """Fading sums of all chains' tallies."""

    moves: np.ndarray  # (rung, move, 3)
    levels: np.ndarray  # (rung, gamma level, 3)
    shifts: np.ndarray  # (rung, 2, 3)
    swaps: np.ndarray  # (rung, 2), between each rung and the next
    travel: np.ndarray  # (rung, d, d)


class Trajectories(NamedTuple):
    """How they and the annealed jumps are made, at all the posterior's rungs."""

    terrain: Terrain
    haste: Haste = Haste()  # of their derivatives, but for the patience
    length: int = 0  # in steps, on average; 0 for neither trajectories nor jumps
    spacing: int = 0  # the sampler's steps from one to the next
    power: float = 1.0  # of the even steps between a jump's temperatures
    rungs: int = 12  # of a jump
    next_jump: int = -1  # its step
    accepted_jumps: int = 0

    def is_due(self, step: int) -> bool:
        """Whether a step has a trajectory or a jump."""
        return bool(self.length) and (step == self.next_jump or step % self.spacing == 0)

    @classmethod
    def untried(cls, dimension: int) -> Self:
        unit = np.eye(dimension)[None]
        return cls(Terrain(unit, unit, unit, np.ones(1)))


class Tuning(NamedTuple):
    betas: np.ndarray  # inverse temperatures, from 1 down to 0
    scales: np.ndarray  # (rung, move)
    worth: np.ndarray  # (rung, d, d) a jump j earns the reward j' worth j
    memory: Memory
    directions: Directions  # for all rungs
    guide: np.ndarray  # for the target's thresholds, at all rungs
    trajectories: Trajectories
    transition: float = 0.0  # how many moves a surrogate transition makes; 0 for none
    patience: float = 1.0  # in most rounds
    barrier: float = 0.0  # the ladder's, halfway through warm-up
    ladder_suffices: bool = True  # whether tempering found the mass by itself

    @classmethod
    def untuned(cls, betas: np.ndarray, moves: int, levels: int, dimension: int, rng: np.random.Generator) -> Self:
        rungs, shapes = len(betas), ((moves, 3), (levels, 3), (2, 3), (2,), (dimension, dimension))
        return cls(
            betas=betas,
            scales=np.ones((rungs, moves)),
            worth=np.zeros((rungs, dimension, dimension)),
            memory=Memory(*(np.zeros((rungs, *shape)) for shape in shapes)),
            directions=Directions.untried(dimension, rng),
            guide=np.empty(0),
            trajectories=Trajectories.untried(dimension),
        )


def first_ladder(rungs: int, hottest: float = _FIRST_HOTTEST) -> np.ndarray:
    """Even in the logarithm from the posterior to `hottest`, and then the prior."""
    return np.append(np.geomspace(1, hottest, rungs - 1), 0) if rungs > 1 else np.ones(1)


def earned_shares(tallies: np.ndarray, adapt: bool, greed: float) -> np.ndarray:
    """Probabilities in proportion to a power of the mean reward, with a floor."""
    jumps = adapt * tallies[..., REWARD] / np.maximum(tallies[..., TRIED], 1) + 1e-300
    jumps = (jumps / jumps.max(axis=1, keepdims=True)) ** greed
    return (1 - _FLOOR) * jumps / jumps.sum(axis=1, keepdims=True) + _FLOOR / tallies.shape[1]
