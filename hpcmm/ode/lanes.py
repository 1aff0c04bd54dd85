"""The loop that feeds cells through the lanes of the generated step.

Each lane has its own time and step size, and takes the next cell when it finishes. No number passes between
lanes, so a cell's result is the same in any batch.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from hpcmm.jit import compiled, inlined
from hpcmm.ode import layout
from hpcmm.ode.layout import DENSE_TERMS, HEAD, LANES
from hpcmm.ode.status import Status

_FIRST_STEP = 1e-6  # as a share of the span
_MOST_REJECTIONS = 80  # in a row, by which the step has shrunk to nothing
_ALIGNMENT = 8 * LANES
_IDLE = -1


def _call_address(context: Any, routine: Any, work: Any, table: Any) -> Any:
    """Call `void routine(work, table)`; all three are addresses."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        function = ir.FunctionType(ir.VoidType(), [pointer, pointer]).as_pointer()
        builder.call(builder.inttoptr(addresses[0], function), [builder.inttoptr(a, pointer) for a in addresses[1:]])

    return types.void(types.uintp, types.uintp, types.uintp), generate


_call: Any = intrinsic(_call_address)


@compiled
def integrate(
    routines: tuple[int, int, int],
    table: np.ndarray,
    constants: np.ndarray,
    tolerances: tuple[float, float, float, float],
    budget: int,
    stretches: np.ndarray,
    parameters: np.ndarray,
    state: np.ndarray,
    times: np.ndarray,
    readouts: np.ndarray,
    status: np.ndarray,
    steps: np.ndarray,
) -> None:
    """Advance each cell whose status is OK over one stretch of time, in place.

    Args:
        routines: the addresses of `setup` and `step`, and the number of slots.
        tolerances: rtol, atol, atol as a share of the largest amount, and the clock's rate.
        stretches: (cells or 1, 3) start, end and phase. A cell whose start is NaN is passed over.
        parameters: (cell, parameter).
        state: (cell, species).
        readouts: (cell, readout, time); the times within the stretch are filled in.
    """
    setup, step, slots = routines
    size = (slots + len(constants)) * LANES
    memory = np.zeros(size + LANES)
    skip = (-np.int64(memory.ctypes.data) % _ALIGNMENT) // 8
    work = memory[skip : skip + size].reshape(-1, LANES)
    for index in range(len(constants)):
        work[slots + index] = constants[index]
    work[layout.RTOL], work[layout.ATOL], work[layout.ATOL_SHARE], work[layout.CLOCK] = tolerances
    first_species = HEAD + parameters.shape[1]
    first_readout = first_species + state.shape[1]

    cells = np.full(LANES, _IDLE)
    outputs, last_outputs = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
    due = np.zeros(LANES)  # the elapsed time at which a lane next needs attention
    tries, rejections = np.zeros(LANES, np.int64), np.zeros(LANES, np.int64)
    waiting, busy = 0, 0
    while True:
        if busy < LANES and waiting < len(status):
            for lane in range(LANES):
                while cells[lane] == _IDLE and waiting < len(status):
                    cell, waiting = waiting, waiting + 1
                    start, end, phase = stretches[cell % len(stretches)]
                    if status[cell] != Status.OK.value or np.isnan(start):
                        continue
                    for index in range(parameters.shape[1]):
                        work[HEAD + index, lane] = parameters[cell, index]
                    for index in range(state.shape[1]):
                        work[first_species + index, lane] = state[cell, index]
                    _reset(work, lane, start, end, phase)
                    outputs[lane] = np.searchsorted(times, start)
                    last_outputs[lane] = np.searchsorted(times, end, side="right")
                    cells[lane], due[lane], tries[lane], rejections[lane] = cell, 0.0, 0, 0
                    busy += 1
            _call(setup, work.ctypes.data, table.ctypes.data)
        if busy == 0:
            return
        _call(step, work.ctypes.data, table.ctypes.data)

        for lane in range(LANES):
            cell = cells[lane]
            if cell == _IDLE:
                continue
            tries[lane] += 1
            rejections[lane] = (rejections[lane] + 1) * (work[layout.ACCEPTED, lane] == 0)
            elapsed, span = work[layout.ELAPSED, lane], work[layout.SPAN, lane]
            if elapsed >= due[lane]:
                output, start = outputs[lane], work[layout.START, lane]
                inverse_step = 1 / work[layout.LAST_STEP, lane]
                while output < last_outputs[lane] and times[output] - start <= elapsed:
                    at = times[output] - start
                    rest = (elapsed - at) * inverse_step
                    for readout in range(readouts.shape[1]):
                        slot = first_readout + DENSE_TERMS * readout
                        value = work[slot, lane]
                        if at > 0:
                            value = _dense(
                                value, work[slot + 1, lane], work[slot + 2, lane], work[slot + 3, lane], rest
                            )
                        readouts[cell, readout, output] = value
                    output += 1
                outputs[lane] = output
                due[lane] = times[output] - start if output < last_outputs[lane] else span
            if elapsed < span:
                if rejections[lane] > _MOST_REJECTIONS or elapsed + work[layout.STEP, lane] == elapsed:
                    finite = np.isfinite(work[layout.ERROR, lane])
                    status[cell] = Status.STEP_UNDERFLOW.value if finite else Status.NOT_FINITE.value
                elif tries[lane] >= budget:
                    status[cell] = Status.STEP_BUDGET.value
                else:
                    continue
            for index in range(state.shape[1]):
                state[cell, index] = work[first_species + index, lane]
                if status[cell] == Status.OK.value and not np.isfinite(state[cell, index]):
                    status[cell] = Status.NOT_FINITE.value
            steps[cell] += tries[lane]
            cells[lane] = _IDLE
            busy -= 1


@inlined
def _reset(work: np.ndarray, lane: int, start: float, end: float, phase: float) -> None:
    work[layout.START, lane], work[layout.SPAN, lane], work[layout.PHASE, lane] = start, end - start, phase
    work[layout.STEP, lane] = _FIRST_STEP * (end - start)
    work[layout.ELAPSED, lane] = work[layout.LARGEST, lane] = work[layout.LAST_STEP, lane] = 0.0
    work[layout.ACCEPTED, lane] = work[layout.LAST_ERROR, lane] = 1.0


@inlined
def _dense(start: float, end: float, bend: float, twist: float, rest: float) -> float:
    """The method's dense output, with `rest` of the step to go. A readout that does not change stays exact."""
    return end + rest * (start - end + (1 - rest) * (bend + (1 - rest) * twist))
