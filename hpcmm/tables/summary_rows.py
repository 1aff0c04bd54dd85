"""The totals and means that people work out below a table, and that are no observations."""

import warnings
from collections.abc import Callable
from functools import partial

import numpy as np

from hpcmm.errors import InputError
from hpcmm.tables.cells import key
from hpcmm.tables.table import Table

_STATISTICS: dict[str, Callable] = {
    **dict.fromkeys(["total", "totals", "grand total", "sum"], np.nansum),
    **dict.fromkeys(["mean", "average", "avg"], np.nanmean),
    **dict.fromkeys(["sd", "std", "stdev"], partial(np.nanstd, ddof=1)),
    "median": np.nanmedian,
}
_BESIDE_THEM = ("sem", "se", "cv", "n", "count", "min", "max")
_ROUNDING = 0.01


def without_summary_rows(table: Table) -> Table:
    """`total` may also be an observable, so the label is not enough: the row's numbers must bear it out."""
    end = len(table)
    labels: dict[int, str] = {}
    while end > 2 and len(labels) < len(_STATISTICS) and (label := _label(table, end - 1)):
        labels[end := end - 1] = label
    body = np.arange(end)
    if not any(_bears_out(table.subset(np.append(body, row)), label) for row, label in labels.items()):
        return table
    table.note(f"Skipped the totals or means from {table.row_word} {table.lines[end]} on.")
    return table.subset(body)


def _label(table: Table, row: int) -> str | None:
    """The statistic that the row names. A word that other rows have too is data."""
    for values in table.data:
        text = key(str(values[row])).rstrip(":.")
        if (text in _STATISTICS or text in _BESIDE_THEM) and np.sum(values == values[row]) == 1:
            return text
    return None


def _bears_out(table: Table, label: str) -> bool:
    """Whether every number of the last row is that statistic of those above."""
    agree = []
    for column in table.columns if label in _STATISTICS else ():
        try:
            numbers = table.numbers(column)
        except InputError:
            continue
        if not np.isnan(numbers[-1]):
            with warnings.catch_warnings(action="ignore"):  # of a column with nothing above
                agree.append(np.isclose(_STATISTICS[label](numbers[:-1]), numbers[-1], rtol=_ROUNDING, atol=0))
    return bool(agree) and all(agree)
