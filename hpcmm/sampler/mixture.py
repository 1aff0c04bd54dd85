"""A mixture that covers some rows, robustly."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import chdtri

_COMPONENTS = 3
_ROUNDS = 4
_OUTLYING = 1e-3  # the share of a normal distribution that would be left out
_LEAST_WEIGHT = 0.1  # a mode that was found late may hold more than its rows say


class Mixture(NamedTuple):
    weights: np.ndarray  # (component,)
    centres: np.ndarray  # (component, d)
    factors: np.ndarray  # (component, d, d) the lower Cholesky factor of each scale


def fit(rows: np.ndarray) -> Mixture:
    """The first component is fitted to the bulk of the rows, and each further one to the bulk of those left."""
    parts: list[tuple[int, np.ndarray, np.ndarray]] = []
    while not parts or (len(parts) < _COMPONENTS and len(rows) > 2 * rows.shape[1]):
        inside, centre, factor = _fit_bulk(rows)
        parts.append((inside.sum(), centre, factor))
        rows = rows[~inside]
    counts, centres, factors = map(np.array, zip(*parts, strict=True))
    weights = np.maximum(counts / counts.sum(), _LEAST_WEIGHT)
    return Mixture(weights / weights.sum(), centres, factors)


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
