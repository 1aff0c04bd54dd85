"""The differences between a candidate's moments and the observed ones."""

import numpy as np

from hpcmm.measurement.moments import Scale, moments
from hpcmm.ode import Status
from hpcmm.selection.candidate import Candidate
from hpcmm.selection.noise import Noise
from hpcmm.selection.sample import Sample

# Derivatives only steer the search, so a sample of the cells serves. Costs always use all.
JACOBIAN_CELLS = 2_000

_BATCH_VALUES = 1_000_000


class Objective:
    """A point is the logarithms of the candidate's parameters, followed by any noise coordinates.

    Args:
        cells: solve only this many cells of the first snapshot, for a coarse and quick search.
    """

    def __init__(
        self, candidate: Candidate, sample: Sample, scale: Scale, noise: Noise | None, cells: int | None = None
    ) -> None:
        self.candidate, self.sample, self.scale, self.noise = candidate, sample, scale, noise
        self.rates = len(candidate.parameters)
        self.cells = min(cells or len(sample.cells[0]), len(sample.cells[0]))
        self.bounds = candidate.bounds
        if noise:
            self.bounds = np.hstack([self.bounds, [np.zeros_like(noise.upper), noise.upper]])
        self.failure = ""

    def noise_variances(self, points: np.ndarray) -> np.ndarray:
        """(point, column)"""
        if self.noise is None:
            return np.zeros((len(points), self.sample.cells[0].shape[1]))
        return self.noise.variances(points[:, self.rates :])

    def predict(self, points: np.ndarray, cells: int | None = None) -> np.ndarray:
        """Readings without noise, on the scale: (point, time, cell, column). NaN where a solve fails."""
        first, counts = self.sample.cells[0], self.sample.counts[0]
        cells = min(cells or self.cells, self.cells)
        if self.noise and points[:, self.rates : -1].any():
            starts = self.scale.inverse(self.noise.remove(points[:, self.rates :], first, counts, cells))
        else:
            starts = np.broadcast_to(self.scale.inverse(first[:cells]), (len(points), cells, first.shape[1]))
        values = dict(zip(self.candidate.parameters, np.exp(points[:, : self.rates].T), strict=True))
        readings, status = self.candidate.model.solve(values, starts)
        if (failed := ~np.isfinite(readings[0]).all(axis=(0, 2))).any() and not self.failure:
            remedy = Status(status[0].max() or Status.NOT_FINITE).remedy
            self.failure = f"{failed.sum():,} of {cells:,} cells failed. {remedy}"
        return self.scale.forward(readings)

    def differences(self, points: np.ndarray, cells: int | None = None) -> np.ndarray:
        """Predicted minus observed moments: (point, time * moment)."""
        size = len(points) * min(cells or self.cells, self.cells) * self.sample.cells[0].shape[1]
        batches = np.array_split(points, min(len(points), -(-size * len(self.sample.cells) // _BATCH_VALUES)))
        return np.vstack([self._differences(batch, cells) for batch in batches])

    def jacobian(self, point: np.ndarray, step: float) -> np.ndarray:
        """(time * moment, coordinate), by differences of `step`, taken away from an upper bound."""
        steps = np.where(point + step > self.bounds[1], -step, step)
        values = self.differences(np.vstack([point, point + np.diag(steps)]), JACOBIAN_CELLS)
        return np.nan_to_num((values[1:] - values[0]).T / steps, posinf=0, neginf=0)

    def _differences(self, points: np.ndarray, cells: int | None) -> np.ndarray:
        readings = self.predict(points, cells)
        counts = self.sample.counts[0][: readings.shape[2]]
        with np.errstate(all="ignore"):
            predicted = moments(readings, counts, self.noise_variances(points)[:, None])
        return predicted.reshape(len(points), -1) - self.sample.observed_moments
