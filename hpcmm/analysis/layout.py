"""How a data set's rows are laid out: along which quantity, and in which series."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hpcmm.posterior.dataset import Dataset
from hpcmm.posterior.problem import Problem


@dataclass(frozen=True)
class RowAxis:
    """`x` and `series` are (row,). `along` is "time", "dose" or "row"."""

    x: np.ndarray
    label: str
    along: str
    series: np.ndarray


def layout(problem: Problem, dataset: Dataset) -> RowAxis:
    """Along time if that varies, else along a dose, else along the rows."""
    plan, dose = dataset.plan, dose_column(dataset)
    finite, unit = plan.times[np.isfinite(plan.times)], problem.scenario.simulation.time_unit
    if len(finite) == len(plan.times) and np.ptp(finite) > 0:
        return RowAxis(plan.times, f"time ({unit or 'model time units'})", "time", series_names(dataset, ["time"]))
    if dose and np.ptp(plan.settings[dose]) > 0:
        return RowAxis(plan.settings[dose], dose_label(dataset, dose), "dose", series_names(dataset, [dose], unit))
    series = series_names(dataset, ["time", "condition", *plan.settings])
    return RowAxis(dataset.source_rows + 1.0, "row of the table", "row", series)


def dose_column(dataset: Dataset) -> str | None:
    """Of the columns that set something in the model, the one with the most levels."""
    settings = dataset.plan.settings
    return max(settings, key=lambda column: len(np.unique(settings[column])), default=None)


def dose_label(dataset: Dataset, column: str) -> str:
    return f"{column} ({unit})" if (unit := dataset.spec.units.get(column)) else column


def value_label(dataset: Dataset) -> str:
    """The column of observations, or the data set's name where the column's says nothing."""
    column, unit = dataset.measurement.options.value, dataset.measurement.data.time_unit
    if isinstance(column, str) and dataset.table.time_scale(column, unit) != 1:
        return f"time ({unit})"  # converted from the heading's unit
    return column if isinstance(column, str) and column != "value" else dataset.name


def series_names(dataset: Dataset, without: Collection[str] = (), time_unit: str | None = None) -> np.ndarray:
    """(row,) what sets a row apart from others, such as "WT, dose 10". It is empty if nothing does."""
    plan = dataset.plan
    parts = {"condition": plan.conditions.tolist(), "observable": plan.observables[0].tolist()}
    for name, numbers in {"time": plan.times, **plan.settings}.items():
        unit = (time_unit if name == "time" else dataset.spec.units.get(name)) or ""
        parts[name] = [f"{name} {value:.10g} {unit}".rstrip() for value in numbers.tolist()]
    varied = [texts for name, texts in parts.items() if name not in without and len(set(texts)) > 1]
    return np.array([", ".join(row) for row in zip(*varied, strict=True)] or [""] * len(plan.times))


def is_per_cell(dataset: Dataset) -> bool:
    """Whether each row is one cell of a population."""
    return bool(dataset.spec.population) and not (dataset.spec.average or dataset.measurement.population)


def is_sample_of_cells(dataset: Dataset) -> bool:
    """Whether the rows are cells that are not known to be any one of the population's, so only distributions match."""
    return dataset.measurement.population and not dataset.measurement.summarises_cells
