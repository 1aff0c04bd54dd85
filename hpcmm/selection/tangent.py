"""Each cell's solve as a linear function of its start and of the rates, near a fit.

A resample holds the same cells as the data, and its refit seldom moves far. Where it does, the cells are solved.
"""

from collections.abc import Callable

import numpy as np

from hpcmm.jit import compiled
from hpcmm.measurement.moments import Scale
from hpcmm.selection.molecules import Fluctuations

MOST_VALUES = 4_000_000

_STEP = 0.01
# Over the root of the fitted cells' number, the largest squared change. What is left out is of that order times the
# curvature, which keeps it near a tenth of a standard error.
_REACH = 0.16


class Tangent:
    """`solve` gives the amounts (time, cell, column) from rates and `starts` (cell, column)."""

    fluctuations: Fluctuations | None = None  # at the fit

    def __init__(
        self,
        solve: Callable[[np.ndarray, np.ndarray], np.ndarray],
        rates: np.ndarray,
        starts: np.ndarray,
        scale: Scale,
        fitted_cells: float,
    ) -> None:
        self._scale, self._log_rates, self._starts = scale, np.log(rates), scale.forward(starts)
        self._reach, self._used = np.sqrt(_REACH / np.sqrt(fitted_cells)), np.flatnonzero(~np.isnan(starts[0]))

        def at(change: np.ndarray) -> np.ndarray:
            moved = self._starts.copy()
            moved[:, self._used] += change[len(rates) :]
            found = scale.forward(solve(rates * np.exp(change[: len(rates)]), scale.inverse(moved)))
            return np.ascontiguousarray(found.swapaxes(1, 2)).reshape(-1, len(starts))

        size = len(rates) + len(self._used)
        self._here = at(np.zeros(size))
        slopes = [(at(change) - self._here) / _STEP for change in _STEP * np.eye(size)]
        self._slopes = np.stack(slopes, axis=1, dtype=np.float32)  # Reading them is most of a refit's cost.

    def reaches(self, rates: np.ndarray) -> bool:
        return bool(np.abs(np.log(rates) - self._log_rates).max(initial=0) <= self._reach)

    def amounts(self, rates: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray | None:
        """Of the cells in these rows; None if they are too far from the fit."""
        by_rates = np.log(rates) - self._log_rates
        by_starts = (self._scale.forward(starts) - self._starts.take(rows, axis=0))[:, self._used]
        if not (self.reaches(rates) and np.sqrt((by_starts**2).mean(axis=0).max()) <= self._reach):
            return None
        found = _followed(self._here, self._slopes, rows, by_rates, by_starts)
        found = found.reshape(-1, starts.shape[1], len(rows)).swapaxes(1, 2)
        return self._scale.inverse(found) if np.isfinite(found).all() else None


@compiled
def _followed(
    here: np.ndarray, slopes: np.ndarray, rows: np.ndarray, by_rates: np.ndarray, by_starts: np.ndarray
) -> np.ndarray:
    """(time * column, cell). It is quicker to follow all cells as vectors than to pick out the rows' slopes."""
    found, own = np.empty((len(here), len(rows))), np.empty(here.shape[1], np.float32)
    changes = np.zeros((by_starts.shape[1], len(own)), np.float32)
    for index in range(len(changes)):
        for cell, row in enumerate(rows):
            changes[index, row] = by_starts[cell, index]
    for output in range(len(here)):
        own[:] = 0
        for index in range(len(by_rates)):
            slope, change = slopes[output, index], np.float32(by_rates[index])
            for row in range(len(own)):
                own[row] += change * slope[row]
        for index in range(len(changes)):
            slope, each = slopes[output, len(by_rates) + index], changes[index]
            for row in range(len(own)):
                own[row] += each[row] * slope[row]
        for cell, row in enumerate(rows):
            found[output, cell] = here[output, row] + own[row]
    return found
