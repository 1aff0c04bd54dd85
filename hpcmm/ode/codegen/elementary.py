"""exp, log and powers on whole vectors. LLVM would call the C library for each lane, at several times the cost.

exp and log are within two units of the last place. A power is exp(p log x), so it loses |p log x| more.
"""

import math
from collections.abc import Iterator

from hpcmm.ode.codegen.llvm_ir import VECTOR, Function, constant
from hpcmm.ode.layout import LANES

_INTEGERS = f"<{LANES} x i64>"
_WHOLE = 1.5 * 2.0**52  # To add this rounds to a whole number, which the last bits then hold.
_LOG2_HIGH = float.fromhex("0x1.62e42fep-1")  # short enough that its multiples are exact
_LOG2_LOW = float.fromhex("0x1.f473de6af278fp-30")
_ROOT_HALF, _ONE, _FRACTION = 0x3FE6A09E667F3BCD, 0x3FF << 52, (1 << 52) - 1


def write_elementary() -> Iterator[str]:
    for name, write, arguments in (("exp", _exp, ["%x"]), ("log", _log, ["%x"]), ("power", _power, ["%x", "%p"])):
        f = _Writer(name)
        f.lines[0] = f"define {VECTOR} @lanes.{name}({', '.join(f'{VECTOR} {a}' for a in arguments)}) nounwind {{"
        result = write(f)
        yield "\n".join([*f.lines, f"ret {VECTOR} {result}", "}"])


class _Writer(Function):
    def __call__(self, operation: str, *operands: str | float) -> str:
        operands += {"+": (), "*": (-0.0,)}.get(operation, ())
        operands = (operands[0], 1.0, operands[1]) if operation == "+" else operands
        texts = [x if isinstance(x, str) else constant(x) for x in operands]
        return self.operate("fma" if operation in ("+", "*") else operation, texts)

    def on_bits(self, x: str, *steps: tuple[str, int]) -> str:
        bits = self.value(f"bitcast {VECTOR} {x} to {_INTEGERS}")
        for operation, operand in steps:
            bits = self.value(f"{operation} {_INTEGERS} {bits}, splat (i64 {operand})")
        return self.value(f"bitcast {_INTEGERS} {bits} to {VECTOR}")

    def polynomial(self, x: str, coefficients: list[float]) -> str:
        """By Estrin's scheme, whose products need not wait for each other."""
        terms: list[str | float] = list(coefficients)
        while len(terms) > 1:
            pairs = [terms[i : i + 2] for i in range(0, len(terms), 2)]
            terms = [self("fma", pair[1], x, pair[0]) if len(pair) > 1 else pair[0] for pair in pairs]
            x = self("*", x, x)
        return str(terms[0])


def _exp(f: _Writer) -> str:
    x = f("min", 710.0, f("max", -746.0, "%x"))
    k = f("+", f("fma", x, 1 / math.log(2), _WHOLE), -_WHOLE)
    r = f("fma", k, -_LOG2_LOW, f("fma", k, -_LOG2_HIGH, x))
    result = f("fma", f.polynomial(r, [1 / math.factorial(n) for n in range(1, 14)]), r, 1.0)
    half = f("+", f("fma", k, 0.5, _WHOLE), -_WHOLE)
    for exponent in (half, f("fma", half, -1.0, k)):  # in two halves, neither of which overflows
        result = f("*", result, f.on_bits(f("+", exponent, _WHOLE + 1023), ("shl", 52)))
    return result


def _log(f: _Writer) -> str:
    is_tiny = f("<", "%x", 2.0**-1022)
    x = f.on_bits(f("*", "%x", f("if", is_tiny, 2.0**54, 1.0)), ("add", _ONE - _ROOT_HALF))
    # x = 2^k m, with m from sqrt(1/2) to sqrt(2); and log m = 2 atanh s.
    k = f("+", f.on_bits(x, ("lshr", 52), ("or", 0x433 << 52)), f("fma", is_tiny, -54.0, -(2.0**52) - 1023))
    m = f.on_bits(x, ("and", _FRACTION), ("add", _ROOT_HALF))
    s = f("/", f("+", m, -1.0), f("+", m, 1.0))
    series = f.polynomial(f("*", s, s), [2 / (2 * n + 1) for n in range(11)])
    result = f("fma", k, _LOG2_HIGH, f("fma", s, series, f("*", k, _LOG2_LOW)))
    result = f("if", f("<", "%x", math.inf), result, "%x")
    return f("if", f("<=", "%x", 0.0), f("if", "%x", math.nan, -math.inf), result)


def _power(f: _Writer) -> str:
    log = f("log", f("abs", "%x"))
    size = f("if", "%p", f("if", log, f("exp", f("*", "%p", log)), 1.0), 1.0)
    rest = f("fma", f("floor", f("*", "%p", 0.5)), -2.0, "%p")
    sign = f("if", rest, f("if", f("==", rest, 1.0), -1.0, math.nan), 1.0)
    return f("if", f("<", "%x", 0.0), f("*", size, sign), size)
