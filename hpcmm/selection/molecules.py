"""What few molecules do to each cell's amounts: one frozen draw of their noise, and its opposite."""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.measurement.moments import Scale, pairs

_LEAST_PIVOT = 1e-3  # of a variance. A conserved total leaves none but the solver's error.


class Fluctuations(NamedTuple):
    """Each is (time, cell, column), where a molecule makes an amount of 1."""

    shifts: np.ndarray
    draws: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(cls, solved: np.ndarray, scores: np.ndarray) -> Self:
        """From (time, cell, any) shifts and covariances, and (column, cell) standard normal numbers."""
        size, (first, second) = len(scores), pairs(len(scores))
        rest = np.empty((size, size, *solved.shape[:2]))
        rest[first, second] = rest[second, first] = np.moveaxis(solved[..., size:], 2, 0)
        variances, draws = rest[range(size), range(size)].clip(0), np.zeros(rest.shape[1:])
        for column, own in enumerate(scores):
            root = rest[column, column:] / np.sqrt(
                np.maximum(rest[column, column], _LEAST_PIVOT * variances[column]) + 1e-300
            )
            draws[column:] += root * own
            rest[column:, column:] -= root * root[:, None]
        return cls(solved[..., :size], np.moveaxis(draws, 0, 2), np.moveaxis(variances, 0, 2))

    def of_cells(self, rows: np.ndarray) -> Self:
        return type(self)(*(part.take(rows, axis=1) for part in self))

    def added_to(self, amounts: np.ndarray, molecule: float, sign: int, scale: Scale) -> np.ndarray:
        """With the skew of counts. Where readings have logarithms, no cell is out of molecules."""
        means = amounts + molecule * self.shifts
        skew = molecule * (self.draws**2 - self.variances) / (6 * np.maximum(means, molecule))
        least = np.minimum(amounts, molecule / 2 * (scale.name == "log"))
        return np.maximum(means + sign * np.sqrt(molecule) * self.draws + skew, least)
