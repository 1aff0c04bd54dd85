"""Each species' absolute tolerance, from its own amounts and its own rounding errors, whatever its units."""

import numpy as np

from hpcmm.jit import compiled
from hpcmm.ode import layout
from hpcmm.ode.layout import Layout

# Amounts in one model usually share a unit, so each is judged against the largest; but against no more than this
# many times its own peak.
_WIDEST_RATIO = 1e6
_RESOLVED = 1e4  # floors in the tolerance at a species' peak, at least
_ROUNDING = 64 * np.finfo(float).eps
_TINY = 1e-300


@compiled
def set_floors(peaks: np.ndarray, atol: float, share: float, floors: np.ndarray) -> None:
    """A species that has had no amount yet borrows the least of the others' peaks."""
    largest, least = 0.0, np.inf
    for peak in peaks:
        if peak > 0:
            largest, least = max(largest, peak), min(least, peak)
    for index, peak in enumerate(peaks):
        scale = min(largest, _WIDEST_RATIO * (peak if peak > 0 else least)) if largest else 1.0
        floors[index] = atol + share * scale + _TINY


@compiled
def is_resolved(work: np.ndarray, at: Layout, lane: int, floors: np.ndarray) -> bool:
    """Whether each species that had an amount rose well clear of its floor. If not, it borrowed from other units."""
    for index, floor in enumerate(floors):
        if 0 < work[at.peaks + index, lane] * work[layout.RTOL, lane] < _RESOLVED * floor:
            return False
    return True


@compiled
def allow_for_noise(work: np.ndarray, at: Layout, lane: int, floors: np.ndarray) -> bool:
    """After the `noise` routine, raise the floors that rounding errors would reach. Gives whether there are any."""
    noisy = False
    for index, floor in enumerate(floors):
        noise = _ROUNDING * abs(work[at.scratch + index, lane])
        matters = floor + work[layout.RTOL, lane] * abs(work[at.state + index, lane]) < noise < np.inf
        work[at.floors + index, lane] = floor + noise if matters else floor
        noisy |= matters
    return noisy
