"""A table as CSV text, fast enough for millions of simulated rows."""

import csv
from typing import TYPE_CHECKING, Any, TextIO

import numpy as np
import orjson

from hpcmm.problem.tables.cells import protect

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_BLOCK_CELLS = 1 << 18


def write_rows(frame: "DataFrame", stream: TextIO) -> None:
    writer, step = csv.writer(stream, lineterminator="\n"), max(1, _BLOCK_CELLS // max(frame.shape[1], 1))
    writer.writerow(protect(str(name)) for name in frame.columns)
    for start in range(0, len(frame), step):
        writer.writerows(zip(*(_cells(column) for _, column in frame.iloc[start : start + step].items()), strict=True))


def _cells(column: "Series") -> list[Any]:
    if column.dtype != np.float64:
        values = column.astype(object).where(column.notna(), "NaN").tolist()
        safe = {text: protect(text) for text in set(values) if isinstance(text, str)}
        return [safe.get(value, value) for value in values] if safe else values
    # Python's own shortest form of a float is ten times as slow.
    numbers = np.ascontiguousarray(column)
    cells = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
    for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
        cells[row] = "NaN" if np.isnan(numbers[row]) else str(numbers[row])
    return cells
