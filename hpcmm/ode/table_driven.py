"""A program as an index table and one small vector loop, for networks too large to write out."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpcmm.ode.llvm_ir import ARITY, Function
from hpcmm.ode.program import Program

_OPERATIONS = list(ARITY)
_END = len(_OPERATIONS)
_WIDTH = 4


class Table(NamedTuple):
    """Rows of (slot, three operands), in runs that each start with a row of (operation, length)."""

    rows: np.ndarray
    constants: np.ndarray  # they take the slots after the program's own
    functions: list[str]


def write_table(program: Program) -> Table:
    constants: dict[str, int] = {}
    rows: list[int] = []
    functions = [_write_loop()]
    for name, routine in program.routines.items():
        function, header = Function(name), -1
        first = len(rows)
        for operation, slot, *operands in [*routine, ("call", None)]:
            if operation == "call":
                rows += (_END, 0, 0, 0)
                part = function.value(f"getelementptr i32, ptr %table, i64 {first}")
                function.lines.append(f"call void @follow(ptr %work, ptr {part})")
                if slot:
                    function.lines.append(f"call void @{slot}(ptr %work, ptr %table)")
                first, header = len(rows), -1
                continue
            if header < 0 or _OPERATIONS[rows[header]] != operation:
                header = len(rows)
                rows += (_OPERATIONS.index(operation), 0, 0, 0)
            rows[header + 1] += 1
            rows.append(slot)
            for x in (*operands, 0, 0)[: _WIDTH - 1]:
                rows.append(
                    x if type(x) is int else constants.setdefault(x.hex(), program.slots + len(constants))
                )
        functions.append(function.text())
    return Table(np.array(rows, np.int32), np.array([float.fromhex(x) for x in constants]), functions)


def _write_loop() -> str:
    function = Function("follow")
    lines = function.lines

    def read(row: str, count: int) -> Iterator[str]:
        for index in range(count):
            yield function.value(
                f"load i32, ptr {function.value(f'getelementptr i32, ptr {row}, i32 {index}')}"
            )

    sources = ", ".join(f"[%next{code}, %run{code}]" for code in range(_END))
    lines += ["br label %header", "header:", f"%header_row = phi ptr [%table, %entry], {sources}"]
    code_read, length = read("%header_row", 2)
    first = function.value(f"getelementptr i32, ptr %header_row, i32 {_WIDTH}")
    stop = function.value(f"getelementptr [{_WIDTH} x i32], ptr {first}, i32 {length}")
    cases = " ".join(f"i32 {code}, label %run{code}" for code in range(_END))
    lines.append(f"switch i32 {code_read}, label %end [{cases}]")
    for code, operation in enumerate(_OPERATIONS):
        lines += [f"run{code}:", f"%row{code} = phi ptr [{first}, %header], [%next{code}, %run{code}]"]
        slot, *operands = read(f"%row{code}", 1 + ARITY[operation])
        function.store(slot, function.operate(operation, [function.load(operand) for operand in operands]))
        lines.append(f"%next{code} = getelementptr i32, ptr %row{code}, i32 {_WIDTH}")
        lines.append(
            f"br i1 {function.value(f'icmp eq ptr %next{code}, {stop}')}, label %header, label %run{code}"
        )
    lines.append("end:")
    return function.text()
