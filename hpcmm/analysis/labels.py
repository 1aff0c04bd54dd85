"""What a data set's doses, values and series are called, and what its rows are of."""

from collections.abc import Collection

import numpy as np

from hpcmm.posterior.dataset import Dataset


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


def series_names(
    dataset: Dataset,
    without: Collection[str] = (),
    time_unit: str | None = None,
    rows: np.ndarray | slice = slice(None),
) -> np.ndarray:
    """What sets each of these rows apart from the others, such as "WT, dose 10". It is empty if nothing does."""
    plan = dataset.plan
    parts = {"condition": plan.conditions[rows].tolist(), "observable": plan.observables[0][rows].tolist()}
    for name, numbers in {"time": plan.times, **plan.settings}.items():
        unit = (time_unit if name == "time" else dataset.spec.units.get(name)) or ""
        parts[name] = [f"{name} {value:.10g} {unit}".rstrip() for value in numbers[rows].tolist()]
    for column in dataset.labels:
        texts = dataset.table.texts(column)[rows].tolist()
        parts[column] = [text if column.casefold() in text.casefold() else f"{column} {text}" for text in texts]
    varied = [texts for name, texts in parts.items() if name not in without and len(set(texts)) > 1]
    return np.array([", ".join(row) for row in zip(*varied, strict=True)] or [""] * len(parts["time"]))


def is_per_cell(dataset: Dataset) -> bool:
    """Whether each row is one cell of a population."""
    return bool(dataset.spec.population) and not (dataset.spec.average or dataset.measurement.population)


def is_sample_of_cells(dataset: Dataset) -> bool:
    """Whether the rows are cells that are not known to be any one of the population's, so only distributions match."""
    return dataset.measurement.population and not dataset.measurement.summarises_cells
