"""One data set: a table, the readings that its rows ask for, and its measurement model."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment.rows import ExperimentKey, Planner, RowPlan, described, feature_name
from hpcmm.jit import compiled
from hpcmm.measurement import Data, Measurement, Options, Values
from hpcmm.measurement.features.transforms import Known, apply_steps, names_after
from hpcmm.measurement.filters import matching
from hpcmm.scenario.kinds import options_of
from hpcmm.scenario.schema import DataSpec
from hpcmm.scenario.toml import keys_of, refuse_unknown_keys
from hpcmm.tables import Table
from hpcmm.tables.time_units import seconds_in

# The rows of a table that a problem covers.
FITTED, ALL, DESIGN = "fitted", "all", "design"


class Details(NamedTuple):
    """What a score leaves for derivatives: its (batch, any) parts, and terms with weights of their own shape."""

    parts: list[np.ndarray]
    terms: list[tuple[np.ndarray, ...]]


def require_one_clock(datasets: Iterable["Dataset"], place: str) -> None:
    """Unless the model's unit of time is declared, a heading's is taken for it. So all must agree."""
    headings = {seconds_in(unit) or unit: where for data in datasets for where, unit in data.assumed_units.items()}
    if len(headings) > 1:
        raise InputError(
            f"{place}: {' and '.join(headings.values())} are in different units of time. "
            "Declare the model's own `time_unit` under [simulation], and they are converted to it."
        )


def _declare_names(table: Table, spec: DataSpec, planner: Planner) -> None:
    """What the scenario or the model names is never a missing value."""
    if spec.condition_column:
        table.declare(spec.condition_column, planner.conditions.names)
    for feature in spec.all_features:
        if feature.observable_column:
            table.declare(feature.observable_column, planner.network.names)
    for column, values in (*spec.where.items(), *spec.hold_out.items()):
        table.declare(column, (value for value in values if isinstance(value, str)))


def _reads_times(spec: DataSpec) -> bool:
    return not spec.steps and all(feature.read == "time" and not feature.log10 for feature in spec.all_features)


def _heading_units(table: Table, time: str | None, outcomes: list[str]) -> dict[str, str]:
    """The units of time that these columns' headings give, by where each stands."""
    columns = [time] if time and not table.from_old_store else []
    columns += [column for column in outcomes if seconds_in(table.time_unit(column) or "")]
    return {f"'{column}' of {table.name}": unit for column in columns if (unit := table.time_unit(column))}


