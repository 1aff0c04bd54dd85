"""Tables in plain text, whose cells a sign or spaces separate."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median_high
from typing import NamedTuple

from hpcmm.errors import InputError
from hpcmm.tables.layout import Row, expected_in, lay_out, take_head
from hpcmm.tables.table import Table
from hpcmm.tables.typed import settle_decimal

# In order of preference where several fit equally well: a comma may also be a decimal mark.
_SIGNS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
# A cell between any spaces, with its unit, as in `time (min)`; and one between wide gaps, which may hold single spaces.
_BETWEEN_SPACES = {
    " ": re.compile(r'(?:#\s+)?"([^"]*)"|((?:#\s+)?\S+(?: [(\[][^()\[\]]*[)\]])?)'),
    "  ": re.compile(r'(?:#\s+)?"([^"]*)"|((?:#\s+)?\S+(?: [^\s"]\S*)*)'),
}
_HEAD_CHARACTERS = 2**20
# R quotes its headings and its row numbers, but no other number, and puts no heading above the row numbers.
_FROM_R = re.compile(r'".*"\n"\d+"(?=[\s,;])(?:.*[ \t,;])?(?:-?\d|NA)')


class _Fit(NamedTuple):
    """How well a separator suits a text. The greater is the better."""

    names: int  # the most expected names in one row
    splits: bool  # whether the usual row has several cells
    rows: int  # those with as many cells as the usual row, if that has several


def read_text(path: Path, content: bytes, expect: Sequence[str], decimal: str | None, header: bool | None) -> Table:
    from bs4 import UnicodeDammit

    decoded = UnicodeDammit(content or b"\n", user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").replace("\r\n", "\n").replace("\r", "\n")
    if "\0" in text:
        raise InputError(f"{path} is not plain text. Save it as 'CSV UTF-8' or as xlsx.")
    head = text[:_HEAD_CHARACTERS]
    separator = _separator(path, head, expect)
    rows = _rows(path, text, separator)
    if _FROM_R.match(head):
        rows = _without_row_numbers(rows)
    table = lay_out(str(path), rows, expect, header, spaced=separator in _BETWEEN_SPACES)
    if len(table.columns) > 1:
        table.notes.insert(0, f"Cells are separated by {_SIGNS.get(separator, 'spaces')}.")
    if decoded.original_encoding != "utf-8":
        table.notes.insert(0, f"The text is read as {decoded.original_encoding}.")
    # Semicolons are the sign of a country where 1.234 may be over a thousand.
    return settle_decimal(table, decimal, doubt=separator == ";")


def _separator(path: Path, text: str, expect: Sequence[str]) -> str:
    """Spaces also stand inside cells, so they separate only where no sign does."""

    def fit(separator: str) -> _Fit:
        head = [row for _, row in take_head(_rows(path, text, separator, strict=False))] or [[]]
        usual = median_high(map(len, head[len(head) // 2 :]))
        alike = [row for row in head if len(row) == usual > 1]
        names = (expected_in(row, expect) for row in head if separator in _SIGNS or len(row) == usual)
        return _Fit(max(names), usual > 1, len(alike))

    fits = {separator: fit(separator) for separator in (*_SIGNS, *_BETWEEN_SPACES)}
    sign = max(_SIGNS, key=fits.__getitem__)
    spaces = max(_BETWEEN_SPACES, key=fits.__getitem__)
    if fits[sign].splits and fits[sign].names:
        return sign
    return spaces if fits[spaces].splits and fits[spaces][:2] > fits[sign][:2] else sign


def _rows(path: Path, text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")  # a quarter the size of StringIO
    if pattern := _BETWEEN_SPACES.get(separator):
        for line, content in enumerate(lines, start=1):
            yield line, [quoted or bare for quoted, bare in pattern.findall(content)]
        return
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    line, width = 1, 2
    try:
        for row in reader:
            # A quote that is never closed swallows the rows below it.
            if strict and reader.line_num > line and _swallowed_rows(row, separator, width):
                raise csv.Error
            width = max(width, len(row))
            if line > 1 or not "".join(row).lower().startswith("sep="):
                yield line, row
            line = reader.line_num + 1
    except csv.Error:
        if strict:
            raise InputError(f'{path}, line {line}: a quote (") is not closed. Close or remove it.') from None


def _swallowed_rows(row: list[str], separator: str, width: int) -> bool:
    later_lines = (text for cell in row for text in cell.split("\n")[1:])
    return any(text.count(separator) == max(width, len(row)) - 1 for text in later_lines)


def _without_row_numbers(rows: Iterator[Row]) -> Iterator[Row]:
    """If the header is one cell short, each other row loses its first."""
    top, first = next(rows), next(rows)
    extra = len(first[1]) == len(top[1]) + 1
    yield top
    yield first[0], first[1][extra:]
    yield from ((line, row[extra:]) for line, row in rows)
