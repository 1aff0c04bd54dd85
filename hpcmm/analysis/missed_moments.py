"""Which of the snapshots' moments a calibrated model misses."""

import numpy as np

from hpcmm.analysis.blocks import solved_blocks
from hpcmm.analysis.labels import series_names
from hpcmm.measurement.kinds.snapshot import SnapshotMoments
from hpcmm.measurement.moments import FAR_OFF, worst_misses
from hpcmm.posterior.problem import Problem

DRAWS = 20
_WIDENED = 1.5  # A dispersion that nearly every draw has is no chance.


def missed_moments(problem: Problem, points: np.ndarray) -> list[str]:
    """A sentence for each data set that these (draw, parameter) values fit badly. Others cost no solve."""
    found = []
    for name, dataset in problem.datasets.items():
        if not isinstance(snapshots := dataset.measurement, SnapshotMoments):
            continue
        if np.quantile(dispersions := dataset.p(problem.values(points))["dispersion"], 0.1) < _WIDENED:
            continue
        misses = [snapshots.misses(dataset.x(x), dataset.p(values)) for values, x, _ in solved_blocks(problem, points)]
        if not (errors := np.abs(np.nanmedian(np.vstack(misses), axis=0))).max() > FAR_OFF:
            continue
        moments, rows = zip(*snapshots.moments_and_rows(), strict=True)
        tubes = series_names(dataset, time_unit=problem.scenario.simulation.time_unit)[list(rows)]
        places = [f"{moment} at {tube}" if tube else moment for moment, tube in zip(moments, tubes, strict=True)]
        if (column := snapshots.options.replicate_column) and column not in dataset.labels:
            places = list(map("{} in {}".format, places, dataset.table.texts(column)[list(rows)]))
        found.append(
            f"The model fits {name} badly, and intervals are {np.median(dispersions):.1f} times as wide for that. In "
            f"standard errors, it misses {worst_misses(errors, places)}. It may lack a reaction, something that "
            "varies between cells, `non_responders` or a `background`."
        )
    return found
