"""Where a formula jumps or kinks. A step could leap over a short pulse, so the solver stops at each switch.

Between stops every switch is held as it is. One that is linear in time is read at `PHASE`, and its time is known in
advance. Any other is watched: a parameter holds its side, and the solver looks for where its argument leaves that.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcmm.network.derivative import rate_of_change
from hpcmm.network.formula import COMPARISONS, TIME, Formula, difference, evaluate, names_in, rewrite, substitute

PHASE = "time at which switches are read"
CLOCK = "rate of time"  # 1, or 0 while the model's time is held still

# Times that are this close, for their size, are the same time.
SAME_TIME = 1e-12


def just_after(time: Any) -> Any:
    return time + SAME_TIME * np.abs(time) + 1e-100


@dataclass(frozen=True)
class Watch:
    """The parameter `side` holds the sign of `argument`; or its floor, if the switch `counts`."""

    argument: Formula
    side: str
    counts: bool

    @property
    def bounds(self) -> tuple[Formula, Formula]:
        """Between which the argument is on its side."""
        if self.counts:
            return self.side, ("+", self.side, 1.0)
        return ("if", ("<", self.side, 0.0), -np.inf, 0.0), ("if", ("<", 0.0, self.side), np.inf, 0.0)


class Switches:
    """Collects the switches of formulas. `moving` are the species that change between stops."""

    def __init__(self, moving: Collection[str]) -> None:
        self._moving = set(moving)
        self._timed: dict[tuple[Formula, bool], Formula] = {}
        self._watches: dict[tuple[Formula, ...], Watch] = {}
        self.jumping: set[str] = set()  # the sides of the watches that are more than kinks

    def __bool__(self) -> bool:
        return bool(self._timed or self._watches)

    @property
    def watches(self) -> list[Watch]:
        """Those inside another's argument come before it."""
        return list(self._watches.values())

    def freeze(self, formula: Formula) -> Formula:
        """The formula with each of its switches held."""
        return rewrite(formula, self._frozen)

    def next_after(self, after: np.ndarray, known: Mapping[str, Any]) -> Any:
        """Each cell's next switch in time, or infinity."""
        soonest: Any = np.inf
        values = {**known, PHASE: after, TIME: 0.0} if self._timed else {}
        for (argument, counts), rate in self._timed.items():
            offset, slope = evaluate(argument, values), evaluate(rate, values)
            with np.errstate(all="ignore"):
                level: Any = 0.0
                if counts:
                    here = offset + slope * after
                    level = np.where(slope > 0, np.floor(here) + 1, np.ceil(here) - 1)
                crossing = np.divide(level - offset, slope)
            soonest = np.where((crossing > after) & (crossing < soonest), crossing, soonest)
        return soonest

    def _frozen(self, part: tuple) -> Formula:
        operation, *operands = part
        if operation not in (*COMPARISONS, "floor", "min", "max", "abs"):
            return part
        if TIME not in (names := names_in(part)) and not names & self._moving:
            return part
        if operation in COMPARISONS or operation == "floor":
            return self._held(part, jumps=True)
        # A ramp or a triangular pulse has kinks, not jumps, but can be missed just the same.
        if operation == "abs":
            return ("if", self._held(("<", operands[0], 0.0), jumps=False), ("*", -1.0, operands[0]), operands[0])
        return ("if", self._held(("<", *operands), jumps=False), *(operands if operation == "min" else operands[::-1]))

    def _held(self, part: tuple, jumps: bool) -> Formula:
        operation, operands = part[0], part[1:]
        counts = operation == "floor"
        argument = operands[0] if counts else difference(*operands[::-1])
        if not names_in(argument) & self._moving:
            slope = rate_of_change(argument, lambda name: float(name == TIME))
            if TIME not in names_in(slope):
                self._timed[argument, counts] = slope
                return substitute(part, {TIME: PHASE})
        # `a < b` and `b <= a` share a side, so that they can never both be true.
        key = operands[::-1] if operands[::-1] in self._watches else operands
        side = self._watches.setdefault(key, Watch(argument, f"side {len(self._watches)}", counts)).side
        if jumps:
            self.jumping.add(side)
        return side if counts else (operation, 0.0, side) if key == operands else (operation, side, 0.0)
