"""The workspace, through which the generated routines and the lane driver talk. A slot has a number for each lane."""

from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

LANES = 8

(
    START,  # the model's time when this stretch began
    CLOCK,  # 1, or 0 to hold the model's time still
    PHASE,  # a time inside this stretch, which decides every switch in time
    SPAN,  # the stretch's length
    RTOL,
    LOWEST,  # 0, or minus infinity if the cell's amounts may be negative
    ELAPSED,  # counted from START, so that a tiny step after a late dose still moves it
    STEP,  # the size to try next
    LAST_STEP,
    LAST_ERROR,  # of the last accepted step
    ERROR,  # the squared error norm of the last try
    ACCEPTED,
    FRACTION,  # the place in the last step at which `watch` and `land` look
    HEAD,
) = range(14)
STEADY_HEAD = ELAPSED

# Each readout has these slots. The first four are its dense output.
BEGINNING, END, BEND, TWIST, DEPTH, DIRECTION, TURNS, READOUT_SLOTS = range(8)

# The generated routines: to take a new cell, to try a step, to estimate rounding errors, and to look into a step.
ROUTINES = ("setup", "step", "noise", "watch", "land")
SETUP, TRY_STEP, NOISE, WATCH, LAND = range(len(ROUTINES))


class Layout(NamedTuple):
    """Where each run of slots begins. The parameters begin at `HEAD`."""

    floors: int  # each species' absolute tolerance
    state: int
    peaks: int  # each species' largest size so far
    scratch: int  # what `noise` gives for each species
    readouts: int
    margins: int  # how far each watch is above its lower bound, and below its upper
    end: int


def _call_address(context: Any, routine: Any, work: Any, table: Any) -> Any:
    """Call `void routine(work, table)`; all three are addresses."""

    def generate(context: Any, builder: Any, signature: Any, addresses: Any) -> None:
        pointer = ir.IntType(8).as_pointer()
        function = ir.FunctionType(ir.VoidType(), [pointer, pointer]).as_pointer()
        builder.call(builder.inttoptr(addresses[0], function), [builder.inttoptr(a, pointer) for a in addresses[1:]])

    return types.void(types.uintp, types.uintp, types.uintp), generate


call: Any = intrinsic(_call_address)
