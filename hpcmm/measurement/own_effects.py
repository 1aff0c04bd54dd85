"""Integrals over a cell's own effects, which are standard normal scores, from one solve at some shared nodes.

A trace pins its cell's effects down far more finely than nodes can lie. So each node of a lattice stands for a small
normal around it, within which the readings are linear, and the integral over each is exact (Alspach and Sorenson 1972).
"""

from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtri

from hpcmm.jit import compiled

# Of a lattice in so many dimensions, in standard deviations: from 57 to about 3,500 nodes.
SPACINGS = {1: 0.15, 2: 0.4, 3: 0.7, 4: 0.9, 5: 1.0}
SCATTERED_NODES = 512

_REACH = 4.3
_WIDTH = 0.55  # of a node's normal, in spacings; their sum then ripples by 0.5 to 3% along each axis
_NEGLIGIBLE = 25.0  # nats


class Nodes(NamedTuple):
    """On a lattice, a slope per width is `steepness` times the difference between two `neighbours`."""

    scores: np.ndarray  # (effect, node)
    log_weights: np.ndarray
    neighbours: np.ndarray | None = None  # (2, effect, node)
    steepness: np.ndarray | None = None  # (effect, node)

    def slopes(self, readings: np.ndarray) -> np.ndarray:
        """(..., effect, node) from (..., node)."""
        assert self.neighbours is not None
        below, above = self.neighbours
        return (readings.take(above, axis=-1) - readings.take(below, axis=-1)) * self.steepness


def lattice(effects: int, factor: int) -> Nodes:
    """With `factor` times the usual number of nodes."""
    spacing = SPACINGS[effects] / factor ** (1 / effects)
    spread = np.sqrt(1 - (_WIDTH * spacing) ** 2)
    half = int(_REACH * spread / spacing)
    places = np.indices((2 * half + 1,) * effects).reshape(effects, -1)
    squares = (((places - half) * spacing / spread) ** 2).sum(axis=0)
    places, squares = places[:, squares <= _REACH**2], squares[squares <= _REACH**2]
    numbers, own = np.full((2 * half + 3,) * effects, -1), np.arange(len(squares))
    numbers[tuple(places + 1)] = own
    steps = np.eye(effects, dtype=int)[..., None]
    beside = np.array([[numbers[tuple(places + 1 + sign * step)] for step in steps] for sign in (-1, 1)])
    steepness = _WIDTH / np.maximum((beside >= 0).sum(axis=0), 1)
    log_weights = -squares / 2 - logsumexp(-squares / 2)
    return Nodes((places - half) * spacing, log_weights, np.where(beside >= 0, beside, own), steepness)


def scattered(effects: int, factor: int) -> Nodes:
    """Sobol points of equal weight, for data that say little of any one cell."""
    from scipy.stats.qmc import Sobol

    count = SCATTERED_NODES * factor
    return Nodes(ndtri(Sobol(effects, scramble=False).random(count).T + 0.5 / count), np.full(count, -np.log(count)))


@compiled
def integrate_normal(
    centres: np.ndarray,
    slopes: np.ndarray,
    log_weights: np.ndarray,
    y: np.ndarray,
    weights: np.ndarray,
    groups: np.ndarray,
    starts: np.ndarray,
    draws: np.ndarray,
) -> np.ndarray:
    """(cell,) the log of each cell's integral of exp(-|weights (y - centres)|^2 / 2). Its rows begin at `starts`.

    `centres` is (group, node) and `slopes` (group, effect, node). `draws` (cell or none, 1 + effect) has a uniform and
    normal numbers, which become a node and the offsets from it, as drawn from the cell's posterior.
    """
    _, effects, nodes = slopes.shape
    root, pulls = np.empty((effects, effects, nodes)), np.empty((effects, nodes))
    base, terms, misses, found = np.empty(nodes), np.empty(nodes), np.empty(nodes), np.empty(len(starts) - 1)
    for cell in range(len(found)):
        own, last = slice(starts[cell], starts[cell + 1]), slice(starts[max(cell - 1, 0)], starts[cell])
        if not (cell and np.array_equal(groups[own], groups[last]) and np.array_equal(weights[own], weights[last])):
            _factorise(slopes, groups[own], weights[own], root, base)
            base += log_weights
        terms[:], pulls[:] = base, 0.0
        for row in range(own.start, own.stop):
            centre, seen, weight = centres[groups[row]], y[row], weights[row] ** 2
            for node in range(nodes):
                misses[node] = (seen - centre[node]) * weight
                terms[node] -= misses[node] * (seen - centre[node]) / 2
            for i in range(effects):
                _add_product(pulls[i], misses, slopes[groups[row], i], 1.0)
        for i in range(effects):
            for j in range(i):
                _add_product(pulls[i], root[i, j], pulls[j], -1.0)
            pulls[i] /= root[i, i]
            _add_product(terms, pulls[i], pulls[i], 0.5)
        most = terms.max()
        for node in range(nodes):
            terms[node] = 0.0 if terms[node] < most - _NEGLIGIBLE else np.exp(terms[node] - most)
        found[cell] = most + np.log(terms.sum())
        if len(draws):
            node = min(np.searchsorted(terms.cumsum(), draws[cell, 0] * terms.sum()), nodes - 1)
            draws[cell, 0], offsets = node, draws[cell, 1:]
            for i in range(effects - 1, -1, -1):
                later = (root[i + 1 :, i, node] * offsets[i + 1 :]).sum()
                offsets[i] = (offsets[i] + pulls[i, node] - later) / root[i, i, node]
    return found


@compiled
def _factorise(slopes: np.ndarray, groups: np.ndarray, weights: np.ndarray, root: np.ndarray, logs: np.ndarray) -> None:
    """At each node, the Cholesky `root` of the offsets' precision, and minus the log of its determinant."""
    logs[:] = 1.0
    for i in range(len(root)):
        for j in range(i + 1):
            root[i, j] = 1.0 if i == j else 0.0
            for row, group in enumerate(groups):
                _add_product(root[i, j], slopes[group, i], slopes[group, j], weights[row] ** 2)
            for k in range(j):
                _add_product(root[i, j], root[i, k], root[j, k], -1.0)
            root[i, j] = np.sqrt(root[i, i]) if i == j else root[i, j] / root[j, j]
        logs *= root[i, i]
    logs[:] = -np.log(logs)


@compiled
def _add_product(total: np.ndarray, first: np.ndarray, second: np.ndarray, factor: float) -> None:
    for node in range(len(total)):
        total[node] += factor * first[node] * second[node]
