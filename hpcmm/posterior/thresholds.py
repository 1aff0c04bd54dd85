"""Measurement parameters that move along with the readings, such as a threshold with the level at its crossing."""

import numpy as np

from hpcmm.jit import compiled
from hpcmm.posterior.likelihood import Likelihood


class TiedThresholds:
    """Each threshold, in natural units, shifts as a weighted sum of its data set's readings does.

    A guide is those weights, (threshold, row) for each data set in turn, as one flat array.
    """

    def __init__(self, problem: Likelihood, solved: np.ndarray) -> None:
        self._problem = problem
        free = {
            problem.columns[name]: place
            for place, (name, prior) in enumerate(problem.priors.by_name.items())
            if not (solved[place] or prior.given or place in problem.priors.parents)
        }
        self._parts, coordinates = [], list[int]()
        for dataset in problem.datasets.values():
            key = None if dataset.is_scaled or dataset.is_integrated else dataset.measurement.tied_threshold
            # A parameter that data sets share is tied to the first of them.
            if key and len(set(columns := dataset.parameters[key].tolist()) & free.keys()) == len(columns):
                self._parts.append((dataset, slice(len(coordinates), len(coordinates) + len(columns))))
                coordinates += [free.pop(column) for column in columns]
        self.coordinates = np.array(coordinates, dtype=np.intp)
        self._priors = problem.priors.only(coordinates)

    def guide(self, point: np.ndarray) -> np.ndarray:
        values = self._problem.values_at(point[None])
        readings, _ = self._problem.solve(values)
        with np.errstate(all="ignore"):
            weights = [d.measurement.threshold_weights(d.x(readings), d.p(values)).T for d, _ in self._parts]
        return np.nan_to_num(np.concatenate([part.ravel() for part in weights]))

    def shift(
        self, guide: np.ndarray, points: np.ndarray, before: np.ndarray, after: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        shifts, used = np.empty(points.shape), 0
        for dataset, places in self._parts:
            used += _weighted_changes(dataset.x(before), dataset.x(after), guide[used:], shifts[:, places])
        return self._priors.shifted(points, shifts)


@compiled
def _weighted_changes(before: np.ndarray, after: np.ndarray, weights: np.ndarray, shifts: np.ndarray) -> int:
    """Fill (member, threshold) `shifts`. Gives how many of the weights that used."""
    rows, thresholds = before.shape[1], shifts.shape[1]
    for threshold in range(thresholds):
        own = weights[threshold * rows : (threshold + 1) * rows]
        matter = np.flatnonzero(own)
        for member in range(len(before)):
            total = 0.0
            for row in matter:
                total += own[row] * (after[member, row, 0] - before[member, row, 0])
            shifts[member, threshold] = total
    return rows * thresholds
