"""Sparse LU whose pivot order is fixed when the model is compiled."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from hpcmm.ode.codegen.program import MAX_INSTRUCTIONS, TILE, Operand, Program, too_dense

_LEAST_TILED_UPDATES = 30_000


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

    @cached_property
    def _scratch(self) -> int:
        """Where a tile's results go for entries that are always zero."""
        return self.program.variables(1)[0]

    def factor(
        self, jacobian: dict[tuple[int, int], list[tuple[Operand, Operand]]], shift: Operand, tiles: bool
    ) -> Operand:
        """Factor row by row; `jacobian` holds each entry as a sum of products. Gives the least 1/pivot.

        With `tiles`, a large matrix goes a few rows at a time, so that each load serves several updates.
        """
        program, entries = self.program, self.entries
        minus_shift = program.multiply(shift, -1.0)
        least: Operand = 1.0
        tiles &= sum(len(rows) * len(columns) for _, rows, columns in self.order) > _LEAST_TILED_UPDATES
        height = TILE if tiles else 1
        blocks = [self.order[start : start + height] for start in range(0, len(self.order), height)]
        block_of = {pivot.diagonal: number for number, block in enumerate(blocks) for pivot in block}
        for number, block in enumerate(blocks):
            for i, _, columns in block:
                for j in (*(pivot.diagonal for pivot in self.left[i]), i, *columns):
                    start = minus_shift if i == j else -0.0
                    program.accumulate(entries[i, j], jacobian.get((i, j), ()), start)
            if tiles:
                self._eliminate_earlier_blocks(blocks, number, block_of)
            for i, _, columns in block:
                for k, _, right in self.left[i]:
                    if not tiles or block_of[k] == number:
                        self._update(i, k, right)
                    program.assign(entries[i, k], entries[i, k], entries[k, k])
                inverse = program.compute("/", -1.0, entries[i, i])
                program.assign(entries[i, i], inverse)
                for j in columns:
                    program.assign(entries[i, j], entries[i, j], inverse)
                least = program.compute("min", least, inverse)
        return least

    def _update(self, i: int, k: int, columns: Iterable[int]) -> None:
        entries = self.entries
        for j in columns:
            self.program.assign(entries[i, j], entries[i, k], entries[k, j], entries[i, j])

    def _eliminate_earlier_blocks(self, blocks: list[list[Pivot]], number: int, block_of: dict[int, int]) -> None:
        """Apply to one block of rows the pivots of all blocks before it, from the left, a tile at a time."""
        entries, rows = self.entries, _padded(blocks[number])
        pairs: dict[int, list[list[Operand]]] = defaultdict(list)
        for other, block in enumerate(blocks):
            columns = _padded(block)
            if other in pairs:
                slots = [entries.get((i, j), self._scratch) for i in rows for j in columns]
                self.program.update_tile(slots, pairs.pop(other))
            for k, _, right in block if other < number else ():
                if below := [i for i in rows if (i, k) in entries]:
                    for i in below:
                        self._update(i, k, (j for j in columns if j in right))
                    column = [entries.get((i, k), 0.0) for i in rows]
                    for later in {block_of[j] for j in right} - {other}:
                        pairs[later].append([*column, *(entries.get((k, j), 0.0) for j in _padded(blocks[later]))])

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


def _padded(block: list[Pivot]) -> list[int]:
    """A block's rows, or its columns. The last block is filled up with one that does not exist."""
    return [pivot.diagonal for pivot in block] + [-1] * (TILE - len(block))
