"""Priors, in the coordinates that the sampler moves in.

A coordinate u is the value x itself, log x, or for a Cauchy prior asinh((x - location) / scale). Each prior is
then one of five standard shapes in z = (u - shift) / stretch, so densities include the Jacobian by
construction. A point beyond a bound has no density and is rejected.
"""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from functools import cached_property

import numpy as np
from scipy import special

from hpcmm.jit import compiled

LINEAR, LOG, ASINH = range(3)
NORMAL, UNIFORM, LAPLACE, LOG_GAMMA, SECANT = range(5)

_LARGEST_LOG = 700.0

# Each shape's distribution function and its inverse, of z and the gamma shape.
_SHAPES: dict[int, tuple[Callable, Callable]] = {
    NORMAL: (lambda z, _: special.ndtr(z), lambda q, _: special.ndtri(q)),
    UNIFORM: (lambda z, _: np.clip(z, 0, 1), lambda q, _: q),
    LAPLACE: (
        lambda z, _: np.where(z < 0, np.exp(z) / 2, 1 - np.exp(-z) / 2),
        lambda q, _: np.where(q < 0.5, np.log(2 * q), -np.log(2 - 2 * q)),
    ),
    LOG_GAMMA: (lambda z, a: special.gammainc(a, np.exp(z)), lambda q, a: np.log(special.gammaincinv(a, q))),
    SECANT: (lambda z, _: np.arctan(np.exp(z)) * 2 / np.pi, lambda q, _: np.log(np.tan(q * np.pi / 2))),
}


@dataclass(frozen=True)
class Prior:
    """`lower` and `upper` are in natural units; `location` and `scale` belong to the asinh coordinate."""

    description: str
    coordinate: int
    form: int
    shift: float = 0.0
    stretch: float = 1.0
    shape: float = 1.0
    lower: float = -math.inf
    upper: float = math.inf
    location: float = 0.0
    scale: float = 1.0


