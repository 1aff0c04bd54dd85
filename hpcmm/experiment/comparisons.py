"""What each row of a table of comparisons asks of the model: two sides, read once or all along time or a scan."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment import deciding
from hpcmm.experiment.findings import Crossing, Finding, FindingReader, Moment, Side
from hpcmm.experiment.rows import MAX_TRAJECTORIES, Part, Planner, RowPlan
from hpcmm.measurement import Data, statements
from hpcmm.measurement.statements import ALWAYS, DIFFERENT, HIGHER, ONCE, SAME
from hpcmm.scenario.schema import DataSpec, FeatureSpec
from hpcmm.scenario.sides import SCANNED
from hpcmm.scenario.toml import validate
from hpcmm.tables import Table
from hpcmm.tables.cells import TEXT

FEATURES = ["difference", "size", "applies"]


class Course(NamedTuple):
    """A side of some row at these times, or values of a scan. Its readings begin at `first`."""

    first: int
    row: int
    side: Side
    places: np.ndarray


class ComparisonPlan:
    """It asks for `count` readings, which `decide` turns into the rows' `FEATURES`.

    Attributes:
        times, conditions, observables: of each row, as in a `RowPlan`.
    """

    def __init__(self, spec: DataSpec, table: Table, data: Data, planner: Planner, options: Any) -> None:
        self._spec, self._table, self._data, self._planner, self._options = spec, table, data, planner, options
        self.findings = FindingReader(spec, table, data, planner, bool(options.scan)).findings(options.value)
        self._courses, self.count, self.settings = list[Course](), 0, dict[str, np.ndarray]()
        rules = [
            self._rule(*row) for row in enumerate(zip(self.findings, statements.words(table, "time"), strict=True))
        ]
        self._rules = deciding.Rules(*map(np.array, zip(*rules, strict=True)))

        firsts = [finding.read[0] for finding in self.findings]
        self.observables = [np.array([one.read[end].what for one in self.findings], dtype=str) for end in (0, -1)]
        self.conditions, self.times = (
            np.array([side.condition for side in firsts], dtype=str),
            np.full(len(table), np.nan),
        )
        for _, row, side, places in self._courses:
            if not (options.scan or isinstance(side.moment, str)):
                self.times[row] = np.fmax(self.times[row], places[-1])
        quantities = ["" if ("read", "time") in side.feature else repr((side.what, side.feature)) for side in firsts]
        self._quantities = np.unique(quantities, return_inverse=True)[1]
        self._is_known = data.fitted | (np.bincount(self._quantities, data.fitted)[self._quantities] == 0)

    @property
    def named_conditions(self) -> set[str]:
        return {course.side.condition for course in self._courses}

    def courses(self, features: int | None) -> list[str]:
        return np.concatenate(self.observables).tolist()

    def ask(self, cells: int) -> list[Part]:
        """As a `RowPlan` does, for (reading, cell, 1)."""
        alike, parts = defaultdict(list), []
        for course in self._courses:
            side = course.side
            alike[side.condition, side.moment if isinstance(side.moment, str) else None, side.feature].append(course)
        for (condition, landmark, keys), courses in alike.items():
            table, at = self._points(courses), self._spec.at if self._options.scan else landmark
            self._planner.conditions.named(condition or None, table.where(0))
            feature = validate(FeatureSpec, {"observable_column": "observable", "at": at, **dict(keys)}, table.where(0))
            changes = {"features": [feature], "condition": condition or None, "time": "time" if at is None else None}
            spec = self._spec.model_copy(update=changes | {"time_unit": None})
            data = replace(self._data, rows=table, fitted=np.ones(len(table), bool), predicted=self._data.every_row)
            every = np.broadcast_to(np.arange(cells), (len(table), cells))
            asked = RowPlan(spec, table, data, self._planner, True).ask(np.arange(len(table)), every, may_split=True)
            readings = np.concatenate([course.first + np.arange(len(course.places)) for course in courses])
            parts += [(key, (readings[index[0]], *index[1:]), tickets) for key, index, tickets in asked]
        return parts

    def decide(self, readings: np.ndarray) -> np.ndarray:
        """(batch, row, feature) from (batch, reading). A quantity's size is its largest in any fitted row."""
        found, sizes = deciding.decided(readings, *self._rules), np.zeros((self._quantities.max() + 1, len(readings)))
        np.maximum.at(sizes, self._quantities[self._is_known], found[:, self._is_known, 1].T)
        found[..., 1] = np.where(sizes > 0, sizes, 1)[self._quantities].T
        return found

    def _points(self, courses: list[Course]) -> Table:
        """An ordinary table with a row for each reading, which keeps the line that asks for it."""
        _, rows, sides, places = zip(*courses, strict=True)
        counts, settings = list(map(len, places)), [dict(side.settings) for side in sides]
        sources = self._table.subset(np.repeat(rows, counts))
        columns = {SCANNED if self._options.scan else "time": np.concatenate(places)}
        columns["observable"] = np.array([side.what for side in sides], dtype=TEXT).repeat(counts)
        columns |= {name: np.repeat([own[name] for own in settings], counts) for name in settings[0]}
        columns |= {column: sources.texts(column) for column in self._spec.varies_by.values()}
        return Table(sources.name, list(columns), list(columns.values()), sources.lines, row_word=sources.row_word)

    def _rule(self, row: int, given: tuple[Finding, str]) -> tuple:
        """A row of the `Rules`."""
        (finding, word), where = given, self._table.where(row)
        mode, moments = _mode(finding, word, where)
        crossings, sides = [m for m in moments if isinstance(m, Crossing)], (finding.left, finding.right)
        numbers = [side.what if isinstance(side.what, float) else 0.0 for side in sides]
        if any(isinstance(moment, str) for moment in moments) and (crossings or self._options.scan):
            raise InputError(
                f"{where}: a landmark cannot be read along a scan, or set against a crossing. Give a number."
            )
        if mode == deciding.AT and not crossings:
            places = (np.array([moment if isinstance(moment, float) else 0.0]) for moment in moments)
            firsts = [self._course(row, *pair) for pair in zip(sides, places, strict=True)]
            return mode, False, 1, [*firsts, -1, -1], [*numbers, 0.0, 0.0], [False, False]
        is_window = mode in (deciding.LEAST, deciding.MOST)
        conditions = [side.condition for side in finding.read] + [crossing.condition for crossing in crossings]
        axis = self._axis(where, conditions, moments, is_window)
        firsts = [self._course(row, side._replace(moment=None), axis) for side in sides]
        for moment, otherwise in zip(moments, axis[[0, -1]], strict=True):
            if isinstance(moment, Crossing):
                marker = Side(moment.observable, moment.condition, None, (), finding.read[0].settings)
                firsts, numbers = [*firsts, self._course(row, marker, axis)], [*numbers, moment.level]
            else:
                firsts, numbers = (
                    [*firsts, -1],
                    [*numbers, 1.0 * axis.searchsorted(otherwise if moment is None else moment)],
                )
        before = [isinstance(moment, Crossing) and moment.before and not is_window for moment in moments]
        return mode, finding.relation in (SAME, DIFFERENT), len(axis), firsts, numbers, before

    def _axis(self, where: str, conditions: list[str], moments: list[Moment], is_window: bool) -> np.ndarray:
        """The times, or the scan's values, at which a row's courses are read."""
        simulation, options = self._planner.simulation, self._options
        fixed, (start, end) = [moment for moment in moments if isinstance(moment, float)], moments
        low = start if is_window and isinstance(start, float) else -np.inf
        high = end if is_window and isinstance(end, float) else np.inf
        if low > high or np.isinf(fixed).any():
            raise InputError(f"{where}: `from` must come before `to`, and neither can be infinite. Correct them.")
        grid = np.array(options.scan)
        if not options.scan:
            setups = (self._planner.conditions.named(name or None, where) for name in conditions)
            first = max(simulation.grid_from(setup.protocol.start) for setup in setups)
            last = first + simulation.duration if options.until is None and simulation.duration else options.until
            if (last := high if last is None or last < high < np.inf else last) == np.inf:
                raise InputError(f"{where}: say until when: give a time under `to`, or `duration` under [simulation].")
            grid = np.linspace(first, last, simulation.points)
        return np.union1d(grid[(grid >= low) & (grid <= high)], fixed)

    def _course(self, row: int, side: Side, places: np.ndarray) -> int:
        """Adds it, and gives its first reading; or -1 for a number."""
        if isinstance(side.what, float):
            return -1
        self._courses.append(Course(self.count, row, side, places))
        self.count += len(places)
        if self.count > MAX_TRAJECTORIES:
            raise InputError(f"{self._data.place} asks for over {MAX_TRAJECTORIES:,} readings. Lower `points`.")
        return self._courses[-1].first


