"""Censored rows: whether the fit can reach the bounds between which each is known to lie."""

import numpy as np
from scipy.special import bdtrc

from hpcmm.measurement import Measurement

_TAIL, _FALSE_ALARMS = 0.025, 0.001


def is_censored(measurement: Measurement) -> np.ndarray:
    return ~np.isnan(measurement.censoring_bounds[0])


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
