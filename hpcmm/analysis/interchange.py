"""A run's judged draws for ArviZ and pandas."""

import os
import warnings
from importlib import import_module
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import TYPE_CHECKING, Any
from unittest.mock import patch

import numpy as np

from hpcmm.analysis.blocks import require_size, solved_blocks
from hpcmm.pool import Pool
from hpcmm.posterior.problem import Problem
from hpcmm.store import RunStore
from hpcmm.store.tree import array_key

if TYPE_CHECKING:
    from pandas import DataFrame
    from xarray import Dataset

_DRAWS = ("chain", "draw")


def arviz() -> ModuleType:
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # 0.23 announces 1.0 on import.
        try:
            return import_module("arviz")
        except OSError:  # It notes that announcement in the user's cache, which may be read-only or full.
            with TemporaryDirectory() as folder, patch.dict(os.environ, XDG_CACHE_HOME=folder):
                return import_module("arviz")


def as_arviz(groups: dict[str, "Dataset"]) -> Any:
    from xarray import DataTree

    if arviz().__version__.startswith("0."):
        return arviz().InferenceData(**groups)
    # A tree takes a slash in a name for a path.
    return DataTree.from_dict(
        {key: group.rename({n: array_key("", str(n)) for n in group}) for key, group in groups.items()}
    )


def to_dataset(store: RunStore, group: str, draws: np.ndarray) -> "Dataset":
    from xarray import Dataset

    variables = {name: (_DRAWS, store.read(group, name, draws)) for name in store.variables(group)}
    return Dataset(variables, {"chain": np.arange(store.chains), "draw": draws})


def to_arviz(store: RunStore, chosen: np.ndarray, problem: Problem | None) -> Any:
    """With a problem, each row's log-likelihood too."""
    from xarray import Dataset

    groups = {group: to_dataset(store, group, chosen) for group in ("posterior", "sample_stats")}
    # ArviZ would take a statistic of this name for pointwise values.
    groups["sample_stats"] = groups["sample_stats"].rename(log_likelihood="total_log_likelihood")
    groups["observed_data"] = Dataset(
        {
            f"{table}.{name}": (_row_axis(table), column)
            for table, columns in store.observed_data().items()
            for name, column in columns.items()
        }
    )
    if problem:
        terms, axes = pointwise(problem, store.points(chosen)), groups["posterior"].coords
        groups["log_likelihood"] = Dataset({n: ((*_DRAWS, _row_axis(n)), v) for n, v in terms.items()}, axes)
    return as_arviz(groups)


def to_frame(store: RunStore, chosen: np.ndarray, prefix: str = "") -> "DataFrame":
    from pandas import DataFrame, concat

    places = {"chain": np.arange(store.chains).repeat(len(chosen)), "draw": np.tile(chosen, store.chains)}
    points = DataFrame(
        store.points(chosen, group=f"{prefix}posterior").reshape(-1, len(store.names)), columns=store.names
    )
    scores = {"log_likelihood": store.read(f"{prefix}sample_stats", "log_likelihood", chosen).ravel()}
    return concat([DataFrame(places), points, DataFrame(scores)], axis=1)


def pointwise(problem: Problem, points: np.ndarray, pool: Pool | None = None) -> dict[str, np.ndarray]:
    """(chain, draw, row) log-likelihoods for each data set that factorises; NaN where a solve fails."""
    flat = points.reshape(-1, points.shape[2])
    datasets = {
        name: one for name, one in problem.datasets.items() if one.measurement.factorises and not one.is_integrated
    }
    require_size(len(flat) * sum(len(dataset.table) for dataset in datasets.values()))
    pieces: dict[str, list[np.ndarray]] = {name: [] for name in datasets}
    for values, readings, status in solved_blocks(problem, flat, pool) if datasets else ():
        for name, dataset in datasets.items():
            with np.errstate(all="ignore"):
                terms = dataset.measurement.pointwise(dataset.x(readings), dataset.p(values))
            pieces[name].append(np.where(status[:, None], np.nan, terms))
    return {name: np.concatenate(some).reshape(*points.shape[:2], -1) for name, some in pieces.items()}


def _row_axis(table: str) -> str:
    return f"{table}_row".replace("/", "_")
