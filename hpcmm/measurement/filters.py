"""Picking a table's rows by their cells."""

from typing import Annotated, Any, TypeAlias

import numpy as np
from pydantic import BeforeValidator

from hpcmm.errors import InputError
from hpcmm.measurement.base import Rows


def _as_list(given: Any) -> list:
    values = given if isinstance(given, list) else [given]
    if any(isinstance(value, dict) and not (value and value.keys() <= {"above", "below"}) for value in values):
        raise InputError("a range has `above`, `below` or both. Write it as { above = 10, below = 500 }.")
    return values


# Column to the values, or the ranges, that pick a row.
Filter: TypeAlias = dict[str, Annotated[list[str | float | dict[str, float]], BeforeValidator(_as_list)]]


def matching(table: Rows, wanted: Filter) -> np.ndarray:
    """The rows in which each column has one of its wanted values."""
    mask = np.ones(len(table), dtype=bool)
    for column, values in wanted.items():
        if all(isinstance(value, str) for value in values):
            mask &= np.isin(np.strings.lower(table.texts(column)).tolist(), [str(v).lower().strip() for v in values])
            continue
        numbers = table.numbers(column)
        found = np.isin(numbers, [value for value in values if not isinstance(value, str | dict)])
        for gate in (value for value in values if isinstance(value, dict)):
            found |= (numbers > gate.get("above", -np.inf)) & (numbers < gate.get("below", np.inf))
        mask &= found
    return mask
