"""When a problem's time courses happen, and which rate constants speed them all up alike."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hpcmm.experiment.solving import side_by_side, solve_all
from hpcmm.jit import summing
from hpcmm.network import Network
from hpcmm.network.formula import evaluate, names_in
from hpcmm.posterior.likelihood import Likelihood

_LEAST_TIMES = 4
_STATES = 3  # at which each rate law is probed


class CourseTiming:
    """It reads the courses of single cells only, so that a population is not solved twice."""

    def __init__(self, problem: Likelihood) -> None:
        self._problem = problem
        offsets = np.cumsum([0, *(experiment.width for experiment in problem.experiments)])
        courses = [experiment.courses(_LEAST_TIMES) for experiment in problem.experiments]
        self._timed = [index for index, some in enumerate(courses) if some]
        self._columns = [slice(*offsets[index : index + 2]) for index in self._timed]
        self._width, self.solves_all = int(offsets[-1]), len(self._timed) == len(courses)
        starts = [offsets[index] + first for index in self._timed for first, _ in courses[index]]
        times = [times for index in self._timed for _, times in courses[index]]
        self._starts, self._bounds = np.array(starts, np.int64), np.cumsum([0, *(len(t) - 1 for t in times)])
        self._midpoints = np.array([(a + b) / 2 for some in times for a, b in pairwise(some)], dtype=float)
        logs = [name for name, is_log in zip(problem.names, problem.priors.is_log, strict=True) if is_log]
        powers = speeding_powers(problem.network, logs) if times else {}
        self.direction = np.array([powers.get(name, 0.0) for name in problem.names])

    def lateness(self, readings: np.ndarray) -> np.ndarray:
        return _lateness(readings, self._starts, self._bounds, self._midpoints)

    def solve(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        experiments = [self._problem.experiments[index] for index in self._timed]
        parts, status = solve_all(experiments, self._problem.values_at(points), None)
        if self.solves_all:
            return side_by_side(parts, status)
        readings = np.empty((len(points), self._width))
        for columns, part in zip(self._columns, parts, strict=True):
            readings[:, columns] = part
        return readings, status


def speeding_powers(network: Network, names: Sequence[str]) -> dict[str, float]:
    """The powers of c by which to multiply these parameters, so that every reaction runs c times as fast.

    They are 1 for a rate constant, and 0 for an amount such as a Michaelis constant. Where no powers do that
    exactly, these come nearest.
    """
    amounts = names_in(("+", *network.initial_values.values()))
    places = {name: place for place, name in enumerate(name for name in names if name not in amounts)}
    rng, normal, right = np.random.default_rng(0), np.zeros((len(places), len(places))), np.zeros(len(places))
    for reaction in network.reactions:
        used = sorted(names_in(rate := network.expand(reaction.rate)))
        if not (own := [name for name in used if name in places]):
            continue
        # The first row is a random state, and each further one nudges one parameter.
        nudges = 1 + 1e-6 * np.eye(len(own) + 1, len(own), -1)
        values = {name: rng.uniform(0.5, 1.5, _STATES) for name in used}
        values |= {name: np.outer(nudge, values[name]) for name, nudge in zip(own, nudges.T, strict=True)}
        rates = evaluate(rate, values)
        with np.errstate(all="ignore"):
            orders = np.nan_to_num((rates[1:] / rates[0] - 1) / 1e-6, posinf=0, neginf=0)
        index = [places[name] for name in own]
        normal[np.ix_(index, index)] += orders @ orders.T
        right[index] += orders.sum(axis=1)
    return dict(zip(places, np.linalg.lstsq(normal, right, rcond=1e-9)[0].round(3).tolist(), strict=True))


@summing
def _lateness(readings: np.ndarray, starts: np.ndarray, bounds: np.ndarray, midpoints: np.ndarray) -> np.ndarray:
    """The mean over the courses of the logarithm of the time at which each changes, on average."""
    found = np.empty(len(readings))
    for member in range(len(readings)):
        total, count = 0.0, 0
        for course, start in enumerate(starts):
            times = midpoints[bounds[course] : bounds[course + 1]]
            earlier, later = readings[member, start:], readings[member, start + 1 :]
            change = moment = 0.0
            for i in range(len(times)):
                step = abs(later[i] - earlier[i])
                change, moment = change + step, moment + step * times[i]
            if moment > 0:
                total, count = total + np.log(moment / change), count + 1
        found[member] = total / count if count else np.nan
    return found
