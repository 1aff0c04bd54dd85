"""Formulas as plain trees: a number, a name, or `(operation, *operands)`.

Sums and products take any number of operands. Truth values are 0 and 1.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any, TypeAlias

import numpy as np

Formula: TypeAlias = float | str | tuple[Any, ...]

TIME = "time"


def _truth(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: test(*operands) * 1.0


_FACTORIALS = np.cumprod([1.0, *range(1, 171)])  # all that a float can hold

COMPARISONS = ("<", "<=", "==")
UNARY = ("exp", "log", "abs", "floor", "sin", "cos", "asin", "acos", "atan", "tanh", "asinh")
OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": lambda *terms: reduce(operator.add, terms),
    "*": lambda *factors: reduce(operator.mul, factors),
    "/": np.divide,
    "^": np.float_power,
    "min": np.minimum,
    "max": np.maximum,
    "<": _truth(np.less),
    "<=": _truth(np.less_equal),
    "==": _truth(np.equal),
    "if": np.where,
    "factorial": lambda n: np.interp(n, range(len(_FACTORIALS)), _FACTORIALS, np.nan, np.inf),  # of a whole number
    **{name: getattr(np, name) for name in UNARY},
}


def negative(formula: Formula) -> Formula:
    return -formula if isinstance(formula, float) else ("*", -1.0, formula)


def difference(first: Formula, second: Formula) -> Formula:
    return ("+", first, negative(second))


def total(terms: list[Formula]) -> Formula:
    """The sum of any number of terms, none included."""
    return ("+", *terms) if len(terms) > 1 else terms[0] if terms else 0.0


def product(factors: list[Formula]) -> Formula:
    """The product of any number of factors, none included."""
    return ("*", *factors) if len(factors) > 1 else factors[0] if factors else 1.0


def walk(formula: Formula) -> Iterator[Formula]:
    """Every part of the formula, outermost first. A part that is shared comes once."""
    pending, seen = [formula], set()
    while pending:
        part = pending.pop()
        if id(part) not in seen:
            seen.add(id(part))
            yield part
            if isinstance(part, tuple):
                pending.extend(part[:0:-1])


def names_in(formula: Formula) -> set[str]:
    return {part for part in walk(formula) if isinstance(part, str)}


def operations_in(formula: Formula) -> set[str]:
    return {part[0] for part in walk(formula) if isinstance(part, tuple)}


def reachable(formula: Formula, definitions: Mapping[str, Formula]) -> set[str]:
    """The formula's names, the names in their definitions, those in theirs, and so on."""
    found: set[str] = set()
    pending = names_in(formula)
    while pending:
        found |= pending
        pending = names_in(("+", *(definitions.get(other, 0.0) for other in pending))) - found
    return found


def fold(formula: Formula, leaf: Callable[[Any], Any], node: Callable[..., Any]) -> Any:
    """Combine from the inside out: `leaf` takes a name or a number, and `node` a part and its operands' results."""
    return _fold(formula, leaf, node, {}) if isinstance(formula, tuple) else leaf(formula)


def _fold(part: tuple, leaf: Callable[[Any], Any], node: Callable[..., Any], done: dict[int, Any]) -> Any:
    if id(part) not in done:
        done[id(part)] = node(
            part, *[_fold(x, leaf, node, done) if isinstance(x, tuple) else leaf(x) for x in part[1:]]
        )
    return done[id(part)]


def rewrite(formula: Formula, rule: Callable[[tuple], Formula]) -> Formula:
    """The formula with `rule` applied to each operation, after its operands."""
    return fold(formula, lambda leaf: leaf, lambda part, *operands: rule((part[0], *operands)))


def substitute(formula: Formula, replacements: Mapping[str, Formula]) -> Formula:
    """The formula with names replaced, all at once."""
    return fold(formula, lambda leaf: replacements.get(leaf, leaf), lambda part, *operands: (part[0], *operands))


def first_defined(formula: Formula, otherwise: Formula) -> Formula:
    """The formula, or `otherwise` where that is NaN."""
    return ("if", ("==", formula, formula), formula, otherwise)


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    """The formula's value, broadcast over arrays in `values`. Undefined results are NaN or infinite."""
    if not isinstance(formula, tuple):
        return values[formula] if isinstance(formula, str) else formula
    with np.errstate(all="ignore"):
        return fold(formula, lambda leaf: values[leaf] if isinstance(leaf, str) else leaf, _operate)


def _operate(part: tuple, *operands: Any) -> Any:
    return OPERATIONS[part[0]](*operands)


def from_json(item: Any) -> Formula:
    """A formula from what `json.loads` makes of one."""
    if isinstance(item, list):
        if item[0] not in OPERATIONS:
            raise ValueError(f"unknown operation {item[0]!r}")
        return (item[0], *map(from_json, item[1:]))
    return item if isinstance(item, str) else float(item)
