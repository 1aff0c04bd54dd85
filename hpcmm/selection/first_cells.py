"""The amounts that the cells of a first snapshot had, as far as their readings tell.

A reading with noise would start the model from an amount that no cell had. That makes every candidate fit badly, and
the most flexible one win. So the cells are moved until the cytometer would give them the moments that were seen.
"""

import numpy as np

from hpcmm.measurement.cytometer import Cytometer
from hpcmm.measurement.moments import Scale, by_column, mean_and_covariance

_ROUNDS = 4
_PROBED_CELLS = 700
_LEAST_SLOPE, _NUDGE = 0.3, 0.01


def true_amounts(cells: np.ndarray, counts: np.ndarray, cytometer: Cytometer, scale: Scale, most: int) -> np.ndarray:
    """(cell, column) for the first `most` of the `cells`, which are on the scale.

    If they have the covariance B B', and should have C, x becomes mean + B (B^-1 C B^-T)^(1/2) B^-1 (x - mean).
    """
    cells = by_column(cells)
    if (cytometer.gain != 1).any():
        cells = scale.forward(scale.inverse(cells) / cytometer.gain)
    if not (cytometer.distorts or cytometer.noise.any()):
        return scale.inverse(cells[:most])
    seen_mean, seen = mean_and_covariance(cells, counts)
    moved, used = cells[:most].copy("K"), np.flatnonzero(np.diag(seen) > 1e-20 * seen_mean**2)
    seen_mean, seen, varying = seen_mean[used], seen[np.ix_(used, used)], cells[: max(most, _PROBED_CELLS), used]
    root = np.linalg.cholesky(seen + 1e-9 * np.diag(np.diag(seen)))
    inverse, centred = np.linalg.inv(root), varying - seen_mean

    def placed(mean: np.ndarray, covariance: np.ndarray, count: int) -> np.ndarray:
        shares, axes = np.linalg.eigh(inverse @ covariance @ inverse.T)
        stretch = (axes * np.sqrt(shares.clip(0, _LEAST_SLOPE**-2))) @ axes.T
        return mean + (root @ stretch @ inverse @ centred[:count].T).T

    mean, covariance = seen_mean, seen - np.diag(cytometer.noise[used])
    own = Cytometer._make([np.ones(len(used)), *(part[used] for part in cytometer[1:5]), cytometer.doublets])
    own_scale, probed = Scale(scale.name, scale.unit[used]), counts[:_PROBED_CELLS]
    for _ in range(_ROUNDS * own.distorts):
        trial = placed(mean, covariance, _PROBED_CELLS)
        read = own.read(own_scale.inverse(trial), probed, own_scale)
        before, after = mean_and_covariance(trial, probed), mean_and_covariance(read.values, read.counts)
        if not np.isfinite(after[1] + read.noise).all():
            break
        # Over a background, a reading moves less than its amount does.
        here, there = (own_scale.forward(own_scale.inverse(at) + own.background) for at in (mean, mean + _NUDGE))
        slopes = ((there - here) / _NUDGE).clip(_LEAST_SLOPE, 1)
        mean = before[0] + (seen_mean - after[0]) / slopes
        covariance = before[1] + (seen - after[1] - np.diag(read.noise)) / np.outer(slopes, slopes)
    moved[:, used] = placed(mean, covariance, most)
    return scale.inverse(moved)
