"""One sheet of an xlsx workbook as a table."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from hpcmm.errors import InputError, suggest
from hpcmm.tables.cells import key
from hpcmm.tables.layout import Row, check_size, expected_in, lay_out, take_head
from hpcmm.tables.table import Table
from hpcmm.tables.typed import cell_text, settle_decimal

MAX_UNPACKED_BYTES = 64 * 2**20
MAX_SHEET_CELLS = 2_000_000


def read_workbook(
    path: Path, expect: Sequence[str], sheet: str | None, decimal: str | None, header: bool | None
) -> Table:
    book = _load(path, data_only=False)
    page = _choose(path, book, expect, sheet)
    name = f"{path}, sheet '{page.title}'" if len(book.worksheets) > 1 else str(path)
    check_size(name, page.max_row * page.max_column, MAX_SHEET_CELLS)
    if formulas := [cell for row in page.iter_rows() for cell in row if cell.data_type == "f"]:
        results = _load(path, data_only=True)[page.title]
        for cell in formulas:
            # A formula that no spreadsheet has computed stays text, so that it is not taken for a gap.
            if (result := results[cell.coordinate]).value is not None or result.data_type != "n":
                cell.value = result.value
    for merged in list(page.merged_cells.ranges):
        page.unmerge_cells(merged.coord)
        top = page.cell(merged.min_row, merged.min_col)
        for row in range(merged.min_row + 1, merged.max_row + 1):
            page.cell(row, merged.min_col, top.value).number_format = top.number_format
    table = lay_out(name, _rows(page), expect, header)
    return settle_decimal(replace(table, row_word="row"), decimal)


def _load(path: Path, data_only: bool) -> Any:
    from openpyxl import load_workbook

    try:
        with ZipFile(path) as archive:
            unpacked = sum(item.file_size for item in archive.infolist() if item.filename.endswith(".xml"))
        check_size(str(path), unpacked, MAX_UNPACKED_BYTES, "unpacked bytes")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions that hold no data
            return load_workbook(path, data_only=data_only, keep_links=False)
    except (InputError, OSError):
        raise
    except Exception as error:  # openpyxl lets many kinds through on a damaged file.
        raise InputError(f"{path} cannot be read as a workbook ({error}). Save it again as xlsx.") from None


def _choose(path: Path, book: Any, expect: Sequence[str], sheet: str | None) -> Any:
    """The sheet that is named, or else the only one with the expected columns."""
    if sheet is not None:
        for page in book.worksheets:
            if key(page.title) == key(sheet):
                return page
        raise InputError(f"{path} has no sheet '{sheet}'. {suggest(sheet, book.sheetnames)}")
    scores = {}
    for page in book.worksheets:
        check_size(f"{path}, sheet '{page.title}'", page.max_row * page.max_column, MAX_SHEET_CELLS)
        if page.sheet_state == "visible" and (head := take_head(_rows(page))):
            scores[page.title] = max(expected_in(row, expect) for _, row in head)
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1:
        raise InputError(f'{path}: the table could be on {" or ".join(best)}. Choose one: sheet = "{best[0]}".')
    return book[best[0]] if best else book.worksheets[0]


def _rows(page: Any) -> Iterator[Row]:
    for number, row in enumerate(page.iter_rows(), start=1):
        yield number, [_shown(cell) for cell in row]


def _shown(cell: Any) -> str:
    """A cell's text. 0.94 formatted as 94% keeps its sign, so that it cannot pass for 0.94 percent."""
    if cell.data_type == "n" and cell.value is not None and cell.number_format.endswith(("0%", "0 %", "#%")):
        return cell_text(float(f"{cell.value * 100:.15g}")) + "%"
    return cell_text(cell.value)
