"""Formulas that take their limit where floating point gives NaN. They cost several times as much."""

from random import Random

from hpcmm.network.derivative import rate_of_change
from hpcmm.network.formula import Formula, difference, first_defined, fold, product, total
from hpcmm.network.parser import FUNCTIONS

MAY_NEED_LIMITS = {"/", "log"}  # a formula without these operations needs none
_NAN = float("nan")


def with_limits(formula: Formula) -> Formula:
    """The same formula, defined too where it is 0 / 0, infinity / infinity or 0 log(0) and has a limit."""
    return fold(formula, lambda leaf: leaf, _with_limit)


def _with_limit(part: tuple, *operands: Formula) -> Formula:
    plain = (part[0], *operands)
    if part[0] not in ("*", "/"):
        return plain
    above, below = _factors(part)
    limit: Formula = _NAN
    if below:
        limit = first_defined(_without_overflow(part), _by_lhopital(product(above), product(below)))
    if len(rest := [f for f in above if not (isinstance(f, tuple) and f[0] == "log")]) < len(above):
        # A logarithm grows more slowly than any power falls.
        limit = ("if", ("==", ("/", product(rest), product(below)), 0.0), 0.0, limit)
    return plain if limit is _NAN else first_defined(plain, limit)


def _factors(formula: Formula) -> tuple[list[Formula], list[Formula]]:
    """Those above the line, and those below it."""
    if not isinstance(formula, tuple) or formula[0] not in ("*", "/"):
        return [formula], []
    parts = [_factors(operand) for operand in formula[1:]]
    if formula[0] == "/":
        parts[1] = parts[1][::-1]
    return [f for above, _ in parts for f in above], [f for _, below in parts for f in below]


def _by_lhopital(above: Formula, below: Formula) -> Formula:
    """The ratio of the slopes, if both values are 0 and two directions of approach agree on it."""

    def along(direction: int) -> Formula:
        slopes = (rate_of_change(f, lambda name: 1 + Random(f"{direction}{name}").random()) for f in (above, below))
        return ("/", *slopes)

    first, second = along(0), along(1)
    agree = ("<=", ("abs", difference(first, second)), ("*", 1e-9, ("abs", first)))
    return ("if", ("*", ("==", above, 0.0), ("==", below, 0.0), agree), first, _NAN)


def _without_overflow(formula: Formula) -> Formula:
    factor, exponent = fold(formula, lambda leaf: (leaf, 0.0), _scaled)
    return ("*", factor, ("exp", exponent))


def _scaled(part: tuple, *operands: tuple[Formula, Formula]) -> tuple[Formula, Formula]:
    """The part as factor * exp(exponent), with powers and exponentials kept in the exponent."""
    factors, exponents = zip(*operands, strict=True)
    match part:
        case "exp", exponent:
            return 1.0, exponent
        case "^", base, power:
            return 1.0, ("*", power, ("log", base))
        case _ if all(exponent == 0.0 for exponent in exponents):
            return part, 0.0
        case "*", *_:
            return ("*", *factors), ("+", *exponents)
        case "/", *_:
            return ("/", *factors), difference(*exponents)
        case "+", *_:
            largest = FUNCTIONS["max"](*exponents)
            return total([("*", factor, ("exp", difference(own, largest))) for factor, own in operands]), largest
    return part, 0.0
