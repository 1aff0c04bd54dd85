"""Text to formulas, by precedence climbing. Nothing is ever executed."""

import math
import re
from collections.abc import Callable, Mapping
from functools import reduce
from inspect import signature

from hpcmm.errors import InputError, suggest
from hpcmm.network.formula import UNARY, Formula, difference, negative

MAX_NESTING = 100

_TOKEN = re.compile(
    r"\s*(?:(?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)|(?P<name>[^\W\d]\w*)|`(?P<quoted>[^`]+)`"
    r"|(?P<sign>\*\*|&&|\|\||[<>=!]=|\S))"
)


def _not(value: Formula) -> Formula:
    return ("==", value, 0.0)


def _piecewise(value: Formula, *rest: Formula) -> Formula:
    """value, condition, value, condition, ..., otherwise."""
    if not rest:
        return value
    return ("if", rest[0], value, _piecewise(*rest[1:]) if rest[1:] else math.nan)


def _unary(name: str) -> Callable[[Formula], Formula]:
    return lambda x: (name, x)


def _joined(operation: str, left: Formula, right: Formula) -> Formula:
    """Flat sums and products keep long formulas shallow."""
    return (*left, right) if isinstance(left, tuple) and left[0] == operation else (operation, left, right)


# Each function in terms of the few operations that formulas are made of.
FUNCTIONS: dict[str, Callable[..., Formula]] = {
    **{name: _unary(name) for name in UNARY},
    "ln": _unary("log"),
    "log10": lambda x: ("/", ("log", x), math.log(10)),
    "log2": lambda x: ("/", ("log", x), math.log(2)),
    "sqrt": lambda x: ("^", x, 0.5),
    "pow": lambda x, y: ("^", x, y),
    "tan": lambda x: ("/", ("sin", x), ("cos", x)),
    "sinh": lambda x: ("*", 0.5, difference(("exp", x), ("exp", negative(x)))),
    "cosh": lambda x: ("*", 0.5, ("+", ("exp", x), ("exp", negative(x)))),
    "acosh": lambda x: ("log", ("+", x, ("^", ("+", ("*", x, x), -1.0), 0.5))),
    "atanh": lambda x: ("*", 0.5, ("log", ("/", ("+", 1.0, x), difference(1.0, x)))),
    "ceil": lambda x: negative(("floor", negative(x))),
    "factorial": lambda x: ("factorial", ("floor", x)),
    "sign": lambda x: difference(("<", 0.0, x), ("<", x, 0.0)),
    "mod": lambda x, period: difference(x, ("*", period, ("floor", ("/", x, period)))),
    "min": lambda first, *rest: reduce(lambda x, y: ("min", x, y), rest, first),
    "max": lambda first, *rest: reduce(lambda x, y: ("max", x, y), rest, first),
    "if": lambda condition, yes, no: ("if", condition, yes, no),
    "piecewise": _piecewise,
    "not": _not,
    "and": lambda *tests: _not(FUNCTIONS["max"](0.0, *map(_not, tests))),
    "or": lambda *tests: _not(FUNCTIONS["min"](1.0, *map(_not, tests))),
}


def _reciprocal_functions(name: str, base: str) -> dict[str, Callable[[Formula], Formula]]:
    return {name: lambda x: ("/", 1.0, FUNCTIONS[base](x)), f"a{name}": lambda x: FUNCTIONS[f"a{base}"](("/", 1.0, x))}


for _name, _base in (("sec", "cos"), ("csc", "sin"), ("cot", "tan")):
    FUNCTIONS |= _reciprocal_functions(_name, _base) | _reciprocal_functions(f"{_name}h", f"{_base}h")
    # MathML and PEtab spell the inverses out.
    FUNCTIONS |= {f"arc{f}{h}": FUNCTIONS[f"a{f}{h}"] for f in (_name, _base) for h in ("", "h")}

