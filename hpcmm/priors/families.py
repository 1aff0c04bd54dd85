"""The prior families that a scenario can name, and the keys that each takes."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cache
from inspect import signature
from typing import Any

import numpy as np

from hpcmm.priors.shapes import ASINH, LAPLACE, LINEAR, LOG, LOG_GAMMA, NORMAL, SECANT, UNIFORM, Prior


def _log(argument: Any) -> Any:
    return np.log(argument) if isinstance(argument, np.ndarray) else math.log(argument)


def _gamma(shape: float, scale: float, power: float = 1.0) -> Prior:
    """(x / scale)^power has the standard gamma distribution."""
    return Prior("", LOG, LOG_GAMMA, _log(scale), 1 / power, shape)


def _inverse_gamma_by_moments(mean: float, sd: float) -> Prior:
    shape = (mean / sd) ** 2 + 2
    return _gamma(shape, mean * (shape - 1), -1)


# Each family's ways of being written, as functions whose arguments are the scenario's keys.
FAMILIES: dict[str, list[Callable[..., Prior]]] = {
    "normal": [lambda mean, sd: Prior("", LINEAR, NORMAL, mean, sd)],
    "log-normal": [
        lambda median, sd_log10: Prior("", LOG, NORMAL, _log(median), sd_log10 * math.log(10)),
        lambda median, sd_log: Prior("", LOG, NORMAL, _log(median), sd_log),
    ],
    "uniform": [lambda lower, upper: Prior("", LINEAR, UNIFORM, lower, upper - lower)],
    "log-uniform": [lambda lower, upper: Prior("", LOG, UNIFORM, _log(lower), _log(upper) - _log(lower))],
    "exponential": [lambda scale: _gamma(1, scale)],
    "laplace": [lambda location, scale: Prior("", LINEAR, LAPLACE, location, scale)],
    "log-laplace": [lambda median, scale: Prior("", LOG, LAPLACE, _log(median), scale)],
    "cauchy": [lambda location, scale: Prior("", ASINH, SECANT, location=location, scale=scale)],
    "gamma": [lambda shape, scale: _gamma(shape, scale), lambda mean, sd: _gamma((mean / sd) ** 2, sd**2 / mean)],
    "inverse-gamma": [lambda shape, scale: _gamma(shape, scale, -1), _inverse_gamma_by_moments],
    "rayleigh": [lambda scale: _gamma(1, scale * math.sqrt(2), 2)],
}


@cache
def ways_of(family: str) -> dict[tuple[str, ...], Callable[..., Prior]]:
    return {tuple(signature(way).parameters): way for way in FAMILIES[family]}


def with_arguments(given: Mapping[str, Any]) -> Prior:
    """From a family's name, under "prior", and numbers or arrays for one way of writing it."""
    names, way = next(item for item in ways_of(given["prior"]).items() if set(item[0]) <= given.keys())
    bounds = {"lower": given.get("lower", -math.inf), "upper": given.get("upper", math.inf)}
    return replace(way(*(given[name] for name in names)), **bounds)
