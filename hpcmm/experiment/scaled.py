"""Observables in which sampled parameters only scale, shift or otherwise turn what is solved.

Such a formula is split. The solver gives its parts, and the rest is worked out when the readings are scored. So a
change of a scale, an offset or a noise level needs no solve, and nor does a table's column in such a formula.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from hpcmm.network import Formula
from hpcmm.network.formula import evaluate, names_in, product, total
from hpcmm.ode.limits import with_limits


class Split(NamedTuple):
    """`outer` is a formula of "0", "1" and so on, which stand for the `slots`: parameters' names, and parts."""

    outer: Formula
    slots: list[Formula]


class Given(NamedTuple):
    """A slot's number for each reading."""

    numbers: np.ndarray


Slot: TypeAlias = np.ndarray | int | Given


def split_formula(formula: Formula, late: Collection[str]) -> Split:
    """Into an outer formula, the `late` parameters, and the largest parts that have none of them."""
    slots: dict[Formula, str] = {}

    def is_late(part: Formula) -> bool:
        return not names_in(part).isdisjoint(late)

    def convert(part: Formula) -> Formula:
        if isinstance(part, float):
            return part
        if isinstance(part, str) or not is_late(part):
            return slots.setdefault(part, str(len(slots)))
        operation, *operands = part
        if operation == "/" and not is_late(operands[1]) and operands[0][0] == "*" and isinstance(operands[0], tuple):
            # A ratio stays whole, so that the solver can take its limit.
            rest = product([x for x in operands[0][1:] if not is_late(x)])
            operation, operands = "*", [*filter(is_late, operands[0][1:]), ("/", rest, operands[1])]
        if operation in ("+", "*") and (rest_of := [x for x in operands if not is_late(x)]):
            operands = [*filter(is_late, operands), (total if operation == "+" else product)(rest_of)]
        return (operation, *map(convert, operands))

    return Split(convert(formula), list(slots))


class ScaledReadings:
    """Collects the readings that are worked out from others and from parameters, and then works them out."""

    def __init__(self) -> None:
        self.parameters: set[int] = set()
        self.width = 0
        self._asked: dict[Formula, list[tuple[np.ndarray, Hashable, list[Slot]]]] = defaultdict(list)
        self._jobs: list[tuple[Formula, np.ndarray, np.ndarray]] = []

    def ask(self, outer: Formula, key: Hashable, slots: list[Slot], count: int) -> np.ndarray:
        """Each slot is a parameter's column, numbers, or tickets of the experiment `key`. Gives tickets of its own."""
        self.parameters |= {slot for slot in slots if isinstance(slot, int)}
        self._asked[outer].append((tickets := self.width + np.arange(count), key, slots))
        self.width += count
        return tickets

    def locate(self, columns: Mapping, first: int) -> np.ndarray:
        """Learn each experiment's column for each ticket. Gives its own, which follow the `first` solved ones."""
        self._taken = np.array(sorted(self.parameters), np.intp)
        self._given = np.empty(0)

        def places(slot: Slot, key: Hashable, count: int) -> np.ndarray:
            if isinstance(slot, Given):
                self._given = np.append(self._given, slot.numbers)
                return first + len(self._taken) + np.arange(len(self._given) - count, len(self._given))
            return (
                np.full(count, first + self._taken.searchsorted(slot)) if isinstance(slot, int) else columns[key][slot]
            )

        for outer, asked in self._asked.items():
            sources = [[places(slot, key, len(tickets)) for slot in slots] for tickets, key, slots in asked]
            self._jobs.append((outer, np.hstack(sources), first + np.concatenate([job[0] for job in asked])))
        return first + np.arange(self.width)

    def appended(self, values: np.ndarray, solved: np.ndarray) -> np.ndarray:
        """All the readings, from the (n, any) solved ones."""
        if not self.width:
            return solved
        known = np.hstack([solved, values.take(self._taken, axis=1), np.tile(self._given, (len(solved), 1))])
        readings = np.hstack([solved, np.empty((len(solved), self.width))])
        for outer, sources, places in self._jobs:
            slots = {str(slot): known.take(columns, axis=1) for slot, columns in enumerate(sources)}
            if np.isnan(found := evaluate(outer, slots)).any():
                found = evaluate(with_limits(outer), slots)
            readings[:, places] = found
        return readings
