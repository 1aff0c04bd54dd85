"""The observed snapshots beside each candidate's prediction, as arrays for plots."""

from typing import Any

import numpy as np

from hpcmm.measurement.moments import moment_names
from hpcmm.selection.contest import Contest
from hpcmm.selection.density import Marginal

# Name to dimensions and values. A coordinate has its own name as its one dimension.
Arrays = dict[str, tuple[tuple[str, ...], Any]]

_GRID_POINTS = 128
_CELLS = 50_000


def marginals(contest: Contest) -> Arrays:
    """Kernel densities of each column at each later time, on the study's scale, noise included."""
    study, later = contest.study, contest.main.cells[1:]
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
    for index, (candidate, entry) in enumerate(zip(study.candidates, contest.entries, strict=True)):
        if entry:
            objective, point = contest.objective(candidate, contest.main), entry.main.point[None]
            predicted[index] = densities(objective.predict(point, _CELLS)[0], objective.noise_variances(point)[0])
    dimensions = ("time", "column", "point")
    return {
        "grid": (dimensions, grid),
        "reading": (dimensions, study.scale.inverse(grid.swapaxes(1, 2)).swapaxes(1, 2)),
        "observed": (dimensions, densities(later, np.zeros(len(study.columns)))),
        "predicted": (("candidate", *dimensions), predicted),
    }


def moment_table(contest: Contest) -> Arrays:
    names = moment_names(contest.study.columns)
    observed = contest.main.observed_moments
    predicted = [observed + (entry.main.difference if entry else np.nan) for entry in contest.entries]
    return {
        "moment": (("moment",), names),
        "observed": (("time", "moment"), observed.reshape(-1, len(names))),
        "standard_error": (("time", "moment"), contest.weights.errors.reshape(-1, len(names))),
        "predicted": (("candidate", "time", "moment"), np.reshape(predicted, (len(predicted), -1, len(names)))),
    }
