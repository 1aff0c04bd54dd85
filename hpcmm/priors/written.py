"""A prior as a scenario writes it, checked and made."""

import math
from collections.abc import Mapping
from dataclasses import replace

from hpcmm.errors import InputError, suggest
from hpcmm.priors.families import FAMILIES, ways_of, with_arguments
from hpcmm.priors.shapes import LINEAR, LOG, NORMAL, Prior
from hpcmm.scenario.schema import ParameterSpec

_LEAST_MASS = 1e-9
_CENTRES = ("mean", "median", "location")
_SIGNED = ("normal", "uniform", "laplace", "cauchy")  # Their centres and bounds may be below zero.


def make_prior(
    spec: ParameterSpec, nominal: float | None, positive: bool, place: str, parents: Mapping[str, Prior] | None = None
) -> Prior | None:
    """The prior that `spec` gives, if any. A centre that is left out is the nominal value.

    `parents` has the priors of the parameters that its arguments name.
    """
    keys = spec.model_dump(exclude_none=True, exclude={"value", "prior"})
    if spec.prior is None:
        if keys:
            raise InputError(f"{place}: `{next(iter(keys))}` needs a `prior`. {suggest('', FAMILIES)}")
        return None
    family = spec.prior.lower().replace("_", "-").replace(" ", "-")
    if family not in FAMILIES:
        raise InputError(f"{place}: there is no prior '{spec.prior}'. {suggest(family, FAMILIES)}")
    for names in ways_of(family):
        given = {name: nominal for name in names if name in _CENTRES and nominal is not None} | keys
        if given.keys() - {"lower", "upper"} <= set(names) <= given.keys():
            break
    else:
        ways = ", or ".join(" and ".join(names) for names in ways_of(family))
        raise InputError(f"{place}: a {family} prior takes {ways}.")
    ranges = {key: _range(argument, parents or {}) for key, argument in given.items()}
    lowers, uppers = ranges.get("lower", (-math.inf,) * 2), ranges.get("upper", (math.inf,) * 2)
    named = [key for key, argument in given.items() if isinstance(argument, str)]
    if not (lowers[1] <= uppers[0] and lowers[0] < uppers[1]):
        raise InputError(f"{place}: `lower` must be below `upper`{', whatever values they take' * bool(named)}.")
    for key in sorted(set(named) & {*names, "upper"}):
        if ranges[key][0] < 0 and (family not in _SIGNED or key in ("sd", "scale")):
            raise InputError(f"{place}.{key} must be above zero, and '{given[key]}' may not be. Give it `lower = 0`.")
    if positive and family in _SIGNED and lowers[0] < 0:
        if "lower" in named:
            raise InputError(f"{place} cannot be below zero, and '{given['lower']}' can. Give it `lower = 0`.")
        given["lower"], lowers = 0.0, (0.0, 0.0)
    try:
        prior = with_arguments({"prior": family, **given, **dict.fromkeys(named, 1.0)})
    except (ValueError, ZeroDivisionError):
        raise InputError(f"{place}: a {family} prior is for values above zero, so its {names[0]} must be.") from None
    if not math.isfinite(prior.stretch):
        raise InputError(f"{place}: a {family} prior needs finite bounds.")
    shown = (f"{key}={argument if key in named else format(argument, '.6g')}" for key, argument in given.items())
    description = f"{family}({', '.join(shown)})"
    if named:
        scale = LOG if prior.coordinate == LOG else LINEAR
        return Prior(description, scale, NORMAL, lower=lowers[0], upper=uppers[1], given={"prior": family, **given})
    if not (prior.lower < prior.upper and prior.mass > _LEAST_MASS):
        raise InputError(f"{place}: the bounds of {description} leave it next to no probability. Move them.")
    return replace(prior, description=description)


def _range(argument: float | str, parents: Mapping[str, Prior]) -> tuple[float, float]:
    if not isinstance(argument, str):
        return argument, argument
    parent = parents[argument]
    return max(parent.lower, 0 if parent.coordinate == LOG else -math.inf), parent.upper
