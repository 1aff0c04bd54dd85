"""All of a problem's priors, in the coordinates that the sampler moves in, where they are independent."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from functools import cached_property

import numpy as np

from hpcmm.jit import compiled
from hpcmm.priors.conditional import SCORE, Conditional
from hpcmm.priors.shapes import ASINH, LINEAR, LOG, SHAPES, Prior, log_shape

_MARGINAL_DRAWS = 20_000


class Priors:
    """Points are (..., d) in coordinates, and values (..., d) in natural units.

    A parameter comes after those that are its prior's arguments.
    """

    def __init__(self, priors: Mapping[str, Prior]) -> None:
        self.by_name, self.names = dict(priors), tuple(priors)
        own, alike = [SCORE if prior.given else prior for prior in priors.values()], defaultdict(list)
        for index, prior in enumerate(priors.values()):
            if prior.given:
                alike[tuple(prior.given.items())].append(index)
        self._conditionals = [Conditional(dict(given), members, self.names) for given, members in alike.items()]
        self.parents = np.unique([index for one in self._conditionals for index in one.parents]).astype(np.intp)

        def column(field: str, dtype: type = float) -> np.ndarray:
            return np.array([getattr(prior, field) for prior in own], dtype)

        self._coordinate, self._form = column("coordinate", np.int64), column("form", np.int64)
        self._shift, self._stretch, self._shape = column("shift"), column("stretch"), column("shape")
        self._location, self._scale = column("location"), column("scale")
        self.is_log, self.bounds = self._coordinate == LOG, column("bounds").reshape(-1, 2).T.copy()
        self._cut = self._by_form(0, (self.bounds - self._shift) / self._stretch)
        self._constant = float(column("log_constant").sum())

    def behind(self, chosen: np.ndarray) -> np.ndarray:
        """(d,) the coordinates on which the values of the (d,) `chosen` parameters depend."""
        found = chosen.copy()
        for one in reversed(self._conditionals):
            found[one.parents] |= found[one.members].any()
        return found

    def only(self, indices: Iterable[int]) -> "Priors":
        """These must include all that are `behind` them."""
        return Priors({self.names[index]: self.by_name[self.names[index]] for index in indices})

    @cached_property
    def marginals(self) -> "Priors":
        """Priors without arguments: each that has some gives way to a normal one of about its overall spread."""
        found = dict(self.by_name)
        for name, values in zip(self.names, self.quantiles(np.array([0.16, 0.5, 0.84])).T, strict=True):
            if found[name].given:
                low, middle, high = found[name].from_natural(values)
                found[name] = replace(found[name], given=None, shift=middle, stretch=(high - low) / 2)
        return Priors(found)

    def quantiles(self, levels: np.ndarray) -> np.ndarray:
        """(level, d) natural values. Those of priors with arguments are worked out from draws."""
        found = self.to_natural(self.draw(levels[:, None].repeat(len(self.names), axis=1)))
        if members := [index for one in self._conditionals for index in one.members]:
            draws = self.to_natural(self.draw(np.random.default_rng(0).random((_MARGINAL_DRAWS, len(self.names)))))
            found[:, members] = np.quantile(draws[:, members], levels, axis=0)
        return found

    def to_natural(self, points: np.ndarray) -> np.ndarray:
        size = len(self.names)
        flat = np.ascontiguousarray(points, dtype=float).reshape(-1, size or 1)
        return self.place(flat, np.zeros(size), np.arange(size)).reshape(np.shape(points))

    def place(self, points: np.ndarray, row: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A copy of `row` for each of the (n, d) points, with the point's natural values in `columns`."""
        values = _place(points, row, columns, self._coordinate, self._location, self._scale)
        for one in self._conditionals:
            scores, arguments = points.take(one.members, axis=1), values.take(columns[one.parents], axis=1)
            values[:, columns[one.members]] = one.natural(scores, arguments)
        return values

    def from_natural(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            others = np.where(self.is_log, np.log(values), np.arcsinh((values - self._location) / self._scale))
        points = np.where(self._coordinate == LINEAR, values, others)
        flat, natural = (np.reshape(some, (-1, len(self.names) or 1)) for some in (points, values))
        for one in self._conditionals:
            flat[:, one.members] = one.scores(natural.take(one.members, axis=1), natural.take(one.parents, axis=1))
        return flat.reshape(points.shape)

    def recentred(self, points: np.ndarray, parents: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, d) points after a step in one of each's `parents` that leaves all other natural values as they are; and
        (n,) the log Jacobians.
        """
        moved, rows, log_jacobians = points.copy(), np.arange(len(points)), np.zeros(len(points))
        moved[rows, parents] += steps
        after = (before := self.to_natural(points)).copy()
        after[rows, parents] = self.to_natural(moved)[rows, parents]
        for one in self._conditionals:
            own = np.flatnonzero((parents[:, None] == one.parents).any(axis=1))
            members, arguments = np.ix_(own, one.members), np.ix_(own, one.parents)
            moved[members] = one.scores(before[members], after[arguments])
            old = one.log_slopes(points[members], before[members], before[arguments])
            with np.errstate(invalid="ignore"):
                log_jacobians[own] += old - one.log_slopes(moved[members], before[members], after[arguments])
        return moved, log_jacobians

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
            for one in self._conditionals:
                density -= one.log_slopes(points[:, one.members], values[:, one.members], values[:, one.parents])
        return np.where(np.isnan(density), -np.inf, density)

    def draw(self, uniforms: np.ndarray) -> np.ndarray:
        """The points at these quantiles."""
        z = self._by_form(1, self._cut[0] + uniforms * (self._cut[1] - self._cut[0]))
        return np.clip(self._shift + self._stretch * z, *self.bounds)

    def to_json(self) -> str:
        fields = {name: asdict(prior).items() for name, prior in self.by_name.items()}
        return json.dumps({name: {k: v for k, v in some if v is not None} for name, some in fields.items()})

    @classmethod
    def from_json(cls, text: str | bytes) -> "Priors":
        return cls({name: Prior(**fields) for name, fields in json.loads(text).items()})

    def _by_form(self, which: int, arguments: np.ndarray) -> np.ndarray:
        results = np.empty(arguments.shape)
        with np.errstate(all="ignore"):
            for form in set(self._form.tolist()):
                columns = self._form == form
                results[..., columns] = SHAPES[form][which](arguments.compress(columns, -1), self._shape[columns])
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
            total += log_shape(form, z, shapes[i])
        densities[row] = total
    return densities
