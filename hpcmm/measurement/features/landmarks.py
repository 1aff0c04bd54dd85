"""Places on a curve that is sampled on an even grid, as fractional indices that move smoothly with it.

NaN means that the curve has no such place, and infinity that it never reaches a level.
"""

import numpy as np

from hpcmm.jit import compiled, inlined

# A turn counts once the curve has come back by this share of its range, so that solver noise makes none.
PROMINENCE = 0.01


@inlined
def gradient(curve: np.ndarray, spacing: float, rate: np.ndarray) -> None:
    """As `numpy.gradient`: central differences, one-sided at the ends."""
    scale = 1 / spacing
    for i in range(1, len(curve) - 1):
        rate[i] = (curve[i + 1] - curve[i - 1]) * (scale / 2)
    rate[0], rate[-1] = (curve[1] - curve[0]) * scale, (curve[-1] - curve[-2]) * scale


@compiled
def vertex(curve: np.ndarray, index: int) -> tuple[float, float]:
    """The place and height of the parabola through a turning point and its neighbours."""
    if index < 0:
        return np.nan, np.nan
    if 0 < index < len(curve) - 1:
        before, after = curve[index - 1] - curve[index], curve[index + 1] - curve[index]
        tilt, bend = before - after, before + after
        if bend != 0:
            return index + tilt / (2 * bend), curve[index] - tilt * tilt / (8 * bend)
    return float(index), curve[index]


@compiled
def turn(curve: np.ndarray, sign: int, number: int) -> int:
    """The index of the number-th interior maximum (sign 1), minimum (-1) or either (0); -1 if there is none."""
    enough, direction, top, bottom = PROMINENCE * np.ptp(curve), 0, 0, 0
    for i in range(len(curve)):
        top, bottom = i if curve[i] > curve[top] else top, i if curve[i] < curve[bottom] else bottom
        falls = direction >= 0 and curve[top] - curve[i] > enough
        rises = direction <= 0 and curve[i] - curve[bottom] > enough
        if falls or rises:
            number -= direction != 0 and sign * direction >= 0
            if number == 0:
                return top if falls else bottom
            direction, top, bottom = -1 if falls else 1, i, i
    return -1


@compiled
def crossing(curve: np.ndarray, level: float, sign: float) -> float:
    """Where the curve is first at or above (sign 1), or at or below (-1), the level."""
    for i in range(len(curve)):
        if sign * curve[i] >= sign * level:
            return i - (curve[i] - level) / (curve[i] - curve[i - 1]) if i else 0.0
    return np.inf


@compiled
def height(curve: np.ndarray, place: float) -> float:
    index = max(0, min(int(place), len(curve) - 2))
    return curve[index] + (place - index) * (curve[index + 1] - curve[index])


@compiled
def area(curve: np.ndarray, place: float) -> float:
    """By trapezoids, from the start to the place, in units of the grid's spacing."""
    whole, total = int(place), 0.0
    for i in range(whole):
        total += (curve[i] + curve[i + 1]) / 2
    return total + (place - whole) * (curve[whole] + height(curve, place)) / 2
