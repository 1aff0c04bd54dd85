"""Hamiltonian trajectories that follow narrow, curved ridges (Duane et al. 1987; Neal 2011).

Leapfrog steps must be shorter than a ridge is wide. Here each kick is softened by the Fisher matrix H at its place:
the velocity changes by e (M + e^2 H / 4)^-1 g, for the step e, the mass M and the gradient g. On a parabola that is the
implicit midpoint rule, which keeps the energy at any step. A kick depends on the place alone, so a trajectory is
reversible and keeps volume, however wrong the derivatives are.
"""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.jit import inlined, summing
from hpcmm.pool import heed_interruption
from hpcmm.sampler.chart import Chart, bend
from hpcmm.sampler.haste import patience_for, roughest
from hpcmm.sampler.mixture import Mixture, look_at
from hpcmm.sampler.target import Haste, Target, log_posterior

_NEGLIGIBLE_SHARE = 1e-4
_SOLVED_SHARE, _FAR_SLOWER, _SMALL = 0.8, 16, 1e-6
_JITTER = 0.4  # of a step's logarithm. Some places need far shorter steps than most.


class Metric(NamedTuple):
    """Masses, for each of some groups of replicas."""

    masses: np.ndarray  # (group, d, d)
    roots: np.ndarray  # (group, d, d) turn standard normal numbers into velocities

    @classmethod
    def between(cls, covariances: np.ndarray, curvatures: np.ndarray) -> Self:
        """The geometric mean of the inverse covariance and the mean curvature, scaled so that a step of 1 is usual.

        By the first alone a step would leave a ridge that curves. By the second it would not get along one.
        """
        sizes = np.sqrt(np.diagonal(covariances, axis1=-2, axis2=-1))[..., None]
        factors = sizes * np.linalg.cholesky(covariances / sizes / sizes.swapaxes(-1, -2))
        stiffness, axes = np.linalg.eigh(factors.swapaxes(-1, -2) @ curvatures @ factors)
        stiffness = np.maximum(stiffness, 1)[:, None]
        roots = factors @ axes / (stiffness * stiffness[..., -1:]) ** 0.25
        inverses = np.linalg.inv(roots / sizes) / sizes.swapaxes(-1, -2)
        return cls(inverses.swapaxes(1, 2) @ inverses, roots)


