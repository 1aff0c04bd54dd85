"""The tolerance bounds each step's error, but errors pile up. So cells are solved again until two tolerances agree."""

from collections.abc import Callable
from typing import Literal, TypeAlias, get_args

import numpy as np

from hpcmm.ode.codegen.kernel import Kernels
from hpcmm.ode.floors import unresolved_cells
from hpcmm.ode.integration import Batch, Effort, Integration
from hpcmm.ode.status import Status
from hpcmm.ode.system import Reduction

# Which cells are solved again: none; those in which a species proved to be in other units than it was taken to be;
# also those whose errors may have piled up; or all, unless the tolerance is tight.
Check: TypeAlias = Literal["none", "scales", "doubtful", "all"]
CHECKS: tuple[Check, ...] = get_args(Check)
TIGHTENS = ("doubtful", "all")

_MOST_RESCALINGS = 3
_AGREEMENT = 0.01  # of a readout's range. The tighter solve, which is kept, is about ten times nearer the truth.
_TIGHT_RTOL, _TIGHTEST_RTOL = 1e-6, 1e-12
# Errors may have piled up beyond this many steps at an rtol of 0.001, or this many turns of a readout. An error in
# an orbit's size changes its period, so that the error in its phase grows with the square of the turns.
_MANY_STEPS, _MANY_TURNS = 400, 3
_LEAST_TIMES = 5  # that show a readout's range
_FLAT = 1e-4  # of a readout's peak: no range counts as less


def more_steps(rtol: float, tighter: float) -> float:
    """A fourth-order method needs ten times the steps for four more digits."""
    return max(1.0, rtol / tighter) ** 0.25


def solve_accurately(
    reduction: Reduction, kernels: Kernels, effort: Effort, batch: Batch, values: np.ndarray, check: Check
) -> Integration:
    solution = _solve(reduction, kernels, effort, batch, values, _MOST_RESCALINGS * (check != "none"))

    def again(cells: np.ndarray, rtol: float) -> Integration:
        budget, settling = (round(n * more_steps(effort.rtol, rtol)) for n in (effort.budget, effort.settling_budget))
        other = Effort(rtol, effort.atol * rtol / effort.rtol, effort.share, budget, settling)
        return _solve(reduction, kernels, other, batch.only(cells), None, _MOST_RESCALINGS)

    if check in TIGHTENS:
        _tighten(solution, again, check)
    return solution


def _solve(
    reduction: Reduction, kernels: Kernels, effort: Effort, batch: Batch, values: np.ndarray | None, rescalings: int
) -> Integration:
    """At one tolerance. Cells are solved again if a rate was NaN, or if a species' scale proved wrong."""

    def attempt(batch: Batch, values: np.ndarray | None = None) -> Integration:
        solution = Integration(reduction, kernels.plain, effort, batch, values)
        if np.count_nonzero(status := solution.cells.status):
            some = np.flatnonzero(status == Status.NOT_FINITE)
            if len(some) and (kernel := kernels.with_limits):
                solution.take(some, Integration(reduction, kernel, effort, batch.only(some)))
        return solution

    cells = (solution := attempt(batch, values)).cells
    for _ in range(rescalings):
        if not len(some := unresolved_cells(cells.peaks, cells.scales, cells.noise, effort.share)):
            break
        solution.take(some, attempt(batch._replace(peaks=cells.peaks).only(some)))
    return solution


def _tighten(solution: Integration, again: Callable[[np.ndarray, float], Integration], check: Check) -> None:
    cells, rtol = solution.cells, solution.effort.rtol
    solved, looseness = cells.status == Status.OK, min(rtol / 1e-3, 1)
    doubtful = solved & ((cells.steps * looseness > _MANY_STEPS) | (cells.turns**2 * looseness >= _MANY_TURNS**2))
    if check == "all" and rtol > _TIGHT_RTOL and len(rest := np.flatnonzero(solved & ~doubtful)):
        # A looser solve is the cheapest witness.
        doubtful[rest] = ~_agree(solution, rest, again(rest, 10 * rtol), 2 * max(_AGREEMENT, 10 * rtol))
    some, agreement = np.flatnonzero(doubtful), max(_AGREEMENT, 10 * rtol)
    while len(some) and (rtol := rtol / 10) >= _TIGHTEST_RTOL:
        tighter = again(some, rtol)
        # Two solves that both damp an oscillation away agree on its end, but not on its turns.
        alike = np.abs(tighter.cells.turns - cells.turns[some]) <= _MANY_TURNS + tighter.cells.turns / 2
        done = (_agree(solution, some, tighter, agreement) & alike) | (tighter.cells.status != Status.OK)
        solution.take(some, tighter)
        some = some[~done]
    cells.status[some], solution.values[some] = Status.INACCURATE, np.nan


def _agree(solution: Integration, cells: np.ndarray, other: Integration, share: float) -> np.ndarray:
    ours, theirs = solution.cells.readouts[cells], other.cells.readouts
    scale = np.ptp(theirs, axis=2) if theirs.shape[2] >= _LEAST_TIMES else np.abs(theirs).max(axis=2)
    slack = other.sums(share * _FLAT * other.cells.peaks + other.unresolved())
    return (np.abs(ours - theirs).max(axis=2) <= share * scale + slack).all(axis=1) & (other.cells.status == Status.OK)
