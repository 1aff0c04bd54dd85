"""What a run store keeps of a problem. Stores get shared, so that is only what the fit uses."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING

import numpy as np

from hpcmm.errors import InputError
from hpcmm.measurement import Measurement, Values
from hpcmm.measurement.filters import Filter, matching
from hpcmm.posterior.dataset import Dataset
from hpcmm.posterior.likelihood import Likelihood
from hpcmm.scenario.kinds import find_kind, own_excerpt
from hpcmm.scenario.own_code import stand_in
from hpcmm.scenario.sources import RowCounts, Sources
from hpcmm.tables import Table

if TYPE_CHECKING:
    from pandas import DataFrame

_LEFT_OUT = "left out"


@dataclass(frozen=True, eq=False)
class _Watched(Table):
    """A table that notes which columns are asked of it or of its subsets, since a user's kind may read any."""

    used: set[int] = field(default_factory=set)

    def index(self, column: str) -> int:
        self.used.add(found := super().index(column))
        return found

    def has(self, column: str) -> bool:
        with suppress(InputError):
            self.index(column)
        return super().has(column)

    def frame(self) -> "DataFrame":
        self.used.update(range(len(self.columns)))
        return super().frame()


def trimmed(problem: Likelihood) -> Sources:
    """Sources of the same posterior and predictions, without any other column, row or code."""
    sources = problem.sources
    watched = {
        key: _Watched(**{item.name: getattr(table, item.name) for item in fields(Table) if item.init})
        for key, table in sources.tables.items()
    }
    probe = type(problem)(replace(sources, tables=watched))
    tables, specs, code = dict(sources.tables), dict(sources.scenario.data), {}
    for name, dataset in probe.datasets.items():
        key = f"data.{name}"
        tables[key] = _without_rows(tables[key], dataset.spec.where, dataset.predicted)
        if own := own_excerpt(specs[name].kind, sources.code.get(key)):
            reference, excerpt = own
            specs[name] = specs[name].model_copy(update={"kind": reference})
            otherwise = sources.code.get(key) or stand_in("it does not work apart from its script")
            code[key] = excerpt if _works_alone(reference, excerpt, probe, dataset) else otherwise
    for name, spec in sources.scenario.populations.items():
        if spec.where:
            table = tables[key := f"populations.{name}"]
            tables[key] = _without_rows(table, spec.where, matching(table, spec.where))
    return replace(
        sources,
        scenario=sources.scenario.model_copy(update={"data": specs}),
        tables={key: _with_columns(table, sorted(watched[key].used)) for key, table in tables.items()},
        code=code,
        counts=row_counts(problem),
    )


def row_counts(problem: Likelihood) -> dict[str, RowCounts]:
    counts = {}
    for key, table in problem.sources.tables.items():
        data = problem.datasets[key.removeprefix("data.")] if key.startswith("data.") else None
        used = len(data.table) if data else problem.populations[key.removeprefix("populations.")].size
        missing, held_out = (data.missing, data.held_out) if data else (0, 0)
        counts[key] = RowCounts(used, missing, held_out, len(table) - used - missing - held_out, table.notes)
    return counts


def observed_columns(problem: Likelihood, bundle: Mapping[str, bytes]) -> dict[str, dict[str, np.ndarray]]:
    """Each data set's fitted rows in the problem's bundle: numbers where a whole column reads so, else text."""
    tables = Sources.from_bundle(bundle).tables
    observed = {}
    for name, dataset in problem.datasets.items():
        table = tables[f"data.{name}"].subset(dataset.source_rows)
        observed[name] = dict(zip(table.columns, table.data, strict=True))
        for column in table.columns:
            with suppress(InputError):
                observed[name][column] = table.numbers(column)
    return observed


def _works_alone(reference: str, excerpt: bytes, problem: Likelihood, dataset: Dataset) -> bool:
    """Whether the excerpt does as the user's class does. This also shows the columns that its methods read."""
    values, original = problem.values(), dataset.measurement
    x, p = dataset.x(problem.solve(values)[0]), dataset.p(values)
    x = dataset.seen(x, p, np.random.default_rng(0))
    expected = _results(original, x, p)
    with suppress(Exception):
        copy = find_kind(reference, excerpt, "")(original.data, original.options)
        np.testing.assert_equal(_results(copy, x, p), expected)
        return True
    return False


def _results(measurement: Measurement, x: np.ndarray, p: Values) -> list:
    """As far as the methods get. A fault in one shows where it is really called."""
    results: list = [repr(measurement.parameters())]
    with suppress(Exception), np.errstate(all="ignore"):
        results.append(measurement.log_likelihood(x, p))
        results.append(measurement.derived(p))
        # Only its shape, since a class may draw from a generator of its own.
        results.append(np.shape(measurement.simulate(x, p, np.random.default_rng(0))))
    return results


def _without_rows(table: Table, where: Filter, predicted: np.ndarray) -> Table:
    """Rows that are neither fitted nor predicted are emptied. They keep their places, since rows go by number."""
    data = [_emptied(cells, predicted) for cells in table.data]
    chosen = matching(table, where)
    for column, wanted in where.items():
        index = table.index(column)
        data[index] = _emptied(table.data[index], chosen)
        if (matching(replace(table, data=data), {column: wanted}) != chosen).any():  # It asks for empty cells.
            data[index] = np.where(chosen, table.texts(column), _LEFT_OUT)
    return replace(table, data=data)


def _with_columns(table: Table, kept: list[int]) -> Table:
    if not kept:  # Only its length is used.
        return replace(table, columns=[""], data=[np.full(len(table), np.nan)], aliases={})
    return replace(
        table,
        columns=[table.columns[index] for index in kept],
        data=[table.data[index] for index in kept],
        aliases={alias: kept.index(index) for alias, index in table.aliases.items() if index in kept},
    )


def _emptied(cells: np.ndarray, kept: np.ndarray) -> np.ndarray:
    return np.where(kept, cells, np.nan if cells.dtype.kind == "f" else "")
