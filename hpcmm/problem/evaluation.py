"""Scoring given parameter sets, and fitting measurement models to fixed trajectories."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcmm.errors import InputError, suggest, warn
from hpcmm.ode import Status
from hpcmm.pool import split
from hpcmm.posterior.loading import load
from hpcmm.posterior.problem import Problem
from hpcmm.posterior.refinement import accurate_readings
from hpcmm.tables import read_table

if TYPE_CHECKING:
    from pandas import DataFrame

_BLOCK_READINGS = 1 << 22
# Our own output can be fed back in.
_IGNORED = ("chain", "draw", "log_likelihood", "log_prior", "log_posterior", "status")


def read_values(problem: Problem, parameters: Any) -> np.ndarray:
    """Values from a table or DataFrame with a parameter set in each row, a dictionary, or None for nominal."""
    if parameters is None or isinstance(parameters, Mapping):
        return problem.values(parameters)
    table = read_table(parameters)
    columns = {}
    for column in table.columns:
        names = [column] if column in problem.nominal else [n for n in problem.nominal if n.lower() == column.lower()]
        if not names and column.lower() in _IGNORED:
            continue
        if len(names) != 1:
            raise InputError(
                f"{table.name}: the column '{column}' is no parameter of {problem.sources.name}. "
                f"{suggest(column, problem.nominal)}"
            )
        columns[names[0]] = table.numbers(column)
        for row in np.flatnonzero(np.isnan(columns[names[0]]))[:1]:
            raise InputError(
                f"{table.where(row, column)} is empty. Give a value, or drop the column to use the nominal one."
            )
    if not columns or not len(table):
        raise InputError(f"{table.name} has no parameter values. Put names in the header and a set in each row.")
    return problem.values(columns)


def one_set(problem: Problem, parameters: Any) -> np.ndarray:
    if len(values := read_values(problem, parameters)) != 1:
        raise InputError(f"This takes one parameter set, and {parameters} has {len(values)}. Keep one row.")
    return values


def defined_readings(problem: Problem, values: np.ndarray) -> dict[str, np.ndarray]:
    """What each data set's measurement model sees at one parameter set."""
    readings, (status,) = accurate_readings(problem, values)
    if status:
        raise InputError(
            f"{problem.sources.name}: the model cannot be solved here: {problem.causes[status]}. Try other values."
        )
    seen = {name: dataset.x(readings) for name, dataset in problem.datasets.items()}
    for name, dataset in problem.datasets.items():
        if dataset.undefined(seen[name]).any():
            raise InputError(
                f"{problem.sources.name}, data.{name}: a feature is undefined at these parameter values. "
                "Try others, or give the feature an `otherwise`."
            )
        seen[name] = dataset.seen(seen[name], dataset.p(values), np.random.default_rng(0))
    return seen


def count_unsolved(problem: Problem, status: np.ndarray, what: str) -> int:
    """How many of these the solver failed on. Each cause of failure is also said aloud, the solver's or not."""
    remedies = {cause.value: cause.remedy for cause in Status if cause}
    for code, count in zip(*np.unique(status[status != 0], return_counts=True), strict=True):
        cause = f"{problem.causes[code]}. {remedies.get(code, '')}".rstrip()
        warn(f"{problem.sources.name}: {count:,} of {len(status):,} {what} failed: {cause}")
    return int(np.isin(status, list(remedies)).sum())


def evaluate(
    scenario: Any, parameters: Any = None, *, rtol: float | None = None, data_dir: str | Path | None = None
) -> "DataFrame":
    """The `log_likelihood`, `log_prior` and `status` of each parameter set. `attrs` counts the `unsolved`.

    Args:
        scenario: a path or a problem.
        parameters: see `read_values`. Natural units; a parameter without a column takes its nominal value.
    """
    from pandas import DataFrame

    problem = load(scenario, data_dir, rtol)
    values = read_values(problem, parameters)
    blocks = split(len(values), 1 + len(values) * sum(e.width for e in problem.experiments) // _BLOCK_READINGS)
    results = [
        problem.score_solved(part, *accurate_readings(problem, part)) for part in (values[a:b] for a, b in blocks)
    ]
    log_likelihood, status = map(np.concatenate, zip(*results, strict=True))
    causes = [problem.causes[code] for code in status]
    table = DataFrame({"log_likelihood": log_likelihood, "log_prior": problem.log_prior(values), "status": causes})
    table.attrs["unsolved"] = count_unsolved(problem, status, "parameter sets")
    return table


def fit(scenario: Any, parameters: Any = None, *, data_dir: str | Path | None = None) -> "DataFrame":
    """Classical fits of the ordinal, nominal and Gaussian-process models to one parameter set's trajectories.

    The result is one row of measurement parameters, which `evaluate` takes. Priors play no part. `attrs` lists the
    data sets whose fit is `unconverged`.
    """
    from pandas import DataFrame

    problem = load(scenario, data_dir)
    names = list(problem.nominal)
    fitted: dict[str, list[float]] = {}
    unconverged = []
    for name, x in defined_readings(problem, one_set(problem, parameters)).items():
        dataset = problem.datasets[name]
        with warnings.catch_warnings(record=True, action="default", category=UserWarning) as caught:
            estimates = dataset.measurement.fit(x[0])
        for warning in caught:
            warn(f"{problem.sources.name}, data.{name}: {warning.message}")
        # scikit-learn gives the same class of warning for a mere estimate at its bound.
        if any("failed to converge" in str(warning.message) for warning in caught):
            unconverged.append(name)
        for key, estimate in estimates.items():
            fitted |= {names[c]: [value] for c, value in zip(dataset.parameters[key], np.ravel(estimate), strict=True)}
    if not fitted:
        raise InputError(f"{problem.sources.name} has no ordinal, nominal or Gaussian-process data. Use `hpcmm run`.")
    table = DataFrame(fitted)
    table.attrs["unconverged"] = unconverged
    return table
