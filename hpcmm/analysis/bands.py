"""`predict`: credible bands of time courses, and their areas (Irvin et al. 2023, Methods 6)."""

import warnings
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.analysis import courses
from hpcmm.analysis.stored import RunLike, StoredRun, open_run
from hpcmm.errors import InputError
from hpcmm.experiment.conditions import Setup
from hpcmm.pool import Pool
from hpcmm.posterior.problem import Problem

if TYPE_CHECKING:
    from xarray import Dataset

BAND = ("lower", "median", "upper")
_PAPER_POINTS = 100


def predict(
    path: RunLike,
    observables: str | Sequence[str] | None = None,
    *,
    conditions: courses.Conditions = None,
    set: Mapping[str, float | str] | None = None,
    times: ArrayLike | None = None,
    population: str | None = None,
    normalize: bool = False,
    prior: bool = True,
    draws: int = 1000,
    level: float = 0.95,
    keep_draws: bool = False,
    seed: int = 0,
    trust_code: bool = False,
    pool: Pool | None = None,
    ratio_to: str | None = None,
    difference_from: str | None = None,
) -> "Dataset":
    """Equal-tailed bands: `lower`, `median` and `upper` over (source, condition, observable, time).

    `source` is "posterior" and "prior". `area` is 100 times the mean width of the band of the min-max
    normalised courses; on 100 times that is the paper's sum. `failed` counts the draws left out.

    Args:
        observables: names or formulas; by default those that the data read.
        conditions: names from the scenario, or new ones as {name: {"set": ..., "changes": ...}}.
        set: parameters or initial amounts to set on top of each condition, as numbers or formulas.
        times: by default the scenario's grid.
        population: predict the mean of this population's cells, and not one cell.
        normalize: scale each course from 0 to 1 first.
        keep_draws: add every course, as `courses`.
        ratio_to, difference_from: a condition with which each other is compared, draw by draw. In place of `area`
            there is then `higher`, the probability that a course is above that condition's.
    """
    from xarray import Dataset

    run = open_run(path, trust_code)
    require_level(level)
    problem = run.problem
    names = courses.as_names(observables) or courses.measured(problem)
    chosen = courses.setups(problem, conditions, set)
    reference = _reference(problem, chosen, set, ratio_to, difference_from)
    at = courses.time_axis(problem, chosen | reference, times)
    samples = {"posterior": run.sample(draws)}
    count = len(samples["posterior"])
    if prior:
        samples["prior"] = run.sample_prior(count, seed)
    shape = (len(samples), len(chosen), len(names), len(at))
    courses.require_size(int(np.prod(shape)) * (count if keep_draws else len(BAND)))
    bands, areas = np.empty((len(BAND), *shape)), np.empty(shape[:3])
    failed, kept = np.empty(shape[:2], dtype=int), np.empty((count if keep_draws else 0, *shape))
    higher = np.empty(shape)
    for i, (source, points) in enumerate(samples.items()):
        solve = partial(courses.solve_courses, problem, points, names, times=at, population=population, pool=pool)
        bases = [solve(setup) for setup in reference.values()]
        for j, (label, setup) in enumerate(chosen.items()):
            scaled = courses.min_max(solved := solve(setup))
            good, shown = ~np.isnan([solved, *bases]).all(axis=(2, 3)).any(axis=0), scaled if normalize else solved
            for base in map(courses.min_max, bases) if normalize else bases:
                with np.errstate(all="ignore"):
                    higher[i, j] = (shown > base)[good].sum(axis=0) / good.sum()
                    shown = shown / base if ratio_to else shown - base
            bands[:, i, j], failed[i, j] = band(shown[good], level), count - good.sum()
            areas[i, j] = area(bands[:, i, j] if normalize else band(scaled[good], level))
            courses.warn_if_left_out(failed[i, j], count, f"{run.name}, the {source} band of {label}")
            if keep_draws:
                kept[:, i, j] = shown
    axes = {"source": list(samples), "condition": list(chosen), "observable": names, "time": at}
    dimensions = tuple(axes)
    variables = {name: (dimensions, values) for name, values in zip(BAND, bands, strict=True)}
    variables |= {"higher": (dimensions, higher)} if reference else {"area": (dimensions[:3], areas)}
    variables["failed"] = dimensions[:2], failed
    if keep_draws:
        variables["courses"] = (("draw", *dimensions), kept)
    unit = problem.scenario.simulation.time_unit or "model time units"
    attributes = describe(run, count, level) | {"normalized": normalize, "time_unit": unit}
    attributes |= {"ratio_to" if ratio_to else "difference_from": name for name in reference}
    return Dataset(variables, axes, attributes)


def _reference(
    problem: Problem, chosen: dict[str, Setup], changes: Mapping[str, float | str] | None, *named: str | None
) -> dict[str, Setup]:
    """The condition that the others are compared with, if any. It leaves the `chosen`."""
    if len(names := list(filter(None, named))) != 1:
        if names:
            raise InputError("Ask for ratios or for differences, not for both.")
        return {}
    (name,), is_plain = names, names == [courses.PLAIN] and courses.PLAIN not in problem.conditions.names
    own = [other for other in chosen if other == name] or [o for o in chosen if o.casefold() == name.casefold()]
    found = {own[0]: chosen.pop(own[0])} if own else courses.setups(problem, {name: {}} if is_plain else name, changes)
    if not chosen:
        raise InputError(f"There is no condition to compare with {name}. Name others, or give new ones in a file.")
    return found


def band(values: np.ndarray, level: float = 0.95) -> np.ndarray:
    """(3, ...) the lower bound, median and upper bound along the first axis, without NaNs."""
    if not len(values):
        return np.full((len(BAND), *values.shape[1:]), np.nan)
    quantile = np.nanquantile if np.isnan(values).any() else np.quantile
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return quantile(values, [(1 - level) / 2, 0.5, (1 + level) / 2], axis=0)


def area(scaled_band: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        return _PAPER_POINTS * np.nanmean(scaled_band[2] - scaled_band[0], axis=-1)


def describe(run: StoredRun, draws: int, level: float) -> dict:
    """The attributes that every prediction carries. Nobody need look at them, so a lack of convergence is said."""
    run.warn_if_unconverged()
    return {"run": run.name, "converged": run.store.status.converged, "draws": draws, "level": level}


def require_level(level: float) -> None:
    if not 0 < level < 1:
        raise InputError(f"The level is {level}. Give a probability between 0 and 1, such as 0.95.")