class Priors:
    """Independent priors. Points are (..., d) in coordinates, and values (..., d) in natural units."""

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self.by_name, self.names = dict(priors), tuple(priors)

        def column(field: str, dtype: type = float) -> np.ndarray:
            return np.array([getattr(prior, field) for prior in priors.values()], dtype)

        self._coordinate, self._form = column("coordinate", np.int64), column("form", np.int64)
        self._shift, self._stretch, self._shape = column("shift"), column("stretch"), column("shape")
        self._location, self._scale = column("location"), column("scale")
        self.is_log = self._coordinate == LOG
        self.bounds = self.from_natural(
            np.array([column("lower"), column("upper")]).clip(np.where(self.is_log, 0, -np.inf))
        )
        self.bounds = np.where(self._coordinate == LINEAR, self.bounds, self.bounds.clip(-_LARGEST_LOG, _LARGEST_LOG))
        self._cut = self._by_form(0, (self.bounds - self._shift) / self._stretch)
        self.mass = np.abs(self._cut[1] - self._cut[0])
        norms = [math.log(2 * math.pi) / 2, 0.0, math.log(2), special.gammaln(self._shape), math.log(math.pi)]
        with np.errstate(divide="ignore"):
            self._constants = -np.choose(self._form, norms) - np.log(np.abs(self._stretch) * self.mass)
        self._constant = float(self._constants.sum())

    def to_natural(self, points: np.ndarray) -> np.ndarray:
        size = len(self.names)
        flat = np.ascontiguousarray(points, dtype=float).reshape(-1, size or 1)
        return self.place(flat, np.zeros(size), np.arange(size)).reshape(np.shape(points))

    def place(self, points: np.ndarray, row: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A copy of `row` for each of the (n, d) points, with the point's natural values in `columns`."""
        return _place(points, row, columns, self._coordinate, self._location, self._scale)

    def from_natural(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            others = np.where(self.is_log, np.log(values), np.arcsinh((values - self._location) / self._scale))
        return np.where(self._coordinate == LINEAR, values, others)

    def shifted(self, points: np.ndarray, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far (n, d) points move when `shifts` are added to their natural values, and (n,) the log Jacobian."""
        return _shifted(points, shifts, self._coordinate, self._scale)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """(n,) for (n, d) points."""
        return _log_density(points, self._form, self._shift, self._stretch, self._shape, self.bounds, self._constant)

    def slopes(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, d) the log density's gradient, and the curvature of a parabola that stays near or below it."""
        z = (points - self._shift) / self._stretch
        with np.errstate(all="ignore"):
            size, grown = np.maximum(np.abs(z), 0.01), np.exp(z)
            gradient = np.choose(self._form, [-z, 0 * z, -z / size, self._shape - grown, -np.tanh(z)])
            curvature = np.choose(self._form, [1, 0, 1 / size, np.maximum(grown, self._shape), np.tanh(size) / size])
        return gradient / self._stretch, curvature / self._stretch**2

    @cached_property
    def spread(self) -> np.ndarray:
        """(d,) half the width of the central 68%."""
        return np.ptp(self.draw(np.outer([0.16, 0.84], np.ones(len(self.names)))), axis=0) / 2

    def sizes(self, points: np.ndarray) -> np.ndarray:
        """(n, d) how large a coordinate is, for choosing small steps: 1 for a logarithm."""
        return np.where(self._coordinate == LINEAR, np.maximum(np.abs(points), 1e-3 * self.spread), 1.0)

    def reach(self, points: np.ndarray) -> np.ndarray:
        """(n, d) a long step: the spread; but an amount that is not on a logarithmic scale changes by factors too."""
        return np.where(self.is_amount, np.minimum(self.spread, 4 * points + 1e-4 * self.spread), self.spread)

    @property
    def is_amount(self) -> np.ndarray:
        """(d,) which coordinates are plain values that cannot be negative, and may come near zero."""
        return (self._coordinate == LINEAR) & (self.bounds[0] >= 0) & (self.bounds[0] < self.spread)

    def reflected(self, points: np.ndarray) -> np.ndarray:
        """With whatever lies beyond a bound mirrored at it."""
        low, high = self.bounds
        with np.errstate(invalid="ignore"):
            mirrored = np.where(points < low, 2 * low - points, np.where(points > high, 2 * high - points, points))
        return mirrored.clip(low, high)

    def log_density_of_values(self, values: np.ndarray) -> np.ndarray:
        """(n,) the density in natural units."""
        points = self.from_natural(values)
        with np.errstate(all="ignore"):
            slopes = np.where(self.is_log, points, np.log(self._scale * np.cosh(points)))
            density = self.log_density(points) - np.where(self._coordinate == LINEAR, 0, slopes).sum(axis=1)
        return np.where(np.isnan(density), -np.inf, density)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """The points at these quantiles."""
        z = self._by_form(1, self._cut[0] + uniforms * (self._cut[1] - self._cut[0]))
        return np.clip(self._shift + self._stretch * z, *self.bounds)

    def to_json(self) -> str:
        return json.dumps({name: asdict(prior) for name, prior in self.by_name.items()})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Priors":
        return cls({name: Prior(**fields) for name, fields in json.loads(text).items()})

    def _by_form(self, which: int, arguments: np.ndarray) -> np.ndarray:
        results = np.empty(arguments.shape)
        with np.errstate(all="ignore"):
            for form in set(self._form.tolist()):
                columns = self._form == form
                results[..., columns] = _SHAPES[form][which](arguments.compress(columns, -1), self._shape[columns])
        return results


@compiled
def _place(
    points: np.ndarray,
    row: np.ndarray,
    columns: np.ndarray,
    coordinates: np.ndarray,
    locations: np.ndarray,
    scales: np.ndarray,
) -> np.ndarray:
    values = np.empty((len(points), len(row)))
    for member in range(len(points)):
        for column in range(len(row)):
            values[member, column] = row[column]
        for i, coordinate in enumerate(coordinates):
            u = points[member, i]
            if coordinate == ASINH:
                u = locations[i] + scales[i] * np.sinh(u)
            values[member, columns[i]] = np.exp(u) if coordinate == LOG else u
    return values


@compiled
def _shifted(
    points: np.ndarray, shifts: np.ndarray, coordinates: np.ndarray, scales: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    moves, log_jacobians = shifts.copy(), np.zeros(len(points))
    for member in range(len(points)):
        for i, coordinate in enumerate(coordinates):
            u, shift = points[member, i], shifts[member, i]
            if coordinate == LOG:
                moves[member, i] = np.log1p(shift * np.exp(-u))
                log_jacobians[member] -= moves[member, i]
            elif coordinate == ASINH:
                moves[member, i] = np.arcsinh(np.sinh(u) + shift / scales[i]) - u
                log_jacobians[member] += np.log(np.cosh(u) / np.cosh(u + moves[member, i]))
    return moves, log_jacobians


@compiled
def _log_density(
    points: np.ndarray,
    forms: np.ndarray,
    shifts: np.ndarray,
    stretches: np.ndarray,
    shapes: np.ndarray,
    bounds: np.ndarray,
    constant: float,
) -> np.ndarray:
    densities = np.empty(len(points))
    for row in range(len(points)):
        total = constant
        for i, form in enumerate(forms):
            z = (points[row, i] - shifts[i]) / stretches[i]
            if not bounds[0, i] <= points[row, i] <= bounds[1, i]:
                total = -np.inf
                break
            if form == NORMAL:
                total -= z * z / 2
            elif form == LAPLACE:
                total -= abs(z)
            elif form == LOG_GAMMA:
                total += shapes[i] * z - np.exp(z)
            elif form == SECANT:
                total -= np.log(np.cosh(z))
        densities[row] = total
    return densities
