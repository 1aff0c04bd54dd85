"""The times at which single cells did something, when it is not known which cell is which.

An observed time is that of a random simulated cell, plus normal noise:

    p(t) = mean over cells of normal(t | t_cell, sd).

A cell that had done nothing by `end` counts with the probability of a later time, or of none.
"""

import math

import numpy as np

from hpcmm.jit import compiled
from hpcmm.measurement import base
from hpcmm.measurement.base import Measurement, Parameter, Values
from hpcmm.measurement.spread import sampled_scale


class EventTimes(Measurement):
    class Options(base.Options):
        end: float = np.inf

    method = "event times of single cells, against those of a simulated population"
    population = True
    feature_count = 1
    accepts_never = True

    def read(self) -> np.ndarray:
        rows, column, unit = self.data.rows, self.options.value, self.data.time_unit
        times, end = rows.times(column, None, unit) if unit else rows.numbers(column), self.options.end
        self.censoring_bounds = np.where(times >= end, [[end], [np.inf]], np.nan)
        return np.minimum(times, end)

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        scale = self.data.rows.time_scale(self.options.value, self.data.time_unit)
        # Rounding must not move a cell that did nothing to just before `end`.
        nudged = (simulated >= self.options.end) & (scale != 1)
        return super().write(np.where(nudged, np.nextafter(simulated / scale, np.inf), simulated / scale))

    def parameters(self) -> dict[str, Parameter]:
        seen = self.observed[self.data.fitted & np.isfinite(self.observed)]
        return {"sd": sampled_scale(0.1 * (seen.std() if len(set(seen)) > 1 else 1.0))}

    def pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        return _mixture(x[..., 0], p["sd"][:, 0], self.observed, self.data.group, float(self.options.end))

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        shape = (len(x), len(self.observed))
        times = x[np.arange(len(x))[:, None], self.data.group, rng.integers(x.shape[2], size=shape), 0]
        return np.minimum(times + p["sd"] * rng.standard_normal(shape), self.options.end)


@compiled
def _mixture(times: np.ndarray, sds: np.ndarray, observed: np.ndarray, groups: np.ndarray, end: float) -> np.ndarray:
    terms = np.empty((len(times), len(observed)))
    for member, sd in enumerate(sds):
        for row, time in enumerate(observed):
            cells, total = times[member, groups[row]], 0.0
            if time >= end:
                for cell in cells:
                    total += 1.0 if cell == np.inf else math.erfc((end - cell) / (sd * math.sqrt(2))) / 2
                terms[member, row] = np.log(total / len(cells))
                continue
            # Measured from the nearest cell, so that a far outlier does not round to a density of zero.
            nearest = np.inf
            for cell in cells:
                nearest = min(nearest, ((time - cell) / sd) ** 2 / 2)
            for cell in cells:
                excess = ((time - cell) / sd) ** 2 / 2 - nearest
                if not excess > 40:
                    total += np.exp(-excess)
            terms[member, row] = np.log(total / (len(cells) * sd * math.sqrt(2 * math.pi))) - nearest
    return terms