def _mode(finding: Finding, word: str, where: str) -> tuple[int, list[Moment]]:
    """How a row is decided, and at or between which two moments. `word` is its cell in the column `time`."""
    read, relation = finding.read, finding.relation
    mode, moments = deciding.AT, [(side if side in read else read[0]).moment for side in (finding.left, finding.right)]
    if {ALWAYS, ONCE} & {word, *moments}:
        if set(moments) != {word}:
            raise InputError(
                f"{where}: {ALWAYS} and {ONCE} are of both sides. Write one under `time`, and no other time."
            )
        is_least = (word == ALWAYS) == (relation in (HIGHER, DIFFERENT))
        mode, moments = deciding.LEAST if is_least else deciding.MOST, [finding.start, finding.end]
    elif (finding.start, finding.end) != (None, None):
        raise InputError(f"{where}: `from` and `to` go with {ALWAYS} or {ONCE}. Write one of those under `time`.")
    if any(isinstance(moment, Crossing) and moment.every for moment in moments):
        if mode != deciding.AT or moments[0] != moments[1] or relation == SAME:
            raise InputError(f"{where}: everytime needs sides that are read together, of which one is higher. Drop it.")
        mode = deciding.LEAST_AT_CROSSINGS if relation == HIGHER else deciding.MOST_AT_CROSSINGS
    return mode, moments
