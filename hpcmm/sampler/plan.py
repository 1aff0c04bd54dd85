"""What follows from the target and the settings alone, and so is the same whenever a run is resumed."""

import numpy as np

from hpcmm.errors import InputError
from hpcmm.sampler import kernel
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.target import Target
from hpcmm.sampler.tuning import SHORTEST_DETOUR

MAX_DIMENSION = 300
DIRECT_EVERY = 4  # steps; where the rough target is wrong, direct moves still reach everywhere
_CHEAP_MOVES = 3  # extra moves a step, of the coordinates that need no solve, where solves are costly
_COSTLY_CELLS = 20  # from here on, a solve dwarfs a meeting or a score
_LONGEST_DETOUR = 120


class Plan:
    """The rhythm of a run.

    Attributes:
        longest_detour: in moves; 0 for no detours.
        corrects: whether proposals are retimed or followed.
        crossovers: (kind of move,) NaN for a kind that has none.
    """

    def __init__(self, target: Target, settings: Settings) -> None:
        if not (dimension := len(target.solved)):
            raise InputError("No parameter has a prior, so there is nothing to sample. Give one a prior.")
        if dimension > MAX_DIMENSION:
            raise InputError(f"{dimension} parameters have priors; the limit is {MAX_DIMENSION}. Fix some of them.")
        self.costly = costly = target.cells >= _COSTLY_CELLS
        rough = target.rough if costly and settings.tempered and settings.detours else None
        # A walk on the rough target may cost about as much as three true solves; screening saves two moves in five.
        moves = 5 * target.cells / rough.cells if rough else 0
        self.longest_detour = float(np.clip(moves, SHORTEST_DETOUR, _LONGEST_DETOUR)) if rough else 0.0
        usual = DIRECT_EVERY if rough else 10 if costly or not settings.tempered else 50
        self.meeting_steps = settings.history_thin or usual
        self.thin = settings.thin or (1 if costly else 10)
        self.cheap_moves = _CHEAP_MOVES if costly and target.solved.any() and not target.solved.all() else 0
        self.corrects = settings.tempered and bool(target.clock or target.follower)
        self.crossovers = np.concatenate([np.full(kernel.FIRST_CROSSOVER, np.nan), _crossovers(settings, dimension)])
        self.first_rungs = (settings.temperatures or (8 if costly else 16)) if settings.tempered else 1


def _crossovers(settings: Settings, dimension: int) -> np.ndarray:
    """nCR evenly spaced values if it is given; else moves of 1, about 2, 4, 8, ... and all coordinates."""
    if settings.crossovers:
        return np.arange(1, settings.crossovers + 1) / settings.crossovers
    counts = [*(2**power for power in range(1, (dimension - 1).bit_length())), dimension]
    return np.array(counts) / dimension
