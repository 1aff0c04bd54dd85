"""Which amounts can never be negative: those that no reaction lowers once they are zero."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import reduce
from typing import TypeAlias

from hpcmm.network.formula import Formula, fold, names_in

# What a value can be, as flags.
_ZERO, _POSITIVE, _NEGATIVE, _EITHER = range(4)
_ENDLESS = _POSITIVE | 4  # a positive number over zero

Reactions: TypeAlias = Iterable[tuple[Formula, Mapping[str, float]]]


def kept_positive(species: Collection[str], reactions: Reactions, positive: Collection[str]) -> set[str]:
    """The species that no reaction lowers at zero, while none of the names in `positive` is negative."""
    kept = set(species)
    for rate, changes in reactions:
        for name in kept & changes.keys():
            if _times(_sign(rate, positive, name), _sign(changes[name])) & _NEGATIVE:
                kept.remove(name)
    return kept


def never_negative(species: Collection[str], reactions: Reactions, constants: Collection[str]) -> set[str]:
    """The most of these species that keep each other from falling below zero, while `constants` are not below it."""
    reactions, users = list(reactions), defaultdict(list)
    for reaction in reactions:
        for name in names_in(reaction[0]):
            users[name].append(reaction)
    kept = set(species)
    while lost := kept - kept_positive(kept, reactions, {*kept, *constants}):
        kept -= lost
        reactions = [reaction for name in lost for reaction in users[name]]
    return kept


def _sign(formula: Formula, positive: Collection[str] = (), zero: str = "") -> int:
    def of_leaf(leaf: str | float) -> int:
        if isinstance(leaf, str):
            return _ZERO if leaf == zero else _POSITIVE if leaf in positive else _EITHER
        return _POSITIVE * (leaf > 0) + _NEGATIVE * (leaf < 0)

    def of_part(part: tuple, *signs: int) -> int:
        if part[0] not in ("+", "/", "^"):
            signs = tuple(sign & _EITHER for sign in signs)
        first, last = signs[0], signs[-1]
        match part[0]:
            case "+":
                return (
                    _EITHER
                    if any(sign & _NEGATIVE for sign in signs) and _ENDLESS in signs
                    else reduce(int.__or__, signs)
                )
            case "*":
                return reduce(_times, signs)
            case "/":
                if (first, last) == (_POSITIVE, _ZERO):
                    return _ENDLESS
                return _ZERO if last == _ENDLESS != first else _times(first, last & _EITHER or _POSITIVE)
            case "^" if first in (_ZERO, _ENDLESS) and last == _POSITIVE:
                return first
            case "^":
                is_even = isinstance(part[2], float) and part[2] % 2 == 0
                return _EITHER if first & _NEGATIVE and not is_even else _POSITIVE
            case "min":
                return (first & last & _POSITIVE) | ((first | last) & _NEGATIVE)
            case "max":
                return ((first | last) & _POSITIVE) | (first & last & _NEGATIVE)
            case "<" | "<=":
                # `0 <= S` holds at zero, but not just below it, which is what counts.
                is_strict = part[0] == "<" or part[2] == zero
                return _ZERO if is_strict and not (first & _NEGATIVE or last & _POSITIVE) else _POSITIVE
            case "==":  # how `and` and `or` negate
                return _ZERO if _is_true(part[1]) and last == _ZERO else _POSITIVE
            case "if":
                return last if first == _ZERO else signs[1] if _is_true(part[1]) else signs[1] | last
            case "abs":
                return first and _POSITIVE
            case "exp" | "factorial":
                return _POSITIVE
            case "tanh" | "atan" | "asinh" | "asin" | "floor":
                return first
        return _EITHER

    def _is_true(test: Formula) -> bool:
        match test:
            case "==", inner, 0.0:
                return _sign(inner, positive, zero) == _ZERO
            case "<=", low, high:
                return _sign(("<", high, low), positive, zero) == _ZERO
            case "max", *tests:
                return any(map(_is_true, tests))
        return False

    return fold(formula, of_leaf, of_part)


def _times(first: int, second: int) -> int:
    turned = (second & _POSITIVE and _NEGATIVE) | (second & _NEGATIVE and _POSITIVE)
    return (first & _POSITIVE and second) | (first & _NEGATIVE and turned)
