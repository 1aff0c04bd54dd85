"""The tolerance bounds each step's error, but errors pile up. So cells are solved again until two tolerances agree."""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from hpcmm.ode.course import Course
from hpcmm.ode.status import Status

# Which cells are checked: those whose errors may have piled up; all, unless the tolerance is tight; or none.
Check: TypeAlias = Literal["doubtful", "all", "none"]

_AGREEMENT = 0.01  # of a readout's range. The tighter solve, which is kept, is about ten times nearer the truth.
_TIGHT_RTOL, _TIGHTEST_RTOL = 1e-6, 1e-12
# Errors may have piled up beyond this many steps at an rtol of 0.001, or this many turns of a readout. An error in
# an orbit's size changes its period, so that the error in its phase grows with the square of the turns.
_MANY_STEPS, _MANY_TURNS = 400, 4
_LEAST_TIMES = 5  # that show a readout's range
_FLAT = 1e-4  # of a readout's peak: no range counts as less


def solve_accurately(course: Course, again: Callable[[np.ndarray, float], Course], check: Check) -> None:
    """Mend the course in place. `again` solves some of its cells at another tolerance."""
    if check == "none":
        return
    cells, rtol = course.cells, course.effort.rtol
    solved, looseness = cells.status == Status.OK, min(rtol / 1e-3, 1)
    doubtful = solved & ((cells.steps * looseness > _MANY_STEPS) | (cells.turns**2 * looseness >= _MANY_TURNS**2))
    if check == "all" and rtol > _TIGHT_RTOL and len(rest := np.flatnonzero(solved & ~doubtful)):
        # A looser solve is the cheapest witness.
        doubtful[rest] = ~_agree(course, rest, again(rest, 10 * rtol), 2 * max(_AGREEMENT, 10 * rtol))
    some, agreement = np.flatnonzero(doubtful), max(_AGREEMENT, 10 * rtol)
    while len(some) and (rtol := rtol / 10) >= _TIGHTEST_RTOL:
        tighter = again(some, rtol)
        # Two solves that both damp an oscillation away agree on its end, but not on its turns.
        alike = np.abs(tighter.cells.turns - cells.turns[some]) <= _MANY_TURNS + tighter.cells.turns / 2
        done = (_agree(course, some, tighter, agreement) & alike) | (tighter.cells.status != Status.OK)
        course.take(some, tighter)
        some = some[~done]
    cells.status[some], course.values[some] = Status.INACCURATE, np.nan


def _agree(course: Course, cells: np.ndarray, other: Course, share: float) -> np.ndarray:
    ours, theirs = course.cells.readouts[cells], other.cells.readouts
    scale = np.ptp(theirs, axis=2) if theirs.shape[2] >= _LEAST_TIMES else np.abs(theirs).max(axis=2)
    slack = other.sums(share * _FLAT * other.cells.peaks + other.unresolved(), absolute=True)
    return (np.abs(ours - theirs).max(axis=2) <= share * scale + slack).all(axis=1) & (other.cells.status == Status.OK)
