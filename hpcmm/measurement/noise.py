"""Symmetric noise distributions, standardised. `degrees` matters to Student's t alone."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, log_ndtr, stdtr

from hpcmm.measurement.base import Terms


class NoiseDistribution(NamedTuple):
    log_density: Callable[[np.ndarray, Any], np.ndarray]
    log_cdf: Callable[[np.ndarray, Any], np.ndarray]
    draw: Callable[[np.random.Generator, tuple[int, ...], Any], np.ndarray]
    weights: Callable[[Any], tuple[Any, Any]]  # the Fisher information on its centre, and on its log scale
    on_logarithms: bool = False

    def information(self, centre: np.ndarray, sd: Any, degrees: Any = None, counts: Any = 1.0) -> Terms:
        """Of independent values, each of which counts so many times."""
        on_centre, on_scale = self.weights(degrees)
        terms = [(centre, counts * on_centre / sd**2)]
        return [*terms, (np.broadcast_to(np.log(sd), centre.shape), counts * on_scale)] if np.ndim(sd) > 1 else terms

    def log_between(self, lower: np.ndarray, upper: np.ndarray, degrees: Any) -> np.ndarray:
        """log P(lower < z < upper), worked out in the left tail, where no digits cancel."""
        mirror = lower > -upper
        low = self.log_cdf(np.where(mirror, -upper, lower), degrees)
        high = self.log_cdf(np.where(mirror, -lower, upper), degrees)
        return high + np.log(-np.expm1(low - high))


_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


def _student_log_density(z: np.ndarray, degrees: Any) -> np.ndarray:
    constant = gammaln((degrees + 1) / 2) - gammaln(degrees / 2) - np.log(degrees * np.pi) / 2
    return constant - (degrees + 1) / 2 * np.log1p(z * z / degrees)


NORMAL = NoiseDistribution(
    lambda z, _: -0.5 * z * z - _LOG_ROOT_TWO_PI,
    lambda z, _: log_ndtr(z),
    lambda rng, shape, _: rng.standard_normal(shape),
    lambda _: (1.0, 2.0),
)
_LAPLACE = NoiseDistribution(
    lambda z, _: -np.abs(z) - np.log(2),
    lambda z, _: np.where(z < 0, z - np.log(2), np.log1p(-np.exp(-np.abs(z)) / 2)),
    lambda rng, shape, _: rng.laplace(size=shape),
    lambda _: (1.0, 1.0),
)
NOISES = {
    "normal": NORMAL,
    "log-normal": NORMAL._replace(on_logarithms=True),
    "laplace": _LAPLACE,
    "log-laplace": _LAPLACE._replace(on_logarithms=True),
    "student-t": NoiseDistribution(
        _student_log_density,
        lambda z, degrees: np.log(stdtr(degrees, z)),
        lambda rng, shape, degrees: rng.standard_t(degrees, shape),
        lambda degrees: ((degrees + 1) / (degrees + 3), 2 * degrees / (degrees + 3)),
    ),
}
