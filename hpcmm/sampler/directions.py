"""Sparse directions to move along, learned in warm-up.

Data often fix only a product or a ratio of a few rates, and which few depends on the region. In logarithms that
is a long straight ridge, along which coordinates shift by equal or opposite amounts. A difference of archive rows
almost never lies along one. So each coordinate and each pair is tried, those that pay are tried more, and the
best are combined into longer directions.
"""

from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from hpcmm.sampler.tallies import REWARD, TRIED

LENGTH = 4
_MOST_PAIRS = 2000
_FLOOR = 0.1
_GREED = 3
_OPTIMISM = 5  # imagined tries at the mean reward, so that a few failures do not bury a direction
_BIRTHS = 10  # new directions in each round


class Directions(NamedTuple):
    """The first d are the coordinates themselves. Unused places have a weight of 0."""

    indices: np.ndarray  # (direction, LENGTH)
    weights: np.ndarray  # (direction, LENGTH)
    scales: np.ndarray  # (direction,) in units of an archive difference in the first coordinate
    tallies: np.ndarray  # (direction, 3) fading

    @classmethod
    def untried(cls, dimension: int, rng: np.random.Generator) -> Self:
        pairs = [(i, j, sign) for i, j in combinations(range(dimension), 2) for sign in (1, -1)]
        pairs = [pairs[k] for k in rng.permutation(len(pairs))[:_MOST_PAIRS]]
        count = dimension + len(pairs)
        indices, weights = np.zeros((count, LENGTH), np.int64), np.zeros((count, LENGTH))
        indices[:, 0], weights[:, 0] = [*range(dimension), *(pair[0] for pair in pairs)], 1
        indices[dimension:, 1], weights[dimension:, 1] = ([pair[1] for pair in pairs], [pair[2] for pair in pairs])
        return cls(indices, weights, np.full(count, 0.6), np.zeros((count, 3)))

    def within(self, allowed: np.ndarray) -> np.ndarray:
        """Which directions move only allowed coordinates."""
        return (allowed[self.indices] | (self.weights == 0)).all(axis=1)

    def merits(self, among: np.ndarray) -> np.ndarray:
        tried, reward = self.tallies[:, TRIED], self.tallies[:, REWARD]
        mean = (reward[among].sum() + 1e-300) / (tried[among].sum() + 1)
        return among * (reward / mean + _OPTIMISM) / (tried + _OPTIMISM)

    def choice(self, among: np.ndarray) -> np.ndarray:
        """Cumulative probabilities. Every coordinate keeps some, so that all of the space is reached."""
        if not among.any():
            return np.ones(1)
        greedy, single = self.merits(among) ** _GREED, among & (self.weights[:, 1] == 0)
        shares = (1 - _FLOOR) * greedy / greedy.sum() + _FLOOR * (single / single.sum() + among / among.sum()) / 2
        return np.minimum(shares.cumsum() / shares.cumsum()[-1], 1)

    def bred(self, among: np.ndarray, dimension: int, rng: np.random.Generator) -> Self:
        """With the worst directions replaced by a good one plus a coordinate or another good one."""
        indices, weights, scales, tallies = new = type(self)(*(array.copy() for array in self))
        spare = np.flatnonzero(among & (weights[:, 1] != 0))
        worst = spare[np.argsort(self.merits(among)[spare], kind="stable")][: len(spare) // 8]
        parents = np.searchsorted(self.choice(among), rng.random((_BIRTHS, 2)), side="right")
        for slot, (first, second) in zip(worst, parents, strict=False):
            vector = np.zeros(dimension)
            np.add.at(vector, indices[first], weights[first])
            second = second if rng.random() < 0.5 else rng.integers(dimension)
            np.add.at(vector, indices[second], rng.choice([-1, 1]) * weights[second])
            if 2 <= len(used := np.flatnonzero(vector)) <= LENGTH:
                indices[slot], weights[slot], tallies[slot], scales[slot] = 0, 0, 0, scales[first]
                indices[slot, : len(used)], weights[slot, : len(used)] = used, vector[used] / np.abs(vector).max()
        return new
