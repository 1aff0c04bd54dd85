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
FAR_OFF = 3.0  # standard errors

_BLOCK_VALUES = 2_000_000
_FLOOR_SHARE = 1e-3
_MISSES_NAMED = 3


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


def by_column(cells: np.ndarray) -> np.ndarray:
    """The same (..., cell, column), laid out so that NumPy's inner loops run over cells, not over a few columns."""
    return np.ascontiguousarray(cells.swapaxes(-1, -2)).swapaxes(-1, -2)


@cache
def pairs(columns: int) -> tuple[np.ndarray, ...]:
    """The two columns of each second moment: the upper triangle, row by row."""
    return np.triu_indices(columns)


def moment_names(columns: list[str]) -> list[str]:
    second = ((columns[i], columns[j]) for i, j in zip(*pairs(len(columns)), strict=True))
    return [f"mean({name})" for name in columns] + [f"var({a})" if a == b else f"cov({a}, {b})" for a, b in second]


def worst_misses(errors: np.ndarray, names: list[str]) -> str:
    """The largest of some sizes in standard errors, and the next few that are far off too."""
    worst, *others = np.argsort(-errors)[:_MISSES_NAMED]
    return "; ".join(f"{names[i]} by {errors[i]:.1f}" for i in (worst, *(i for i in others if errors[i] > FAR_OFF)))


def mean_and_covariance(cells: np.ndarray, counts: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Of `cells` (..., cell, column), each taken `counts` (..., cell) times. The covariance divides by n - 1."""
    counts = (np.ones(cells.shape[-2]) if counts is None else counts)[..., None, :]
    cells, total = by_column(cells), counts.sum(axis=-1, keepdims=True)
    mean = counts @ cells / total
    centred = cells - mean
    return mean[..., 0, :], (centred.swapaxes(-1, -2) * counts) @ centred / (total - 1)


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

    `cells` is (..., time, cell, column), and the result (..., time * moment, time * moment).
    """
    *batch, times, count, columns = cells.shape
    (first, second), cells = pairs(columns), np.ascontiguousarray(cells.swapaxes(-1, -2))
    cells = cells - cells.mean(axis=-1, keepdims=True) if centred else cells
    size = times * (columns + len(first))
    total, products = np.zeros((*batch, size, 1)), np.zeros((*batch, size, size))
    for block in np.array_split(cells, -(-count * size // _BLOCK_VALUES), axis=-1):
        features = np.concatenate([block, block[..., first, :] * block[..., second, :]], -2).reshape(*batch, size, -1)
        total += features.sum(axis=-1, keepdims=True)
        products += features @ features.swapaxes(-1, -2)
    return (products - total * total.swapaxes(-1, -2) / count) / (count - 1)


def shrunk(covariance: np.ndarray, shrinkage: float, cells: int) -> np.ndarray:
    """With its correlations shrunk toward none.

    Fast equilibria make some moments near copies of others. Shrinking keeps the weights finite there, and
    it grows to moments / cells where the cells are too few to estimate a full matrix.
    """
    shrinkage, variance = min(1.0, max(shrinkage, len(covariance) / cells)), np.diag(covariance)
    # The square of a centred column of two equally common values is constant, and then gets no weight.
    return (1 - shrinkage) * covariance + shrinkage * np.diag(np.where(variance > 0, variance, 1e100))


def whitening(covariance: np.ndarray, shrinkage: float, cells: int) -> np.ndarray:
    """L such that L'L inverts the `shrunk` covariance."""
    spread = np.sqrt(np.diag(covariance := shrunk(covariance, shrinkage, cells)))
    return np.linalg.inv(np.linalg.cholesky(covariance / np.outer(spread, spread))) / spread


def check_moment_count(columns: int, times: int, where: str) -> None:
    if (count := times * columns * (columns + 3) // 2) > MAX_MOMENTS:
        raise InputError(f"{where} has {count:,} moments; the limit is {MAX_MOMENTS:,}. Use fewer columns or times.")


def check_cell_count(count: int, where: str) -> None:
    if count < MIN_CELLS:
        raise InputError(f"{where} has too few cells: {count} are usable. Give at least {MIN_CELLS}.")


def check_cells(cells: np.ndarray, columns: list[str], where: str) -> None:
    """Refuse a snapshot (cell, column) whose moments cannot be weighed."""
    check_cell_count(len(cells), where)
    for name, spread in zip(columns, np.ptp(cells, axis=0), strict=True):
        if spread == 0:
            raise InputError(
                f"{where}: column '{name}' is constant, so it has no variance to match. Leave it out, "
                "or if it is an initial amount, give its value in the scenario."
            )
    firsts: dict[bytes, str] = {}
    for name, readings in zip(columns, cells.T, strict=True):
        if (first := firsts.setdefault(readings.tobytes(), name)) != name:
            raise InputError(f"{where}: column '{name}' duplicates column '{first}'. Leave one out.")