# Sign to (precedence, builder).
OPERATORS: dict[str, tuple[int, Callable[..., Formula]]] = {
    "||": (1, FUNCTIONS["or"]),
    "&&": (2, FUNCTIONS["and"]),
    "<": (3, lambda x, y: ("<", x, y)),
    "<=": (3, lambda x, y: ("<=", x, y)),
    ">": (3, lambda x, y: ("<", y, x)),
    ">=": (3, lambda x, y: ("<=", y, x)),
    "==": (3, lambda x, y: ("==", x, y)),
    "!=": (3, lambda x, y: _not(("==", x, y))),
    "+": (4, lambda x, y: _joined("+", x, y)),
    "-": (4, lambda x, y: _joined("+", x, negative(y))),
    "*": (5, lambda x, y: _joined("*", x, y)),
    "/": (5, lambda x, y: ("/", x, y)),
    "^": (7, FUNCTIONS["pow"]),
    "**": (7, FUNCTIONS["pow"]),
}
_COMPARISON, _PREFIX, _POWER = 3, 6, 7


def parse(
    text: str | float,
    where: str = "formula",
    functions: Mapping[str, Callable[..., Formula]] = FUNCTIONS,
    operators: Mapping[str, tuple[int, Callable[..., Formula]]] = OPERATORS,
) -> Formula:
    """The formula in `text`. `where` starts any error message. Odd names go in `backticks`.

    A file format with a dialect of its own gives its `functions` and `operators`.
    """
    if not isinstance(text, str):
        return float(text)
    parser = _Parser(text, where, functions, operators)
    formula = parser.expression(0, 0)
    parser.expect("")
    return formula


class _Parser:
    def __init__(self, text: str, where: str, functions: Mapping, operators: Mapping) -> None:
        self.text, self.where, self.functions, self.operators = text, where, functions, operators
        found = [(str(match.lastgroup), match) for match in _TOKEN.finditer(text.rstrip())]
        self.tokens = [("sign", "")] + [(kind, match[kind]) for kind, match in reversed(found)]

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: cannot read the formula '{self.text[:200]}': {problem}")

    def next_sign(self) -> str | None:
        kind, token = self.tokens[-1]
        return token if kind == "sign" else None

    def expect(self, sign: str) -> None:
        if self.next_sign() != sign:
            found, wanted = (f"'{token}'" if token else "the end" for token in (self.tokens[-1][1], sign))
            raise self.error(f"found {found} where an operator or {wanted} should be.")
        self.tokens.pop()

    def expression(self, floor: int, depth: int) -> Formula:
        left, previous = self.operand(depth), 0
        while (sign := self.next_sign() or "") in self.operators and self.operators[sign][0] > floor:
            precedence, build = self.operators[self.tokens.pop()[1]]
            if precedence == previous == _COMPARISON:
                raise self.error("comparisons do not chain. Write a < b && b < c.")
            depth += precedence != previous or sign not in "+-*"
            # Powers group from the right.
            left = build(left, self.expression(precedence - (precedence == _POWER), depth + 1))
            previous = precedence
        return left

    def operand(self, depth: int) -> Formula:
        if depth > MAX_NESTING:
            raise self.error(f"it is nested more than {MAX_NESTING} deep. Name some of its parts.")
        kind, token = self.tokens.pop()
        if kind == "number":
            return float(token)
        if kind == "name" and self.next_sign() == "(":
            return self.call(token, depth)
        if kind != "sign":
            return token
        if token == "(":
            inner = self.expression(0, depth + 1)
            self.expect(")")
            return inner
        if token in ("-", "+", "!"):
            inner = self.expression(_PREFIX, depth + 1)
            return negative(inner) if token == "-" else _not(inner) if token == "!" else inner
        raise self.error(f"found {repr(token) if token else 'the end'} where a number or a name should be.")

    def call(self, name: str, depth: int) -> Formula:
        if name not in self.functions:
            raise self.error(f"there is no function '{name}'. {suggest(name, self.functions)}")
        arguments: list[Formula] = []
        while not arguments or self.next_sign() == ",":
            self.tokens.pop()
            arguments.append(self.expression(0, depth + 1))
        self.expect(")")
        try:
            signature(self.functions[name]).bind(*arguments)
        except TypeError:
            raise self.error(f"'{name}' does not take {len(arguments)} arguments.") from None
        return self.functions[name](*arguments)
