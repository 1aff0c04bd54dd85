"""Each species' absolute tolerance, from its own amounts and its own rounding errors, whatever its units.

A species that starts at zero has no scale yet, and borrows one. If it then stays too near its floor, it is in other
units, and the cell is solved again with the scale that has shown.
"""

import numpy as np

from hpcmm.jit import compiled
from hpcmm.ode import layout
from hpcmm.ode.layout import Layout

# Amounts in one model usually share a unit, so each is judged against the largest; but against no more than this
# many times its own peak.
_WIDEST_RATIO = 1e6
_RESOLVED = 1e4  # floors in the tolerance at a species' peak, at least
_ROUNDING = 64 * np.finfo(float).eps


@compiled
def raise_scales(peaks: np.ndarray, scales: np.ndarray, borrow: bool) -> None:
    """Let one cell's scales follow its peaks. With `borrow`, a species without either takes the least peak's."""
    largest, least = 0.0, np.inf
    for peak in peaks:
        if peak > 0:
            largest, least = max(largest, peak), min(least, peak)
    for index, peak in enumerate(peaks):
        scales[index] = max(scales[index], min(largest, _WIDEST_RATIO * peak))
        if borrow and scales[index] == 0:
            scales[index] = min(largest, _WIDEST_RATIO * least) if largest else 1.0


@compiled
def unresolved_cells(peaks: np.ndarray, scales: np.ndarray, noise: np.ndarray, share: float) -> np.ndarray:
    """The cells with a species that is more than noise, but never rose well clear of `share` of its scale."""
    found = np.zeros(len(peaks), np.bool_)
    for cell in range(len(peaks)):
        for index in range(peaks.shape[1]):
            found[cell] |= _RESOLVED * noise[cell, index] < peaks[cell, index] < _RESOLVED * share * scales[cell, index]
    return np.flatnonzero(found)


@compiled
def allow_for_noise(work: np.ndarray, at: Layout, lane: int, floors: np.ndarray, noise: np.ndarray) -> bool:
    """After the `noise` routine, raise the floors that rounding errors would reach. Gives whether there are any."""
    noisy = False
    for index, floor in enumerate(floors):
        error = _ROUNDING * abs(work[at.scratch + index, lane])
        if not floor + work[layout.RTOL, lane] * abs(work[at.state + index, lane]) < error < np.inf:
            error = 0.0
        work[at.floors + index, lane], noise[index] = floor + error, max(noise[index], error)
        noisy |= error > 0
    return noisy
