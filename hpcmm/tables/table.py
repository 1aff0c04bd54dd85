"""A table that has been read: cells kept as typed, and turned into numbers, times or words on request."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.tables import cells
from hpcmm.tables.cells import MISSING, TEXT, key
from hpcmm.tables.time_units import clock_seconds, convert_time, seconds_in, unit_in

if TYPE_CHECKING:
    from pandas import DataFrame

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
        notes: sentences on how the table was read. Subsets share them, and `words`, with the whole table.
        words: by heading, the names that `declare` was given.
        from_old_store: whether it comes from a store that is older than `words` and units such as that of `time_s`.
            It then reads as it did for that run.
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
    words: dict[str, set[str]] = field(default_factory=dict)
    from_old_store: bool = False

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

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def declare(self, column: str, names: Iterable[str]) -> None:
        """From now on the column's cells read as these names, however typed, though they be `-`, `Na` or `null`."""
        known = self.words.setdefault(self.columns[self.index(column)], set())
        if not self.from_old_store:
            known.update(filter(None, map(str.strip, names)))

    def texts(self, column: str) -> np.ndarray:
        """The cells as text, "" where missing."""
        return self._texts(self.index(column))

    def gaps(self, column: str) -> list[str]:
        """The signs and words in a column that are read as missing."""
        index = self.index(column)
        if self.data[index].dtype != TEXT:
            return []
        return sorted(set(self.data[index][self._texts(index) == ""].tolist()) - {""})

    def frame(self) -> "DataFrame":
        """The cells as text, "" where missing. Among words, those are kept that another data set may declare."""
        from pandas import DataFrame

        table = replace(self, words={heading: set(names) for heading, names in self.words.items()})
        texts = {}
        for index, heading in enumerate(self.columns):
            if (found := set(self._texts(index).tolist()) - {""}) and not any(map(cells.split_quantity, found)):
                table.words.setdefault(heading, set()).update(cells.LIKELY_NAMES)
            texts[index] = table._texts(index).tolist()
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

    def time_unit(self, column: str) -> str | None:
        """The unit that the heading of a column of times states. It may be one that cannot be converted."""
        heading = self.columns[self.index(column)]
        if not self.from_old_store:
            return unit_in(heading)
        stated = cells.split_unit(heading)[1]
        return stated if 0.001 <= (seconds_in(stated or "") or 0) <= 86400 else None

    def time_scale(self, column: str, to_unit: str | None) -> float:
        """How many `to_unit` the unit of a column's heading is; 1 unless both are known."""
        stated = self.time_unit(column) if to_unit else None
        return convert_time(1.0, stated, to_unit) if to_unit and stated and seconds_in(stated) else 1.0

    def times(self, column: str, unit: str | None, to_unit: str | None) -> np.ndarray:
        """Times in `to_unit`, NaN where missing; `inf` is allowed.

        Bare numbers are in `unit`, or else in the unit of a heading such as `time (min)` or `time_s`, or else in
        `to_unit`. A cell may carry any unit of time, or be h:mm:ss; in hours h:mm, and in minutes mm:ss.
        """
        heading, stated = self.columns[self.index(column)], self.time_unit(column)
        if stated and seconds_in(stated):
            if unit and convert_time(1.0, unit, stated) != 1.0:
                raise self._unit_clash(heading, unit)
            assumed = "" if to_unit else " That is taken to be the model's unit too."
            self.note(f"The heading '{heading}' gives times in {stated}.{assumed}")
            unit = stated
        elif stated and to_unit and not unit:
            raise InputError(
                f"{self.name}: '{stated}' in the heading '{heading}' is no unit of time that can be converted. "
                "Head the column as in 'time (min)', or give the unit of the `time` column in `time_unit`."
            )
        # Under a model in minutes, 1:30 is as likely to be an hour and a half.
        clock_unit = unit or (to_unit if seconds_in(to_unit or "") == 3600 else None)
        unit, to_unit = unit or to_unit, to_unit or unit

        def scaled(value: np.ndarray | float) -> np.ndarray:
            return convert_time(value, unit, to_unit) if unit and to_unit else np.asarray(value)

        def read(cell: str) -> float:
            if cell.lower() in _FOREVER:
                return math.inf
            if (seconds := clock_seconds(cell, clock_unit)) is not None:
                value, typed = seconds, "s"
                if cell.count(":") == 1:
                    form = "h:mm" if seconds_in(clock_unit or "") == 3600 else "mm:ss"
                    self.note(f"Times with one colon in '{heading}' are read as {form}.")
            else:
                value, typed = self._quantity(cell)
            if not typed:
                return float(scaled(value))
            if seconds_in(typed) is None:
                raise ValueError("is not a time. Type a number, with ms, s, min, h or d if you like, or h:mm:ss")
            if to_unit is None:
                raise ValueError("has a unit, but the model's unit of time is not declared. Declare it")
            return convert_time(value, typed, to_unit)

        return self._floats(column, read, scaled)

    def to_bytes(self) -> bytes:
        """The names, cells and notes. The text of titles and comments, and line numbers, leave no trace."""
        kept = ("columns", "decimal", "aliases", "has_header", "notes", "from_old_store")
        content = {name: getattr(self, name) for name in kept}
        content["words"] = {heading: sorted(self.words[heading]) for heading in self.columns if heading in self.words}
        return json.dumps({**content, "data": [values.tolist() for values in self.data]}).encode()

    @classmethod
    def from_bytes(cls, name: str, data: bytes) -> "Table":
        content = {"from_old_store": True} | json.loads(data)
        content["words"] = {heading: set(names) for heading, names in content.get("words", {}).items()}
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
        loose = {index for name, index in names if wanted in (key(name), key(f"# {name}"), key(name.lstrip("#")))}
        return sorted(loose or {index for name, index in names if key(cells.split_unit(name)[0]) == wanted})

    def _unit_clash(self, heading: str, unit: str) -> InputError:
        return InputError(f"{self.name}: column '{heading}' is declared to be in {unit}. Make the two agree.")

    def _raw(self, index: int) -> list[str]:
        values = self.data[index]
        return values.tolist() if values.dtype == TEXT else list(map(cells.number_text, values.tolist()))

    def _gaps(self, index: int, distinct: Iterable[str], dashes_are_words: bool = False) -> set[str]:
        """Those of a column's cells that mean missing. Declared names count in any case, but for R's own `NA`."""
        known = self.words.get(self.columns[index], set())
        words = {*map(str.lower, known), *map(cells.name_key, known)} - {""}
        if dashes_are_words or words & cells.DASHES:
            words |= cells.DASHES
        gaps = MISSING - words
        return {cell for cell in distinct if cell.lower() in gaps or (cell == "NA" and cell not in known)}

    def _texts(self, index: int) -> np.ndarray:
        raw = self._raw(index)
        meaning = {cell: cells.unprotect(cell) for cell in set(raw)}
        # Among +, ++ and +++, a dash is the lowest grade and no gap.
        pluses = [text for text in meaning.values() if text.startswith("+")]
        graded = any(self.from_old_store or not cells.split_quantity(text) for text in pluses)
        known, spellings = self.words.get(self.columns[index], set()), defaultdict(list)
        for name in known:
            spellings[cells.name_key(name)].append(name)
        for cell, text in meaning.items() if known else ():
            if len(alike := spellings[cells.name_key(text)]) == 1:
                meaning[cell] = alike[0]
        meaning |= dict.fromkeys(self._gaps(index, meaning, graded), "")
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
        meaning, gaps = {}, self._gaps(index, set(raw))
        for cell in dict.fromkeys(raw):
            try:
                meaning[cell] = math.nan if cell in gaps else read(cell)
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
