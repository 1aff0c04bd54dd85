"""From rows of text to a table: which row is the header, and which rows and columns are mere padding."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from statistics import median_high

import numpy as np

from hpcmm.errors import InputError
from hpcmm.tables import cells
from hpcmm.tables.alignment import align
from hpcmm.tables.cells import MISSING, TEXT, key
from hpcmm.tables.table import Table

Row = tuple[int, list[str]]  # the line number and the cells

MAX_CELLS = 20_000_000
HEAD_ROWS = 200
_BLOCK_CELLS = 100_000


def check_size(name: str, count: int, limit: int | None = None, what: str = "cells") -> None:
    if count > (limit := limit or MAX_CELLS):
        raise InputError(f"{name} is over the limit of {limit:,} {what}. Keep only the rows and columns in use.")


def heading(cell: str) -> str:
    """A column's name, without the comment sign that NumPy puts before a header."""
    name = " ".join(cell.replace("\ufeff", "").split())
    return cells.unprotect(name.removeprefix("# ").strip() if name != "#" else name)


def expected_in(row: Sequence[str], expect: Sequence[str]) -> int:
    """How many of the expected names the row has."""
    names = [heading(cell).lstrip("#") for cell in row]
    keys = {key(form) for name in names for form in (name, cells.split_unit(name)[0])}
    return len(keys & {key(heading(name)) for name in expect})


def take_head(rows: Iterator[Row]) -> list[Row]:
    """The first rows that hold anything, stripped."""
    stripped = ((line, [cell.strip() for cell in row]) for line, row in rows)
    return list(islice((row for row in stripped if any(row[1])), HEAD_ROWS))


def lay_out(name: str, rows: Iterator[Row], expect: Sequence[str], header: bool | None, spaced: bool = False) -> Table:
    """The table in `rows`. With `header` None, a first row of numbers is data.

    Cells that are `spaced` leave no trace where they are empty, so no such row may stop early.
    """
    head = take_head(rows)
    if not head:
        raise InputError(f"{name} is empty. Put the table in it.")
    upper, expect = [row for _, row in head], () if header is False else expect
    first = _first_spaced_row(upper, expect, header) if spaced else _first_row(upper, expect)
    line, top = head[first]
    if header is None:
        header = not _is_data(top)
        if _numbers_the_columns(top, head[first + 1 :]):
            first += 1
            line, top = head[first]
    notes = [f"Skipped the text above line {line} as a title."] if first else []
    notes.append(f"The header is on line {line}." if header else "There is no header.")
    if header and len(top) > 1 and len(head) > first + 2 and _is_units(head[first + 1][1], head[first + 2][1]):
        raise InputError(
            f"{name}, line {head[first + 1][0]} looks like a row of units. Delete it, and declare the units "
            "in the scenario or in the headings, as in 'time (min)'."
        )
    grid, lines, widths = _grid(name, chain(head[first + header :], rows), len(top), line)

    filled = grid != ""
    keep = filled.any(axis=1) & ~np.strings.startswith(grid[:, 0], "```")
    if len(top) > 1:
        keep &= ~(np.strings.startswith(grid[:, 0], "# ") & (spaced | (widths != len(top)) | (filled.sum(axis=1) == 1)))
    if header:
        keep &= ~(grid == np.array(top, dtype=TEXT)).all(axis=1)
        if len(top) > 1 and len(body := np.flatnonzero(keep)) and _is_rule(grid[body[0]].tolist(), grid[body[1:2]]):
            keep[body[0]] = False
    if not keep.any():
        raise InputError(f"{name} has no rows below its header on line {line}. Add the data.")
    if not keep.all():
        notes.append(f"Skipped {np.sum(~keep)} rows that are empty, comments, rules or repeated headers.")
    if header:
        top = align(top, grid[keep], widths[keep], lambda cell: expected_in([cell], expect) > 0, f"{name}, line {line}")
    if (short := keep & (widths < len(np.trim_zeros(list(map(bool, top)), "b")))).any():
        if spaced:
            raise InputError(
                f"{name}, line {lines[short][0]} has fewer cells than line {line}, and spaces do not show which is "
                "missing. Type NA in each gap, and quote any heading that holds a space."
            )
        notes.append(f"{short.sum()} rows stop early, first line {lines[short][0]}; the rest is missing.")
    used = [index for index, cell in enumerate(top) if (header and cell) or filled[keep, index].any()]
    names = [(header and heading(top[index])) or str(place + 1) for place, index in enumerate(used)]
    data = [grid[keep, index] for index in used]
    return Table(name, names, data, lines[keep], notes=notes, has_header=header)


