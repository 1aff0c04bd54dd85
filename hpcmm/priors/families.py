"""The prior families that a scenario can name, and the keys that each takes."""

import math
from collections.abc import Callable
from dataclasses import replace
from inspect import signature

from hpcmm.errors import InputError, suggest
from hpcmm.priors.densities import ASINH, LAPLACE, LINEAR, LOG, LOG_GAMMA, NORMAL, SECANT, UNIFORM, Prior, Priors
from hpcmm.scenario.schema import ParameterSpec

_LEAST_MASS = 1e-9
_CENTRES = ("mean", "median", "location")


def _gamma(shape: float, scale: float, power: float = 1.0) -> Prior:
    """(x / scale)^power has the standard gamma distribution."""
    return Prior("", LOG, LOG_GAMMA, math.log(scale), 1 / power, shape)


def _inverse_gamma_by_moments(mean: float, sd: float) -> Prior:
    shape = (mean / sd) ** 2 + 2
    return _gamma(shape, mean * (shape - 1), -1)


# Each family's ways of being written, as functions whose arguments are the scenario's keys.
FAMILIES: dict[str, list[Callable[..., Prior]]] = {
    "normal": [lambda mean, sd: Prior("", LINEAR, NORMAL, mean, sd)],
    "log-normal": [
        lambda median, sd_log10: Prior("", LOG, NORMAL, math.log(median), sd_log10 * math.log(10)),
        lambda median, sd_log: Prior("", LOG, NORMAL, math.log(median), sd_log),
    ],
    "uniform": [lambda lower, upper: Prior("", LINEAR, UNIFORM, lower, upper - lower)],
    "log-uniform": [lambda lower, upper: Prior("", LOG, UNIFORM, math.log(lower), math.log(upper) - math.log(lower))],
    "exponential": [lambda scale: _gamma(1, scale)],
    "laplace": [lambda location, scale: Prior("", LINEAR, LAPLACE, location, scale)],
    "log-laplace": [lambda median, scale: Prior("", LOG, LAPLACE, math.log(median), scale)],
    "cauchy": [lambda location, scale: Prior("", ASINH, SECANT, location=location, scale=scale)],
    "gamma": [lambda shape, scale: _gamma(shape, scale), lambda mean, sd: _gamma((mean / sd) ** 2, sd**2 / mean)],
    "inverse-gamma": [lambda shape, scale: _gamma(shape, scale, -1), _inverse_gamma_by_moments],
    "rayleigh": [lambda scale: _gamma(1, scale * math.sqrt(2), 2)],
}


def make_prior(spec: ParameterSpec, nominal: float | None, positive: bool, place: str) -> Prior | None:
    """The prior that `spec` gives, if any. A centre that is left out is the nominal value."""
    keys = spec.model_dump(exclude_none=True, exclude={"value", "prior"})
    if spec.prior is None:
        if keys:
            raise InputError(f"{place}: `{next(iter(keys))}` needs a `prior`. {suggest('', FAMILIES)}")
        return None
    family = spec.prior.lower().replace("_", "-").replace(" ", "-")
    if family not in FAMILIES:
        raise InputError(f"{place}: there is no prior '{spec.prior}'. {suggest(family, FAMILIES)}")
    lower, upper = keys.get("lower", -math.inf), keys.get("upper", math.inf)
    if not lower < upper:
        raise InputError(f"{place}: `lower` must be below `upper`.")
    ways = {tuple(signature(way).parameters): way for way in FAMILIES[family]}
    for names in ways:
        given = {name: nominal for name in names if name in _CENTRES and nominal is not None} | keys
        if given.keys() - {"lower", "upper"} <= set(names) <= given.keys():
            break
    else:
        raise InputError(f"{place}: a {family} prior takes {', or '.join(' and '.join(names) for names in ways)}.")
    try:
        prior = ways[names](*(given[name] for name in names))
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{place}: a {family} prior is for values above zero, so its {names[0]} must be.") from None
    if not math.isfinite(prior.stretch):
        raise InputError(f"{place}: a {family} prior needs finite bounds.")
    if positive and prior.coordinate != LOG and lower < 0:
        lower = given["lower"] = 0.0
    description = f"{family}({', '.join(f'{name}={number:.6g}' for name, number in given.items())})"
    prior = replace(prior, description=description, lower=lower, upper=upper)
    if not (lower < upper and Priors({place: prior}).mass[0] > _LEAST_MASS):
        raise InputError(f"{place}: the bounds of {description} leave it next to no probability. Move them.")
    return prior
