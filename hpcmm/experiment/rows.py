"""What each row of a data table asks of the model: a condition, perhaps a cell, a time and some features."""

import re
from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.experiment.conditions import Conditions, Protocol, Setup, column_name
from hpcmm.experiment.experiment import Requests
from hpcmm.experiment.populations import Population
from hpcmm.experiment.scaled import Given, ScaledReadings, Slot, split_formula
from hpcmm.measurement import Data
from hpcmm.measurement.features.reader import AWAITED, Feature
from hpcmm.network import Formula, Network, parse
from hpcmm.network.formula import names_in, substitute
from hpcmm.priors.parameters import Parameters
from hpcmm.scenario.names import target_of
from hpcmm.scenario.schema import DataSpec, FeatureSpec, Simulation
from hpcmm.tables import Table

MAX_TRAJECTORIES = 2_000_000
_USUAL_SPREAD = {"prior": "exponential", "scale": 0.3}  # of the logarithm, between days or donors


class ExperimentKey(NamedTuple):
    population: str | None
    protocol: Protocol
    amounts: frozenset[str]  # the species whose initial amounts are set


# An experiment, or None for scaled readings; an index into (row, cell, feature); and tickets.
Part: TypeAlias = tuple[ExperimentKey | None, tuple, np.ndarray]


@dataclass(frozen=True)
class Planner:
    """What the data sets of a problem share while it is built."""

    network: Network
    parameters: Parameters
    conditions: Conditions
    populations: dict[str, Population]
    simulation: Simulation
    nodes: int = 1
    requests: dict[ExperimentKey, Requests] = field(default_factory=lambda: defaultdict(Requests))
    scaled: ScaledReadings = field(default_factory=ScaledReadings)

    def population(self, name: str, place: str) -> Population:
        if name not in self.populations:
            raise InputError(f"{place}: there is no population '{name}'. {suggest(name, self.populations)}")
        return self.populations[name]

    def at_nodes(self, population: Population, scores: np.ndarray) -> str:
        """The name of a population that is like this one, and whose cells have these (drawn target, cell) scores."""
        name = f"{population.name} at {scores.shape[1]} nodes"
        self.populations.setdefault(name, population.at(scores))
        return name

    @cached_property
    def outside_the_dynamics(self) -> set[str]:
        """The sampled parameters that no amount depends on, that no event assigns, and that are alike in all cells."""
        network, varied = self.network, (target for cells in self.populations.values() for target in cells.targets)
        assigned = (name for event in network.events for name in event.assignments)
        return self.parameters.priors.keys() - network.influences(network.species) - {*assigned, *varied}


def described(table: Table, spec: DataSpec, planner: Planner, place: str) -> np.ndarray:
    """The rows that have all that it takes to simulate them."""
    columns = [spec.time, spec.condition_column, spec.cell, *(f.observable_column for f in spec.all_features)]
    columns += _setting_columns(table, spec, planner, place) + _formula_columns(table, spec, planner, place)
    return np.all([np.ones(len(table), bool), *(table.texts(column) != "" for column in columns if column)], axis=0)


def _setting_columns(table: Table, spec: DataSpec, planner: Planner, place: str) -> list[str]:
    """The columns that `set` uses. The model's names win over a column's, unless it is spelled exactly so."""
    used = set().union(*(names_in(parse(text, f"{place}.set")) for text in spec.set.values()))
    return [n for n in sorted(used) if n in table.columns or (n not in planner.network.names and table.has(n))]


def _formula_columns(table: Table, spec: DataSpec, planner: Planner, place: str) -> list[str]:
    """The columns that the observables use. Here the model's names always win."""
    texts = {feature.observable for feature in spec.all_features if feature.observable}
    for column in (feature.observable_column for feature in spec.all_features if feature.observable_column):
        texts |= set(table.texts(column).tolist())
    used: set[str] = set()
    for text in texts - planner.network.names.keys():
        with suppress(InputError):  # It is refused later, with its row.
            used |= names_in(parse(text, place))
    return [name for name in sorted(used - planner.network.names.keys()) if table.has(name)]


def feature_name(spec: FeatureSpec, number: int) -> str:
    if spec.name:
        return spec.name
    observable = spec.observable if spec.observable and spec.observable.isidentifier() else f"feature{number}"
    at = f"{spec.at:g}" if isinstance(spec.at, float) else spec.at
    return "_".join(part for part in (observable, spec.read != "value" and spec.read, at and f"at_{at}") if part)


