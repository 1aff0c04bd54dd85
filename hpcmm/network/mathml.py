"""libSBML's syntax trees as formulas."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

import libsbml

from hpcmm.errors import InputError
from hpcmm.network.derivative import rate_of_change
from hpcmm.network.formula import TIME, Formula, difference, negative, product, total
from hpcmm.network.parser import FUNCTIONS, OPERATORS

MAX_TERMS = 2_000_000


def _truncated(x: Formula, y: Formula) -> Formula:
    ratio = ("/", x, y)
    return ("*", FUNCTIONS["sign"](ratio), ("floor", ("abs", ratio)))


def _chain(sign: str) -> Callable[..., Formula]:
    def compare(*operands: Formula) -> Formula:
        tests = [OPERATORS[sign][1](*pair) for pair in pairwise(operands)]
        return tests[0] if len(tests) == 1 else FUNCTIONS["and"](*tests)

    return compare


def _differ(x: Formula, y: Formula) -> Formula:
    return OPERATORS["!="][1](FUNCTIONS["not"](x), FUNCTIONS["not"](y))


_SIGNS = {"eq": "==", "neq": "!=", "lt": "<", "leq": "<=", "gt": ">", "geq": ">="}
_SPECIAL: dict[str, Any] = {
    "plus": lambda *terms: total(list(terms)),
    "times": lambda *factors: product(list(factors)),
    "minus": lambda x, *y: difference(x, *y) if y else negative(x),
    "divide": lambda x, y: ("/", x, y),
    "power": FUNCTIONS["pow"],
    "ceiling": FUNCTIONS["ceil"],
    "root": lambda degree, x: ("^", x, 1 / degree if isinstance(degree, float) else ("/", 1.0, degree)),
    "log": lambda base, x: ("/", ("log", x), ("log", base)),
    "quotient": _truncated,
    "rem": lambda x, y: difference(x, ("*", y, _truncated(x, y))),
    "xor": lambda *tests: reduce(_differ, (0.0, *tests)),
    "implies": lambda x, y: FUNCTIONS["or"](FUNCTIONS["not"](x), y),
}
_BY_NAME = FUNCTIONS | _SPECIAL | {name: _chain(sign) for name, sign in _SIGNS.items()}
_CONSTANTS: dict[int, Formula] = {
    libsbml.AST_NAME_TIME: TIME,
    libsbml.AST_NAME_AVOGADRO: 6.02214179e23,
    libsbml.AST_CONSTANT_E: math.e,
    libsbml.AST_CONSTANT_PI: math.pi,
    libsbml.AST_CONSTANT_TRUE: 1.0,
    libsbml.AST_CONSTANT_FALSE: 0.0,
}
_SYMBOLS = {libsbml.AST_FUNCTION_DELAY: "delay", libsbml.AST_FUNCTION_RATE_OF: "rateOf"}


def rate_name(name: str) -> str:
    return f"rateOf({name})"


class MathReader:
    """Translates a model's mathematics, with calls of its function definitions written out.

    Attributes:
        differentiated: the names whose `rate_name` the formulas use.
    """

    def __init__(self, model: Any, name: str) -> None:
        self._functions = {item.getId(): item for item in model.getListOfFunctionDefinitions()}
        self._name, self._terms = name, 0
        self.differentiated: list[str] = []

    def read(self, node: Any, what: str, local: Mapping[str, Formula] | None = None) -> Formula:
        """`what` names the node's owner in messages; `local` gives names that hide the model's."""
        where = f"{self._name}, {what}"
        if node is None:
            raise InputError(f"{where} has no formula. Give it one.")
        try:
            return self._convert(node, where, local or {})
        except RecursionError:
            raise InputError(f"{where}: the formula calls itself or is nested too deep. Simplify it.") from None

    def rate_of(self, name: str) -> Formula:
        if name not in (TIME, *self.differentiated):
            self.differentiated.append(name)
        return 1.0 if name == TIME else rate_name(name)

    def _convert(self, node: Any, where: str, local: Mapping[str, Formula]) -> Formula:
        self._terms += 1
        if self._terms > MAX_TERMS:
            raise InputError(f"{where}: the model's formulas pass the limit of {MAX_TERMS:,} terms. Reduce it.")
        kind = node.getType()
        if kind in _CONSTANTS:
            return _CONSTANTS[kind]
        if kind == libsbml.AST_NAME:
            return local.get(node.getName(), node.getName())
        if node.isNumber():
            return float(node.getValue())
        operands = [self._convert(child, where, local) for child in _operands_of(node)]
        name = _SYMBOLS.get(kind) or (node.getOperatorName() if node.isOperator() else node.getName())
        try:
            if kind == libsbml.AST_FUNCTION and (function := self._functions.get(name)) and function.getBody():
                names = [function.getArgument(i).getName() for i in range(function.getNumArguments())]
                return self._convert(function.getBody(), where, dict(zip(names, operands, strict=True)))
            if kind == libsbml.AST_FUNCTION_RATE_OF:
                (operand,) = operands
                return rate_of_change(operand, self.rate_of)
            if kind != libsbml.AST_FUNCTION and name in _BY_NAME:
                return _BY_NAME[name](*operands)
        except InputError:
            raise
        except (TypeError, ValueError):
            raise InputError(f"{where}: '{name}' does not take {len(operands)} arguments. Correct it.") from None
        raise InputError(f"{where}: the function '{name}' is not supported. Write the model without it.")


def _operands_of(node: Any) -> list[Any]:
    """A node's children. libSBML nests long sums, products and conjunctions in pairs; here they are flat."""
    flat = node.getType() in (libsbml.AST_PLUS, libsbml.AST_TIMES, libsbml.AST_LOGICAL_AND)
    found, pending = [], [node]
    while pending:
        part = pending.pop()
        if part is node or (flat and part.getType() == node.getType()):
            pending += [part.getChild(index) for index in reversed(range(part.getNumChildren()))]
        else:
            found.append(part)
    return found
