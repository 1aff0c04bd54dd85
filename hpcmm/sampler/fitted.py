"""A mixture of Student's t fitted to the cold end of the archive, to propose from wherever a chain is."""

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtri

from hpcmm.jit import compiled, inlined
from hpcmm.sampler.moves import pick

DEGREES = 10  # even, so that a few uniform numbers give its chi-squared
_COMPONENTS = 3
_ROUNDS = 4
_OUTLYING = 1e-3  # the share of a normal distribution that would be left out
_LEAST_WEIGHT = 0.1  # a mode that was found late may hold more than its rows say


def fit(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each component's weight, centre, and lower Cholesky factor of its scale.

    The first is fitted to the bulk of the rows, and each further one to the bulk of those that are left.
    """
    parts: list[tuple[int, np.ndarray, np.ndarray]] = []
    while not parts or (len(parts) < _COMPONENTS and len(rows) > 2 * rows.shape[1]):
        inside, centre, factor = _fit_bulk(rows)
        parts.append((inside.sum(), centre, factor))
        rows = rows[~inside]
    counts, centres, factors = map(np.array, zip(*parts, strict=True))
    weights = np.maximum(counts / counts.sum(), _LEAST_WEIGHT)
    return weights / weights.sum(), centres, factors


def _fit_bulk(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    centre = np.median(rows, axis=0)
    factor = np.diag(np.median(np.abs(rows - centre), axis=0) + 1e-150)
    reach = chdtri(len(centre), _OUTLYING) / chdtri(len(centre), 0.5)
    for _ in range(_ROUNDS):
        with np.errstate(over="ignore"):
            squares = (solve_triangular(factor, (rows - centre).T, lower=True) ** 2).sum(axis=0)
            inside = ~(squares > reach * np.median(squares))
        centre = rows[inside].mean(axis=0)
        scale = (rows[inside] - centre).T @ (rows[inside] - centre) / inside.sum()
        # Fewer rows than coordinates, or rows that have not moved, must still give a density.
        factor = np.linalg.cholesky(scale + np.diag(1e-6 * np.diag(scale) + 1e-300))
    return inside, centre, factor


@compiled
def independent(
    candidate: np.ndarray,
    mixture: tuple[np.ndarray, np.ndarray, np.ndarray],
    for_component: float,
    for_radius: np.ndarray,
    uniforms: np.ndarray,
) -> float:
    """Replace the candidate by a draw. Gives the log ratio of the old point's density to the new one's.

    `for_radius` is (DEGREES / 2,) and `uniforms` is (2, d).
    """
    weights, centres, factors = mixture
    scores, component = np.empty(len(candidate)), pick(weights.cumsum(), for_component)
    old = _log_density(candidate, mixture, scores)
    stretch = np.sqrt(DEGREES / (-2 * np.log1p(-for_radius).sum()))
    for i in range(len(candidate)):
        scores[i] = stretch * np.sqrt(-2 * np.log1p(-uniforms[0, i])) * np.cos(2 * np.pi * uniforms[1, i])
        candidate[i] = centres[component, i]
        for j in range(i + 1):
            candidate[i] += factors[component, i, j] * scores[j]
    return old - _log_density(candidate, mixture, scores)


@inlined
def _log_density(point: np.ndarray, mixture: tuple[np.ndarray, np.ndarray, np.ndarray], scores: np.ndarray) -> float:
    """Up to a constant. `scores` is room to work in."""
    weights, centres, factors = mixture
    total = -np.inf
    for component in range(len(weights)):
        factor, squares, log_volume = factors[component], 0.0, 0.0
        for i in range(len(point)):
            rest = point[i] - centres[component, i]
            for j in range(i):
                rest -= factor[i, j] * scores[j]
            scores[i] = rest / factor[i, i]
            squares, log_volume = squares + scores[i] ** 2, log_volume + np.log(factor[i, i])
        tail = (DEGREES + len(point)) / 2 * np.log(DEGREES + squares)
        total = np.logaddexp(total, np.log(weights[component]) - log_volume - tail)
    return total