class Landscape:
    """The posterior to a power beta, times a mixture to the power 1 - beta, in a chart.

    Its slopes are worked out with some `haste`. A trajectory fails where their solve is given up.
    """

    def __init__(self, target: Target, chart: Chart, mixture: Mixture, haste: Haste) -> None:
        self.target, self.chart, self.mixture, self.haste = target, chart, mixture, haste
        self._mixture = mixture.centres, mixture.whiteners, mixture.heights, mixture.precisions

    def with_mixture(self, mixture: Mixture) -> "Landscape":
        return Landscape(self.target, self.chart, mixture, self.haste)

    def with_haste(self, haste: Haste) -> "Landscape":
        return Landscape(self.target, self.chart, self.mixture, haste)

    def patient_for(self, points: np.ndarray) -> "Landscape":
        """Even its densities give up on a point that is far slower to solve than these, as if it had no likelihood."""
        patience = patience_for(self.target, points, _SOLVED_SHARE)
        target = self.target.hastened(Haste(min(_FAR_SLOWER * patience, 1.0)))
        return Landscape(target, self.chart, self.mixture, Haste(patience))

    def roughened_for(self, points: np.ndarray, metric: Metric, steps: np.ndarray, length: int) -> "Landscape":
        """For trajectories from these points. The metric and the steps are of one group, or of one for each point."""
        free = self.chart.free(points)[0]
        rates = (self.chart.points(free + (small := _SMALL * self.chart.walls[2])) - self.chart.points(free)) / small
        rates = rates[:, :, None] * metric.roots * steps[:, None, None]
        return self.with_haste(roughest(self.target, points, rates, Haste(self.haste.patience), length))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """From the mixture, in the sampler's coordinates."""
        return self.chart.points(self.mixture.draw(count, rng))

    def densities(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The logarithms of the posterior's and of the mixture's, in the sampler's coordinates."""
        return log_posterior(self.target, points), self.log_mixture(points)

    def log_mixture(self, points: np.ndarray) -> np.ndarray:
        free, log_jacobians = self.chart.free(points)
        return self.mixture.log_density(free) - log_jacobians

    def slopes(self, free: np.ndarray, betas: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(n, d) gradients of the log density, which are NaN where a solve fails; and (n, d, d) curvatures."""
        gradients, curvatures = self.target.hastened(self.haste).derivatives(points := self.chart.points(free))
        _complete(free, betas, gradients, curvatures, *self.target.priors.slopes(points), *self.chart, *self._mixture)
        return gradients, curvatures

    def follow(
        self,
        points: np.ndarray,
        betas: np.ndarray,
        metric: Metric,
        groups: np.ndarray,
        normals: np.ndarray,
        steps: np.ndarray,
        length: int,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Where `length` steps take the points; the log factors of going there; and the solves that each took.

        Each has d + 1 standard `normals`. One that fails or runs away ends where it began, with a factor of 0. Its
        reverse would do so too.
        """
        normals, steps = normals[:, :-1], steps * np.exp(_JITTER * normals[:, -1])
        (free, before), velocities = self.chart.free(points), (metric.roots[groups] @ normals[:, :, None])[..., 0]
        first, taken = (normals**2).sum(axis=1) / 2, np.zeros(len(points), np.int64)
        energies, limit = first.copy(), 100.0 + 2 * points.shape[1]
        for _ in range(length):
            if not len(live := np.flatnonzero(energies < limit)):
                break
            heed_interruption()
            free[live] += steps[live, None] / 2 * velocities[live]
            slopes = self.slopes(free[live], betas[live])
            _kick(live, *slopes, metric.masses, groups, steps, free, velocities, energies)
            taken[live] += 1 + self.target.solved.sum()
        ends = np.where((whole := energies < limit)[:, None], self.chart.points(free), points)
        return ends, np.where(whole, first - energies + self.chart.free(ends)[1] - before, -np.inf), taken


@summing
def _complete(
    free: np.ndarray,
    betas: np.ndarray,
    gradients: np.ndarray,
    curvatures: np.ndarray,
    prior_slopes: np.ndarray,
    prior_curvatures: np.ndarray,
    walls: np.ndarray,
    knots: np.ndarray,
    centres: np.ndarray,
    whiteners: np.ndarray,
    heights: np.ndarray,
    precisions: np.ndarray,
) -> None:
    """Turn the likelihood's derivatives into the landscape's."""
    size = free.shape[1]
    (rates, own), scores, shares = np.empty((2, size)), np.empty(centres.shape), np.empty((2, len(centres)))
    for row, beta in enumerate(betas):
        gradient, curvature = gradients[row], curvatures[row]
        for i in range(size):
            rates[i], slope, own[i] = bend(free[row, i], walls, knots, i)
            gradient[i] = beta * ((gradient[i] + prior_slopes[row, i]) * rates[i] + slope)
            curvature[i, i] += prior_curvatures[row, i]
        for i in range(size):
            for j in range(size):
                curvature[i, j] *= beta * rates[i] * rates[j]
            curvature[i, i] += beta * own[i]
        if beta == 1:
            continue
        look_at(free[row], centres, whiteners, heights, scores, shares)
        for component in range(len(centres)):
            if shares[0, component] > _NEGLIGIBLE_SHARE:
                pull = (1 - beta) * shares[0, component] * shares[1, component]
                for i in range(size):
                    gradient[i] -= pull * _dot(whiteners[component, i], scores[component], size)
                    for j in range(size):
                        curvature[i, j] += pull * precisions[component, i, j]


@summing
def _kick(
    live: np.ndarray,
    gradients: np.ndarray,
    curvatures: np.ndarray,
    masses: np.ndarray,
    groups: np.ndarray,
    steps: np.ndarray,
    free: np.ndarray,
    velocities: np.ndarray,
    energies: np.ndarray,
) -> None:
    """Kick the `live` rows, and drift for half a step. A matrix that cannot be factored gives NaN."""
    size = free.shape[1]
    for place, row in enumerate(live):
        step, mass, factor, change = steps[row], masses[groups[row]], curvatures[place], gradients[place]
        for i in range(size):
            for j in range(i + 1):
                rest = mass[i, j] + step**2 / 4 * factor[i, j] - _dot(factor[i], factor[j], j)
                factor[i, j] = rest / factor[j, j] if j < i else np.sqrt(rest)
            change[i] = (change[i] - _dot(factor[i], change, i)) / factor[i, i]
        for i in range(size - 1, -1, -1):
            change[i] /= factor[i, i]
            for j in range(i):
                change[j] -= factor[i, j] * change[i]
            velocities[row, i] += step * change[i]
            free[row, i] += step / 2 * velocities[row, i]
        energies[row] = 0
        for i in range(size):
            energies[row] += velocities[row, i] * _dot(mass[i], velocities[row], size) / 2


@inlined
def _dot(first: np.ndarray, second: np.ndarray, count: int) -> float:
    total = 0.0
    for i in range(count):
        total += first[i] * second[i]
    return total
