"""SymPy expressions, which PySB hands over, as formulas."""

from typing import Any

import sympy

from hpcmm.errors import InputError
from hpcmm.network.formula import Formula, product, total
from hpcmm.network.parser import FUNCTIONS, OPERATORS

_SPELLINGS = {"Abs": "abs", "ceiling": "ceil"}


def from_sympy(expression: Any, where: str) -> Formula:
    """The formula of an expression. A call of one of PySB's local functions becomes a name, as BNGL writes it."""

    def convert(part: Any) -> Formula:
        if part.is_Symbol:
            return str(part.name)
        if part is sympy.true or part is sympy.false:
            return float(bool(part))
        if part.is_Number or part.is_NumberSymbol:
            return float(part)
        if isinstance(part, sympy.core.function.AppliedUndef):
            return f"{part.func.__name__}({','.join(str(convert(tag)) for tag in part.args)})"
        if part.is_Piecewise:
            pieces = [convert(item) for piece in part.args for item in piece]
            return FUNCTIONS["piecewise"](*(pieces[:-1] if pieces[-1] == 1.0 else pieces))
        if part.is_Mul:
            below = [f for f in part.args if f.is_Pow and f.exp == -1]
            above = product([convert(f) for f in part.args if f not in below])
            return ("/", above, product([convert(f.base) for f in below])) if below else above
        operands = [convert(operand) for operand in part.args]
        kind = type(part).__name__
        if part.is_Add:
            return total(operands)
        if part.is_Relational:
            return OPERATORS[part.rel_op][1](*operands)
        if kind == "ITE":
            return ("if", *operands)
        if kind == "Heaviside":
            x, at_zero = [*operands, 0.5][:2]
            return ("if", ("<", x, 0.0), 0.0, ("if", ("<", 0.0, x), 1.0, at_zero))
        if kind == "log" and len(operands) == 2:
            return ("/", ("log", operands[0]), ("log", operands[1]))
        if (name := _SPELLINGS.get(kind, kind.lower())) in FUNCTIONS:
            return FUNCTIONS[name](*operands)
        raise InputError(f"{where}: the function '{kind}' is not supported. Write it with elementary functions.")

    return convert(sympy.sympify(expression, strict=True))
