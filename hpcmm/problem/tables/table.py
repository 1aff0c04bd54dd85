"""A table that has been read: cells kept as typed, and turned into numbers, times or words on request."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.problem.tables import cells
from hpcmm.problem.tables.cells import MISSING, TEXT, key

if TYPE_CHECKING:
    from pandas import DataFrame

_CLOCK = re.compile(r"(\d+):([0-5]\d):([0-5]\d(?:\.\d+)?)")
_FOREVER = ("inf", "+inf", "infinity", "\N{INFINITY}")


@dataclass(frozen=True, eq=False)
class Table:
    """Rows count from 0 in every method; messages give the line of the file.

    Attributes:
        columns: the names in the header, or "1", "2", ... where there is none.
        data: one array a column, of stripped text or of floats.
        lines: each row's place in the source.
        decimal: the mark that settles numbers such as 1,234, or None if the table does not show it.
        aliases: second names of columns, as FCS channels have.
        notes: sentences on how the table was read.
    """

    name: str
    columns: list[str]
    data: list[np.ndarray] = field(repr=False)
    lines: np.ndarray = field(repr=False)
    decimal: str | None = "."
    aliases: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    has_header: bool = True
    row_word: str = "line"

    def __len__(self) -> int:
        return len(self.lines)

    def has(self, column: str) -> bool:
        return bool(self._matches(column))

    def index(self, column: str) -> int:
        """The position of the one column of that name."""
        found = self._matches(column)
        if not found:
            raise InputError(f"{self.name} has no column '{column}'. {suggest(column, self.columns)}")
        if len(found) > 1:
            names = " and ".join(f"'{self.columns[index]}' (column {index + 1})" for index in found)
            raise InputError(f"{self.name}: '{column}' could be {names}. Give each column its own name.")
        return found[0]

    def where(self, row: int, column: str | None = None) -> str:
        place = f"{self.name}, {self.row_word} {self.lines[row]}"
        return place if column is None else f"{place}, column '{column}'"

    def subset(self, mask: np.ndarray) -> "Table":
        """The rows that a Boolean mask or an index array picks."""
        return replace(self, data=[values[mask] for values in self.data], lines=self.lines[mask])

    def texts(self, column: str) -> np.ndarray:
        """The cells as text, "" where missing."""
        return self._texts(self.index(column))

    def frame(self) -> "DataFrame":
        from pandas import DataFrame

        texts = {index: self._texts(index).tolist() for index in range(len(self.columns))}
        return DataFrame(texts).set_axis(self.columns, axis=1)

    def numbers(self, column: str, unit: str | None = None) -> np.ndarray:
        """Finite floats, NaN where missing. A cell may carry `unit`, and no other."""
        heading = self.columns[self.index(column)]
        stated = cells.split_unit(heading)[1]
        if unit and stated and key(heading) != key(column) and not cells.same_unit(stated, unit):
            raise self._unit_clash(heading, unit)

        def read(cell: str) -> float:
            value, typed = self._quantity(cell)
            if typed and not any(cells.same_unit(typed, known) for known in (unit, stated) if known):
                wanted = f"a number in {unit}" if unit else "a plain number"
                raise ValueError(f"is not {wanted}. Type the number alone, or declare its unit")
            return value

        return self._floats(column, read)

    def times(self, column: str, unit: str | None, to_unit: str | None) -> np.ndarray:
        """Times in `to_unit`, NaN where missing; `inf` is allowed.

        Bare numbers are in `unit`, or else in the unit of a heading such as `time (min)`, or else in
        `to_unit`. A cell may carry any unit of time, or be h:mm:ss.
        """
        heading = self.columns[self.index(column)]
        stated = cells.split_unit(heading)[1]
        if stated and cells.seconds_in(stated):
            if unit and cells.convert_time(1.0, unit, stated) != 1.0:
                raise self._unit_clash(heading, unit)
            unit = stated
        unit, to_unit = unit or to_unit, to_unit or unit

        def scaled(value: np.ndarray | float) -> np.ndarray:
            return cells.convert_time(value, unit, to_unit) if unit and to_unit else np.asarray(value)

        def read(cell: str) -> float:
            if cell.lower() in _FOREVER:
                return math.inf
            if clock := _CLOCK.fullmatch(cell):
                value, typed = 3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3]), "s"
            else:
                value, typed = self._quantity(cell)
            if not typed:
                return float(scaled(value))
            if cells.seconds_in(typed) is None:
                raise ValueError("is not a time. Type a number, with ms, s, min, h or d if you like, or h:mm:ss")
            if to_unit is None:
                raise ValueError("has a unit, but the model's unit of time is not declared. Declare it")
            return cells.convert_time(value, typed, to_unit)

        return self._floats(column, read, scaled)

    def to_bytes(self) -> bytes:
        """The names and cells. Separators, titles, empty rows and line numbers leave no trace."""
        content = {name: getattr(self, name) for name in ("columns", "decimal", "aliases", "has_header")}
        return json.dumps({**content, "data": [values.tolist() for values in self.data]}).encode()

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "Table":
        content = json.loads(data)
        columns = [
            np.array(values, dtype=float if values and isinstance(values[0], float) else TEXT)
            for values in content.pop("data")
        ]
        return cls(name, data=columns, lines=np.arange(len(columns[0])) + 1, row_word="row", **content)

    def _matches(self, column: str) -> list[int]:
        names = [*((name, index) for index, name in enumerate(self.columns)), *self.aliases.items()]
        if exact := {index for name, index in names if name == column}:
            return sorted(exact)
        wanted = key(column)
        loose = {index for name, index in names if wanted in (key(name), key(f"# {name}"))}
        return sorted(loose or {index for name, index in names if key(cells.split_unit(name)[0]) == wanted})

    def _unit_clash(self, heading: str, unit: str) -> InputError:
        return InputError(f"{self.name}: column '{heading}' is declared to be in {unit}. Make the two agree.")

    def _raw(self, index: int) -> list[str]:
        values = self.data[index]
        return values.tolist() if values.dtype == TEXT else list(map(cells.number_text, values.tolist()))

    def _texts(self, index: int) -> np.ndarray:
        raw = self._raw(index)
        distinct = set(raw)
        # Among +, ++ and +++, a dash is the lowest grade and no gap.
        graded = any(cells.unprotect(cell).startswith("+") for cell in distinct)
        gaps = MISSING - cells.DASHES if graded else MISSING
        meaning = {cell: "" if cell.lower() in gaps else cells.unprotect(cell) for cell in distinct}
        return np.array([meaning[cell] for cell in raw], dtype=TEXT)

    def _quantity(self, cell: str) -> tuple[float, str]:
        """The number in a cell, and the text after it."""
        digits, rest = cells.split_quantity(cell.removeprefix("'")) or ("", "")
        marks = cells.marks_of(digits) if digits else []
        if not marks:
            raise ValueError("is not a number. Type a number, or leave the cell empty if nothing was measured")
        if cells.reads_two_ways(digits):
            if self.decimal is None:
                either = " or ".join(f"{cells.to_float(digits, mark):g}" for mark in marks)
                raise ValueError(f'could be {either}. Declare the decimal mark: decimal = "." or ","')
            marks = [self.decimal]
        value = cells.to_float(digits, marks[0])
        if math.isinf(value):
            raise ValueError("is too large to be a number. Correct it")
        return value, rest

    def _floats(self, column: str, read: Callable[[str], float], scaled: Callable = np.array) -> np.ndarray:
        """Plain numbers all at once, through `scaled`; or else each distinct cell through `read`."""
        index = self.index(column)
        if (plain := self._plain(self.data[index])) is not None:
            return scaled(plain.copy())
        raw = self._raw(index)
        meaning = {}
        for cell in dict.fromkeys(raw):
            try:
                meaning[cell] = math.nan if cell.lower() in MISSING else read(cell)
            except InputError:
                raise
            except ValueError as problem:
                raise InputError(f"{self.where(raw.index(cell), column)}: '{cell[:60]}' {problem}.") from None
        return np.array([meaning[cell] for cell in raw], dtype=float)

    def _plain(self, values: np.ndarray) -> np.ndarray | None:
        if values.dtype == TEXT:
            # Python's float() would take 1_000, and 1.234 whatever the decimal mark.
            if self.decimal != "." or (np.strings.find(values, "_") >= 0).any():
                return None
            try:
                with np.errstate(over="ignore"):
                    values = np.where(values == "", "nan", values).astype(float)
            except ValueError:
                return None
        return None if np.isinf(values).any() else values
