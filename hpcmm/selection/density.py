"""The density of predicted cells: Gaussian-kernel marginals, joined by a Gaussian copula."""

import numpy as np
from scipy.special import ndtr, ndtri

from hpcmm.jit import compiled, inlined
from hpcmm.measurement.moments import mean_and_covariance

_BINS_A_BANDWIDTH = 8
_REACH = 6  # bandwidths
_MAX_BINS = 2**17


class Marginal:
    """A kernel density of `values`, each counted `counts` times, to which noise of variance `noise` is added.

    The values are binned and convolved, so the cost is linear in their number. Silverman's bandwidth h is
    0.9 min(sd, IQR / 1.34) m^(-1/5) for m cells. The density is at least 0.01 / (m h), and the distribution
    function stays 1 / 2m from 0 and 1.

    Args:
        spread: the standard deviation of the observed cells, which stands in if the predicted have none.
    """

    def __init__(self, values: np.ndarray, counts: np.ndarray, noise: float, spread: float) -> None:
        self.size = size = counts.sum()
        ordered = np.sort(np.repeat(values, counts.astype(int)))
        quartiles = ordered[(3 * len(ordered)) // 4] - ordered[len(ordered) // 4]
        width = max(min(deviation := ordered.std(ddof=1), quartiles / 1.34 or deviation), 1e-6 * spread)
        self.bandwidth = float(np.sqrt((0.9 * width * size**-0.2) ** 2 + noise))
        spacing, margin = self.bandwidth / _BINS_A_BANDWIDTH, _REACH * _BINS_A_BANDWIDTH
        # Cells so far out that the grid cannot hold them lie at its ends.
        middle, reach = ordered[len(ordered) // 2], spacing * _MAX_BINS / 2
        low, high = max(ordered[0], middle - reach), min(ordered[-1], middle + reach)
        self._origin, self._spacing = low - (margin + 1) * spacing, spacing
        mass = np.zeros(int((high - low) / spacing) + 2 * margin + 4)
        _share_out(mass, self._origin, spacing, np.clip(values, low, high), counts)
        kernel = np.diff(ndtr((np.arange(-margin, margin + 2) - 0.5) / _BINS_A_BANDWIDTH))
        mass = np.convolve(mass / size, kernel, mode="same")
        self._density, self._distribution = mass / spacing, np.cumsum(mass) - mass / 2

    def density(self, points: np.ndarray) -> np.ndarray:
        return np.maximum(self._read(self._density, points), 0.01 / (self.size * self.bandwidth))

    def normal_scores(self, points: np.ndarray) -> np.ndarray:
        return ndtri(np.clip(self._read(self._distribution, points), 0.5 / self.size, 1 - 0.5 / self.size))

    def _read(self, table: np.ndarray, points: np.ndarray) -> np.ndarray:
        return _interpolated(table, self._origin, self._spacing, points)


@inlined
def _located(point: float, origin: float, spacing: float, bins: int) -> tuple[int, float]:
    position = (point - origin) / spacing
    position = min(position, bins - 2.0) if position > 0 else 0.0
    return int(position), position - int(position)


@compiled
def _share_out(mass: np.ndarray, origin: float, spacing: float, values: np.ndarray, counts: np.ndarray) -> None:
    for place, value in enumerate(values):
        index, fraction = _located(value, origin, spacing, len(mass))
        mass[index] += counts[place] * (1 - fraction)
        mass[index + 1] += counts[place] * fraction


@compiled
def _interpolated(table: np.ndarray, origin: float, spacing: float, points: np.ndarray) -> np.ndarray:
    found = np.empty(len(points))
    for place, point in enumerate(points):
        index, fraction = _located(point, origin, spacing, len(table))
        found[place] = table[index] + fraction * (table[index + 1] - table[index])
    return found


def whole_counts(counts: np.ndarray) -> np.ndarray:
    """Rounded so that every run of cells keeps its total."""
    return np.diff(np.round(np.cumsum(counts)), prepend=0)


def losses(
    predicted: np.ndarray, counts: np.ndarray, noise: np.ndarray, observed: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Minus the log density of each observed cell under the predicted ones: by marginals, and by the copula.

    The first is -sum_j log f_j. The second adds log(det R) / 2 + q'(R^-1 - I)q / 2, where q are the normal
    scores and R is their correlation among the predicted cells. Cells are (cell, column).
    """
    predicted, observed = np.ascontiguousarray(predicted.T), np.ascontiguousarray(observed.T)
    marginals = [Marginal(z, counts, v, y.std() or 1.0) for z, v, y in zip(predicted, noise, observed, strict=True)]
    marginal_loss = -np.log([f.density(y) for f, y in zip(marginals, observed, strict=True)]).sum(axis=0)
    own, scores = (
        np.array([f.normal_scores(x) for f, x in zip(marginals, cells, strict=True)]) for cells in (predicted, observed)
    )
    covariance = mean_and_covariance(own.T, counts)[1]
    # Noise is independent between columns, so it weakens their correlation.
    variance = predicted.var(axis=1) + np.finfo(float).tiny
    factor = np.sqrt(variance / (variance + noise) / np.maximum(np.diag(covariance), 1e-12))
    correlation = covariance * np.outer(factor, factor)
    np.fill_diagonal(correlation, 1.0)
    strengths, axes = np.linalg.eigh(correlation)
    strengths = np.maximum(strengths, 1e-12)
    dependence = (np.log(strengths).sum() + (1 / strengths - 1) @ (axes.T @ scores) ** 2) / 2
    return marginal_loss, marginal_loss + dependence
