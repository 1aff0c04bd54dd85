"""Picking a table's rows by their cells."""

from typing import Annotated, TypeAlias

import numpy as np
from pydantic import BeforeValidator

from hpcmm.measurement.base import Rows

# Column to the value, or values, that pick a row.
Filter: TypeAlias = dict[
    str, Annotated[list[str | float], BeforeValidator(lambda v: v if isinstance(v, list) else [v])]
]


def matching(table: Rows, wanted: Filter) -> np.ndarray:
    """The rows in which each column has one of its wanted values."""
    mask = np.ones(len(table), dtype=bool)
    for column, values in wanted.items():
        if all(isinstance(value, str) for value in values):
            mask &= np.isin(np.strings.lower(table.texts(column)).tolist(), [str(v).lower().strip() for v in values])
        else:
            mask &= np.isin(table.numbers(column), [value for value in values if not isinstance(value, str)])
    return mask
