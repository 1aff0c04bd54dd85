"""Features of trajectories: what to read (value, time, rate or area), and at which landmark."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcmm.jit import compiled
from hpcmm.measurement.features.landmarks import area, crossing, gradient, height, turn, vertex
from hpcmm.measurement.features.scaling import has_range, is_flat

AWAITED = ("rises_to", "falls_to", "maximum", "minimum", "inflection")  # these may come after the grid's end
LANDMARKS = ("time", "end", "peak", "trough", "peak_rate", "half_maximum", *AWAITED)
_AT_TIME, _END, _PEAK, _TROUGH, _PEAK_RATE, _HALF, _RISES, _FALLS, _MAXIMUM, _MINIMUM, _INFLECTION = range(11)
_OF_RATE = (_PEAK_RATE, _INFLECTION)
READS = ("value", "time", "rate", "area")
_VALUE, _TIME, _RATE, _AREA = range(4)
NORMALIZATIONS = (None, "max", "min-max")
_RAW, _MAX, _MIN_MAX = range(3)


class Feature(NamedTuple):
    """`read` of `observable` at the landmark `at` of the observable `of`.

    Attributes:
        level: what `rises_to` and `falls_to` look for, after normalising.
        number: which maximum, minimum or inflection, from 1.
        normalize: how each trajectory is scaled by its own range on the grid, before anything else.
        otherwise: the result where there is no such landmark.
        looks_further: whether a landmark that is not on the grid is sought beyond it.
    """

    observable: Any  # a name, a formula as text, or a formula
    of: Any
    at: str = "time"
    read: str = "value"
    level: float = 0.0
    number: int = 1
    normalize: str | None = None
    log10: bool = False
    otherwise: float | None = None
    looks_further: bool = False

    @property
    def is_plain(self) -> bool:
        """Whether it is a value at a given time, the one feature that is read off the grid."""
        return self.at == "time" and self.read == "value"

    @property
    def needs_grid(self) -> bool:
        return not self.is_plain or self.normalize is not None


class Reader:
    """Reduces trajectories to readings, each distinct one once, in the order of their units.

    Args:
        requests: (request, 3) a unit, an index into `features`, and a time or 0.
        grid: even times on which landmarks and ranges are found.
        interpolate: solve on the grid alone, and interpolate linearly to other times.
        horizon: how many times the grid's length to go on for, for the features that look further.

    Attributes:
        observables, times: what to solve for.
        wanted: the distinct requests, one for each reading.
        columns: (request,) where each request's reading is, among one replica's readings.
        starts: (unit + 1,) where each unit's readings begin.
    """

    def __init__(
        self,
        features: Sequence[Feature],
        requests: np.ndarray,
        units: int,
        grid: np.ndarray,
        interpolate: bool,
        horizon: int = 1,
    ) -> None:
        self.observables = list(dict.fromkeys(name for f in features for name in (f.observable, f.of)))
        distinct, columns = np.unique(requests, axis=0, return_inverse=True)
        self.wanted, self.columns = distinct, columns.ravel()
        self.features, self._recipe = features, (grid, interpolate, horizon)
        unit, feature, time = distinct[:, 0].astype(np.int64), distinct[:, 1].astype(np.int64), distinct[:, 2]
        self.starts = np.searchsorted(unit, np.arange(units + 1))

        if not interpolate and not any(f.needs_grid for f in features):
            grid = grid[:0]
        window, self.uses_grid = len(grid), len(grid) > 0
        if horizon > 1 and any(f.looks_further for f in features):
            grid = np.append(grid, grid[-1] + (grid[1] - grid[0]) * np.arange(1, (horizon - 1) * (window - 1) + 1))
        plain = np.array([f.is_plain for f in features])[feature]
        self.times = np.union1d(grid, time[plain & (np.isinf(time) | (not interpolate))])
        # Each reading's time as a fractional index: into `times` for a plain value, else into the grid.
        finite = self.times[np.isfinite(self.times)]
        places = np.full(len(time), len(finite), dtype=float)
        for rows, axis in ((plain & np.isfinite(time), finite), (~plain, grid)):
            if rows.any():
                places[rows] = np.interp(time[rows], axis, np.arange(len(axis)))
        jobs = np.flatnonzero(np.diff(unit * len(features) + feature, prepend=-1, append=-1))
        codes = [
            (
                *map(self.observables.index, (f.observable, f.of)),
                LANDMARKS.index(f.at),
                READS.index(f.read),
                f.number,
                NORMALIZATIONS.index(f.normalize),
                f.log10,
                f.looks_further,
            )
            for f in features
        ]
        self._plan = (
            np.searchsorted(jobs, self.starts),
            jobs,
            feature[jobs[:-1]],
            np.array(codes, np.int64),
            np.array([(f.level, np.nan if f.otherwise is None else f.otherwise) for f in features], float),
            places.astype(np.int64),
            places % 1,
            np.searchsorted(self.times, grid),
            grid,
            window,
        )

    def on_grid(self, grid: np.ndarray, horizon: int) -> "Reader":
        """A reader of the same readings, on another grid."""
        return Reader(self.features, self.wanted, len(self.starts) - 1, grid, self._recipe[1], horizon)

    def subset(self, units: np.ndarray) -> "Reader":
        """A reader of these units alone, which must be sorted."""
        requests = self.wanted[np.isin(self.wanted[:, 0], units)]
        requests[:, 0] = units.searchsorted(requests[:, 0])
        return Reader(self.features, requests, len(units), *self._recipe)

    def read(self, values: np.ndarray, first_unit: int, readings: np.ndarray, first: int = 0) -> None:
        """Fill each row of `readings`, from column `first` on, from its share of `values` (cell, observable, time).

        Cells go round the units.
        """
        _read(values, first_unit, readings, first, *self._plan)


@compiled
def _read(
    values: np.ndarray,
    first_unit: int,
    readings: np.ndarray,
    first_column: int,
    unit_jobs: np.ndarray,
    jobs: np.ndarray,
    job_features: np.ndarray,
    codes: np.ndarray,
    numbers: np.ndarray,
    indices: np.ndarray,
    fractions: np.ndarray,
    on_grid: np.ndarray,
    grid: np.ndarray,
    window: int,
) -> None:
    """A job is one feature of one unit, at each of the times at which it is wanted.

    The grid proper has `window` points. The rest are for landmarks that come late.
    """
    curves = np.empty((3, len(grid)))
    written = 0
    for cell in range(len(values)):
        row, own = divmod(cell, len(values) // len(readings))
        unit, written = (first_unit + own) % (len(unit_jobs) - 1), written if own else first_column
        located, place, top = (-1, 0, 0.0, 0, 0, 0), np.nan, np.nan  # Features often share their landmark.
        for job in range(unit_jobs[unit], unit_jobs[unit + 1]):
            observable, of, at, read, number, normalize, log10, looks_further = codes[job_features[job]]
            level, otherwise = numbers[job_features[job]]
            first, count, course = jobs[job], jobs[job + 1] - jobs[job], values[cell, observable]
            out = readings[row, written : written + count]
            written += count
            if at == _AT_TIME and read == _VALUE:
                low, span = _scaling(course, on_grid[:window], normalize)
                scale = 1 / span
                for i in range(count):
                    index, fraction = indices[first + i], fractions[first + i]
                    value = course[index]
                    if fraction > 0:
                        value += fraction * (course[index + 1] - value)
                    out[i] = (value - low) * scale
            else:
                for points in (window, len(grid)):
                    curve, marked, rate = curves[0, :points], curves[1, :points], curves[2, :points]
                    out[:] = np.nan
                    spacing, is_own, landmark = (
                        grid[1] - grid[0],
                        of == observable,
                        (of, at, level, number, normalize, points),
                    )
                    if at != _AT_TIME and landmark != located:
                        located, place, top = landmark, np.nan, np.nan
                        if _gather(values[cell, of], on_grid, window, normalize, marked):
                            place, top = _locate(marked, rate, spacing, at, level, number)
                    if at == _AT_TIME:
                        is_defined = _gather(course, on_grid, window, normalize, curve)
                        for i in range(count if is_defined else 0):
                            out[i] = _at_place(
                                curve, rate, grid[0], spacing, read, indices[first + i] + fractions[first + i]
                            )
                    elif is_own and not np.isnan(top) and read == (_RATE if at in _OF_RATE else _VALUE):
                        out[:] = top
                    elif is_own or _gather(course, on_grid, window, normalize, curve):
                        out[:] = _at_place(marked if is_own else curve, rate, grid[0], spacing, read, place)
                    if np.isfinite(out[0]) or not looks_further or points == len(grid):
                        break
            for i in range(count if log10 or not np.isnan(otherwise) else 0):
                value = out[i] if np.isfinite(out[i]) or np.isnan(otherwise) else otherwise
                # Near zero, a logarithm would no longer show that its wobble is the rounding error of a constant.
                out[i] = (0.0 if is_flat(min(value, 1), max(value, 1)) else np.log10(value)) if log10 else value


@compiled
def _at_place(curve: np.ndarray, rate: np.ndarray, start: float, spacing: float, read: int, place: float) -> float:
    if read == _TIME:
        return start + spacing * place
    if not np.isfinite(place):
        return np.nan
    if read == _AREA:
        return spacing * area(curve, place)
    if read == _RATE:
        gradient(curve, spacing, rate)
    return height(rate if read == _RATE else curve, place)


@compiled
def _scaling(course: np.ndarray, on_grid: np.ndarray, normalize: int) -> tuple[float, float]:
    """The offset and the divisor; the divisor is NaN for a trajectory that has no range."""
    if normalize == _RAW:
        return 0.0, 1.0
    low = high = course[on_grid[0]]
    for index in on_grid:
        low, high = min(low, course[index]), max(high, course[index])
    low = low if normalize == _MIN_MAX else 0.0
    return low, high - low if has_range(low, high) else np.nan


@compiled
def _gather(course: np.ndarray, on_grid: np.ndarray, window: int, normalize: int, curve: np.ndarray) -> bool:
    """Copy the course on the grid, normalised over the window; false if any of it is undefined."""
    low, span = _scaling(course, on_grid[:window], normalize)
    scale, defined = 1 / span, True
    for i in range(len(curve)):
        curve[i] = (course[on_grid[i]] - low) * scale
        defined &= np.isfinite(curve[i])
    # The ends rule out most curves at once. A flat one has no rate and no landmarks but those of its rounding error.
    if is_flat(curve[0], curve[-1]) and is_flat(curve.min(), curve.max()):
        curve[:] = curve[0]
    return defined


@compiled
def _locate(
    curve: np.ndarray, rate: np.ndarray, spacing: float, at: int, level: float, number: int
) -> tuple[float, float]:
    """The landmark's place; and the height of the curve or of its rate there, if that is a refined turn."""
    if at == _END:
        return len(curve) - 1.0, np.nan
    if at in (_RISES, _FALLS):
        return crossing(curve, level, 1.0 if at == _RISES else -1.0), np.nan
    if at == _HALF:
        high = curve.max()
        return crossing(curve, high / 2, 1.0) if high > 0 else np.inf, np.nan
    if at in (_PEAK, _TROUGH):
        return vertex(curve, curve.argmax() if at == _PEAK else curve.argmin())
    if at in (_MAXIMUM, _MINIMUM):
        return vertex(curve, turn(curve, 1 if at == _MAXIMUM else -1, number))
    gradient(curve, spacing, rate)
    return vertex(rate, rate.argmax() if at == _PEAK_RATE else turn(rate, 0, number))
