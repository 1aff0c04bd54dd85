"""Time courses for many draws, under a scenario's conditions or new ones."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.analysis.blocks import BLOCK_VALUES, require_size
from hpcmm.errors import warn
from hpcmm.experiment.conditions import Setup
from hpcmm.experiment.trajectories import Trajectories
from hpcmm.measurement.features.scaling import from_0_to_1
from hpcmm.ode.simulator import checked_times
from hpcmm.pool import LocalPool, Pool, split
from hpcmm.posterior.problem import Problem
from hpcmm.scenario.schema import Condition
from hpcmm.scenario.toml import validate

# Names from the scenario, or new names with the keys of a [conditions.NAME] table.
Conditions: TypeAlias = str | Sequence[str] | Mapping[str, Mapping[str, Any]] | None

PLAIN = "model"
_SECONDS_A_CELL = 1e-4  # for sizing a pool's blocks only


def setups(
    problem: Problem, conditions: Conditions = None, changes: Mapping[str, float | str] | None = None
) -> dict[str, Setup]:
    """Each condition by name, with `changes` set on top. By default the scenario's, or the plain model."""
    place, known = problem.sources.name, problem.conditions
    if isinstance(conditions, Mapping):
        found = {
            name: known.resolve(validate(Condition, keys, f"condition {name}"), f"condition {name}")
            for name, keys in conditions.items()
        }
    else:
        found = {name: known.named(name, place) for name in as_names(conditions) or known.names}
    found = found or {PLAIN: Setup()}
    return {name: known.refine(setup, changes or {}, (), "set") for name, setup in found.items()}


def as_names(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def measured(problem: Problem) -> list[str]:
    """The observables that the data read, without those that only give the noise."""
    read = (dataset.plan.courses(dataset.measurement.signal_features) for dataset in problem.datasets.values())
    return as_names([name for names in read for name in names])


def time_axis(problem: Problem, chosen: Mapping[str, Setup], times: ArrayLike | None) -> np.ndarray:
    start = min(setup.protocol.start for setup in chosen.values())
    return checked_times(problem.grid(start) if times is None else times, start)[0]


def solve_courses(
    problem: Problem,
    points: np.ndarray,
    observables: Sequence[str],
    setup: Setup,
    times: np.ndarray,
    population: str | None = None,
    pool: Pool | None = None,
) -> np.ndarray:
    """(draw, observable, time); a population gives its mean. NaN for a failed draw and before the start."""
    require_size(len(points) * len(observables) * len(times))
    trajectories = problem.trajectories(observables, setup, population)
    values, pool, begun = problem.values(points), pool or LocalPool(), times >= setup.protocol.start
    courses = np.full((len(points), len(observables), len(times)), np.nan)
    if begun.any():
        cells = len(points) * trajectories.units
        parts = max(pool.blocks(cells * _SECONDS_A_CELL), -(-cells * courses[0].size // BLOCK_VALUES))
        calls = [(values[start:stop], times[begun]) for start, stop in split(len(points), parts)]
        courses[:, :, begun] = np.concatenate(list(pool.map(_mean_course, trajectories, calls)))
    return courses


def min_max(courses: np.ndarray) -> np.ndarray:
    """Each course scaled to run from 0 to 1 along the last axis. A flat one is 0."""
    low, high = (extreme.reduce(courses, axis=-1, keepdims=True) for extreme in (np.fmin, np.fmax))
    return from_0_to_1(courses, low, high, flat_is_zero=True)


def _mean_course(trajectories: Trajectories, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    result = trajectories.solve(values, times, 0, len(values) * trajectories.units)
    result.values[result.status != 0] = np.nan
    return result.values.reshape(len(values), trajectories.units, *result.values.shape[1:]).mean(axis=1)


def warn_if_left_out(failed: int, draws: int, what: str) -> None:
    if failed:
        warn(f"{what}: {failed:,} of {draws:,} draws could not be solved or read, and are left out.")
