"""Whether two problems' likelihoods are of the same observations, so that evidence and LOO can be compared."""

import numpy as np

from hpcmm.analysis import censoring
from hpcmm.measurement import Measurement
from hpcmm.posterior.problem import Problem
from hpcmm.tables import convert_time


def same_observations(first: Problem, second: Problem) -> bool:
    """The same values at the same times, in the same order, censored alike and scored in the same measure."""
    if len(first.datasets) != len(second.datasets):
        return False
    units = [problem.scenario.simulation.time_unit for problem in (first, second)]
    for one, other in zip(first.datasets.values(), second.datasets.values(), strict=True):
        if _scored(one.measurement) != _scored(other.measurement):
            return False
        times = convert_time(one.plan.times, units[0], units[1]) if units[0] and units[1] else one.plan.times
        # A scenario may give the times in its features, and then its rows have none.
        if not (np.isclose(times, other.plan.times, atol=0) | np.isnan(times) | np.isnan(other.plan.times)).all():
            return False
    return True


def _scored(measurement: Measurement) -> tuple:
    """What a likelihood is the density, or the probability, of. A value beside a censored row's bounds is not."""
    bounds, exact = measurement.censoring_bounds, measurement.observed[~censoring.is_censored(measurement)]
    measure = measurement.scored_as, bool(measurement.category_names), measurement.factorises
    return (exact + 0.0).tobytes(), (bounds + 0.0).tobytes(), measure