class Dataset:
    """`rows` says which rows it covers: those `FITTED`; `ALL`; or all as a `DESIGN`, of which none is known.

    Attributes:
        table: those rows; `source_rows` is where each is in the whole table.
        missing, held_out: how many rows of the scenario's choice are not fitted, and why.
        predicted: which rows of the whole table are fitted or can be predicted.
        plan: each row's time, condition and observables.
        labels: the columns whose levels, such as gels or days, have parameters of their own.
        is_scaled: whether some of its readings are worked out after the solve.
        parameters: the columns of each of the measurement model's parameters.
        assumed_units: each unit of time in a heading that is taken for the model's, by where it stands.
    """

    is_integrated = False  # over each cell's own values, so that a row has no likelihood of its own

    def __init__(
        self, name: str, spec: DataSpec, kind: type[Measurement], whole: Table, planner: Planner, rows: str, place: str
    ) -> None:
        self.name, self.spec = name, spec
        options, extra = options_of(spec, kind, place), spec.model_extra or {}
        _declare_names(whole, spec, planner)
        if words := kind.words(options):
            whole.declare(options.value, words)
        chosen, held_out = matching(whole, spec.where), matching(whole, spec.hold_out) & bool(spec.hold_out)
        if spec.hold_out and not (chosen & held_out).any():
            raise InputError(f"{place}.hold_out picks no row of {whole.name}. Check the spelling of its values.")
        observed = np.any([whole.texts(column) != "" for column in options.outcomes()], axis=0)
        skipped = whole.subset(chosen & ~observed)
        for gap in (gap for column in options.outcomes() for gap in skipped.gaps(column)):
            whole.note(f"'{gap}' is read as not measured.")
        fitted = chosen & observed & ~held_out & (rows != DESIGN)
        self.missing, self.held_out = (int((chosen & ~observed).sum()), int((chosen & observed & held_out).sum()))
        # A row that says neither what was seen nor when or where, such as a footnote, asks for no prediction.
        self.labels = list(dict.fromkeys([*options.labels(), *spec.varies_by.values()]))
        labelled = np.all([whole.texts(column) != "" for column in self.labels], axis=0)
        chosen &= observed | (self._described(whole, planner, place) & labelled)
        self.predicted = chosen
        self.source_rows = np.flatnonzero(fitted if rows == FITTED else chosen)
        if not len(self.source_rows):
            raise InputError(
                f"{place}: {whole.name} has no row to fit. Check `where`, `hold_out` and the column "
                f"'{options.outcomes()[0]}'; `hpcmm synthesize` can fill that with made-up data."
            )
        self.table = whole.subset(self.source_rows)
        fitted = fitted[self.source_rows]
        if len(set(names := self._feature_names())) < len(names):
            raise InputError(f"{place}.features: two are alike. Drop one, or give each its own `name`.")
        self.features = names
        names = names_after(spec.steps or [], names, spec.components, place)
        if kind.feature_count not in (None, len(names)):
            raise InputError(f"{place}.features: this kind of data takes {kind.feature_count}, not {len(names)}.")

        timed = kind.in_reading_units and _reads_times(spec) and not whole.from_old_store
        unit, given = planner.simulation.time_unit, frozenset(spec.model_fields_set)
        self.assumed_units = {} if unit else _heading_units(whole, spec.time, options.outcomes() if timed else [])
        data = Data(self.table, place, fitted, names, np.arange(len(fitted)), given, unit if timed else None)
        data = replace(data, predicted=whole.subset(chosen) if chosen.sum() > len(fitted) else None)
        self._ask(kind, options, whole, data, planner)
        self.is_scaled = any(key is None for key, _, _ in self._parts)
        starts = planner.populations[spec.population].measured if spec.population else {}
        self.measurement = kind(replace(data, group=self._group, starts=starts), options)
        default_steps = [] if spec.normalize else self.measurement.default_steps()
        self.steps = default_steps if spec.steps is None else spec.steps
        self._known: Known = slice(None)
        if fitted.any() and not fitted.all():
            self._known = fitted
            if kind.population or self.is_integrated:
                self._known = np.isin(np.arange(self._shape[0]), self._group[fitted]).repeat(self._shape[1])

        defaults = self.measurement.parameters()
        try:
            refuse_unknown_keys(extra, [*keys_of(DataSpec), *keys_of(kind.Options), *defaults])
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        self.parameters = {
            key: planner.parameters.declare(name, key, default, extra.get(key), f"{place}.{key}")
            for key, default in defaults.items()
        }
        for column, index in self.measurement.first_channels.items():
            own = {key: columns[index] for key, columns in self.parameters.items() if key in ("gain", "background")}
            planner.populations[str(spec.population)].read_through(column, own)

    def _described(self, whole: Table, planner: Planner, place: str) -> np.ndarray:
        return described(whole, self.spec, planner, place)

    def _feature_names(self) -> list[str]:
        return [feature_name(feature, number) for number, feature in enumerate(self.spec.all_features, start=1)]

    def _ask(self, kind: type[Measurement], options: Options, whole: Table, data: Data, planner: Planner) -> None:
        """Make the plan, and request its (row or group, cell, feature) readings."""
        self.plan: Any = RowPlan(self.spec, self.table, data, planner, kind.accepts_never)
        asking, cells, self._group = self._cells(kind, whole, data, planner)
        self._parts = self.plan.ask(asking, cells, may_split=not kind.tied_threshold)
        self._shape: tuple[int, ...] = (*cells.shape, len(self.features))

    def locate(self, columns: Mapping[ExperimentKey | None, np.ndarray]) -> None:
        """Learn where the readings are, from each experiment's column for each ticket."""
        self._columns = np.empty(self._shape, dtype=np.intp)
        for key, index, tickets in self._parts:
            self._columns[index] = columns[key][tickets]
        if not (self.measurement.population or self.spec.average or self.is_integrated):
            self._columns = self._columns[:, 0]
        self._flat_columns = self._columns.ravel().astype(np.uint64)

    def raw(self, readings: np.ndarray) -> np.ndarray:
        """The features before any step: (batch, row, feature), or (batch, group, cell, feature)."""
        x = _gather(readings, self._flat_columns).reshape(len(readings), *self._columns.shape)
        if self.spec.average:
            return np.ascontiguousarray(x.swapaxes(2, 3)).mean(axis=3).take(self._group, axis=1)
        return x

    def x(self, readings: np.ndarray) -> np.ndarray:
        """The features after all steps."""
        x = self.raw(readings)
        if not self.steps:
            return x
        with np.errstate(all="ignore"):
            flat = apply_steps(self.steps, x.reshape(len(x), -1, x.shape[-1]), self._known, self.spec.components)
        return flat.reshape(*x.shape[:-1], -1)

    def seen(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        """What the measurement model predicts from."""
        return x

    @property
    def scoring_cost(self) -> int:
        """Roughly, in solves of one species of one cell; 0 where it is slight."""
        return int(np.prod(self._shape) * self.measurement.cost_of_a_reading)

    def p(self, values: np.ndarray) -> Values:
        return {key: values.take(columns, axis=1) for key, columns in self.parameters.items()}

    def undefined(self, x: np.ndarray) -> np.ndarray:
        """(batch,) whether any reading is undefined."""
        return _undefined(x.reshape(len(x), -1), self.measurement.accepts_never)

    def add_score(
        self,
        values: np.ndarray,
        readings: np.ndarray,
        total: np.ndarray,
        status: np.ndarray,
        code: int,
        details: Details | None,
    ) -> None:
        """Add to `total`. Where `status` is still 0, an undefined reading sets `code`, and a failure the next."""
        x = self.x(readings)
        _add(total, status, self._scored(x, self.p(values), details), self.undefined(x), code)

    def _scored(self, x: np.ndarray, p: Values, details: Details | None) -> np.ndarray:
        if details is None:
            return self.measurement.log_likelihood(x, p)
        details.parts.append(self.measurement.parts(x, p))
        details.terms.extend(np.broadcast_arrays(*pair) for pair in self.measurement.information(x, p))
        return details.parts[-1].sum(axis=1)

    def _cells(self, kind: type[Measurement], whole: Table, data: Data, planner: Planner) -> tuple[np.ndarray, ...]:
        """The rows that ask for readings, their cells (row, cell), and each row's index among those rows."""
        spec, rows = self.spec, data.group
        if spec.population is None:
            if kind.population:
                raise InputError(f"{data.place}: this kind of data describes a population. Name one in `population`.")
            return rows, np.zeros((len(rows), 1), dtype=np.intp), rows
        population = planner.population(spec.population, data.place)
        if kind.population or spec.average:
            if spec.cell or (kind.population and spec.average):
                raise InputError(f"{data.place}: these data describe the whole population. Drop `cell` or `average`.")
            first, group = self.plan.groups()
            return first, np.broadcast_to(np.arange(population.size), (len(first), population.size)), group
        if spec.cell:
            return rows, population.find(data, spec.cell)[:, None], rows
        if population.size != len(whole):
            raise InputError(
                f"{data.place}: {whole.name} has {len(whole)} rows and the population {population.size} cells. "
                "Name each row's cell in a `cell` column, or set `average = true` for the population's mean."
            )
        return rows, self.source_rows[:, None], rows


@compiled
def _gather(readings: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """`take`, without its check of every index."""
    taken = np.empty((len(readings), len(columns)))
    for member in range(len(readings)):
        for place, column in enumerate(columns):
            taken[member, place] = readings[member, column]
    return taken


@compiled
def _undefined(x: np.ndarray, accepts_never: bool) -> np.ndarray:
    found = np.empty(len(x), np.bool_)
    for member in range(len(x)):
        usable = 0
        for place in range(x.shape[1]):
            usable += (x[member, place] > -np.inf) & (accepts_never | (x[member, place] < np.inf))
        found[member] = usable < x.shape[1]
    return found


@compiled
def _add(total: np.ndarray, status: np.ndarray, terms: np.ndarray, undefined: np.ndarray, code: int) -> None:
    if len(terms) != len(total):
        raise ValueError("a measurement model must give one log-likelihood for each member of the batch")
    for member in range(len(total)):
        if not status[member] and (undefined[member] or not np.isfinite(terms[member])):
            status[member] = code if undefined[member] else code + 1
        total[member] = -np.inf if status[member] else total[member] + terms[member]
