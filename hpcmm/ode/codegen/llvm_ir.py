"""The LLVM text of each operation on a vector of lanes."""

import struct
from collections.abc import Sequence

from hpcmm.ode.layout import LANES

VECTOR = f"<{LANES} x double>"

_INTRINSICS = {
    "fma": ("fmuladd", 3),
    "^": ("pow", 2),
    "abs": ("fabs", 1),
    **{name: (name, 1) for name in ("sqrt", "floor", "sin", "cos")},
}
_ELEMENTARY = {"exp": 1, "log": 1, "power": 2}
_LIBM = ("asin", "acos", "atan", "tanh", "asinh", "tgamma")
_PREDICATES = {"<": "olt", "<=": "ole", "==": "oeq", "min": "olt", "max": "ogt"}

ARITY = {
    **{name: arity for name, (_, arity) in _INTRINSICS.items()},
    **_ELEMENTARY,
    **dict.fromkeys(_LIBM, 1),
    **dict.fromkeys((*_PREDICATES, "/"), 2),
    "if": 3,
}
DECLARATIONS = [
    *(f"declare {VECTOR} @llvm.{f}.v{LANES}f64({', '.join([VECTOR] * n)})" for f, n in _INTRINSICS.values()),
    *(f"declare double @{name}(double)" for name in _LIBM),
]


def constant(value: float) -> str:
    return f"splat (double 0x{struct.pack('>d', value).hex().upper()})"


_ONE, _MINUS_ONE, _NOTHING = map(constant, (1.0, -1.0, -0.0))


class Function:
    """The body of `void name(double *work, int *table)`, a line at a time."""

    def __init__(self, name: str) -> None:
        self.lines = [f"define void @{name}(ptr noalias %work, ptr noalias %table) noinline nounwind {{", "entry:"]

    def value(self, text: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        return name

    def load(self, slot: int | str) -> str:
        return self.value(f"load {VECTOR}, ptr {self._address(slot)}")

    def store(self, slot: int | str, value: str) -> None:
        self.lines.append(f"store {VECTOR} {value}, ptr {self._address(slot)}")

    def _address(self, slot: int | str) -> str:
        return self.value(f"getelementptr inbounds {VECTOR}, ptr %work, i32 {slot}")

    def operate(self, operation: str, operands: Sequence[str]) -> str:
        """`min` and `max` give their second operand if either is NaN, as one x86 instruction does."""
        if operation == "fma" and (simpler := self._without_fusing(*operands)):
            return simpler
        arguments = ", ".join(f"{VECTOR} {operand}" for operand in operands)
        if operation in _ELEMENTARY:
            return self.value(f"call {VECTOR} @lanes.{operation}({arguments})")
        if operation in _INTRINSICS:
            return self.value(f"call {VECTOR} @llvm.{_INTRINSICS[operation][0]}.v{LANES}f64({arguments})")
        if operation == "/":
            return self.value(f"fdiv {VECTOR} {operands[0]}, {operands[1]}")
        if operation in _LIBM:
            result = "poison"
            for lane in range(LANES):
                argument = self.value(f"extractelement {VECTOR} {operands[0]}, i32 {lane}")
                scalar = self.value(f"call double @{operation}(double {argument})")
                result = self.value(f"insertelement {VECTOR} {result}, double {scalar}, i32 {lane}")
            return result
        if operation == "if":
            test, yes, no = f"une {VECTOR} {operands[0]}, zeroinitializer", operands[1], operands[2]
        else:
            test = f"{_PREDICATES[operation]} {VECTOR} {operands[0]}, {operands[1]}"
            yes, no = operands if operation in ("min", "max") else (constant(1.0), constant(0.0))
        return self.value(f"select <{LANES} x i1> {self.value(f'fcmp {test}')}, {VECTOR} {yes}, {VECTOR} {no}")

    def _without_fusing(self, a: str, b: str, c: str) -> str | None:
        """a * b + c as a copy, a product or a sum, where that gives the same bits; sums have their own ports."""
        if a in (_ONE, _MINUS_ONE):
            a, b = b, a
        if c == _NOTHING:
            return a if b == _ONE else self.value(f"fmul {VECTOR} {a}, {b}")
        if b in (_ONE, _MINUS_ONE):
            return self.value(f"{'fadd' if b == _ONE else 'fsub'} {VECTOR} {c}, {a}")
        return None

    def text(self) -> str:
        return "\n".join([*self.lines, "ret void", "}"])
