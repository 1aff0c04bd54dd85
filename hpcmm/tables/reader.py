"""`read_table`, which picks a source's reader, and the reader of DataFrames.

pandas must be told the header's line and the decimal mark, and forgets the line of a cell, which messages name.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpcmm.errors import InputError
from hpcmm.tables import cells
from hpcmm.tables.delimited import read_text
from hpcmm.tables.fcs import read_fcs
from hpcmm.tables.layout import check_size, heading
from hpcmm.tables.properties import read_properties
from hpcmm.tables.summary_rows import without_summary_rows
from hpcmm.tables.table import Table
from hpcmm.tables.typed import cell_text, settle_decimal
from hpcmm.tables.workbook import read_workbook

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_BYTES = 256 * 2**20


def read_table(
    source: "str | PathLike[str] | DataFrame",
    expect: Sequence[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    header: bool | None = True,
    compensate: bool = True,
) -> Table:
    """The table in a text, xlsx, FCS or PyBNF property file, or in a DataFrame.

    Args:
        expect: names of columns that are wanted. They help to find the header; none is required.
        sheet: the sheet of a workbook that has several, or the number of an FCS file's data set.
        decimal: "." or ",", for a table whose own numbers do not show which it uses.
        header: whether the first row names the columns; None takes a first row of numbers for data.
        compensate: whether to apply an FCS file's own spillover matrix.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'The decimal mark is {decimal!r}. Use "." or ",".')
    if not isinstance(source, str | PathLike):
        return _read_frame(source, decimal)
    path = Path(source)
    try:
        check_size(str(path), path.stat().st_size, MAX_BYTES, "bytes")
        suffix = path.suffix.lower()
        if suffix in (".xlsx", ".xlsm"):
            return without_summary_rows(read_workbook(path, expect, sheet, decimal, header))
        if suffix in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path}: {suffix} files cannot be read. Save the table as xlsx or CSV.")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
    # Older cytometers number their files, as in Data.001.
    if suffix in (".fcs", ".lmd") or re.match(rb"FCS\d\.\d {4}", content):
        return read_fcs(path, content, expect, sheet, compensate)
    if sheet is not None:
        raise InputError(f"{path} is not a workbook, so it has no sheet '{sheet}'. Leave `sheet` out.")
    if suffix == ".prop":
        return read_properties(path, content)
    return without_summary_rows(read_text(path, content, expect, decimal, header))


def _read_frame(frame: "DataFrame", decimal: str | None) -> Table:
    name = frame.attrs.get("name", "the DataFrame")
    check_size(name, frame.size)
    if any(level is not None and level not in frame.columns for level in frame.index.names):
        frame = frame.reset_index()
    if frame.empty:
        raise InputError(f"{name} is empty. Put the table in it.")
    data = []
    for _, series in frame.items():
        if series.dtype.kind == "f":
            data.append(series.to_numpy(dtype=float, na_value=np.nan, copy=True))
        else:
            values = series.astype(object).where(series.notna(), None)
            data.append(np.array([cell_text(value) for value in values], dtype=cells.TEXT))
    unnamed = list(frame.columns) == list(range(frame.shape[1]))
    names = [str(label + 1) if unnamed else heading(cell_text(label)) for label in frame.columns]
    table = Table(
        name, names, data, np.arange(len(frame)) + 1, notes=list(frame.attrs.get("notes", ())), row_word="row"
    )
    return settle_decimal(replace(table, has_header=not unnamed), decimal)
