"""The past states that proposals are made from: one archive for each rung, shared by all chains."""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.sampler.chart import Chart
from hpcmm.sampler.mixture import Mixture
from hpcmm.sampler.straightening import carried, charted

_CAPACITY = 4096
_LEAST_ROUNDS = 8
FITTED_BETA = 0.7
_FITTED_ROWS = 3000
_MODES_SHARE = 0.1  # of the mixture, once the rows are many
_MANY_ROWS = 10  # for each coordinate


def capacity(seeds: int, chains: int) -> int:
    return max(_CAPACITY // chains, 2 * seeds // chains, _LEAST_ROUNDS) // 2 * 2 * chains


class Archive(NamedTuple):
    """The older half is ignored, so the start is forgotten. When full, it keeps every second round."""

    rows: np.ndarray  # (rung, capacity, d)
    size: int
    stride: int  # rounds between two entries
    spread: np.ndarray  # (rung, d) standard deviations of the rows in use
    modes: Mixture  # those that a search has found and weighed, wherever the chains are; in the plain chart
    chart: Chart
    mixture: Mixture  # fitted to the coldest rows in use, with a share for the modes

    @classmethod
    def seeded(cls, seeds: np.ndarray, chains: int, room: int, chart: Chart, modes: Mixture) -> Self:
        """`seeds` is (rung, a multiple of chains, d), and `room` the capacity."""
        rungs, size, dimension = seeds.shape
        rows = np.zeros((rungs, room, dimension))
        rows[:, :size] = seeds
        return cls(rows, size, 1, np.empty(0), modes, chart, modes).refitted(np.eye(1, rungs)[0], chains).measured()

    @property
    def window(self) -> tuple[int, int]:
        """The range of rows in use."""
        return self.size // 2, self.size

    def extended(self, points: np.ndarray, number: int) -> Self:
        """With the (chain, rung, d) points that end this round. It takes over the rows, which are too many to copy."""
        if number % self.stride:
            return self
        (chains, rungs, dimension), rows, size, stride = points.shape, self.rows, self.size, self.stride
        if size == rows.shape[1]:
            size, stride = size // 2, stride * 2
            rows[:, :size] = rows.reshape(rungs, -1, chains, dimension)[:, 1::2].reshape(rungs, -1, dimension)
        rows[:, size : size + chains] = points.swapaxes(0, 1)
        return self._replace(size=size + chains, stride=stride)

    def sample(self) -> np.ndarray:
        """(rung, row, d) enough of the rows in use to measure their spread by."""
        start, stop = self.window
        return self.rows[:, start : stop : 1 + (stop - start) // (100 + 4 * self.rows.shape[2])]

    def latest(self, count: int) -> np.ndarray:
        """(row, d) at most so many states of rung 0, spread over the last quarter of the archive."""
        rows = self.rows[0, 3 * self.size // 4 : self.size]
        return rows[np.unique(np.linspace(0, len(rows) - 1, count).astype(int))]

    def rows_at(self, rungs: np.ndarray) -> np.ndarray:
        """(row, d) those in use at some rungs."""
        return self.rows[rungs, slice(*self.window)].reshape(-1, self.rows.shape[2])

    def refitted(self, betas: np.ndarray, chains: int) -> Self:
        """Where the posterior has one rung, those next to it add rows, and widen the fit a little."""
        rungs = betas >= (1 if (betas == 1).sum() > 1 else FITTED_BETA)
        rows, chain = self.rows_at(rungs), np.tile(np.arange(*self.window) % chains, rungs.sum())
        some = np.unique(np.linspace(0, len(rows) - 1, _FITTED_ROWS).astype(int))
        chart, fitted = charted(rows[some], chain[some] % 4 == 0, Chart.within(self.chart.walls), self.modes)
        share = np.clip(1 - len(rows) / (_MANY_ROWS * rows.shape[1]), _MODES_SHARE, 1)
        return self._replace(chart=chart, mixture=fitted.joined(carried(self.modes, chart), share))

    def measured(self) -> Self:
        return self._replace(spread=np.maximum(self.sample().std(axis=1), 1e-150))