def _is_data(row: Sequence[str]) -> bool:
    values = [cell for cell in row if cell.lower() not in MISSING]
    return 2 * sum(map(cells.is_number, values)) > len(values)


def _is_rule(row: list[str], below: np.ndarray) -> bool:
    """Whether it is a line under the header, or a row of units in which no column has one. Else dashes are grades."""
    if any(cell.strip("-=:\N{EN DASH}\N{EM DASH}") for cell in row):
        return False
    return max(map(len, row)) > 2 or any(map(cells.is_number, below.ravel().tolist()))


def _is_units(row: Sequence[str], below: Sequence[str]) -> bool:
    """Whether the row has only words, and has them only above numbers."""
    filled = [pair for pair in zip(row, below, strict=False) if pair[0].strip("-=:").lower() not in MISSING]
    return bool(filled) and all(
        cells.is_number(number) and not re.match(r"[-+<>#]|\.?\d|inf", word, re.IGNORECASE) for word, number in filled
    )


def _numbers_the_columns(row: list[str], below: Sequence[Row]) -> bool:
    """Whether the row is 0, 1, 2, ..., which pandas writes above an array, and could not well be readings."""
    counting = any(row == [str(start + index) for index in range(len(row))] for start in (0, 1))
    return counting and bool(below) and (len(row) > 3 or not all(map(str.isdecimal, below[0][1])))


def _first_spaced_row(head: Sequence[list[str]], expect: Sequence[str], header: bool | None) -> int:
    """Spaces cut titles into cells too, so the header is looked for upward from the first row with numbers."""
    usual = median_high(map(len, head[len(head) // 2 :]))
    numeric = (any(cells.is_number(cell.replace(":", "")) for cell in row) for row in head)
    counted = [found and len(row) == usual and row[0][:1] != "#" for row, found in zip(head, numeric, strict=True)]
    if (body := next((index for index in range(len(head)) if all(counted[index : index + 2])), None)) is None:
        return _first_row(head, expect)
    above = [index for index in range(body) if not _is_rule(head[index], np.array([]))]
    if not above or header is False:
        return body
    best = max(above, key=lambda index: (expected_in(head[index], expect), index))
    return best if header or len(head[best]) == usual else body


def _first_row(head: Sequence[list[str]], expect: Sequence[str]) -> int:
    """Where the table starts: at the row with the expected names, or else the first that is full enough."""
    counts = [sum(map(bool, row)) for row in head]
    usual = median_high(counts[len(counts) // 2 :])
    comment = [row[0].startswith("#") and count < usual for row, count in zip(head, counts, strict=True)]
    # A header may leave its first cell empty, and a first row of data may have gaps.
    by_shape = next(
        index
        for index, (row, count) in enumerate(zip(head, counts, strict=True))
        if not comment[index] and (count >= usual or (count > 1 and count + (not row[0]) >= usual) or _is_data(row))
    )
    found = [expected_in(row, expect) for row in head]
    by_name = max(range(len(head)), key=lambda index: (found[index], counts[index] > 1, -index))
    # In a long table the expected names may also be values, beside numbers.
    is_value = by_name > by_shape and found[by_name] < 2 and any(map(cells.is_number, head[by_name]))
    return by_name if found[by_name] and not is_value else by_shape


def _grid(name: str, rows: Iterable[Row], width: int, top: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The stripped cells (row, column), each row's line, and how many cells it had."""
    blocks = [np.empty((0, width), dtype=TEXT)]
    lines: list[int] = []
    widths: list[int] = []
    pending: list[str] = []

    def flush() -> None:
        blocks.append(np.strings.strip(np.array(pending, dtype=TEXT)).reshape(-1, width))
        pending.clear()
        check_size(name, len(lines) * width)

    for line, row in rows:
        widths.append(len(row))
        if len(row) != width:
            if any(map(str.strip, row[width:])) and not row[0].startswith("# "):
                raise InputError(
                    f"{name}, line {line} has {len(row)} cells, but line {top} has {width}. "
                    "Name every column, and quote any cell that holds the separator, such as a decimal comma."
                )
            row = (row + [""] * width)[:width]
        pending += row
        lines.append(line)
        if len(pending) >= _BLOCK_CELLS:
            flush()
    flush()
    return np.concatenate(blocks), np.array(lines, dtype=int), np.array(widths, dtype=int)
