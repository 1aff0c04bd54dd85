"""The derivative of a formula, as a formula."""

from collections.abc import Callable

from hpcmm.network.formula import COMPARISONS, Formula, fold, product, substitute, total

PIECEWISE_CONSTANT = (*COMPARISONS, "floor", "factorial")
SLOPES: dict[str, Formula] = {
    "exp": ("exp", "x"),
    "log": ("/", 1.0, "x"),
    "abs": ("if", ("<", "x", 0.0), -1.0, 1.0),
    "sin": ("cos", "x"),
    "cos": ("*", -1.0, ("sin", "x")),
    "asin": ("^", ("+", 1.0, ("*", -1.0, "x", "x")), -0.5),
    "acos": ("*", -1.0, ("^", ("+", 1.0, ("*", -1.0, "x", "x")), -0.5)),
    "atan": ("/", 1.0, ("+", 1.0, ("*", "x", "x"))),
    "tanh": ("+", 1.0, ("*", -1.0, ("tanh", "x"), ("tanh", "x"))),
    "asinh": ("^", ("+", 1.0, ("*", "x", "x")), -0.5),
}


def rate_of_change(formula: Formula, rate_of: Callable[[str], Formula]) -> Formula:
    """How fast the formula changes between its jumps, given how fast each name does. Exactly 0.0 for a constant."""
    return fold(formula, lambda leaf: rate_of(leaf) if isinstance(leaf, str) else 0.0, _by_chain_rule)


def _by_chain_rule(part: tuple, *rates: Formula) -> Formula:
    operation, *operands = part
    if operation in PIECEWISE_CONSTANT or all(rate == 0.0 for rate in rates):
        return 0.0
    if operation == "if":
        return ("if", operands[0], *rates[1:])
    if operation in ("min", "max"):
        return ("if", ("<", *(operands if operation == "min" else operands[::-1])), *rates)
    terms = ([*_slope(part, index), rate] for index, rate in enumerate(rates) if rate != 0.0)
    return total([product([factor for factor in term if factor != 1.0]) for term in terms])


def _slope(part: tuple, index: int) -> list[Formula]:
    """The factors of the derivative by one operand."""
    operation, *operands = part
    match operation, index:
        case "+", _:
            return []
        case "*", _:
            return operands[:index] + operands[index + 1 :]
        case "/", 0:
            return [("/", 1.0, operands[1])]
        case "/", 1:
            return [-1.0, ("/", part, operands[1])]
        case "^", 0:
            base, power = operands
            return [power, ("^", base, power - 1 if isinstance(power, float) else ("+", power, -1.0))]
        case "^", 1:
            return [("if", ("==", part, 0.0), 0.0, ("*", part, ("log", operands[0])))]
    return [substitute(SLOPES[operation], {"x": operands[0]})]
