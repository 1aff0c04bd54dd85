"""A program as an index table and one small vector loop, for networks too large to write out."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from hpcmm.ode.codegen.llvm_ir import ARITY, VECTOR, Function
from hpcmm.ode.codegen.program import TILE, Instruction, Operand, Program

_OPERATIONS = list(ARITY)
# Sums of products stay in registers: a chain has one sum and a tile has TILE^2. Each code's side length:
_CHAIN, _TILE, _END = range(len(_OPERATIONS), len(_OPERATIONS) + 3)
_SIDES = {_CHAIN: 1, _TILE: TILE}
_LEAST_CHAIN = 4


def write_table(program: Program) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """The table; the constants, which take the slots after the program's own; and the functions that follow it.

    The table has runs that each start with (operation, length). A plain run then has rows of (slot, operands).
    A chain or a tile has its slots, and rows of factors.
    """
    constants: dict[str, int] = {}
    rows: list[int] = []

    def slot_of(x: Operand) -> int:
        return constants.setdefault(x.hex(), program.slots + len(constants)) if isinstance(x, float) else x

    functions = [_write_loop()]
    for name, routine in program.routines.items():
        function, header = Function(name), -1
        first = len(rows)
        for operation, slot, *operands in [*_with_chains(routine), ("call", None)]:
            if operation == "call":
                rows += (_END, 0)
                part = function.value(f"getelementptr i32, ptr %table, i64 {first}")
                function.lines.append(f"call void @follow(ptr %work, ptr {part})")
                if slot:
                    function.lines.append(f"call void @{slot}(ptr %work, ptr %table)")
                first, header = len(rows), -1
            elif operation == "tile":
                rows += (_CHAIN if len(slot) == 1 else _TILE, len(operands), *slot)
                rows += (slot_of(x) for factors in operands for x in factors)
                header = -1
            else:
                if header < 0 or _OPERATIONS[rows[header]] != operation:
                    header = len(rows)
                    rows += (_OPERATIONS.index(operation), 0)
                rows[header + 1] += 1
                rows += (slot, *map(slot_of, operands))
        functions.append(function.text())
    return np.array(rows, np.int32), np.array([float.fromhex(x) for x in constants]), functions


def _with_chains(routine: list[Instruction]) -> Iterator[Instruction]:
    """Each long run of products added to one slot becomes a tile of one."""

    def summed_slot(instruction: Instruction) -> int | None:
        if instruction[0] == "fma":
            _, slot, *operands = instruction
            if [type(x) is int and x == slot for x in operands] == [False, False, True]:
                return slot
        return None

    for slot, group in groupby(routine, summed_slot):
        run = list(group)
        if slot is None or len(run) < _LEAST_CHAIN:
            yield from run
        else:
            yield ("tile", [slot], *(instruction[2:4] for instruction in run))


def _write_loop() -> str:
    function = Function("follow")
    lines = function.lines

    def skip(row: str, count: int) -> str:
        return function.value(f"getelementptr i32, ptr {row}, i32 {count}")

    def read(row: str, count: int) -> list[str]:
        return [function.value(f"load i32, ptr {skip(row, index)}") for index in range(count)]

    sources = ", ".join(f"[%next{code}, %done{code}]" for code in range(_END))
    lines += ["br label %header", "header:", f"%header_row = phi ptr [%table, %entry], {sources}"]
    code_read, length = read("%header_row", 2)
    cases = " ".join(f"i32 {code}, label %start{code}" for code in range(_END))
    lines.append(f"switch i32 {code_read}, label %end [{cases}]")
    for code in range(_END):
        side = _SIDES.get(code, 0)
        width = 2 * side or 1 + ARITY[_OPERATIONS[code]]
        lines.append(f"start{code}:")
        starts = [function.load(slot) for slot in read(skip("%header_row", 2), side**2)]
        first = skip("%header_row", 2 + side**2)
        stop = function.value(f"getelementptr [{width} x i32], ptr {first}, i32 {length}")
        lines += [f"br label %run{code}", f"run{code}:"]
        lines.append(f"%row{code} = phi ptr [{first}, %start{code}], [%next{code}, %run{code}]")
        phis, sums = len(lines), []
        lines += [""] * len(starts)
        if side:
            factors = [function.load(slot) for slot in read(f"%row{code}", width)]
            for index, start in enumerate(starts):
                so_far, (i, j) = f"%sum{code}_{index}", divmod(index, side)
                sums.append(function.operate("fma", [factors[i], factors[side + j], so_far]))
                lines[phis + index] = f"{so_far} = phi {VECTOR} [{start}, %start{code}], [{sums[-1]}, %run{code}]"
        else:
            slot, *operands = read(f"%row{code}", width)
            function.store(slot, function.operate(_OPERATIONS[code], [function.load(x) for x in operands]))
        lines.append(f"%next{code} = getelementptr i32, ptr %row{code}, i32 {width}")
        finished = function.value(f"icmp eq ptr %next{code}, {stop}")
        lines += [f"br i1 {finished}, label %done{code}, label %run{code}", f"done{code}:"]
        for slot, total in zip(read(skip("%header_row", 2), side**2), sums, strict=True):
            function.store(slot, total)
        lines.append("br label %header")
    lines.append("end:")
    return function.text()
