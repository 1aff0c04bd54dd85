"""The loop that feeds cells through the lanes of the generated step.

Each lane has its own time and step size, and takes the next cell when it finishes. No number passes between
lanes, so a cell's result is the same in any batch.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import compiled, inlined
from hpcmm.ode import layout, roots
from hpcmm.ode.floors import allow_for_noise, raise_scales
from hpcmm.ode.layout import HEAD, LANES, READOUT_SLOTS, Layout, call
from hpcmm.ode.status import Status
from hpcmm.ode.switches import SAME_TIME
from hpcmm.ode.tape import ALIKE, ANY_ERROR, NONE, Tape

_MANY_REJECTIONS, _MOST_REJECTIONS = 10, 80  # in a row; by the last, the step has shrunk to nothing
_TINY = 1e-300
# Rounding errors are estimated after this many tries and then ever more rarely, or often while they matter.
_FIRST_LOOK, _NOISY_LOOK = 256, 4
_ALIGNMENT = 8 * LANES
_IDLE = -1


class Cells(NamedTuple):
    """What a batch keeps from one stretch to the next. The first axis is the cell."""

    parameters: np.ndarray
    state: np.ndarray
    peaks: np.ndarray  # each species' largest size
    scales: np.ndarray  # of which its absolute tolerance is a share; 0 until it is known
    noise: np.ndarray  # its largest rounding error that mattered
    readouts: np.ndarray  # (cell, readout, time)
    crossed: np.ndarray  # (cell, watch) -1 or 1 if the stretch ended at its lower or upper bound, and else 0
    status: np.ndarray
    steps: np.ndarray
    turns: np.ndarray  # how often a readout changed direction


@compiled
def integrate(
    routines: tuple[int, ...],
    table: np.ndarray,
    constants: np.ndarray,
    slots: int,
    at: Layout,
    positive: np.ndarray,
    tolerances: tuple[float, float, float],
    budget: int,
    clock: float,
    first_step: float,
    stretches: np.ndarray,
    times: np.ndarray,
    cells: Cells,
    tape: Tape,
    rounds: int,
    waiting: int,
    written: int,
) -> tuple[int, int]:
    """Advance each cell whose status is OK over one stretch of time, in place, and fill in the readouts within it.

    Args:
        positive: the slots that must not start below zero, if the species among them are to stay so.
        tolerances: rtol, atol, and the share of a species' scale below which rtol no longer holds.
        first_step: as a share of the stretch.
        stretches: (cells or 1, 3) start, end and phase. A cell whose start is NaN is passed over. One that crosses
            a watched bound stops there, and that time becomes its end.
        rounds: of steps, after which no more cells are begun, so that the caller can look up from a long batch.
        waiting, written: the first cell that is not begun, and the tape's length. Both are returned, to go on with.
    """
    size = (slots + len(constants)) * LANES
    memory = np.zeros(size + LANES)
    skip = (-np.int64(memory.ctypes.data) % _ALIGNMENT) // 8
    work = memory[skip : skip + size].reshape(-1, LANES)
    for index in range(len(constants)):
        work[slots + index] = constants[index]
    rtol, atol, share = tolerances
    work[layout.RTOL], work[layout.CLOCK] = rtol, clock
    addresses, readouts, status = (work.ctypes.data, table.ctypes.data), cells.readouts, cells.status
    watching = at.end > at.margins

    counters = np.zeros((9, LANES), np.int64)
    held, outputs, last_outputs, tries = counters[0], counters[1], counters[2], counters[3]
    rejections, looks, accepted, asked = counters[4], counters[5], counters[6], counters[7]
    held[:] = _IDLE
    # The tape is worked here, since to hand its arrays to a function would cost more than a step.
    leaders, sizes, following, firsts, spans = tape
    taped, places, ratios = len(leaders) > 0, counters[8], np.zeros(LANES)
    due = np.zeros(LANES)  # the elapsed time at which a lane next needs attention
    samples, cuts = np.zeros((roots.SAMPLES + 1, at.end - at.margins, LANES)), np.full(LANES, roots.UNCROSSED)
    floors = np.empty((LANES, cells.state.shape[1]))  # without the allowance for rounding
    busy, changed, plain = 0, False, not (taped or watching)
    while True:
        rounds -= 1
        if busy < LANES and waiting < len(status) and rounds >= 0:
            for lane in range(LANES):
                while held[lane] == _IDLE and waiting < len(status):
                    if taped and _is_held(held, leaders[waiting]):
                        break
                    cell, waiting = waiting, waiting + 1
                    start, end, phase = stretches[cell % len(stretches)]
                    if status[cell] != Status.OK.value or np.isnan(start):
                        continue
                    _load(work, at, lane, cells, cell, positive, (start, end, phase))
                    work[layout.STEP, lane] = first_step * (end - start)
                    for index in range(floors.shape[1]):
                        floors[lane, index] = atol + rtol * share * cells.scales[cell, index] + _TINY
                        work[at.floors + index, lane] = floors[lane, index]
                    outputs[lane] = np.searchsorted(times, start - SAME_TIME * abs(start))
                    last_outputs[lane] = np.searchsorted(times, end + SAME_TIME * abs(end), side="right")
                    due[lane], tries[lane], rejections[lane], accepted[lane], looks[lane] = 0.0, 0, 0, 0, _FIRST_LOOK
                    held[lane], busy, changed = cell, busy + 1, True
                    if taped:
                        spans[cell] = end - start
                        ratios[lane] = spans[cell] / spans[leaders[cell]]
                        places[lane] = firsts[leaders[cell]] if abs(ratios[lane] - 1) < ALIKE else NONE
                        work[layout.RTOL, lane] = rtol if places[lane] == NONE else ANY_ERROR
                        if places[lane] != NONE:
                            work[layout.STEP, lane] = sizes[places[lane]] * ratios[lane]
        if busy == 0:
            return waiting, written
        if changed:
            call(routines[layout.SETUP], *addresses)
            changed = False
        call(routines[layout.TRY_STEP], *addresses)
        if watching:
            for lane in range(LANES):
                is_new = held[lane] != _IDLE and work[layout.ACCEPTED, lane] != 0 and work[layout.SPAN, lane] > 0
                accepted[lane] += is_new
                asked[lane] = accepted[lane] * is_new
            roots.find_roots(routines[layout.WATCH], table, work, at, asked, samples, cuts)

        for lane in range(LANES):
            cell = held[lane]
            if cell == _IDLE:
                continue
            tries[lane] += 1
            rejections[lane] = (rejections[lane] + 1) * (work[layout.ACCEPTED, lane] == 0)
            elapsed, span = work[layout.ELAPSED, lane], work[layout.SPAN, lane]
            is_usual = plain & (rejections[lane] == 0) & (tries[lane] < min(looks[lane], budget))
            if is_usual & (elapsed < due[lane]) & (elapsed + work[layout.STEP, lane] != elapsed):
                continue
            reached, cut = elapsed, cuts[lane]
            if cut <= 1:
                reached = max(0.0, elapsed - (1 - max(cut, 0.0)) * work[layout.LAST_STEP, lane])
            replaying = False
            if taped:
                is_kept = rejections[lane] == 0 and cut != roots.UNCLEAR
                if leaders[cell] != cell and places[lane] != NONE:
                    places[lane] = following[places[lane]] if is_kept else NONE
                    replaying = places[lane] != NONE
                    if replaying:
                        work[layout.STEP, lane] = sizes[places[lane]] * ratios[lane]
                    else:
                        work[layout.RTOL, lane], changed = rtol, True
                elif leaders[cell] == cell and is_kept and written < len(sizes):
                    # The step that ends a stretch must do so in spite of rounding.
                    sizes[written], following[written] = work[layout.LAST_STEP, lane] * (1 + (elapsed >= span)), NONE
                    if places[lane] == NONE:
                        firsts[cell] = written
                    else:
                        following[places[lane]] = written
                    places[lane], written = written, written + 1
            if reached >= due[lane] and cut != roots.UNCLEAR:
                output, start = outputs[lane], work[layout.START, lane]
                while output < last_outputs[lane] and min(times[output] - start, span) <= reached:
                    output += 1
                inverse_step = 1 / work[layout.LAST_STEP, lane]
                for readout in range(readouts.shape[1]):
                    slot = at.readouts + READOUT_SLOTS * readout
                    first, end = work[slot + layout.BEGINNING, lane], work[slot + layout.END, lane]
                    bend, twist = work[slot + layout.BEND, lane], work[slot + layout.TWIST, lane]
                    depth = work[slot + layout.DEPTH, lane]
                    for place in range(np.uint64(outputs[lane]), np.uint64(output)):
                        since = min(times[place] - start, span)
                        rest = (elapsed - since) * inverse_step
                        # The method's dense output. A readout that does not change stays exact.
                        value = end + rest * (first - end + (1 - rest) * (bend + (1 - rest) * twist))
                        value = value if since > 0 else first
                        readouts[cell, readout, place] = 0.0 if 0 < -value < depth else value
                outputs[lane] = output
                due[lane] = min(times[output] - start, span) if output < last_outputs[lane] else span
            if cut <= 1:
                _go_back(routines[layout.LAND], table, work, at, lane, max(cut, 0.0), reached)
            if reached < span and not 0 < cut <= 1:
                if replaying:
                    continue
                if tries[lane] >= looks[lane] or rejections[lane] == _MANY_REJECTIONS:
                    call(routines[layout.NOISE], *addresses)
                    is_noisy = allow_for_noise(work, at, lane, floors[lane], cells.noise[cell])
                    looks[lane], changed = tries[lane] + (_NOISY_LOOK if is_noisy else tries[lane]), True
                if rejections[lane] > 2 * _MANY_REJECTIONS:
                    # What grows from nothing as a power of time has the same relative error at any step.
                    work[layout.STEP, lane] *= 0.01
                if rejections[lane] > _MOST_REJECTIONS or reached + work[layout.STEP, lane] == reached:
                    finite = np.isfinite(work[layout.ERROR, lane])
                    status[cell] = Status.STEP_UNDERFLOW.value if finite else Status.NOT_FINITE.value
                elif tries[lane] >= budget:
                    status[cell] = Status.STEP_BUDGET.value
                else:
                    continue
            cells.steps[cell] += tries[lane]
            _unload(work, at, lane, cells, cell, positive, cut <= 1)
            if reached < span and watching:
                stretches[cell, 1] = work[layout.START, lane] + reached
            held[lane], busy = _IDLE, busy - 1


@inlined
def _is_held(held: np.ndarray, cell: int) -> bool:
    found = False
    for other in held:
        found |= other == cell
    return found


@compiled
def _load(
    work: np.ndarray, at: Layout, lane: int, cells: Cells, cell: int, positive: np.ndarray, stretch: tuple[float, ...]
) -> None:
    start, end, phase = stretch
    work[layout.START, lane], work[layout.SPAN, lane], work[layout.PHASE, lane] = start, end - start, phase
    work[layout.ELAPSED, lane] = work[layout.LAST_STEP, lane] = work[layout.LOWEST, lane] = 0.0
    work[layout.ACCEPTED, lane] = work[layout.LAST_ERROR, lane] = 1.0
    for index in range(cells.parameters.shape[1]):
        work[HEAD + index, lane] = cells.parameters[cell, index]
    for index in range(cells.state.shape[1]):
        cells.peaks[cell, index] = max(cells.peaks[cell, index], abs(cells.state[cell, index]))
        work[at.state + index, lane], work[at.peaks + index, lane] = cells.state[cell, index], cells.peaks[cell, index]
    raise_scales(cells.peaks[cell], cells.scales[cell], True)
    for slot in positive:
        if work[slot, lane] < 0:
            work[layout.LOWEST, lane] = -np.inf
    for slot in range(at.readouts, at.margins, READOUT_SLOTS):
        work[slot + layout.DIRECTION, lane], work[slot + layout.TURNS, lane] = 1.0, 0.0


@compiled
def _unload(work: np.ndarray, at: Layout, lane: int, cells: Cells, cell: int, positive: np.ndarray, cut: bool) -> None:
    for slot in positive:
        if work[slot, lane] < work[layout.LOWEST, lane]:
            work[slot, lane] = 0.0
    for index in range(cells.state.shape[1]):
        cells.state[cell, index] = work[at.state + index, lane]
        cells.peaks[cell, index] = max(work[at.peaks + index, lane], abs(cells.state[cell, index]))
        if cells.status[cell] == Status.OK.value and not np.isfinite(cells.state[cell, index]):
            cells.status[cell] = Status.NOT_FINITE.value
    for watch in range(cells.crossed.shape[1]):
        slot = at.margins + 2 * watch
        cells.crossed[cell, watch] = cut * ((work[slot + 1, lane] < 0) - (work[slot, lane] < 0))
    turns = 0.0
    for slot in range(at.readouts, at.margins, READOUT_SLOTS):
        turns = max(turns, work[slot + layout.TURNS, lane])
    cells.turns[cell] += turns


@compiled
def _go_back(
    land: int, table: np.ndarray, work: np.ndarray, at: Layout, lane: int, fraction: float, elapsed: float
) -> None:
    """Put a lane at a fraction of its last step, and let it try a shorter one from there."""
    work[layout.FRACTION, lane] = fraction
    call(land, work.ctypes.data, table.ctypes.data)
    for index in range(at.peaks - at.state):
        work[at.state + index, lane] = work[at.scratch + index, lane]
    work[layout.ELAPSED, lane], work[layout.STEP, lane] = elapsed, work[layout.LAST_STEP, lane] / 2
    work[layout.LAST_STEP, lane] = 0.0
