"""One parameter's prior, in the coordinate that the sampler moves in.

A coordinate u is the value x itself, log x, or for a Cauchy prior asinh((x - location) / scale). Each prior is
then one of five standard shapes in z = (u - shift) / stretch, so densities include the Jacobian by
construction. A point beyond a bound has no density and is rejected.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy import special

LINEAR, LOG, ASINH = range(3)
NORMAL, UNIFORM, LAPLACE, LOG_GAMMA, SECANT = range(5)

_LARGEST_LOG = 700.0
# Each shape's distribution function and its inverse, of z and the gamma shape.
SHAPES: dict[int, tuple[Callable, Callable]] = {
    NORMAL: (lambda z, _: special.ndtr(z), lambda q, _: special.ndtri(q)),
    UNIFORM: (lambda z, _: np.clip(z, 0, 1), lambda q, _: q),
    LAPLACE: (
        lambda z, _: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
        lambda q, _: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)),
    ),
    LOG_GAMMA: (lambda z, a: special.gammainc(a, np.exp(z)), lambda q, a: np.log(special.gammaincinv(a, q))),
    SECANT: (lambda z, _: np.arctan(np.exp(z)) * 2 / np.pi, lambda q, _: np.log(np.tan(q * np.pi / 2))),
}


@register_jitable
def log_shape(form: int, z: Any, shape: Any) -> Any:
    """Up to a constant. It takes numbers in a kernel, and arrays outside."""
    if form == NORMAL:
        return -(z * z / 2)
    if form == LAPLACE:
        return -np.abs(z)
    if form == LOG_GAMMA:
        return shape * z - np.exp(z)
    return -np.log(np.cosh(z)) if form == SECANT else 0 * z


@dataclass(frozen=True)
class Prior:
    """`lower` and `upper` are in natural units; `location` and `scale` belong to the asinh coordinate.

    The numbers may be arrays. If some arguments are other parameters, `given` has the prior as a scenario writes it,
    and the rest only says over what range and on what scale its values lie.
    """

    description: str
    coordinate: int
    form: int
    shift: Any = 0.0
    stretch: Any = 1.0
    shape: Any = 1.0
    lower: Any = -math.inf
    upper: Any = math.inf
    location: Any = 0.0
    scale: Any = 1.0
    given: Mapping[str, float | str] | None = None

    @np.errstate(all="ignore")
    def from_natural(self, values: Any) -> Any:
        if self.coordinate == ASINH:
            return np.arcsinh((values - self.location) / self.scale)
        return np.log(values) if self.coordinate == LOG else values

    def to_natural(self, points: Any) -> Any:
        if self.coordinate == ASINH:
            return self.location + self.scale * np.sinh(points)
        return np.exp(points) if self.coordinate == LOG else points

    def log_slope(self, points: Any) -> Any:
        """Of the natural value by the coordinate."""
        return np.log(self.scale * np.cosh(points)) if self.coordinate == ASINH else points * (self.coordinate == LOG)

    @property
    def bounds(self) -> tuple[Any, Any]:
        """In the coordinate."""
        if self.coordinate == LINEAR:
            return self.lower, self.upper
        ends = (np.maximum(end, 0) if self.coordinate == LOG else end for end in (self.lower, self.upper))
        low, high = (np.clip(self.from_natural(end), -_LARGEST_LOG, _LARGEST_LOG) for end in ends)
        return low, high

    @np.errstate(all="ignore")
    def share_below(self, points: Any) -> Any:
        """Of the whole shape, without its bounds; or the share above, if the stretch is negative."""
        return SHAPES[self.form][0]((points - self.shift) / self.stretch, self.shape)

    @property
    def mass(self) -> Any:
        """The share of the shape that the bounds leave."""
        low, high = map(self.share_below, self.bounds)
        return np.abs(high - low)

    @property
    def log_constant(self) -> Any:
        """What turns `log_shape` into the log density of the coordinate."""
        norms = math.log(2 * math.pi) / 2, 0.0, math.log(2), special.gammaln(self.shape), math.log(math.pi)
        with np.errstate(divide="ignore"):
            return -norms[self.form] - np.log(np.abs(self.stretch) * self.mass)
