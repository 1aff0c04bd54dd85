"""`read_table`, and the formats that need few lines: delimited text, FCS and DataFrames."""

import csv
import io
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hpcmm.errors import InputError
from hpcmm.problem.tables import cells
from hpcmm.problem.tables.layout import Row, check_size, expected_in, heading, lay_out, take_head
from hpcmm.problem.tables.table import Table
from hpcmm.problem.tables.typed import cell_text, settle_decimal
from hpcmm.problem.tables.workbook import read_workbook

if TYPE_CHECKING:
    from pandas import DataFrame

MAX_BYTES = 256 * 2**20

# In order of preference where several fit equally well: a comma may also be a decimal mark.
_SEPARATORS = {"\t": "tabs", ";": "semicolons", ",": "commas", "|": "bars"}
_HEAD_CHARACTERS = 2**20


def read_table(
    source: "str | PathLike[str] | DataFrame",
    expect: Sequence[str] = (),
    sheet: str | None = None,
    decimal: str | None = None,
    header: bool | None = True,
) -> Table:
    """The table in a CSV, TSV, xlsx or FCS file, or in a DataFrame.

    Args:
        expect: names of columns that are wanted. They help to find the header; none is required.
        sheet: the sheet of a workbook that has several.
        decimal: "." or ",", for a table whose own numbers do not show which it uses.
        header: whether the first row names the columns; None takes a first row of numbers for data.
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
            return read_workbook(path, expect, sheet, decimal, header)
        if suffix in (".xls", ".ods", ".numbers"):
            raise InputError(f"{path}: {suffix} files cannot be read. Save the table as xlsx or CSV.")
        if sheet is not None:
            raise InputError(f"{path} is not a workbook, so it has no sheet '{sheet}'. Leave `sheet` out.")
        return _read_fcs(path) if suffix == ".fcs" else _read_text(path, expect, decimal, header)
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}. Check the path.") from None


def _read_text(path: Path, expect: Sequence[str], decimal: str | None, header: bool | None) -> Table:
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8' or as xlsx.")

    def fit(separator: str) -> tuple[int, int]:
        head = [row for _, row in take_head(_rows(path, text[:_HEAD_CHARACTERS], separator, strict=False))]
        widths = Counter(len(row) for row in head if len(row) > 1)
        return max((expected_in(row, expect) for row in head), default=0), max(widths.values(), default=0)

    separator = max(_SEPARATORS, key=fit)
    table = lay_out(str(path), _rows(path, text, separator), expect, header)
    if len(table.columns) > 1:
        table.notes.insert(0, f"Cells are separated by {_SEPARATORS[separator]}.")
    # Semicolons are the sign of a country where 1.234 may be over a thousand.
    return settle_decimal(table, decimal, doubt=separator == ";")


def _rows(path: Path, text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    lines = io.TextIOWrapper(io.BytesIO(text.encode()), encoding="utf-8")  # a quarter the size of StringIO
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


def _read_fcs(path: Path) -> Table:
    import flowio

    try:
        described = flowio.FlowData(str(path), only_text=True)
        check_size(str(path), described.event_count * described.channel_count)
        events = flowio.FlowData(str(path)).as_array(preprocess=True)
    except (InputError, OSError):
        raise
    except Exception as error:  # FlowIO lets many kinds through on a damaged file.
        raise InputError(f"{path} cannot be read as FCS ({error}). Export it again.") from None
    channels, stains = described.pnn_labels, [stain.strip() for stain in described.pns_labels]
    notes = ["Each FCS channel answers to its stain and to its detector. Gain and log amplification are undone."]
    if {"spill", "spillover"} & described.text.keys():
        notes.append("The file's spillover matrix is not applied: export compensated values.")
    return Table(
        str(path),
        [stain or channel for stain, channel in zip(stains, channels, strict=True)],
        list(np.asarray(events, dtype=float).T),
        np.arange(len(events)) + 1,
        aliases={channel: index for index, channel in enumerate(channels)},
        notes=notes,
        row_word="event",
    )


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
    table = Table(name, names, data, np.arange(len(frame)) + 1, row_word="row")
    return settle_decimal(replace(table, has_header=not unnamed), decimal)
