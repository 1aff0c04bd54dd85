"""A mixture of Student's t distributions: its density, its slopes and its draws."""

import math
from typing import NamedTuple, Self

import numpy as np

from hpcmm.jit import brief, inlined

DEGREES = 10  # even, so that uniform numbers give its chi-squared


class Mixture(NamedTuple):
    weights: np.ndarray  # (component,)
    centres: np.ndarray  # (component, d)
    factors: np.ndarray  # (component, d, d) the lower Cholesky factor of each scale
    whiteners: np.ndarray  # (component, d, d) the transposed inverses of those
    heights: np.ndarray  # (component,) the log of each weighted density at its centre

    @classmethod
    def of(cls, weights: np.ndarray, centres: np.ndarray, scales: np.ndarray) -> Self:
        size, factors = centres.shape[1], np.linalg.cholesky(scales)
        constant = math.lgamma((DEGREES + size) / 2) - math.lgamma(DEGREES / 2) - size / 2 * math.log(DEGREES * math.pi)
        diagonals = np.diagonal(factors, axis1=1, axis2=2)[:, :, None]
        # Coordinates may differ in size by many decades, which pivoting would mistake for structure.
        whiteners = np.triu(np.linalg.inv(factors / diagonals).swapaxes(1, 2) / diagonals)
        heights = constant - np.log(diagonals).sum(axis=(1, 2))
        return cls(np.ones(len(weights)), centres.copy(), factors, whiteners.copy(), heights).weighted(weights)

    @classmethod
    def empty(cls, size: int) -> Self:
        return cls.of(np.empty(0), np.empty((0, size)), np.empty((0, size, size)))

    def weighted(self, weights: np.ndarray) -> Self:
        """With other weights, in these proportions. Components without any are left out."""
        kept, weights = weights > 0, weights / weights.sum()
        heights = self.heights[kept] + np.log(weights[kept] / self.weights[kept])
        return type(self)(weights[kept], self.centres[kept], self.factors[kept], self.whiteners[kept], heights)

    def joined(self, other: Self, share: float) -> Self:
        """With another mixture, which gets this share if both have components."""
        both = type(self)(*map(np.concatenate, zip(self, other, strict=True)))
        return both.weighted(np.concatenate([(1 - share) * self.weights, share * other.weights]))

    @property
    def precisions(self) -> np.ndarray:
        """(component, d, d) the inverses of the scales."""
        return self.whiteners @ self.whiteners.swapaxes(1, 2)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        return _log_densities(points, self.centres, self.whiteners, self.heights)

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        components = rng.choice(len(self.weights), count, p=self.weights)
        scores = rng.standard_normal((count, self.centres.shape[1])) / np.sqrt(rng.chisquare(DEGREES, (count, 1)))
        for component, (centre, factor) in enumerate(zip(self.centres, self.factors, strict=True)):
            own = components == component
            scores[own] = centre + DEGREES**0.5 * scores[own] @ factor.T
        return scores


@brief
def _log_densities(points: np.ndarray, centres: np.ndarray, whiteners: np.ndarray, heights: np.ndarray) -> np.ndarray:
    found, scores, shares = np.empty(len(points)), np.empty(centres.shape), np.empty((2, len(centres)))
    for row in range(len(points)):
        found[row] = look_at(points[row], centres, whiteners, heights, scores, shares)
    return found


@inlined
def look_at(
    point: np.ndarray,
    centres: np.ndarray,
    whiteners: np.ndarray,
    heights: np.ndarray,
    scores: np.ndarray,
    shares: np.ndarray,
) -> float:
    """The log density. Fills in each component's standard `scores`; and in `shares`, its part of the density, and the
    factor by which its tails soften its pull.
    """
    size = len(point)
    for component in range(len(centres)):
        own, squares = scores[component], 0.0
        own[:] = 0
        for j in range(size):
            offset, row = point[j] - centres[component, j], whiteners[component, j]
            for i in range(size):
                own[i] += offset * row[i]
        for i in range(size):
            squares += own[i] ** 2
        shares[0, component] = heights[component] - (DEGREES + size) / 2 * np.log1p(squares / DEGREES)
        shares[1, component] = (DEGREES + size) / (DEGREES + squares)
    top, total = shares[0].max(), 0.0
    for component in range(len(centres)):
        shares[0, component] = np.exp(shares[0, component] - top)
        total += shares[0, component]
    for component in range(len(centres)):
        shares[0, component] /= total
    return top + np.log(total)
