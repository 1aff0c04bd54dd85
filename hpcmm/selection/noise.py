"""Measurement noise, as nuisance parameters of a fit.

Noise widens the later snapshots. It also widens the first, whose readings then start the model from amounts
that no cell had. Ignoring either makes every candidate fit badly, and the most flexible one win.

On the study's scale, column j has noise of variance v_j at the later times, and of r v_j at the first.
r is 1 for an instrument's noise, and 0 for scatter that arises on the way.
"""

from dataclasses import dataclass

import numpy as np

from hpcmm.measurement.moments import mean_and_covariance


@dataclass(frozen=True)
class Noise:
    """A point's noise coordinates are v_j / `unit`_j for each column, and then r. All are at most `upper`."""

    unit: np.ndarray
    upper: np.ndarray
    inputs: list[int]

    @classmethod
    def of(cls, cells: list[np.ndarray], inputs: list[int]) -> "Noise":
        variances = np.array([block.var(axis=0) for block in cells])
        unit = np.nanmin(variances, axis=0)
        return cls(unit, np.append(variances[1:].min(axis=0) / unit, 1.0), inputs)

    @property
    def guess(self) -> np.ndarray:
        return np.append(np.zeros(len(self.unit)), 1.0)

    def variances(self, coordinates: np.ndarray) -> np.ndarray:
        """(point, column)"""
        return coordinates[:, :-1] * self.unit

    def remove(self, coordinates: np.ndarray, cells: np.ndarray, counts: np.ndarray, first: int) -> np.ndarray:
        """The `first` cells (point, cell, column), drawn in so that all cells' covariance C loses the noise.

        x becomes mean + B (I - B^-1 N B^-T)^(1/2) B^-1 (x - mean), where C = B B' and N = diag(r v).
        """
        used = cells[:, self.inputs]
        mean, covariance = mean_and_covariance(used, counts)
        spread = np.sqrt(np.maximum(np.diag(covariance), 1e-12 * self.unit[self.inputs]))
        correlation = covariance / np.outer(spread, spread) + 1e-9 * np.eye(len(spread))
        root = spread[:, None] * np.linalg.cholesky(correlation)
        inverse = np.linalg.inv(root)
        noise = (self.variances(coordinates) * coordinates[:, -1:])[:, None, self.inputs]
        share, axes = np.linalg.eigh(inverse * noise @ inverse.T)
        shrink = axes * np.sqrt(np.maximum(1 - share, 0))[:, None, :] @ axes.swapaxes(1, 2)
        cleaned = np.repeat(cells[None, :first], len(coordinates), axis=0)
        cleaned[..., self.inputs] = mean + (used[:first] - mean) @ (root @ shrink @ inverse).swapaxes(1, 2)
        return cleaned
