"""The rows of a table of comparisons, each as two sides and a relation."""

from contextlib import suppress
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment.rows import Planner
from hpcmm.measurement import Data, statements
from hpcmm.measurement.features.reader import LANDMARKS
from hpcmm.measurement.statements import ALWAYS, HIGHER, ONCE, SIGNS
from hpcmm.network import parse
from hpcmm.network.formula import names_in
from hpcmm.scenario import sides
from hpcmm.scenario.schema import DataSpec
from hpcmm.scenario.sides import CROSSING, SCANNED, SIDES
from hpcmm.tables import Table

_FEATURE_WORDS, _FEATURE_NUMBERS = ("read", "of"), ("level", "number", "otherwise")


class Crossing(NamedTuple):
    observable: str
    condition: str
    level: float
    every: bool
    before: bool


Moment: TypeAlias = float | str | Crossing | None  # The words are landmarks, `always` and `once`.


class Side(NamedTuple):
    """`what` is a formula, or a number. `feature` has the keys of one, and `settings` what `set` takes from the row."""

    what: str | float
    condition: str
    moment: Moment
    feature: tuple[tuple[str, Any], ...]
    settings: tuple[tuple[str, float], ...]

    def details(self) -> list[str]:
        found = [f"in {self.condition}"] * bool(self.condition)
        found += [f"{key} {value:g}" for key, value in self.settings]
        found += [f"{key} {value}" for key, value in self.feature if key != "read"]
        return [*found, "at " * (self.moment not in (ALWAYS, ONCE)) + _in_words(self.moment)]


class Finding(NamedTuple):
    """`start` and `end` bound what holds always or once. It prints as a sentence."""

    left: Side
    right: Side
    relation: int
    start: Moment
    end: Moment

    @property
    def read(self) -> list[Side]:
        """The sides that are no numbers."""
        return [side for side in (self.left, self.right) if isinstance(side.what, str)]

    def __str__(self) -> str:
        shared = [detail for detail in self.read[0].details() if detail in self.read[-1].details()]

        def named(side: Side) -> str:
            if isinstance(side.what, float):
                return f"{side.what:g}"
            reading = "".join(f"{value} of " for key, value in side.feature if key == "read")
            return " ".join([reading + side.what, *(detail for detail in side.details() if detail not in shared)])

        ends = (("from", self.start), ("to", self.end))
        window = [f"{word} {_in_words(moment)}" for word, moment in ends if moment is not None]
        return ", ".join([f"{named(self.left)} {SIGNS[self.relation]} {named(self.right)}", *shared, *window])


def _in_words(moment: Moment) -> str:
    if isinstance(moment, Crossing):
        return f"{moment.observable} = {moment.level:g}{' every time' * moment.every}"
    return f"{moment:g}" if isinstance(moment, float) else str(moment)


def described(table: Table, spec: DataSpec) -> np.ndarray:
    """The rows that say what is compared, and when."""
    what, when = (np.array(sides.cells(table, aspect, "left")) != "" for aspect in ("observable", "time"))
    return (what | bool(spec.observable)) & (when | (spec.at is not None))


