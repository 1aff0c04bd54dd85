"""Standard deviations that a table gives beside its values."""

import numpy as np

from hpcmm.errors import InputError
from hpcmm.measurement import base


class SpreadOptions(base.Options):
    sd_column: str | None = None
    variance_column: str | None = None


def read_spread(data: base.Data, options: SpreadOptions) -> np.ndarray | None:
    """(row,) standard deviations, or None if the scenario names no column of them."""
    if options.sd_column and options.variance_column:
        raise InputError(f"{data.place}: give `sd_column` or `variance_column`, not both.")
    if not (column := options.sd_column or options.variance_column):
        return None
    numbers = data.rows.numbers(column)
    what = "standard deviation" if options.sd_column else "variance"
    remedy = f"A {what} must be above zero. Correct the cell, or name no such column, to estimate the noise."
    data.require(((numbers > 0) & (numbers < np.inf)) | (np.isnan(numbers) & ~data.fitted), column, remedy)
    return numbers if options.sd_column else np.sqrt(numbers)


def sampled_scale(median: float) -> base.Parameter:
    """A positive parameter that is known to within a factor of about a hundred."""
    return base.Parameter(median, {"prior": "log-normal", "median": median, "sd_log10": 1}, positive=True)
