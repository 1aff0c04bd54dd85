"""Formulas as BNGL and .net files write them."""

import math
from collections.abc import Mapping
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.actions import Unquoted
from hpcmm.network.formula import Formula, evaluate, names_in, substitute, total
from hpcmm.network.parser import FUNCTIONS, parse

_CONSTANTS = {"_pi": math.pi, "_e": math.e}
_FUNCTIONS = {
    **FUNCTIONS,
    "rint": lambda x: ("floor", ("+", x, 0.5)),
    "sum": lambda *terms: total(list(terms)),
    "avg": lambda *terms: ("/", total(list(terms)), float(len(terms))),
}


def parse_bngl(text: str, where: str) -> Formula:
    text = text.replace("()", "").replace("~=", "!=").replace("~", "!")
    return substitute(parse(text, where, _FUNCTIONS), _CONSTANTS)


def parse_argument(argument: Any, where: str) -> Formula:
    """The formula in an argument of an action."""
    if isinstance(argument, Unquoted) and "^" in argument:
        raise InputError(f"{where}: BioNetGen takes the ^ in {argument} for Perl's exclusive or. Write ** for a power.")
    return parse_bngl(str(argument), where)


def number(formula: Formula, values: Mapping[str, float], where: str) -> float:
    """The value of an argument that cannot stay a formula."""
    unknown = sorted(name for name in names_in(formula) if math.isnan(values.get(name, math.nan)))
    if unknown or not math.isfinite(value := float(evaluate(formula, values))):
        raise InputError(f"{where}: {', '.join(unknown) or 'this'} has no fixed value here. Give a number.")
    return value
