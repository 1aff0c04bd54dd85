"""Typed values as text, and the decimal mark of a whole table."""

from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np

from hpcmm.tables import cells
from hpcmm.tables.table import Table

_EVIDENCE_CELLS = 200


def cell_text(value: Any) -> str:
    """A value of a workbook or DataFrame as text that reads the same under either decimal mark."""
    if isinstance(value, timedelta):
        return f"{cell_text(value.total_seconds())} s"
    if isinstance(value, float | np.floating):
        text = cells.number_text(float(value))
        return f"{text}0" if cells.reads_two_ways(text) else text
    return "" if value is None else str(value).strip()


def settle_decimal(table: Table, declared: str | None, doubt: bool = False) -> Table:
    """The table with the decimal mark that is declared, or else the one that its numbers prove.

    Without commas in numbers the mark is the point, unless there is `doubt`.
    """
    mark = declared
    if mark is None:
        with_commas, with_points = (_numbers_with(table, sign) for sign in ",.")
        proven = {marks[0] for marks in map(cells.marks_of, with_commas + with_points) if len(marks) == 1}
        if len(proven) == 1:
            mark = proven.pop()
        elif not doubt and not with_commas:
            mark = "."
    notes = ["The decimal mark is a comma."] if mark == "," else []
    return replace(table, decimal=mark, notes=table.notes + notes)


def _numbers_with(table: Table, sign: str) -> list[str]:
    """Some numbers of each column that have `sign` in them."""
    texts = (values for values in table.data if values.dtype == cells.TEXT)
    found = (values[np.strings.find(values, sign) >= 0][:_EVIDENCE_CELLS].tolist() for values in texts)
    starts = (cells.split_quantity(cell) for some in found for cell in some)
    return [start[0].rstrip(".,") for start in starts if start and sign in start[0].rstrip(".,")]
