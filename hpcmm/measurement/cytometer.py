"""What a cytometer makes of the amounts in cells, and which of its zeros are dropouts.

    reading = gain (quantum Poisson((amount + background) / quantum) + normal(0, scatter))

A doublet's amount is that of two cells. Further `noise` is added on the scale on which moments are taken.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.measurement.moments import Scale, by_column, moments

# Standard deviations of the logarithms of gains between tubes, or of rates between replicates.
SPREADS = np.array([0, 0.01, 0.02, 0.04, 0.08, 0.16, 0.32])

_CHANCES = np.array([0.9, 0.025, 0.025, 0.02, 0.015, 0.01, 0.005])
_NEAR_ZERO, _ISOLATION, _ONE_TO_TWO = 4, 8, 1.55


def log_prior_of_spreads(has_replicates: bool) -> np.ndarray:
    """Replicates can speak for themselves. Without them, a spread must show in how the readings fit together."""
    return np.log(np.full(len(SPREADS), 1 / len(SPREADS)) if has_replicates else _CHANCES)


class Cloud(NamedTuple):
    """Readings on a scale, without drawing their noise: each cell's expected one, and the variance around those."""

    values: np.ndarray  # (..., cell, column)
    counts: np.ndarray  # (..., cell), which need not be whole
    noise: np.ndarray  # (..., column)

    def moments(self) -> np.ndarray:
        return moments(self.values, self.counts, self.noise)


class Cytometer(NamedTuple):
    """Each is (..., column), but `doublets`, their share of events, which is (..., 1). Scatter is a variance."""

    gain: np.ndarray
    background: np.ndarray
    quantum: np.ndarray
    scatter: np.ndarray
    noise: np.ndarray
    doublets: np.ndarray

    @property
    def distorts(self) -> bool:
        """Whether it does more than gain and noise."""
        return any(part.any() for part in (self.background, self.quantum, self.scatter, self.doublets))

    def read(self, amounts: np.ndarray, counts: np.ndarray, scale: Scale) -> Cloud:
        """`amounts` is (..., cell, column), and `counts` (..., cell)."""
        gain, background, quantum, scatter = (part[..., None, :] for part in self[:4])
        if self.doublets.any():
            amounts = np.concatenate([amounts, amounts + np.roll(amounts, 1, axis=-2)], axis=-2)
            counts = np.concatenate([(1 - self.doublets) * counts, self.doublets * counts], axis=-1)
        amounts = by_column(amounts)
        level = amounts + background if background.any() else amounts
        middle = scale.forward(gain * level)
        if not (quantum.any() or scatter.any()):
            return Cloud(middle, counts, self.noise)
        # Three points that share the noise's first four moments. They hold even at a count or two.
        counted = quantum * np.maximum(level, 0)
        variance = counted + scatter + 1e-100
        skew = quantum * counted / variance
        width = np.sqrt(12 * variance + skew * (4 * quantum - 3 * skew))
        shift, square = np.zeros_like(middle), np.zeros_like(middle)
        for step in ((skew + width) / 2, (skew - width) / 2):
            change = scale.forward(gain * (level + step)) - middle
            weighted = change * variance / (np.abs(step) * width)
            shift += weighted
            square += weighted * change
        shares = counts[..., None, :] / counts.sum(axis=-1)[..., None, None]
        return Cloud(middle + shift, counts, self.noise + (shares @ (square - shift**2))[..., 0, :])

    def draw(self, amounts: np.ndarray, scale: Scale, rng: np.random.Generator) -> np.ndarray:
        """Readings of the `amounts` (..., cell, column)."""
        gain, background, quantum, scatter, noise, doublets = (part[..., None, :] for part in self)
        is_doublet = rng.random((*amounts.shape[:-1], 1)) < doublets
        level = amounts + is_doublet * np.roll(amounts, 1, axis=-2) + background
        counts = rng.poisson(np.clip(np.nan_to_num(level / np.where(quantum > 0, quantum, np.inf)), 0, 1e15))
        seen = np.where(quantum > 0, quantum * counts, level) + np.sqrt(scatter) * rng.standard_normal(level.shape)
        return scale.inverse(scale.forward(gain * seen) + np.sqrt(noise) * rng.standard_normal(level.shape))


def dropouts(cells: np.ndarray) -> np.ndarray:
    """(cell,) which of a tube's `cells` (cell, column) have a zero that says nothing of their amount.

    Zeros that stand apart from a channel's other readings are all dropouts. Where counts are low, some zeros are real,
    and dropouts are taken to be as common as in the channel with the fewest zeros.
    """
    is_zero, dropped = cells == 0, np.zeros(len(cells), bool)
    apart = np.array([_zeros_stand_apart(column) for column in cells.T])
    fewest = int(is_zero.sum(axis=0).min()) if apart.any() else 0
    for zeros, all_of_them in zip(is_zero.T, apart, strict=True):
        rows = np.flatnonzero(zeros)
        if len(rows) < len(cells):
            dropped[rows if all_of_them else np.random.default_rng(len(rows)).permutation(rows)[:fewest]] = True
    return dropped


def _zeros_stand_apart(readings: np.ndarray) -> bool:
    """Were they the end of a tail, the least other readings would reach down to them, or be counts of one and two."""
    others = np.sort(readings[readings != 0])
    if not 0 < (zeros := len(readings) - len(others)) < len(others):
        return False
    lower, stride = others[zeros // _ISOLATION : 3 * len(others) // 4], 1 + len(others) // 200
    return bool(
        lower[0] > max(others[zeros] / _NEAR_ZERO, 0) and (lower[stride:] < _ONE_TO_TWO * lower[:-stride]).all()
    )
