"""From an optimum to the basin around it: trajectories spread from it, and a normal approximation says how far."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcmm.sampler.adaptation.trajectories import ACCEPTANCE, STEP_LIMITS
from hpcmm.sampler.chart import Chart
from hpcmm.sampler.dynamics import Landscape, Metric
from hpcmm.sampler.mixture import Mixture
from hpcmm.sampler.particles import Particles
from hpcmm.sampler.target import Haste, Target, log_posterior

_REACH = 3.0  # in the walls' softness: how far a direction is taken to go that the data leave free
_DIFFERENCE = 1e-4  # the same, for differences of gradients
_INSIDE = 0.3  # of the posterior's width at a bound
_TRIALS, _TRIAL_LENGTH, LENGTH = 8, 3, 24
_WIDENING = 100.0  # Ridges curve, so a basin is wider than its curvature says.


class Basins(NamedTuple):
    """In the plain chart, but for the `points`."""

    points: np.ndarray  # (n, d) where each has got to
    centres: np.ndarray
    scales: np.ndarray  # (n, d, d)
    extents: np.ndarray  # (n, d, d) wider, for a metric
    curvatures: np.ndarray
    steps: np.ndarray
    solves: np.ndarray


def bare_landscape(target: Target) -> Landscape:
    """For use at the posterior alone, where the mixture does not matter."""
    size = len(target.solved)
    return Landscape(
        target, Chart.plain(target.priors), Mixture.of(np.ones(1), np.zeros((1, size)), np.eye(size)[None]), Haste()
    )


def off_the_walls(landscape: Landscape, points: np.ndarray) -> np.ndarray:
    """An optimum may lie on a bound, but no mass does."""
    (gradients, fishers), (low, high, softness) = landscape.target.derivatives(points), landscape.chart.walls
    steepness = np.abs(gradients) + np.sqrt(np.diagonal(fishers, axis1=1, axis2=2))
    margins = _INSIDE / (1 / softness + np.nan_to_num(steepness, posinf=0))
    return np.clip(points, low + margins, high - margins)


def curvatures_at(landscape: Landscape, points: np.ndarray) -> np.ndarray:
    """(n, d, d) of the log posterior in the plain chart, with a floor that stands for the priors' widths."""
    free, (count, size), softness = landscape.chart.free(points)[0], points.shape, landscape.chart.walls[2]
    if landscape.target.has_fisher:
        curvatures = landscape.slopes(free, np.ones(count))[1]
    else:
        steps = np.eye(size + 1)[:, 1:] * _DIFFERENCE * softness
        gradients = np.array([landscape.slopes(point + steps, np.ones(size + 1))[0] for point in free])
        curvatures = (gradients[:, :1] - gradients[:, 1:]) / (_DIFFERENCE * softness[:, None])
    units = np.outer(softness, softness) * _REACH**2
    scaled = np.nan_to_num(curvatures * units, posinf=0, neginf=0).clip(-1e100, 1e100)
    stiffness, axes = np.linalg.eigh((scaled + scaled.swapaxes(1, 2)) / 2)
    stiffness = np.maximum(np.abs(stiffness), np.maximum(1, 1e-13 * np.abs(stiffness).max(axis=1, keepdims=True)))
    return axes * stiffness[:, None] @ axes.swapaxes(1, 2) / units


def rough_log_masses(landscape: Landscape, points: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    """Laplace's approximation, up to a constant. On long ridges it may be off by many nats."""
    heights = log_posterior(landscape.target, points) + landscape.chart.free(points)[1]
    return heights - np.linalg.slogdet(curvatures)[1] / 2


def extents_of(landscape: Landscape, curvatures: np.ndarray) -> np.ndarray:
    return _inverse(curvatures / _WIDENING + np.diag((_REACH * landscape.chart.walls[2]) ** -2))


def settled(
    landscape: Landscape,
    points: np.ndarray,
    curvatures: np.ndarray,
    streams: Sequence[np.random.Generator],
    trajectories: int,
) -> Basins:
    """After so many trajectories from each point, with a metric and a step of its own."""
    count, size = points.shape
    particles, steps, visited = Particles(landscape, points, streams), np.ones(count), []
    for index in range(-_TRIALS, trajectories):
        if index >= 0 and (landscape.target.has_fisher or index == trajectories // 2):
            curvatures = (curvatures + curvatures_at(landscape, particles.points)) / 2
        extents = extents_of(landscape, curvatures)
        metric, length = Metric.between(extents, curvatures), LENGTH if index >= 0 else _TRIAL_LENGTH
        chances = particles.move(np.ones(count), metric, np.arange(count), steps, length)
        steps = np.clip(steps * np.exp((0.5 if index >= 0 else 1.5) * (chances - ACCEPTANCE)), *STEP_LIMITS)
        visited.append(landscape.chart.free(particles.points)[0])
    rows = np.stack(visited[-max(trajectories // 2, _TRIALS) :], axis=1)
    centres, factors = rows.mean(axis=1), np.linalg.cholesky(_inverse(curvatures))
    scores = np.linalg.solve(factors, (rows - centres[:, None]).swapaxes(1, 2))
    spreads, axes = np.linalg.eigh(scores @ scores.swapaxes(1, 2) / rows.shape[1])
    # Wider than the curvature says only where the rows are too spread for chance.
    spreads = np.where(spreads > 1.5 * (1 + np.sqrt(size / rows.shape[1])) ** 2, spreads, 1).clip(max=1e8)
    scales = (roots := factors @ axes * np.sqrt(spreads[:, None])) @ roots.swapaxes(1, 2)
    return Basins(particles.points, centres, scales, extents, curvatures, steps, particles.solves)


def _inverse(matrices: np.ndarray) -> np.ndarray:
    sizes = np.sqrt(np.diagonal(matrices, axis1=1, axis2=2))[..., None]
    stiffness, axes = np.linalg.eigh(matrices / sizes / sizes.swapaxes(1, 2))
    roots = axes / np.sqrt(np.maximum(stiffness, 1e-11 * stiffness[:, -1:]))[:, None] / sizes
    return roots @ roots.swapaxes(1, 2)