class FindingReader:
    """In a scan, what stands for a time is a value of the scanned parameter."""

    def __init__(self, spec: DataSpec, table: Table, data: Data, planner: Planner, is_scan: bool) -> None:
        self._spec, self._table, self._data, self._planner, self._is_scan = spec, table, data, planner, is_scan
        used = set().union(*(names_in(parse(text, f"{data.place}.set")) for text in spec.set.values())) - {SCANNED}
        self.settings = [name for name in sorted(used) if any(sides.headings(table, name, side) for side in SIDES)]

    def findings(self, column: str) -> list[Finding]:
        """A row without a relation is taken to ask whether its left side is higher."""
        relations = np.nan_to_num(statements.stated(self._data, column)[0], nan=HIGHER).astype(int).tolist()
        rows = zip(
            *map(self._sides, SIDES), relations, self._moments("from", None), self._moments("to", None), strict=True
        )
        found = []
        for row, (left, right, *rest) in enumerate(rows):
            found.append(finding := Finding(left, right._replace(what=left.what) if right.what == "" else right, *rest))
            where = self._table.where(row)
            if left.what == "" or not finding.read:
                raise InputError(f"{where}: nothing of the model is compared. Name an observable in the column `left`.")
            if left == finding.right:
                raise InputError(
                    f"{where}: both sides are the same. Give another observable or a number under `right`, or give "
                    "each side its own condition or time, as in `left_condition` and `right_condition`."
                )
            if any(side.moment is None for side in finding.read):
                raise InputError(f"{where}: say when, in the column `time`: a time, a landmark, {ALWAYS} or {ONCE}.")
        return found

    def _sides(self, side: str) -> list[Side]:
        table, spec, planner = self._table, self._spec, self._planner
        for aspect, names in (("condition", planner.conditions.names), ("observable", planner.network.names)):
            for heading in sides.headings(table, aspect, side):
                table.declare(heading, names)
        whats = [text or spec.observable or "" for text in sides.cells(table, "observable", side)]
        conditions = [text or spec.condition or "" for text in sides.cells(table, "condition", side)]
        words = {key: sides.cells(table, key, side) for key in _FEATURE_WORDS}
        words["read"] = [text.casefold().replace("value", "") for text in words["read"]]
        numbers = {key: self._numbers(key, side) for key in (*_FEATURE_NUMBERS, *self.settings)}
        constants, found = self._numbers("observable", side, lenient=True), []
        for row, moment in enumerate(self._moments("time", side)):
            feature: list[tuple[str, Any]] = [(key, texts[row]) for key, texts in words.items() if texts[row]]
            feature += [(key, numbers[key][row]) for key in _FEATURE_NUMBERS if not np.isnan(numbers[key][row])]
            settings = tuple((name, numbers[name][row]) for name in self.settings)
            what = whats[row] if np.isnan(constants[row]) else constants[row]
            found.append(Side(what, conditions[row], moment, tuple(feature), settings))
        return found

    def _row(self, row: int) -> Table:
        return self._table.subset(np.array([row]))

    def _numbers(self, aspect: str, side: str, lenient: bool = False) -> list[float]:
        """NaN where there is no cell; or, if `lenient`, one that is no number."""
        found = [np.nan] * len(self._table)
        for row, heading in enumerate(sides.source_columns(self._table, aspect, side)):
            if heading:
                with suppress(*[InputError] * lenient):
                    found[row] = self._row(row).numbers(heading, self._spec.units.get(aspect)).item()
        return found

    def _moments(self, aspect: str, side: str | None) -> list[Moment]:
        table, spec, found = self._table, self._spec, list[Moment]()
        texts, conditions = sides.cells(table, aspect, side), sides.cells(table, "condition", None)
        clocks = {"time", *map(str.casefold, spec.set if self._is_scan else ())}
        for row, heading in enumerate(sides.source_columns(table, aspect, side)):
            word, crossing = "_".join(texts[row].casefold().split()), CROSSING.fullmatch(texts[row])
            if not heading:
                found.append(spec.at if side and not self._is_scan else None)
            elif side and word in (ALWAYS, ONCE, *LANDMARKS[1:]):
                found.append(word)
            elif crossing and crossing["name"].casefold() in clocks:
                found.append(float(crossing["level"]))
            elif crossing:
                condition = crossing["condition"] or conditions[row] or spec.condition or ""
                every, before = map(bool, crossing.group("every", "before"))
                found.append(Crossing(crossing["name"], condition, float(crossing["level"]), every, before))
            elif self._is_scan:
                found.append(self._row(row).numbers(heading).item())
            else:
                found.append(self._row(row).times(heading, spec.time_unit, self._planner.simulation.time_unit).item())
        return found
