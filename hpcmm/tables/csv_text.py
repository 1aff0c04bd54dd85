"""A table as CSV text, fast enough for millions of simulated rows."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

import numpy as np
import orjson

from hpcmm.outputs import replacing
from hpcmm.tables.cells import protect

if TYPE_CHECKING:
    from pandas import DataFrame, Series

_BLOCK_CELLS = 1 << 18
_NEEDS_QUOTES = re.compile('[,"\r\n]')


def write_csv(frame: "DataFrame", target: str | Path | TextIO) -> None:
    """Write the columns as CSV, with floats in full. A file is replaced whole or not at all.

    Text that a spreadsheet would run gets a leading apostrophe, which `read_table` takes off.
    """
    if isinstance(target, str | Path):
        with replacing(target, "w", encoding="utf-8", newline="") as stream:
            return write_csv(frame, stream)
    target.write(",".join(_field(str(name)) for name in frame.columns) + "\n")
    step = max(1, _BLOCK_CELLS // max(frame.shape[1], 1))
    for start in range(0, len(frame), step):
        rows = zip(*(_fields(column) for _, column in frame.iloc[start : start + step].items()), strict=True)
        target.write("".join([(",".join(row) or '""') + "\n" for row in rows]))


def _fields(column: "Series") -> list[str]:
    if column.dtype != np.float64:
        codes, distinct = column.factorize()
        return np.array([*map(_field, distinct), "NaN"], dtype=object)[codes].tolist()
    # Python's own shortest form of a float is ten times as slow.
    numbers = np.ascontiguousarray(column)
    fields = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().split(",")
    for row in np.flatnonzero(~np.isfinite(numbers)).tolist():
        fields[row] = "NaN" if np.isnan(numbers[row]) else str(numbers[row])
    return fields


def _field(value: object) -> str:
    """Quoted as in RFC 4180. The `csv` module would look at every digit of every number as well."""
    text = protect(value) if isinstance(value, str) else str(value)
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
