"""Sparse LU whose pivot order is fixed when the model is compiled."""

from collections.abc import Iterable
from typing import NamedTuple

from hpcmm.ode.program import MAX_INSTRUCTIONS, Operand, Program, too_dense


class Pivot(NamedTuple):
    """A diagonal entry, with the rows below it and the columns right of it that are not zero."""

    diagonal: int
    rows: list[int]
    columns: list[int]


def markowitz_order(size: int, pattern: Iterable[tuple[int, int]]) -> list[Pivot]:
    """Pivots on the diagonal, each chosen for the least arithmetic (Markowitz 1957)."""
    columns: dict[int, set[int]] = {i: set() for i in range(size)}
    rows: dict[int, set[int]] = {i: set() for i in range(size)}
    for i, j in pattern:
        if i != j:
            columns[i].add(j)
            rows[j].add(i)
    order, work, depth = [], 0, [0] * size
    while rows:
        # Among equals, the pivot that waits least on earlier ones, so that the CPU can overlap them.
        k = min(rows, key=lambda i: (len(rows[i]) * len(columns[i]), depth[i]))
        below, right = rows.pop(k), columns.pop(k)
        work += len(below) * len(right)
        if work > MAX_INSTRUCTIONS:
            raise too_dense()
        for i in below | right:
            depth[i] = max(depth[i], depth[k] + 1)
        for i in below:
            columns[i] |= right
            columns[i] -= {i, k}
        for j in right:
            rows[j] |= below
            rows[j] -= {j, k}
        order.append(Pivot(k, sorted(below), sorted(right)))
    return order


class SparseLU:
    """Solves (shift I - J) x = b.

    It factors J - shift I. It keeps -1/pivot, and L and U scaled by that, so that every update is one fused
    multiply-add and no other operation lies between two that wait on each other.
    """

    def __init__(self, program: Program, size: int, pattern: Iterable[tuple[int, int]]) -> None:
        self.program = program
        self.order = markowitz_order(size, pattern)
        self.left: list[list[Pivot]] = [[] for _ in range(size)]
        self.entries: dict[tuple[int, int], int] = {}
        for pivot in self.order:
            for i in pivot.rows:
                self.left[i].append(pivot)
        for k, _, columns in self.order:
            row = [*(pivot.diagonal for pivot in self.left[k]), k, *columns]
            self.entries.update(zip(((k, j) for j in row), program.variables(len(row)), strict=True))

    def factor(
        self, jacobian: dict[tuple[int, int], list[tuple[Operand, Operand]]], shift: Operand
    ) -> Operand:
        """Factor row by row; `jacobian` holds each entry as a sum of products. Gives the least 1/pivot."""
        program, entries = self.program, self.entries
        minus_shift = program.multiply(shift, -1.0)
        least: Operand = 1.0
        for i, _, columns in self.order:
            for j in (*(pivot.diagonal for pivot in self.left[i]), i, *columns):
                program.accumulate(entries[i, j], jacobian.get((i, j), ()), minus_shift if i == j else -0.0)
            for k, _, right in self.left[i]:
                for j in right:
                    program.assign(entries[i, j], entries[i, k], entries[k, j], entries[i, j])
                program.assign(entries[i, k], entries[i, k], entries[k, k])
            inverse = program.compute("/", -1.0, entries[i, i])
            program.assign(entries[i, i], inverse)
            for j in columns:
                program.assign(entries[i, j], entries[i, j], inverse)
            least = program.compute("min", least, inverse)
        return least

    def solve(self, b: list[int]) -> None:
        """Replace b by x."""
        program, entries = self.program, self.entries
        ready = [0] * len(b)  # after how many dependent operations each entry is known

        def add_multiples(i: int, others: Iterable[int]) -> None:
            for j in sorted(others, key=ready.__getitem__):
                program.assign(b[i], entries[i, j], b[j], b[i])
                ready[i] = max(ready[i], ready[j]) + 1

        for i, _, _ in self.order:
            add_multiples(i, (k for k, _, _ in self.left[i]))
        for i, _, columns in reversed(self.order):
            program.assign(b[i], b[i], entries[i, i])
            ready[i] += 1
            add_multiples(i, columns)
