"""What follows from the target and the settings alone, and so is the same whenever a run is resumed."""

import numpy as np

from hpcmm.errors import InputError
from hpcmm.priors.densities import Priors
from hpcmm.sampler.moves.base import Move
from hpcmm.sampler.moves.differential import Differential, Leap
from hpcmm.sampler.moves.fitted import MixtureDraw
from hpcmm.sampler.moves.prior import PriorDraw
from hpcmm.sampler.moves.recentring import Recentring
from hpcmm.sampler.moves.slide import Slide
from hpcmm.sampler.moves.snooker import Snooker
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.target import Target
from hpcmm.sampler.warmup import Warmup

MAX_DIMENSION = 300
COSTLY_CELLS = 20  # from here on, a solve dwarfs a synchronisation or a score
DIRECT_EVERY = 4  # steps; where the surrogate is wrong, direct moves still reach everywhere
SHORTEST_TRANSITION, _LONGEST_TRANSITION = 6.0, 120
_STRIDE = 50  # steps
_TWINS, _SOLVES_IN_A_BATCH = (2, 4), 2400  # Fewer solves would be mostly Python.
_CHEAP_SWEEPS, _MOVES_A_CHEAP_SWEEP = 3, 12  # in each step, where solves are costly; more after a long transition
_CELLS_A_MEMBER, _SOLVES_A_MEMBER = 250, 40  # of a team, in one replica's solve and in its gradient


class Plan:
    """The moves and the rhythm of a run.

    Attributes:
        round_steps: between two synchronisations.
        longest_transition: on the surrogate, in moves; 0 for none.
        unsolved: (d,) the coordinates that cheap sweeps move.
        stride: the least steps between two fits of the mixture, in whole rounds.
        twins: the rungs at the posterior itself, from halfway through warm-up.
        team_size: the most ranks that one chain has work for.
    """

    def __init__(self, target: Target, settings: Settings) -> None:
        require_dimension(dimension := len(target.solved))
        self.settings, self.cells = settings, target.cells
        self.costly = costly = target.cells >= COSTLY_CELLS
        surrogate = target.surrogate if costly and settings.tempered and settings.surrogate else None
        # A transition may cost about as much as six true solves; screening saves two moves in five.
        moves = (
            np.clip(10 * target.cells / surrogate.cells, SHORTEST_TRANSITION, _LONGEST_TRANSITION) if surrogate else 0
        )
        self.longest_transition = float(moves)
        usual = DIRECT_EVERY if surrogate else 10 if costly or not settings.tempered else 50
        self.round_steps = settings.history_thin or usual
        self.thin = settings.thin or (1 if costly else 10)
        self.unsolved = ~target.solved & (costly and target.solved.any())
        # Each is followed by swaps, and between long transitions replicas should get through the ladder.
        self.cheap_sweeps = max(_CHEAP_SWEEPS, int(moves) // _MOVES_A_CHEAP_SWEEP | 1) * int(self.unsolved.any())
        self.shifts_thresholds = settings.tempered and bool(target.thresholds)
        self.has_trajectories = settings.tempered and not surrogate
        self.stride = self.round_steps * (-(-_STRIDE // self.round_steps) if self.has_trajectories else 1)
        self.solves_a_gradient = 1 + int(target.solved.sum())
        solves = target.cells * self.solves_a_gradient * settings.chains
        twins = _TWINS[1] if surrogate else int(np.clip(-(-_SOLVES_IN_A_BATCH // solves), *_TWINS))
        self.twins, rungs = twins if settings.tempered else 1, 9 if surrogate else 8 if costly else 16
        self.first_rungs = (settings.temperatures or rungs) if settings.tempered else 1
        if costly:
            self.team_size = min(self.first_rungs, 8) * max(1, target.cells // _CELLS_A_MEMBER)
        else:
            helpers = target.cells * self.solves_a_gradient // _SOLVES_A_MEMBER
            self.team_size = self.twins * int(np.clip(helpers, 1, min(target.cells, 4))) if settings.tempered else 1
        self.seeds = -(-max(settings.archive_seeds or 10 * dimension, 20) // settings.chains) * settings.chains
        self.warmup = Warmup.plan(
            settings.warmup, dimension, self.round_steps, max(1, int(moves / 4)) * max(settings.chains, 4)
        )
        self.moves = repertoire(settings, self.unsolved, target.priors)


def require_dimension(dimension: int) -> None:
    if not dimension:
        raise InputError("No parameter has a prior, so there is nothing to sample or fit. Give one a prior.")
    if dimension > MAX_DIMENSION:
        raise InputError(f"{dimension} parameters have priors; the limit is {MAX_DIMENSION}. Fix some of them.")


def repertoire(settings: Settings, unsolved: np.ndarray, priors: Priors) -> list[Move]:
    """Every move of a run. Plain DREAM(ZS) has only its own."""
    tempered, dimension, every = settings.tempered, len(unsolved), np.arange(len(unsolved))
    snooker, leap = (0.1 if s is None and not tempered else s for s in (settings.snooker, settings.p_gamma_unity))
    # nCR evenly spaced values if it is given; else moves of about 2, 4, 8, ... and all coordinates.
    parts = settings.crossovers or dimension
    sizes = [*(2**power for power in range(1, (dimension - 1).bit_length())), dimension]
    offered = [
        (tempered, PriorDraw("prior", 0.0)),
        (tempered and unsolved.any(), Slide("cheap slide", 0.6, cheap=True, unsolved=unsolved)),
        (unsolved.any(), Differential("cheap differential", 1.0, cheap=True, allowed=every[unsolved])),
        (True, Snooker("snooker", snooker)),
        (tempered, MixtureDraw("fitted")),
        (True, Leap("leap", leap, allowed=every)),
        (tempered, Slide("slide", unsolved=unsolved)),
        (len(priors.parents), Recentring("recentring", priors=priors)),
        *(
            (True, Differential(f"differential {size}/{parts}", allowed=every, crossover=size / parts))
            for size in (range(1, parts + 1) if settings.crossovers else sizes)
        ),
    ]
    return [move for wanted, move in offered if wanted]
