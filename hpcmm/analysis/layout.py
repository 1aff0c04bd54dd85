"""How a data set's rows are laid out: along which quantity, and in which series."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

import numpy as np

from hpcmm.analysis.labels import dose_label, series_names, value_label
from hpcmm.posterior.dataset import Dataset
from hpcmm.posterior.problem import Problem
from hpcmm.scenario.schema import Condition

_A_CURVE = 3  # times or doses, at least


class RowAxis(NamedTuple):
    """Each is (row,), and the rows of one series share an axis.

    `along` is "time", "dose", "condition" or "row". Along conditions, `x` counts them and `tick` names them.
    """

    x: np.ndarray
    series: np.ndarray
    along: np.ndarray
    x_label: np.ndarray
    y_label: np.ndarray
    tick: np.ndarray


class Design(NamedTuple):
    """What some rows have in common. `doses` has the table's, and the numbers and formulas of their condition."""

    observable: str
    condition: str
    time: float | None
    settings: tuple[float, ...]
    doses: dict[str, float | str]


def layout(problem: Problem, dataset: Dataset) -> RowAxis:
    """Along time where that varies, else along a dose, else side by side."""
    plan, count = dataset.plan, len(dataset.table)
    numbered, blank = dataset.source_rows + 1.0, np.full(count, "", object)
    found = RowAxis(
        numbered, blank.copy(), blank + "row", blank + "row of the table", blank + value_label(dataset), blank
    )
    if dataset.spec.compares:
        return _as_texts(found._replace(series=np.array(list(map(str, plan.findings)))))
    if dataset.spec.all_features[0].observable_column and value_label(dataset) == dataset.name:
        found.y_label[:] = plan.observables[0]
    unit = problem.scenario.simulation.time_unit
    designs, of_rows = _designs(problem, dataset)
    axes = _axes(designs, set(plan.settings))
    for axis in dict.fromkeys(axes):
        rows = np.flatnonzero(np.array([own == axis for own in axes])[of_rows])
        if axis == ("time",):
            found.x[rows], found.series[rows] = plan.times[rows], series_names(dataset, ["time"])[rows]
            found.along[rows], found.x_label[rows] = "time", f"time ({unit or 'model time units'})"
        elif axis:
            dose, *others = axis[1:]
            own = [designs[index] for index in of_rows[rows]]
            found.x[rows], found.along[rows] = [design.doses[dose] for design in own], "dose"
            names = series_names(dataset, [dose, *["condition"] * (dose not in plan.settings)], unit)[rows]
            found.series[rows] = [
                ", ".join(filter(None, [name, *(_shown(other, design.doses.get(other)) for other in others)]))
                for name, design in zip(names, own, strict=True)
            ]
            found.x_label[rows] = dose_label(dataset, dose)
        else:
            found.series[rows] = series_names(dataset, ["time", "condition", *plan.settings])[rows]
            ticks = series_names(dataset, ["observable", *dataset.labels], unit, rows)
            if len(order := {tick: place for place, tick in enumerate(dict.fromkeys(ticks.tolist()))}) > 1:
                found.x[rows], found.tick[rows] = [order[tick] for tick in ticks.tolist()], ticks
                found.along[rows], found.x_label[rows] = "condition", "condition"
    return _as_texts(found)


def _as_texts(axis: RowAxis) -> RowAxis:
    return RowAxis(axis.x, *(column.astype(str) for column in axis[1:]))


def _shown(name: str, value: float | str | None) -> str:
    return "" if not value else f"{name} {value:.10g}" if isinstance(value, float) else f"{name} = {value}"


def _designs(problem: Problem, dataset: Dataset) -> tuple[list[Design], np.ndarray]:
    """The distinct ones, and (row,) each row's."""
    plan, specs = dataset.plan, {name.casefold(): spec for name, spec in problem.scenario.conditions.items()}
    (first, of_rows), designs = plan.groups(), []
    for row in first:
        condition, time = str(plan.conditions[row]), float(plan.times[row])
        doses: dict[str, float | str] = {name: float(numbers[row]) for name, numbers in plan.settings.items()}
        settings = tuple(float(numbers[row]) for numbers in plan.settings.values())
        if spec := specs.get(condition.casefold()):
            doses = _doses(spec) | doses
        designs.append(
            Design(str(plan.observables[0][row]), condition, None if np.isnan(time) else time, settings, doses)
        )
    return designs, of_rows


def _doses(condition: Condition) -> dict[str, float | str]:
    given = condition.set | {f"factor on {name}": factor for name, factor in condition.scale.items()}
    for change in condition.changes:
        when = "" if change.time == condition.start else f" at {change.time}"
        for name, value in (change.set | change.add).items():
            if name in given and not when:
                given[f"{name} before"] = given[name]
            # PEtab's conditions hand a change its value through a parameter of their own.
            given[name + when] = given.pop(value, value) if isinstance(value, str) and value[:2] == "__" else value
    return {name: _as_number(value) for name, value in given.items()}


def _as_number(value: float | str) -> float | str:
    try:
        return float(value)
    except ValueError:
        return value


def _axes(designs: list[Design], columns: set[str]) -> list[tuple[str, ...]]:
    """For each design: ("time",); or "dose", its name and what else tells its curves apart; or nothing."""
    timed = [index for index, design in enumerate(designs) if design.time not in (None, np.inf)]
    times = _levels(timed, lambda i: (*designs[i][:2], designs[i].settings), lambda i: designs[i].time)
    axes: list[tuple[str, ...]] = [("time",) if times.get(index, 0) > 1 else () for index in range(len(designs))]
    sparse = defaultdict(list)
    for index, design in enumerate(designs):
        if times.get(index, 0) < _A_CURVE:
            sparse[design.observable].append(index)
    for own in sparse.values():
        values = {name: [designs[i].doses.get(name) for i in own] for index in own for name in designs[index].doses}
        values = {name: some for name, some in values.items() if len(set(some)) > 1}
        curves = [_curve(designs, own, values, name, name in columns, times) for name in values]
        axis, chosen, _ = max(curves, key=lambda curve: (len(curve[1]), curve[2]), default=((), [], 0))
        for index in chosen:
            axes[index] = axis
    return axes


def _curve(
    designs: list[Design], own: list[int], values: dict[str, list], dose: str, is_column: bool, times: dict[int, int]
) -> tuple[tuple[str, ...], list[int], int]:
    """The axis of one dose, those designs that lie on a curve along it, and its number of levels.

    What is one to one with the dose is only another face of it.
    """
    levels = len(set(values[dose]))
    others = [
        name
        for name, some in values.items()
        if not len(set(zip(some, values[dose], strict=True))) == len(set(some)) == levels
    ]

    def rest(index: int) -> Hashable:
        design = designs[index]
        return design.time, design.condition * is_column, *(design.doses.get(name) for name in others)

    numeric = [index for index in own if isinstance(designs[index].doses.get(dose), float)]
    counts = _levels(numeric, rest, lambda index: designs[index].doses[dose])
    chosen = [i for i in numeric if counts[i] >= (2 if is_column and times.get(i, 0) < 2 else _A_CURVE)]
    return ("dose", dose, *([] if is_column else others)), chosen, levels


def _levels(
    indices: Iterable[int], group: Callable[[int], Hashable], level: Callable[[int], Hashable]
) -> dict[int, int]:
    """For each, how many levels its group has."""
    groups, found = {index: group(index) for index in indices}, defaultdict(set)
    for index, key in groups.items():
        found[key].add(level(index))
    return {index: len(found[key]) for index, key in groups.items()}
