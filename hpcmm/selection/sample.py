"""Sets of cells: a whole study, the two parts of its split, and bootstrap resamples of those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcmm.measurement.moments import moments


@dataclass(frozen=True)
class Sample:
    """For each tube, `cells` (cell, column) on the study's scale, and how often each is counted.

    Attributes:
        rows: where each cell is among those from which it was resampled.
        firsts: how many of the tubes only start the cells.
        error: is added to the observed moments, for an error that resampling cells does not show.
    """

    cells: list[np.ndarray]
    counts: list[np.ndarray]
    rows: list[np.ndarray]
    firsts: int = 1
    error: np.ndarray | float = 0.0

    @classmethod
    def of(cls, cells: list[np.ndarray], firsts: int = 1) -> "Sample":
        return cls(cells, [np.ones(len(block)) for block in cells], [np.arange(len(block)) for block in cells], firsts)

    @property
    def sizes(self) -> np.ndarray:
        return np.array([counts.sum() for counts in self.counts])

    @property
    def later(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The cells and counts of each tube that is predicted."""
        return list(zip(self.cells, self.counts, strict=True))[self.firsts :]

    @cached_property
    def observed_moments(self) -> np.ndarray:
        """Those of each later tube, end to end."""
        return np.concatenate([moments(*tube) for tube in self.later]) + self.error

    def __add__(self, other: "Sample") -> "Sample":
        cells = [np.vstack(pair) for pair in zip(self.cells, other.cells, strict=True)]
        counts = [np.concatenate(pair) for pair in zip(self.counts, other.counts, strict=True)]
        each = zip(self.rows, self.sizes.astype(int), other.rows, strict=True)
        return Sample(cells, counts, [np.append(own, size + theirs) for own, size, theirs in each], self.firsts)

    def resample(self, random: np.random.Generator) -> "Sample":
        """Cells drawn with replacement. One that is drawn twice is counted twice, but solved once."""
        draws = [np.bincount(random.integers(len(block), size=len(block))) for block in self.cells]
        drawn = [np.flatnonzero(counts) for counts in draws]
        return Sample(
            [block.take(rows, axis=0) for block, rows in zip(self.cells, drawn, strict=True)],
            [counts[rows].astype(float) for counts, rows in zip(draws, drawn, strict=True)],
            drawn,
            self.firsts,
        )


def split(cells: list[np.ndarray], share: float, random: np.random.Generator, firsts: int = 1) -> tuple[Sample, Sample]:
    """The part to fit and the part to score. Both are shuffled, so their first cells are a fair sample."""
    shuffled = [random.permutation(block) for block in cells]
    first, second = zip(*(np.split(block, [round(share * len(block))]) for block in shuffled), strict=True)
    return Sample.of(list(first), firsts), Sample.of(list(second), firsts)
