"""The observed snapshots beside each candidate's prediction, as arrays for plots."""

from typing import Any

import numpy as np

from hpcmm.measurement.moments import moment_names
from hpcmm.scenario.selection import CRITERIA
from hpcmm.selection.density import Marginal
from hpcmm.selection.fitter import Fitter

# Name to dimensions and values. A coordinate has its own name as its one dimension.
Arrays = dict[str, tuple[tuple[str, ...], Any]]

_GRID_POINTS = 128
_CELLS = 50_000


def coordinates(fitter: Fitter) -> Arrays:
    study, names = fitter.study, [candidate.name for candidate in fitter.study.candidates]
    axes = {"candidate": names, "criterion": list(CRITERIA), "parameter": fitter.parameters, "column": study.columns}
    return {name: ((name,), values) for name, values in (*axes.items(), ("time", study.times[1:]))}


def marginals(fitter: Fitter) -> Arrays:
    """Kernel densities of each column at each later time, on the study's scale, noise included."""
    study, later = fitter.study, fitter.main.cells[1:]
    ends = np.array([np.quantile(cells, [0.001, 0.999], axis=0) for cells in later])
    margin = 0.25 * (ends[:, 1] - ends[:, 0])
    grid = np.linspace(ends[:, 0] - margin, ends[:, 1] + margin, _GRID_POINTS, axis=-1)

    def densities(by_time: Any, noise: np.ndarray) -> np.ndarray:
        found = np.empty(grid.shape)
        for time, column in np.ndindex(grid.shape[:2]):
            values, spread = by_time[time][:, column], later[time][:, column].std() or 1.0
            marginal = Marginal(values, np.ones(len(values)), noise[column], spread)
            found[time, column] = marginal.density(grid[time, column])
        return found

    predicted = np.full((len(study.candidates), *grid.shape), np.nan)
    for index, (candidate, fitted) in enumerate(zip(study.candidates, fitter.fitted, strict=True)):
        if fitted:
            objective, point = fitter.objective(candidate, fitter.main), fitted.main.point[None]
            predicted[index] = densities(objective.predict(point, _CELLS)[0], objective.noise_variances(point)[0])
    dimensions = ("time", "column", "point")
    return {
        "grid": (dimensions, grid),
        "reading": (dimensions, study.scale.inverse(grid.swapaxes(1, 2)).swapaxes(1, 2)),
        "observed": (dimensions, densities(later, np.zeros(len(study.columns)))),
        "predicted": (("candidate", *dimensions), predicted),
    }


def moment_table(fitter: Fitter) -> Arrays:
    names = moment_names(fitter.study.columns)
    observed = fitter.main.observed_moments
    predicted = [observed + (fitted.main.difference if fitted else np.nan) for fitted in fitter.fitted]
    return {
        "moment": (("moment",), names),
        "observed": (("time", "moment"), observed.reshape(-1, len(names))),
        "standard_error": (("time", "moment"), fitter.weights.errors.reshape(-1, len(names))),
        "predicted": (("candidate", "time", "moment"), np.reshape(predicted, (len(predicted), -1, len(names)))),
    }
