"""Times at which a rate jumps. An adaptive step could leap over a short pulse, so the solver stops at each."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.network.formula import COMPARISONS, TIME, Formula, difference, evaluate, names_in, substitute

PHASE = "time at which switches are read"

# How far past a stop the switches are read, relative to its time, to be safely on the far side.
_NUDGE = 1e-12


class Switches:
    """Finds comparisons, floors and kinks in time, and holds them constant between stops."""

    def __init__(self, species: set[str], model: str) -> None:
        self._species, self._model = species, model
        self._crossings: dict[tuple[Formula, bool], None] = {}

    def __bool__(self) -> bool:
        return bool(self._crossings)

    def freeze(self, formula: Formula) -> Formula:
        """The formula with each of its switches in time read at `PHASE`."""
        if not isinstance(formula, tuple) or TIME not in names_in(formula):
            return formula
        operation, *operands = formula[0], *map(self.freeze, formula[1:])
        frozen = (operation, *operands)
        names = names_in(frozen)
        if TIME not in names or names & self._species:
            return frozen
        if operation in COMPARISONS or operation == "floor":
            argument = operands[0] if operation == "floor" else difference(*operands)
            if not _is_linear(argument):
                raise InputError(
                    f"{self._model}: a rate switches on a condition that is not linear in time, so the switch "
                    "times are unknown. Compare time, or mod(time, period), with a number or a parameter."
                )
            self._crossings[argument, operation == "floor"] = None
            return substitute(frozen, {TIME: PHASE})
        if operation in ("min", "max", "abs"):
            # A ramp or a triangular pulse has kinks, not jumps, but can be missed just the same.
            first, second = operands if operation != "abs" else (operands[0], ("*", -1.0, operands[0]))
            if _is_linear(difference(first, second)):
                choices = (first, second) if operation == "min" else (second, first)
                return ("if", self.freeze(("<", first, second)), *choices)
        return frozen

    def next_after(self, now: np.ndarray, parameters: Mapping[str, Any]) -> np.ndarray:
        """Each cell's next switch time, or infinity."""
        after = now + _NUDGE * np.abs(now) + 1e-100
        soonest = np.full(now.shape, np.inf)
        for argument, repeats in self._crossings:
            values = {**parameters, PHASE: after}
            offset = evaluate(argument, {**values, TIME: 0.0})
            slope = evaluate(_slope(argument), values)
            with np.errstate(all="ignore"):
                level = 0.0
                if repeats:
                    here = offset + slope * after
                    level = np.where(slope > 0, np.floor(here) + 1, np.ceil(here) - 1)
                crossing = np.divide(level - offset, slope)
            soonest = np.where((crossing > after) & (crossing < soonest), crossing, soonest)
        return soonest


def _is_linear(formula: Formula) -> bool:
    return _slope(formula) is not None


def _slope(formula: Formula) -> Any:
    """The derivative by time as a formula, or None unless it is constant in time."""
    if TIME not in names_in(formula):
        return 0.0
    if not isinstance(formula, tuple):
        return 1.0
    operation, *operands = formula
    timed = [index for index, operand in enumerate(operands) if TIME in names_in(operand)]
    if operation == "+":
        timed = list(range(len(operands)))
    elif operation == "if" and 0 not in timed:
        timed = [1, 2]
    elif not (operation == "*" and len(timed) == 1) and not (operation == "/" and timed == [0]):
        return None
    slopes = [_slope(operand) if index in timed else operand for index, operand in enumerate(operands)]
    return None if None in slopes else (operation, *slopes)
