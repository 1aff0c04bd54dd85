"""The difference that decides a comparison, from the readings of its two sides along time or a scan."""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import compiled, inlined

# The sides are read once, each at its own place; or the least or most of their difference is taken between two places;
# or at every crossing.
AT, LEAST, MOST, LEAST_AT_CROSSINGS, MOST_AT_CROSSINGS = range(5)
_NEVER = 1e300


class Rules(NamedTuple):
    """How each row is decided. Its four courses are its left and right side, and what marks its two places."""

    modes: np.ndarray  # (row,)
    unsigned: np.ndarray  # (row,) whether only the size of the difference counts
    lengths: np.ndarray  # (row,) of each of its courses
    firsts: np.ndarray  # (row, 4) where each course begins among the readings, or -1 if it is a number
    numbers: np.ndarray  # (row, 4) a side's value; or a place, or the level at which its course marks it
    before: np.ndarray  # (row, 2) whether a crossing counts at the last point before it


@compiled
def decided(
    readings: np.ndarray,
    modes: np.ndarray,
    unsigned: np.ndarray,
    lengths: np.ndarray,
    firsts: np.ndarray,
    numbers: np.ndarray,
    before: np.ndarray,
) -> np.ndarray:
    """(batch, row, 3) the difference; the largest size of either side; and 0 if a crossing never came, or else 1."""
    found = np.zeros((len(readings), len(modes), 3))
    for member, own in enumerate(readings):
        for row, mode in enumerate(modes):
            first, number, length, size = firsts[row], numbers[row], lengths[row], 0.0
            for side in range(2):
                for point in range(length):
                    value = abs(_value(own, first[side], number[side], point))
                    size = max(size, value) if value < np.inf else size
            start = _place(own, first[2], number[2], length, 0.0)
            end = _place(own, first[3], number[3], length, 0.0 if mode == AT else start)
            found[member, row, 1] = size
            if np.isnan(start) or (mode == AT and np.isnan(end)):
                continue
            end = length - 1.0 if np.isnan(end) else end
            if mode == AT:
                start, end = np.floor(start) if before[row, 0] else start, np.floor(end) if before[row, 1] else end
                best = _difference(own, first, number, start, end)
            else:
                sign, place, best = 1.0 if mode in (LEAST, LEAST_AT_CROSSINGS) else -1.0, start, np.inf
                while not (np.isnan(place) or np.isnan(best)):
                    at = np.floor(place) if before[row, 0] else place
                    value = _difference(own, first, number, at, at)
                    best = np.minimum(best, sign * (abs(value) if unsigned[row] else value))
                    if mode >= LEAST_AT_CROSSINGS:
                        place = _place(own, first[2], number[2], length, np.floor(place) + 1)
                    else:
                        place = min(np.floor(place) + 1, end) if place < end else np.nan
                best *= sign
            found[member, row, 0], found[member, row, 2] = best, 1.0
    return found


@inlined
def _value(readings: np.ndarray, first: int, number: float, place: float) -> float:
    if first < 0:
        return number
    index = first + int(place)
    return readings[index] + (place % 1) * (readings[index + 1] - readings[index]) if place % 1 else readings[index]


@inlined
def _difference(readings: np.ndarray, first: np.ndarray, number: np.ndarray, left: float, right: float) -> float:
    """Two landmarks that never come are equally late."""
    one, other = _value(readings, first[0], number[0], left), _value(readings, first[1], number[1], right)
    return np.minimum(one, _NEVER) - np.minimum(other, _NEVER)


@compiled
def _place(readings: np.ndarray, first: int, number: float, length: int, earliest: float) -> float:
    """A fixed place; or the first at which a course passes its level, from `earliest` on. NaN if there is none."""
    if first < 0:
        return number
    for point in range(int(earliest) if earliest >= 0 else length, length):
        here = readings[first + point] - number
        there = readings[first + point + 1] - number if point + 1 < length else here
        place = point + (here / (here - there) if here * there < 0 else 0.0)
        if (here == 0 or here * there < 0) and place >= earliest:
            return place
    return np.nan
