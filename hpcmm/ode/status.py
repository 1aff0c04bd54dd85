"""How the solve of one cell ended."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    STEP_BUDGET = 1
    STEP_UNDERFLOW = 2
    NOT_FINITE = 3
    NO_STEADY_STATE = 4
    TOO_MANY_SWITCHES = 5
    INACCURATE = 6

    @property
    def remedy(self) -> str:
        return _REMEDIES[self]


_REMEDIES = {
    Status.OK: "",
    Status.STEP_BUDGET: "The step budget ran out. Raise max_steps, or shorten the time span.",
    Status.STEP_UNDERFLOW: "The step size vanished. Look for an amount that grows without bound.",
    Status.NOT_FINITE: "A rate or an amount is undefined. Look for a division by zero or a negative root.",
    Status.NO_STEADY_STATE: "The model does not settle: it oscillates or grows. Use a finite time.",
    Status.TOO_MANY_SWITCHES: "A rate switches too often. Shorten the time span, or smooth the rate.",
    Status.INACCURATE: "No two tolerances agree, as in chaos. Shorten the time span, or give an rtol of 1e-9.",
}