class RowPlan:
    """Rows that ask for the same thing form a group.

    Attributes:
        times: (row,) in the model's unit, NaN without a time column.
        conditions: (row,) names, empty for the plain model.
        settings: (row,) numbers for each table column that `set` uses.
        covariates: the same for each that an observable uses.
    """

    def __init__(self, spec: DataSpec, table: Table, data: Data, planner: Planner, accepts_never: bool) -> None:
        self._spec, self._data, self._planner, self._needs_landmarks = spec, data, planner, not accepts_never
        place, simulation = data.place, planner.simulation
        self.times = np.full(len(table), np.nan)
        if spec.time:
            if spec.time_unit and not simulation.time_unit:
                raise InputError(f"{place}.time_unit: declare the model's own `time_unit` under [simulation] too.")
            self.times = _rounded(table.times(spec.time, spec.time_unit, simulation.time_unit))
            data.require(~np.isnan(self.times), spec.time, "Each observation needs a time. Give one, or drop the row.")
        self.conditions = self._texts(spec.condition_column, spec.condition or "")
        if spec.condition_column:
            data.require(self.conditions != "", spec.condition_column, "Name one of the scenario's conditions.")

        columns = _setting_columns(table, spec, planner, place)
        self.settings = {name: table.numbers(name, spec.units.get(name)) for name in columns}
        columns = _formula_columns(table, spec, planner, place)
        self.covariates = {name: table.numbers(name, spec.units.get(name)) for name in columns}
        for name, numbers in (self.settings | self.covariates).items():
            data.require(~np.isnan(numbers), name, "Each observation needs a number here. Give one, or drop the row.")
        self.observables = [self._texts(f.observable_column, f.observable or "") for f in spec.all_features]
        self._factors = dict(self._declare_factors(*item) for item in spec.varies_by.items())

    def _declare_factors(self, name: str, column: str) -> tuple[str, np.ndarray]:
        """A target that differs between a column's levels, and (row,) the parameter that is its factor there."""
        planner, place = self._planner, f"{self._data.place}.varies_by"
        target, (levels, places) = target_of(planner.network, name, place), self._data.levels(column)
        stem = "_".join([name, *re.findall(r"\w+", column.casefold())])
        planner.parameters.share(f"{stem}_spread", _USUAL_SPREAD, place)
        prior = {"prior": "log-normal", "median": 1, "sd_log": f"{stem}_spread"}
        known = {other.casefold(): other for other in planner.parameters.nominal}
        names = [known.get(f"{stem}_{level}".casefold(), f"{stem}_{level}") for level in levels]
        for factor in names:
            planner.parameters.share(factor, prior, place)
        return target, np.array(names)[places]

    @property
    def named_conditions(self) -> set[str]:
        return set(self.conditions.tolist())

    def courses(self, features: int | None) -> list[str]:
        """What so many features read of the model. A formula with columns stands for the model's part in it."""
        network, found = self._planner.network, list[str]()
        for text in dict.fromkeys(np.concatenate(self.observables[:features]).tolist()):
            names = names_in(parse(text)) if self.covariates and text not in network.names else set()
            own = sorted(names - self.covariates.keys() - network.parameters.keys())
            found += own if names & self.covariates.keys() else [text]
        return found

    def groups(self) -> tuple[np.ndarray, np.ndarray]:
        """The first row of each group, and each row's group."""
        columns = [self.conditions, self.times, *self.settings.values(), *self.observables]
        columns += [*self.covariates.values(), *self._factors.values()]
        labels = [np.unique(column, return_inverse=True)[1] for column in columns]
        _, first, group = np.unique(np.column_stack(labels), axis=0, return_index=True, return_inverse=True)
        return first, group.ravel()

    def ask(self, rows: np.ndarray, cells: np.ndarray, may_split: bool, population: str | None = None) -> list[Part]:
        """Request each feature for `cells` (row, cell) of these rows, in the data set's population or another."""
        spec, planner, place = self._spec, self._planner, self._data.place
        if cells.size > MAX_TRAJECTORIES:
            raise InputError(
                f"{place} asks for {cells.size:,} cells in all; the limit is {MAX_TRAJECTORIES:,}. Use fewer."
            )
        parts, width = [], cells.shape[1]
        for _, chosen in _by_value(reduce(np.strings.add, self._factors.values(), self.conditions)[rows]):
            setup = self._setup(rows[chosen[0]])
            amounts = frozenset(setup.targets & {*planner.network.species})
            key = ExperimentKey(population or spec.population, setup.protocol, amounts)
            requests, changed = planner.requests[key], (name for _, some in setup.protocol.changes for name, _ in some)
            late = planner.outside_the_dynamics - {*setup.targets, *changed} if may_split else set()
            columns = {column_name(n): numbers[rows[chosen]].repeat(width) for n, numbers in self.settings.items()}
            units = requests.units(setup.layers, columns, cells[chosen].ravel()).reshape(-1, width)
            for index, (feature, observables) in enumerate(zip(spec.all_features, self.observables, strict=True)):
                for observable, some in _by_value(observables[rows[chosen]]):
                    asking = rows[chosen[some]]
                    times = self._times(feature, asking, setup.protocol.start).repeat(width)
                    wanted = self._feature(feature, observable, asking[0])
                    given = {column_name(n): Given(own[asking].repeat(width)) for n, own in self.covariates.items()}
                    source, tickets = self._request(key, units[some].ravel(), wanted, times, late, given, index == 0)
                    parts.append((source, (chosen[some], slice(None), index), tickets.reshape(-1, width)))
        return parts

    def _setup(self, row: int) -> Setup:
        spec, conditions, place = self._spec, self._planner.conditions, self._data.place
        where = self._data.rows.where(row, spec.condition_column) if spec.condition_column else place
        setup = conditions.named(str(self.conditions[row]) or None, where)
        setup = conditions.refine(setup, spec.set, self.settings, f"{place}.set")
        return conditions.scaled(setup, {target: str(names[row]) for target, names in self._factors.items()})

    def _request(
        self,
        key: ExperimentKey,
        units: np.ndarray,
        feature: Feature,
        times: np.ndarray,
        late: set[str],
        given: Mapping[str, Given],
        is_first: bool,
    ) -> tuple[ExperimentKey | None, np.ndarray]:
        """The `late` parameters, and the columns that are `given`, enter after the solve if they can."""
        planner, requests, place = self._planner, self._planner.requests[key], self._data.place
        if not (late or given):
            return key, requests.ask(units, feature, times)
        formula = planner.conditions.formula(feature.observable, place, self.covariates)
        formula = planner.network.expand(substitute(formula, {name: column_name(name) for name in self.covariates}))
        names, late = names_in(formula), late | given.keys()
        # A unit must be asked for something.
        if (
            names & late
            and feature == Feature(feature.observable, feature.observable)
            and not (is_first and names <= late)
        ):
            outer, slots = split_formula(formula, late)

            def source(part: Formula) -> Slot:
                if part not in late:
                    return requests.ask(units, Feature(part, part), times)
                return given[str(part)] if part in given else planner.parameters.columns[str(part)]

            return None, planner.scaled.ask(outer, key, list(map(source, slots)), len(units))
        if names & given.keys():
            raise InputError(
                f"{place}: '{feature.observable}' uses a column of the table, so it must be a value of the model at a "
                "time, without `normalize` or `log10`. For any other feature, let the column `set` a parameter."
            )
        return key, requests.ask(units, feature, times)

    def _texts(self, column: str | None, otherwise: str) -> np.ndarray:
        rows = self._data.rows
        return np.array(rows.texts(column).tolist() if column else [otherwise] * len(rows), dtype=str)

    def _feature(self, spec: FeatureSpec, observable: str, row: int) -> Feature:
        place = self._data.rows.where(row, spec.observable_column) if spec.observable_column else self._data.place
        self._planner.conditions.formula(observable, place, self.covariates)
        if spec.of:
            self._planner.conditions.formula(spec.of, place)
        return Feature(
            observable,
            spec.of or observable,
            spec.at if isinstance(spec.at, str) else "time",
            spec.read,
            spec.level or 0.0,
            spec.number,
            spec.normalize or self._spec.normalize,
            spec.log10,
            spec.otherwise,
            looks_further=self._needs_landmarks and spec.otherwise is None and spec.at in AWAITED,
        )

    def _times(self, spec: FeatureSpec, rows: np.ndarray, start: float) -> np.ndarray:
        """The time of each row's reading, or the start for one that is at a landmark."""
        if isinstance(spec.at, str):
            return np.full(len(rows), start)
        place, simulation, column = self._data.place, self._planner.simulation, self._spec.time
        if spec.at is None and not column:
            raise InputError(f"{place}: say when to read: give the `time` column, or `at` in each feature.")
        times = self.times[rows] if spec.at is None else np.full(len(rows), spec.at)
        end = np.inf
        if simulation.interpolate or spec.read != "value":
            start = simulation.grid_from(start)
            end = start + (simulation.duration or np.inf)
        steady = np.isposinf(times) & (spec.read == "value")
        for row in np.flatnonzero(~((times >= start) & (times <= end) & np.isfinite(times) | steady))[:1]:
            where = self._data.rows.where(rows[row], column) if spec.at is None else place
            raise InputError(
                f"{where}: the time {times[row]:g} is outside the simulation, {start:g} to {end:g}. "
                "Check `time_unit`, the condition's `start`, and `duration`."
            )
        return times


def _rounded(times: np.ndarray) -> np.ndarray:
    """Without the last digits, which a change of unit spoils: 4.1 h is 246 min."""
    distinct, places = np.unique(times, return_inverse=True)
    return np.array([float(f"{time:.14g}") for time in distinct.tolist()])[places]


def _by_value(column: np.ndarray) -> list[tuple[str, np.ndarray]]:
    values, inverse, counts = np.unique(column, return_inverse=True, return_counts=True)
    return list(zip(values.tolist(), np.split(np.argsort(inverse, kind="stable"), counts.cumsum()[:-1]), strict=True))
