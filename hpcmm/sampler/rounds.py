"""What all chains share between two synchronisations."""

import numpy as np

from hpcmm.sampler.adaptation.ladder import cooled
from hpcmm.sampler.adaptation.proposals import move_odds
from hpcmm.sampler.haste import patience_in_round
from hpcmm.sampler.plan import Plan
from hpcmm.sampler.state import State
from hpcmm.sampler.tallies import SHIFTED
from hpcmm.sampler.tuning import earned_shares

_SOLVED_IN_A_ROW = 3  # sweeps of a surrogate transition, between two cheap ones


class Round:
    """A sweep is one move of every replica, given as the (rung, move) cumulative odds of each.

    Attributes:
        sweeps: those of one step.
        transition: those of a surrogate transition. They read the same in both directions, which makes it reversible.
        screened, translates: by move.
        shift_shares: by rung, the proposals that get the threshold shift.
    """

    def __init__(self, plan: Plan, state: State) -> None:
        self._state, self.plan, self.tuning = state, plan, (tuning := state.tuning)
        self.betas = cooled(tuning.betas, state.warmup.quarters(state.step - state.step % plan.round_steps))
        self.patience = patience_in_round(tuning.patience, state.step // plan.round_steps)
        self.sweeps = [move_odds(plan, tuning, False), *[move_odds(plan, tuning, True)] * plan.cheap_sweeps]
        run = [self.sweeps[0]] * _SOLVED_IN_A_ROW
        self.transition = [*run, *self.sweeps[1:2]] * (int(tuning.transition) // len(run) - 1) + run
        self.transition *= bool(tuning.transition)
        self.proposers = [
            move.prepare(scales.copy(), tuning, state.archive, plan.settings)
            for move, scales in zip(plan.moves, tuning.scales.T, strict=True)
        ]
        # An independent proposal's log factor is mostly there to cancel the likelihood, so it is tested with that.
        self.screened = np.array([plan.settings.tempered and not move.independent for move in plan.moves])
        self.translates = np.array([move.translates for move in plan.moves])
        self.chart, self.mixture, self.spread = state.archive.chart, state.archive.mixture, state.archive.spread
        self.shift_shares = earned_shares(tuning.memory.shifts, True, 6)[:, SHIFTED].copy()

    def __reduce__(self) -> tuple:
        """Without the archive's rows that are not in use."""
        archive = self._state.archive
        rows = archive.rows[:, slice(*archive.window)]
        return _received, (self.plan, self._state._replace(archive=archive._replace(rows=rows)))


def _received(plan: Plan, state: State) -> Round:
    rows = np.pad(state.archive.rows, ((0, 0), (state.archive.window[0], 0), (0, 0)))
    return Round(plan, state._replace(archive=state.archive._replace(rows=rows)))
