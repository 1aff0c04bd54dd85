"""Means, variances and covariances of single-cell readings, their scale, and their sampling error."""

from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from hpcmm.errors import InputError

ScaleName = Literal["auto", "raw", "log", "asinh"]

MIN_CELLS = 50
MAX_MOMENTS = 2_000
SHRINKAGE = 0.01

_BLOCK_VALUES = 2_000_000
_FLOOR_SHARE = 1e-3


@dataclass(frozen=True)
class Scale:
    """Where moments are taken. Readings have their columns last.

    `unit` is each column's cofactor in asinh(x / unit), or the floor that keeps a predicted log finite.
    """

    name: str
    unit: np.ndarray

    @classmethod
    def choose(cls, cells: np.ndarray, name: ScaleName = "auto", cofactor: float | None = None) -> "Scale":
        """The scale for `cells` (cell, column), where NaN is no reading: log, if all are positive."""
        if name == "auto":
            name = "asinh" if cofactor or np.nanmin(cells) <= 0 else "log"
        if name == "asinh":
            return cls(name, np.array([cofactor or _cofactor(column) for column in cells.T]))
        return cls(name, _FLOOR_SHARE * np.nanmin(cells, axis=0))

    def forward(self, readings: np.ndarray) -> np.ndarray:
        if self.name == "log":
            return np.log(np.maximum(readings, self.unit))
        return np.arcsinh(readings / self.unit) if self.name == "asinh" else readings

    def inverse(self, scaled: np.ndarray) -> np.ndarray:
        if self.name == "log":
            return np.exp(scaled)
        return np.sinh(scaled) * self.unit if self.name == "asinh" else scaled


def _cofactor(readings: np.ndarray) -> float:
    """Linear over the background, whose width the negative readings show, and logarithmic above it."""
    negative = readings[readings < 0]
    background = 4 * np.sqrt(np.mean(negative**2)) if len(negative) else 0.0
    sizes = np.abs(readings[np.abs(readings) > 0])
    return float(max(background, np.quantile(sizes, 0.05))) if len(sizes) else 1.0


@cache
def pairs(columns: int) -> tuple[np.ndarray, ...]:
    """The two columns of each second moment: the upper triangle, row by row."""
    return np.triu_indices(columns)


def moment_names(columns: list[str]) -> list[str]:
    second = ((columns[i], columns[j]) for i, j in zip(*pairs(len(columns)), strict=True))
    return [f"mean({name})" for name in columns] + [f"var({a})" if a == b else f"cov({a}, {b})" for a, b in second]


def mean_and_covariance(cells: np.ndarray, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Of `cells` (..., cell, column), each taken `counts` times. The covariance divides by n - 1."""
    counts = np.ones(cells.shape[-2]) if counts is None else counts
    mean = counts @ cells / counts.sum()
    centred = cells - mean[..., None, :]
    return mean, (centred.swapaxes(-1, -2) * counts) @ centred / (counts.sum() - 1)


def moments(cells: np.ndarray, counts: np.ndarray | None = None, noise: np.ndarray | None = None) -> np.ndarray:
    """(..., moment): the means, then the second moments, with `noise` (..., column) added to variances."""
    mean, covariance = mean_and_covariance(cells, counts)
    first, second = pairs(cells.shape[-1])
    flat = covariance[..., first, second]
    if noise is not None:
        flat[..., first == second] += noise
    return np.concatenate([mean, flat], axis=-1)


def feature_covariance(cells: np.ndarray, centred: bool = True) -> np.ndarray:
    """The covariance of each cell's terms in the moments; over n, it is that of the moments of n cells.

    `cells` is (time, cell, column), and the result (time * moment, time * moment).
    """
    times, count, columns = cells.shape
    first, second = pairs(columns)
    cells = cells - cells.mean(axis=1, keepdims=True) if centred else cells
    size = times * (columns + len(first))
    total, products = np.zeros(size), np.zeros((size, size))
    for block in np.array_split(cells, -(-count * size // _BLOCK_VALUES), axis=1):
        features = np.hstack(list(np.concatenate([block, block[..., first] * block[..., second]], axis=-1)))
        total += features.sum(axis=0)
        products += features.T @ features
    return (products - np.outer(total, total) / count) / (count - 1)


def whitening(covariance: np.ndarray, shrinkage: float, cells: int) -> np.ndarray:
    """L such that L'L inverts `covariance`, once its correlations are shrunk toward none.

    Fast equilibria make some moments near copies of others. Shrinking keeps the weights finite there, and
    it grows to moments / cells where the cells are too few to estimate a full matrix.
    """
    shrinkage = min(1.0, max(shrinkage, len(covariance) / cells))
    variance = np.diag(covariance)
    # The square of a centred column of two equally common values is constant.
    spread = np.sqrt(np.where(variance > 0, variance, np.inf))
    correlation = covariance / np.outer(spread, spread)
    shrunk = (1 - shrinkage) * correlation + shrinkage * np.eye(len(covariance))
    return np.linalg.inv(np.linalg.cholesky(shrunk)) / spread


def check_moment_count(columns: int, times: int, where: str) -> None:
    if (count := times * columns * (columns + 3) // 2) > MAX_MOMENTS:
        raise InputError(f"{where} has {count:,} moments; the limit is {MAX_MOMENTS:,}. Use fewer columns or times.")


def check_cells(cells: np.ndarray, columns: list[str], where: str) -> None:
    """Refuse a snapshot (cell, column) whose moments cannot be weighed."""
    if len(cells) < MIN_CELLS:
        raise InputError(f"{where} has too few cells: {len(cells)} are usable. Give at least {MIN_CELLS}.")
    for name, spread in zip(columns, np.ptp(cells, axis=0), strict=True):
        if spread == 0:
            raise InputError(
                f"{where}: column '{name}' is constant, so it has no variance to match. Leave it out, "
                "or if it is an initial amount, give its value in the scenario."
            )
    correlation = np.corrcoef(cells.T).reshape(len(columns), -1)
    for first, second in np.argwhere(np.triu(np.abs(correlation), 1) > 1 - 1e-12):
        raise InputError(
            f"{where}: column '{columns[second]}' duplicates column '{columns[first]}', "
            "or follows from it exactly. Leave one out."
        )
