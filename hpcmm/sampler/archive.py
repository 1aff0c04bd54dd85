"""The past states that proposals are made from: one archive for each rung, shared by all chains."""

from dataclasses import dataclass

import numpy as np

from hpcmm.sampler.fitted import fit

_CAPACITY = 4096
_LEAST_MEETINGS = 8
FITTED_BETA = 0.7


@dataclass
class Archive:
    """The older half is ignored, so the start is forgotten. When full, it keeps every second meeting."""

    rows: np.ndarray  # (rung, capacity, d)
    size: int
    stride: int  # meetings between two entries
    spread: np.ndarray  # (rung, d) standard deviations of the rows in use
    weights: np.ndarray  # (component,) of the mixture that is fitted to the coldest recent rows
    centres: np.ndarray  # (component, d)
    factors: np.ndarray  # (component, d, d)

    @classmethod
    def seeded(cls, draws: np.ndarray, rungs: int, chains: int) -> "Archive":
        """`draws` is (a multiple of chains, d)."""
        meetings = max(_CAPACITY // chains, 2 * len(draws) // chains, _LEAST_MEETINGS)
        rows = np.zeros((rungs, 2 * (meetings // 2) * chains, draws.shape[1]))
        rows[:, : len(draws)] = draws
        archive = cls(rows, len(draws), 1, np.empty(0), *fit(draws))
        archive.measure()
        return archive

    @property
    def window(self) -> tuple[int, int]:
        """The range of rows in use."""
        return self.size // 2, self.size

    @property
    def _last_quarter(self) -> slice:
        return slice(3 * self.size // 4, self.size)

    def extend(self, points: np.ndarray, meeting: int) -> None:
        """`points` is (chain, rung, d)."""
        if meeting % self.stride:
            return
        chains, rungs, dimension = points.shape
        if self.size == self.rows.shape[1]:
            kept = self.rows.reshape(rungs, -1, chains, dimension)[:, 1::2].reshape(rungs, -1, dimension)
            self.size, self.stride = self.size // 2, self.stride * 2
            self.rows[:, : self.size] = kept
        self.rows[:, self.size : self.size + chains] = points.swapaxes(0, 1)
        self.size += chains

    def sample(self) -> np.ndarray:
        """(rung, row, d) enough of the rows in use to measure their spread by."""
        start, stop = self.window
        return self.rows[:, start : stop : 1 + (stop - start) // (100 + 4 * self.rows.shape[2])]

    def latest(self, count: int) -> np.ndarray:
        """(row, d) at most so many states of rung 0, spread over the last quarter of the archive."""
        rows = self.rows[0, self._last_quarter]
        return rows[np.unique(np.linspace(0, len(rows) - 1, count).astype(int))]

    def refit(self, betas: np.ndarray) -> None:
        """The rungs next to the posterior add rows, and widen the fit a little, which keeps its tails safe."""
        rows = self.rows[betas >= FITTED_BETA, self._last_quarter].reshape(-1, self.rows.shape[2])
        self.weights, self.centres, self.factors = fit(rows[:: 1 + len(rows) // _CAPACITY])

    def measure(self) -> None:
        self.spread = np.maximum(self.sample().std(axis=1), 1e-150)
