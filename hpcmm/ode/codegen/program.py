"""Branch-free arithmetic on numbered slots: the plan that both code generators follow.

A slot holds one number for each lane. An operand is a slot (an `int`) or a constant (a `float`).
"""

import math
from collections.abc import Iterable
from typing import TypeAlias

from hpcmm.errors import InputError
from hpcmm.network.formula import OPERATIONS, evaluate

Operand: TypeAlias = int | float
Instruction: TypeAlias = tuple  # (operation, slot, *operands), or ("call", routine)

MAX_INSTRUCTIONS = 12_000_000
TILE = 4


class Program:
    """Routines that share one workspace.

    `setup` runs when a lane takes a new cell; whatever depends on parameters alone moves there by itself.
    """

    def __init__(self) -> None:
        self.routines: dict[str, list[Instruction]] = {"setup": []}
        self.slots = 0
        self.has_tiles = False
        self.temporaries: set[int] = set()
        self._steady: set[int] = set()
        self._steady_results: dict[tuple, int] = {}
        self._results: dict[tuple, int] = {}
        self._routine: list[Instruction] = []

    def variables(self, count: int, steady: bool = False) -> list[int]:
        """Slots that outlive a routine. Steady ones do not change while a cell is solved."""
        slots = list(range(self.slots, self.slots + count))
        self.slots += count
        if steady:
            self._steady.update(slots)
        return slots

    def begin(self, routine: str) -> None:
        self._routine = self.routines[routine] = []
        self._results = {}

    def call(self, routine: str) -> None:
        """Run another routine. Temporaries do not survive it."""
        self._routine.append(("call", routine))
        self._results = {}

    def is_steady(self, operand: Operand) -> bool:
        return isinstance(operand, float) or operand in self._steady

    def compute(self, operation: str, *operands: Operand) -> Operand:
        """A temporary, shared with any equal one. So no variable may be rewritten between the two."""
        if operation in OPERATIONS and all(isinstance(operand, float) for operand in operands):
            return float(evaluate((operation, *operands), {}))
        steady = all(map(self.is_steady, operands))
        results = self._steady_results if steady else self._results
        key = (operation, *map(repr, operands))
        if key not in results:
            (slot,) = self.variables(1, steady)
            results[key] = slot
            (self.routines["setup"] if steady else self._routine).append((operation, slot, *operands))
            if not steady:
                self.temporaries.add(slot)
        return results[key]

    def fma(self, a: Operand, b: Operand, c: Operand) -> Operand:
        """a * b + c"""
        if is_constant(a, 0.0) or is_constant(b, 0.0):
            return c
        if isinstance(a, float) and isinstance(b, float):
            return a * b + c if isinstance(c, float) else self.fma(c, 1.0, a * b)
        if is_constant(c, 0.0):
            if is_constant(a, 1.0) or is_constant(b, 1.0):
                return b if is_constant(a, 1.0) else a
            c = -0.0  # the one addend that leaves every product as it is, so it can be dropped
        return self.compute("fma", a, b, c)

    def multiply(self, a: Operand, b: Operand) -> Operand:
        return self.fma(a, b, 0.0)

    def add(self, a: Operand, b: Operand) -> Operand:
        return self.fma(a, 1.0, b)

    def subtract(self, a: Operand, b: Operand) -> Operand:
        return self.fma(b, -1.0, a)

    def dot(self, pairs: Iterable[tuple[Operand, Operand]], start: Operand = 0.0) -> Operand:
        for a, b in pairs:
            start = self.fma(a, b, start)
        return start

    def finite(self, a: Operand) -> Operand:
        """a, or 0 where it is infinite or NaN"""
        return self.compute("if", self.compute("<", self.compute("abs", a), math.inf), a, 0.0)

    def assign(self, slot: int, a: Operand, b: Operand = 1.0, c: Operand = -0.0) -> None:
        """slot = a * b + c"""
        self._routine.append(("fma", slot, a, b, c))
        if len(self._routine) > MAX_INSTRUCTIONS:
            raise too_dense()

    def assign_in_setup(self, slot: int, steady: Operand) -> None:
        self.routines["setup"].append(("fma", slot, steady, 1.0, -0.0))

    def accumulate(self, slot: int, pairs: Iterable[tuple[Operand, Operand]], start: Operand = -0.0) -> None:
        """slot = start + the sum of products, in place."""
        written = False
        for a, b in pairs:
            self.assign(slot, a, b, slot if written else start)
            written = True
        if not written and not (isinstance(start, int) and start == slot):
            self.assign(slot, start)

    def update_tile(self, slots: list[int], pairs: list[list[Operand]]) -> None:
        """Add outer products to a `TILE` x `TILE` block. Each pair is a column and then a row, in one list.

        Only the table-driven form has this instruction.
        """
        self._routine.append(("tile", slots, *pairs))
        self.has_tiles = True

    def flops(self, routine: str) -> int:
        """Arithmetic in one lane of a routine; a multiply-add counts twice and a copy not at all."""
        count = 0
        for operation, target, *operands in self.routines[routine]:
            if operation == "fma":
                a, b, c = operands
                count += not (is_constant(a, 1.0) or is_constant(b, 1.0) or is_constant(b, -1.0))
                count += not is_constant(c, 0.0)
            elif operation == "tile":
                count += 2 * TILE**2 * len(operands)
            else:
                count += self.flops(target) if operation == "call" else 1
        return count


def is_constant(operand: Operand, value: float) -> bool:
    return isinstance(operand, float) and operand == value


def too_dense() -> InputError:
    return InputError(
        f"The network is too densely connected: one step would take over {MAX_INSTRUCTIONS:,} operations. "
        "Reduce the model, or ask for observables that depend on less of it."
    )
