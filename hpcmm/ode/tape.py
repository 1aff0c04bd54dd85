"""Lets cells take the very steps that another cell took.

Separately adapted solves differ by their errors, which swamp a small change of a parameter. On the same steps, the
difference is the derivative of one smooth calculation (Bock's internal numerical differentiation).
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import inlined
from hpcmm.ode import layout

NONE = -1
_MOST_STEPS = 1 << 24
_ANY_ERROR = 1e30  # an rtol that accepts every step
_ALIKE = 1e-3  # the share by which a stretch may differ from the leader's


class Tape(NamedTuple):
    """The leaders' accepted steps in one stretch, each with the place of the same cell's next."""

    leaders: np.ndarray  # (cell,) whose steps each takes: its own, or an earlier cell's. Empty if all take their own.
    steps: np.ndarray
    following: np.ndarray
    firsts: np.ndarray  # (cell + 1,) the place of each one's first step; and last, how many places are used
    spans: np.ndarray  # (cell,) the length of its stretch

    @classmethod
    def blank(cls, leaders: np.ndarray, budget: int) -> "Tape":
        size = min(int((leaders == np.arange(len(leaders))).sum()) * budget, _MOST_STEPS)
        firsts = np.append(np.full(len(leaders), NONE), 0)
        return cls(leaders, np.empty(size), np.empty(size, np.int64), firsts, np.zeros(len(leaders)))


NO_TAPE = Tape.blank(np.empty(0, np.int64), 0)


@inlined
def begin(tape: Tape, work: np.ndarray, lane: int, cell: int, rtol: float) -> int:
    """For a cell that a lane has just taken. Gives the place of its first step, if it has a leader's to take."""
    leader, tape.spans[cell] = tape.leaders[cell], work[layout.SPAN, lane]
    is_alike = abs(tape.spans[cell] - tape.spans[leader]) < _ALIKE * tape.spans[leader]
    return replay(tape, work, lane, cell, tape.firsts[leader] if is_alike else NONE, rtol)


@inlined
def replay(tape: Tape, work: np.ndarray, lane: int, cell: int, place: int, rtol: float) -> int:
    """Have the lane try the step at this place, or its own where there is none."""
    work[layout.RTOL, lane] = rtol if place == NONE else _ANY_ERROR
    if place != NONE:
        work[layout.STEP, lane] = tape.steps[place] * (tape.spans[cell] / tape.spans[tape.leaders[cell]])
    return place


@inlined
def note(tape: Tape, work: np.ndarray, lane: int, cell: int, last: int) -> int:
    """Add a leader's accepted step after the one at `last`. Gives its place."""
    place = tape.firsts[-1]
    if place == len(tape.steps):
        return last
    # The step that ends a stretch must do so in spite of rounding.
    tape.steps[place] = work[layout.LAST_STEP, lane] * (1 + (work[layout.ELAPSED, lane] >= work[layout.SPAN, lane]))
    tape.following[place], tape.firsts[-1] = NONE, place + 1
    if last == NONE:
        tape.firsts[cell] = place
    else:
        tape.following[last] = place
    return place
