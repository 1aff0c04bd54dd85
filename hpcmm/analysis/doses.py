"""`predict_doses`: a data set's measurement as a function of a dose, also between the measured ones."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.analysis.bands import BAND, band, describe, require_level
from hpcmm.analysis.blocks import affordable_draws
from hpcmm.analysis.labels import dose_column, dose_label, is_per_cell, is_sample_of_cells, series_names, value_label
from hpcmm.analysis.predictive import find_dataset, replicate
from hpcmm.analysis.stored import RunLike, open_run
from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.posterior.dataset import Dataset
from hpcmm.posterior.problem import Problem
from hpcmm.tables import Table

if TYPE_CHECKING:
    import xarray as xr

_DOSES, _DOSES_FOR_CELLS, _MOST_CELLS = 24, 8, 100


def predict_doses(
    path: RunLike,
    data: str | None = None,
    doses: ArrayLike | None = None,
    *,
    draws: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    trust_code: bool = False,
    pool: Pool | None = None,
) -> "xr.Dataset":
    """`lower`, `median` and `upper` over (series, dose) of the measurement without its noise.

    The dose is the column that the data set's `set` uses. Categories give a probability over a further axis,
    fractions a percentage, and single cells the mean over at most 100 of them.

    Args:
        data: the data set; by default the first that has a dose.
        doses: by default from half the least to twice the largest that was measured, and 0 if that was.
    """
    import xarray as xr

    run = open_run(path, trust_code)
    require_level(level)
    whole = run.problem.for_prediction()
    name = data or next(iter(with_doses(whole)), "")
    if not name or not (column := dose_column(dataset := find_dataset(whole, name))):
        raise InputError(
            f"{whole.sources.name}: {f'data.{name}' if name else 'each data set'} has no dose column in its "
            "`set`. Predict time courses at another dose with --set."
        )
    if name not in with_doses(whole):
        raise InputError(f"data.{name} has no dose-response: single cells need a `cell` column, and a row one value.")
    levels = _usual_doses(dataset, column) if doses is None else np.unique(np.asarray(doses, dtype=float))
    if not (levels.size and np.isfinite(levels).all()):
        raise InputError("Give one or more doses, as finite numbers.")
    templates = _templates(dataset, series_names(dataset, [column], whole.scenario.simulation.time_unit))
    table = _extended(dataset, column, np.concatenate(list(templates.values())), levels)
    problem = whole.for_prediction({name: table})
    points = run.sample(affordable_draws(problem) if draws is None else draws)
    expected = replicate(problem, points, [name], seed, pool)[name]["expected"][:, len(dataset.table) :]
    by_template = expected.reshape(len(expected), -1, len(levels), *expected.shape[2:])
    ends = np.cumsum([len(rows) for rows in templates.values()])[:-1]
    curves = np.stack([part.mean(axis=1) for part in np.split(by_template, ends, axis=1)], axis=1)

    axes: dict[str, Any] = {"series": list(templates), "dose": levels}
    value = value_label(dataset)
    if categories := dataset.measurement.category_names:
        axes["category"], value = list(categories), "probability"
    elif unit := dataset.measurement.noise_free_unit:
        value += f" ({unit})"
    attributes = {"data": name, "x_label": dose_label(dataset, column), "value": value}
    return xr.Dataset(
        {key: (tuple(axes), values) for key, values in zip(BAND, band(curves, level), strict=True)},
        axes,
        attributes | describe(run, len(curves), level) | {"failed": len(points) - len(curves)},
    )


def with_doses(problem: Problem) -> list[str]:
    """The data sets whose dose-response can be predicted."""
    return [
        name
        for name, dataset in problem.datasets.items()
        if dose_column(dataset)
        and (dataset.spec.cell or not is_per_cell(dataset))
        and not is_sample_of_cells(dataset)
        and dataset.spec.cell not in dataset.labels
    ]


def _usual_doses(dataset: Dataset, column: str) -> np.ndarray:
    given, count = dataset.plan.settings[column], _DOSES_FOR_CELLS if dataset.spec.population else _DOSES
    if given.min() < 0 or given.max() == 0:
        return np.unique(np.linspace(given.min(), given.max(), count))
    return np.union1d(np.geomspace(given[given > 0].min() / 2, 2 * given.max(), count), given[given == 0])


def _templates(dataset: Dataset, names: np.ndarray) -> dict[str, np.ndarray]:
    """For each series, the rows to repeat at every dose: one, or evenly chosen cells."""
    templates = {}
    for name in dict.fromkeys(names.tolist()):
        rows = np.flatnonzero(names == name)
        count = min(len(rows), _MOST_CELLS if is_per_cell(dataset) else 1)
        templates[name] = rows[np.arange(count) * len(rows) // count]
    return templates


def _extended(dataset: Dataset, column: str, templates: np.ndarray, doses: np.ndarray) -> Table:
    """The data set's rows, and then each template at each dose, without what was seen in its own sample."""
    known = len(dataset.table)
    table = dataset.table.subset(np.concatenate([np.arange(known), templates.repeat(len(doses))]))
    for outcome in dataset.measurement.options.of_one_sample():
        cells = table.data[table.index(outcome)]
        cells[known:] = np.nan if cells.dtype.kind == "f" else ""
    table.data[table.index(column)] = np.append(dataset.plan.settings[column], np.tile(doses, len(templates)))
    return table
