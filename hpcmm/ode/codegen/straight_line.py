"""A program as straight-line vector code: the fastest form, for networks of up to about a hundred species."""

from collections.abc import Iterator
from itertools import groupby

from hpcmm.ode.codegen.llvm_ir import Function, constant
from hpcmm.ode.codegen.program import Instruction, Program

# LLVM's time for one block grows faster than its length.
_BLOCK_LENGTH = 400


def write_straight_line(program: Program) -> Iterator[str]:
    for name, routine in program.routines.items():
        function = Function(name)
        for is_call, stretch in groupby(routine, key=lambda instruction: instruction[0] == "call"):
            if is_call:
                function.lines += [f"call void @{callee}(ptr %work, ptr %table)" for _, callee in stretch]
            else:
                _write_stretch(function, list(stretch), program.temporaries)
        yield function.text()


def _write_stretch(function: Function, stretch: list[Instruction], temporaries: set[int]) -> None:
    """Values stay in registers; a variable goes to memory once, when it is last written."""
    last_write = {instruction[1]: index for index, instruction in enumerate(stretch)}
    held: dict[int, str] = {}
    for index, (operation, slot, *operands) in enumerate(stretch):
        if index % _BLOCK_LENGTH == _BLOCK_LENGTH - 1:
            block = f"block{len(function.lines)}"
            function.lines += [f"br label %{block}", f"{block}:"]
        values = [constant(x) if isinstance(x, float) else held.get(x) or function.load(x) for x in operands]
        held[slot] = function.operate(operation, values)
        if slot not in temporaries and last_write[slot] == index:
            function.store(slot, held[slot])
