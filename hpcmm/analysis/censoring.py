"""Censored rows: where each is known to lie, and whether the fit can reach it."""

import numpy as np
from scipy.special import bdtrc

from hpcmm.measurement import Measurement, Values
from hpcmm.measurement.kinds.continuous import Continuous
from hpcmm.measurement.kinds.event_times import EventTimes

_TAIL, _FALSE_ALARMS = 0.025, 0.001


def bounds(measurement: Measurement) -> np.ndarray:
    """(2, row) the least and the most that each censored row can be; NaN for the other rows."""
    found = np.full((2, len(measurement.observed)), np.nan)
    if isinstance(measurement, Continuous):
        found[:, measurement.censored] = measurement.bounds
    elif isinstance(measurement, EventTimes):
        found[:, measurement.observed >= measurement.options.end] = [[measurement.options.end], [np.inf]]
    return found


def is_censored(measurement: Measurement) -> np.ndarray:
    return ~np.isnan(bounds(measurement)[0])


def tails(measurement: Measurement, x: np.ndarray, p: Values) -> np.ndarray:
    """(batch, 2, censored row) the probabilities of a value above the lower bound, and of one below the upper."""
    if isinstance(measurement, Continuous):
        return measurement.tails(x, p)
    late = np.exp(measurement.pointwise(x, p)[:, is_censored(measurement)])
    return np.stack([late, np.ones_like(late)], axis=1)


def chances(measurement: Measurement, tails_of_draws: np.ndarray) -> np.ndarray:
    """(row,) the predictive probability of reaching each censored row's interval, or of passing it; else NaN.

    The probability of the interval itself would be small for any narrow one, however good the fit.
    """
    found = np.full(len(measurement.observed), np.nan)
    found[is_censored(measurement)] = tails_of_draws.mean(axis=0).min(axis=0)
    return found


def is_missed(chance: np.ndarray) -> np.ndarray:
    """Whether the 95% predictive interval falls short of a row's bounds."""
    return chance < _TAIL


def misfit(name: str, chance: np.ndarray) -> str | None:
    """A sentence, if the censored among these fitted rows are further from the fit than chance explains.

    If the fit is right, the number of rows with a chance of c or less is at most binomial in 2c. That is tried at
    each censored row's c, so one gross miss shows, and so do many slight ones.
    """
    least = np.sort(chance[~np.isnan(chance)])
    as_many = bdtrc(np.arange(len(least)), len(chance), np.minimum(2 * least, 1))
    if not (as_many * len(least) < _FALSE_ALARMS).any():
        return None
    if missed := is_missed(least).sum():
        return f"Misfit in {name}: the fit violates the bounds of {missed:,} of {len(least):,} censored rows."
    return f"Misfit in {name}: {len(least):,} rows are censored, far more than the fit explains."
