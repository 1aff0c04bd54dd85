"""Formulas to instructions, with exact sparse derivatives by the chain rule."""

from collections.abc import Callable, Mapping
from functools import reduce
from random import Random
from typing import NamedTuple

from hpcmm.network.derivative import PIECEWISE_CONSTANT, SLOPES
from hpcmm.network.formula import Formula, walk
from hpcmm.ode.codegen.program import Operand, Program

_LARGEST_UNROLLED_POWER = 16


class Dual(NamedTuple):
    """A value, and its non-zero derivatives by the name of the variable."""

    value: Operand
    slopes: Mapping[str, Operand]


class Translator:
    """Writes formulas into the program's current routine. `names` gives each name's value and slopes."""

    def __init__(self, program: Program, names: Mapping[str, Dual]) -> None:
        self.program, self.names = program, names
        self._done: dict[int, tuple[Formula, Dual]] = {}

    def __call__(self, formula: Formula) -> Dual:
        if not isinstance(formula, tuple):
            return self.names[formula] if isinstance(formula, str) else Dual(float(formula), {})
        if id(formula) not in self._done:
            self._done[id(formula)] = formula, self._translate(formula)
        return self._done[id(formula)][1]

    def _translate(self, formula: tuple) -> Dual:
        operation, operands = formula[0], [self(operand) for operand in formula[1:]]
        compute = self.program.compute
        if operation in ("+", "*"):
            # Parameters first, so that their part is worked out once for each cell.
            operands.sort(key=lambda operand: not self.program.is_steady(operand.value))
            return self._sum(operands) if operation == "+" else reduce(self._times, operands)
        if operation == "/":
            return self._quotient(*operands)
        if operation == "^":
            return self._power(operands[0], operands[1], _is_amount(formula[1]))
        if operation == "if":
            return self._choice(operands[0].value, operands[1], operands[2])
        if operation in ("min", "max"):
            first, second = operands if operation == "min" else operands[::-1]
            return self._choice(compute("<", first.value, second.value), *operands)
        if operation == "factorial":
            return Dual(compute("tgamma", self.program.add(operands[0].value, 1.0)), {})
        value = compute(operation, *(operand.value for operand in operands))
        if operation in PIECEWISE_CONSTANT:
            return Dual(value, {})
        (x,) = operands
        slope = Translator(self.program, {"x": Dual(x.value, {})})
        return self._chain(value, (x, lambda: slope(SLOPES[operation]).value))

    def _chain(self, value: Operand, *links: tuple[Dual, Callable[[], Operand]]) -> Dual:
        """Each link is an operand, and the value's derivative by it, worked out only if needed."""
        slopes: dict[str, Operand] = {}
        for operand, derivative in links:
            factor = derivative() if operand.slopes else 0.0
            for name, slope in operand.slopes.items():
                slopes[name] = self.program.fma(slope, factor, slopes.get(name, 0.0))
        return Dual(value, slopes)

    def _sum(self, terms: list[Dual]) -> Dual:
        value = self.program.dot((term.value, 1.0) for term in terms)
        return self._chain(value, *((term, lambda: 1.0) for term in terms))

    def _times(self, x: Dual, y: Dual) -> Dual:
        return self._chain(self.program.multiply(x.value, y.value), (x, lambda: y.value), (y, lambda: x.value))

    def _quotient(self, x: Dual, y: Dual) -> Dual:
        program = self.program
        if program.is_steady(y.value) and not program.is_steady(x.value):
            return self._times(x, Dual(program.compute("/", 1.0, y.value), {}))
        value = program.compute("/", x.value, y.value)
        return self._chain(
            value,
            (x, lambda: program.compute("/", 1.0, y.value)),
            (y, lambda: program.compute("/", program.multiply(value, -1.0), y.value)),
        )

    def _choice(self, condition: Operand, yes: Dual, no: Dual) -> Dual:
        compute = self.program.compute
        slopes = {
            name: compute("if", condition, yes.slopes.get(name, 0.0), no.slopes.get(name, 0.0))
            for name in {**yes.slopes, **no.slopes}
        }
        return Dual(compute("if", condition, yes.value, no.value), slopes)

    def _power(self, base: Dual, exponent: Dual, is_amount: bool) -> Dual:
        program, compute, p = self.program, self.program.compute, exponent.value
        if isinstance(p, float) and p.is_integer() and abs(p) <= _LARGEST_UNROLLED_POWER:
            product = reduce(self._times, [base] * int(abs(p)), Dual(1.0, {}))
            return product if p >= 0 else self._quotient(Dual(1.0, {}), product)
        x = base.value
        if is_amount and not program.is_steady(x):
            # An amount can round to just below zero, where a fractional power is undefined.
            x = compute("if", compute("==", p, compute("floor", p)), x, compute("max", 0.0, x))
        # Once for each cell, the C library's exact power costs nothing.
        value = compute("^" if program.is_steady(x) and program.is_steady(p) else "power", x, p)

        def away_from_zero(slope: Operand, at_zero: Operand = 0.0) -> Operand:
            # A root's infinite slope at zero would freeze the species there.
            return compute("if", compute("==", x, 0.0), at_zero, slope)

        def by_base() -> Operand:
            return away_from_zero(compute("/", program.multiply(p, value), x), compute("==", p, 1.0))

        def by_exponent() -> Operand:
            return away_from_zero(program.multiply(value, compute("log", x)))

        return self._chain(value, (base, by_base), (exponent, by_exponent))


class RoundingTranslator(Translator):
    """Follows rounding errors through a formula, as its slope by `ROUNDING`, in units of the machine's precision.

    Only sums make an error large for their result. Each term gets an error of its own, so that none cancel by rule.
    """

    ROUNDING = "rounding"

    def __init__(self, program: Program, names: Mapping[str, Dual]) -> None:
        super().__init__(program, names)
        self._random = Random(0)

    def rounded(self, term: Dual) -> Dual:
        share = self._random.choice((-1, 1)) * self._random.uniform(0.5, 1.5)
        if self.program.is_steady(term.value):
            return term
        return Dual(term.value, {self.ROUNDING: self.program.fma(term.value, share, self.error(term))})

    def error(self, term: Dual) -> Operand:
        return term.slopes.get(self.ROUNDING, 0.0)

    def _sum(self, terms: list[Dual]) -> Dual:
        return super()._sum([self.rounded(term) for term in terms])


def _is_amount(formula: Formula) -> bool:
    """Whether the formula can be negative only if a name in it is."""
    return all(
        part[0] in ("+", "*", "/", "^") if isinstance(part, tuple) else isinstance(part, str) or part >= 0
        for part in walk(formula)
    )
