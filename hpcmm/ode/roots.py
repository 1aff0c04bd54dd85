"""Finds where, within its last step, each lane first crossed a watched bound."""

import numpy as np

from hpcmm.jit import compiled, inlined
from hpcmm.ode import layout
from hpcmm.ode.layout import LANES, Layout, call

SAMPLES = 5
UNCROSSED, UNCLEAR = 2.0, -1.0

_HALVINGS = 54


@compiled
def find_roots(
    watch: int,
    table: np.ndarray,
    work: np.ndarray,
    at: Layout,
    asked: np.ndarray,
    samples: np.ndarray,
    cuts: np.ndarray,
) -> None:
    """Fill `cuts` with the fraction of the step that is just past each lane's first root.

    Or with `UNCROSSED`; or with `UNCLEAR` where a margin may have dipped between two samples, and a shorter step must
    tell. At a root, the lane's margins that are negative are those that were crossed.

    Args:
        asked: (lane,) the number of steps that each has accepted, or 0 to pass it over.
        samples: (SAMPLES + 1, margin, lane). The last holds how far below zero each margin began, by rounding.
    """
    margins, allowed = work[at.margins : at.end], samples[SAMPLES]
    for sample in range(SAMPLES):
        work[layout.FRACTION] = sample / (SAMPLES - 1)
        call(watch, work.ctypes.data, table.ctypes.data)
        for margin in range(len(margins)):
            for lane in range(LANES):
                if sample == 0 and asked[lane] == 1:
                    allowed[margin, lane] = min(0.0, 2 * margins[margin, lane])
                samples[sample, margin, lane] = margins[margin, lane] - allowed[margin, lane]
    crossing = False
    for lane in range(LANES):
        cuts[lane] = _first_crossed(samples, lane, asked[lane] > 1) if asked[lane] else UNCROSSED
        crossing |= 0 < cuts[lane] <= 1
    if not crossing:
        return
    width = 1 / (SAMPLES - 1)
    for halving in range(_HALVINGS + 1):
        width = width / 2 if halving < _HALVINGS else 0.0
        for lane in range(LANES):
            work[layout.FRACTION, lane] = cuts[lane] - width
        call(watch, work.ctypes.data, table.ctypes.data)
        for margin in range(len(margins)):
            for lane in range(LANES):
                margins[margin, lane] -= allowed[margin, lane]
                if margins[margin, lane] < 0 and 0 < cuts[lane] <= 1:
                    cuts[lane] = work[layout.FRACTION, lane]


@compiled
def _first_crossed(samples: np.ndarray, lane: int, may_shorten: bool) -> float:
    first = UNCROSSED
    for margin in range(samples.shape[1]):
        values = samples[:SAMPLES, margin, lane]
        if may_shorten and _is_unclear(values):
            return UNCLEAR
        for sample in range(1, SAMPLES):
            if values[sample] < 0:
                first = min(first, sample / (SAMPLES - 1))
    return first


@inlined
def _is_unclear(values: np.ndarray) -> bool:
    """Whether a margin may dip below zero between its samples, as far as their differences tell."""
    low, high, wobble, last_bend, dips = values[0], values[0], 0.0, 0.0, False
    for sample in range(1, SAMPLES):
        before, after, middle = values[sample - 1], values[sample], min(sample, SAMPLES - 2)
        bend = values[middle - 1] - 2 * values[middle] + values[middle + 1]
        # Four times what a parabola through the samples would need to turn, and eight times how far it dips.
        dips |= 2 * abs(bend) > abs(after - before) and 0 <= min(before, after) < abs(bend)
        low, high = min(low, after), max(high, after)
        wobble, last_bend = max(wobble, abs(bend - last_bend) if sample > 1 else 0.0), bend
    # Samples that are too far apart to follow a wave could soon fall in step with it.
    return dips or (4 * wobble > high - low and 20 * wobble > low)
