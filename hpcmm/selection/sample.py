"""Sets of cells: a whole study, the two parts of its split, and bootstrap resamples of those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcmm.measurement.moments import moments


@dataclass(frozen=True)
class Sample:
    """For each time, `cells` (cell, column) on the study's scale, and how often each is counted."""

    cells: list[np.ndarray]
    counts: list[np.ndarray]

    @classmethod
    def of(cls, cells: list[np.ndarray]) -> "Sample":
        return cls(cells, [np.ones(len(block)) for block in cells])

    @property
    def sizes(self) -> np.ndarray:
        return np.array([counts.sum() for counts in self.counts])

    @cached_property
    def observed_moments(self) -> np.ndarray:
        """Those of each later time, end to end."""
        return np.concatenate(list(map(moments, self.cells[1:], self.counts[1:])))

    def __add__(self, other: "Sample") -> "Sample":
        cells = [np.vstack(pair) for pair in zip(self.cells, other.cells, strict=True)]
        return Sample(cells, [np.concatenate(pair) for pair in zip(self.counts, other.counts, strict=True)])

    def resample(self, random: np.random.Generator) -> "Sample":
        """Cells drawn with replacement. One that is drawn twice is counted twice, but solved once."""
        draws = [np.bincount(random.integers(len(block), size=len(block))) for block in self.cells]
        drawn = [np.flatnonzero(counts) for counts in draws]
        return Sample(
            [block[rows] for block, rows in zip(self.cells, drawn, strict=True)],
            [counts[rows].astype(float) for counts, rows in zip(draws, drawn, strict=True)],
        )


def split(cells: list[np.ndarray], share: float, random: np.random.Generator) -> tuple[Sample, Sample]:
    """The part to fit and the part to score. Both are shuffled, so their first cells are a fair sample."""
    shuffled = [random.permutation(block) for block in cells]
    first, second = zip(*(np.split(block, [round(share * len(block))]) for block in shuffled), strict=True)
    return Sample.of(list(first)), Sample.of(list(second))
