"""A row of PEtab's parameter table as a scenario's parameter. Bounds truncate every prior."""

import math
from collections.abc import Callable
from inspect import signature
from typing import Any

from hpcmm.scenario.petab.files import Row

# Each takes PEtab's prior parameters.
_PRIORS: dict[str, Callable[..., dict[str, Any]]] = {
    "uniform": lambda a, b: {"prior": "uniform", "lower": a, "upper": b},
    "log-uniform": lambda a, b: {"prior": "log-uniform", "lower": a, "upper": b},
    "normal": lambda mean, sd: {"prior": "normal", "mean": mean, "sd": sd},
    "log-normal": lambda mean, sd: {"prior": "log-normal", "median": math.exp(mean), "sd_log": sd},
    "laplace": lambda centre, scale: {"prior": "laplace", "location": centre, "scale": scale},
    "log-laplace": lambda centre, scale: {"prior": "log-laplace", "median": math.exp(centre), "scale": scale},
    "cauchy": lambda centre, scale: {"prior": "cauchy", "location": centre, "scale": scale},
    "chisquare": lambda degrees: {"prior": "gamma", "shape": degrees / 2, "scale": 2.0},
    "exponential": lambda scale: {"prior": "exponential", "scale": scale},
    "gamma": lambda shape, scale: {"prior": "gamma", "shape": shape, "scale": scale},
    "rayleigh": lambda scale: {"prior": "rayleigh", "scale": scale},
}
# A scale's unit in natural logarithms, or None if it is linear.
SCALES = {"lin": None, "log": 1.0, "log10": math.log(10)}
_ON_SCALE = {f"parameterScale{name.title()}": name for name in ("uniform", "normal", "laplace")}
_VERSION_1 = {name: _PRIORS[name] for name in _ON_SCALE.values()}
_VERSION_1 |= {"logNormal": _PRIORS["log-normal"], "logLaplace": _PRIORS["log-laplace"]}
_ESTIMATED = {"1": True, "1.0": True, "true": True, "0": False, "0.0": False, "false": False}


def parameter_spec(row: Row, version: int) -> dict[str, Any]:
    """It always has a `value`: an estimated parameter without a nominal one gets the middle of its bounds."""
    if not row.choice("estimate", _ESTIMATED):
        return {"value": row.number("nominalValue")}
    lower, upper = row.number("lowerBound", -math.inf), row.number("upperBound", math.inf)
    unit = row.choice("parameterScale", SCALES, "lin") if version == 1 else None
    try:
        spec = _prior(row, version, unit) or _PRIORS["log-uniform" if unit else "uniform"](lower, upper)
    except OverflowError:
        raise row.error("the prior's parameters are too large. They are logarithms.") from None
    lower, upper = max(lower, spec.get("lower", lower)), min(upper, spec.get("upper", upper))
    middle = math.sqrt(lower * upper) if unit and lower > 0 else (lower + upper) / 2
    value = row.number("nominalValue", middle if math.isfinite(middle) else min(max(1.0, lower), upper))
    return (
        spec
        | {key: bound for key, bound in (("lower", lower), ("upper", upper)) if math.isfinite(bound)}
        | {"value": value}
    )


def _prior(row: Row, version: int, unit: float | None) -> dict[str, Any] | None:
    """None for a prior that is flat on the parameter's scale."""
    if version == 2:
        if not row["priorDistribution"]:
            return None
        family = row.choice("priorDistribution", _PRIORS)
        return family(*row.numbers("priorParameters", len(signature(family).parameters)))
    if not row["objectivePriorParameters"] and row["objectivePriorType"] in ("", "parameterScaleUniform"):
        return None
    family = row.choice("objectivePriorType", _VERSION_1 | _ON_SCALE, "parameterScaleUniform")
    numbers = row.numbers("objectivePriorParameters", 2)
    if not isinstance(family, str):
        return family(*numbers)
    if unit is None:
        return _PRIORS[family](*numbers)
    logarithms = [unit * number for number in numbers]
    return _PRIORS[f"log-{family}"](*(map(math.exp, logarithms) if family == "uniform" else logarithms))
