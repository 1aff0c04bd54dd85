"""The observed snapshots beside each candidate's prediction, as arrays for plots."""

from typing import Any

import numpy as np

from hpcmm.measurement.cytometer import Cloud
from hpcmm.measurement.moments import moment_names
from hpcmm.scenario.selection import CRITERIA
from hpcmm.selection.density import Marginal, whole_counts
from hpcmm.selection.fitter import Fitter

# Name to dimensions and values. A coordinate has its own name as its one dimension.
Arrays = dict[str, tuple[tuple[str, ...], Any]]

_GRID_POINTS = 128
_CELLS = 50_000


def coordinates(fitter: Fitter) -> Arrays:
    study, names = fitter.study, [candidate.name for candidate in fitter.study.candidates]
    axes = {"candidate": names, "criterion": list(CRITERIA), "parameter": fitter.parameters, "column": study.columns}
    return {
        name: ((name,), values) for name, values in (*axes.items(), ("time", study.design.times[study.design.firsts :]))
    }


def marginals(fitter: Fitter) -> Arrays:
    """Kernel densities of each column at each later tube, on the study's scale, noise included."""
    study, later = fitter.study, [cells for cells, _ in fitter.main.later]
    ends = np.array([np.quantile(cells, [0.001, 0.999], axis=0) for cells in later])
    margin = 0.25 * (ends[:, 1] - ends[:, 0])
    grid = np.linspace(ends[:, 0] - margin, ends[:, 1] + margin, _GRID_POINTS, axis=-1)

    def densities(clouds: list[Cloud]) -> np.ndarray:
        found = np.empty(grid.shape)
        for tube, column in np.ndindex(grid.shape[:2]):
            (values, counts, noise), spread = clouds[tube], later[tube][:, column].std() or 1.0
            marginal = Marginal(values[:, column], whole_counts(counts), noise[column], spread)
            found[tube, column] = marginal.density(grid[tube, column])
        return found

    predicted = np.full((len(study.candidates), *grid.shape), np.nan)
    for index, fitted in enumerate(fitter.fitted):
        if fitted:
            predicted[index] = densities(fitter.objective(index, fitter.main).predict(fitted.main.point, _CELLS))
    dimensions = ("time", "column", "point")
    return {
        "grid": (dimensions, grid),
        "reading": (dimensions, study.scale.inverse(grid.swapaxes(1, 2)).swapaxes(1, 2)),
        "observed": (dimensions, densities([Cloud(*tube, np.zeros(len(study.columns))) for tube in fitter.main.later])),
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
