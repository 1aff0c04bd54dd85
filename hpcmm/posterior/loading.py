"""From a scenario, as a file or in Python, to a problem."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.posterior.dataset import DESIGN
from hpcmm.posterior.problem import Problem
from hpcmm.scenario.document import Document
from hpcmm.scenario.sources import Sources


def load(scenario: Any, data_dir: str | Path | None = None, rtol: float | None = None) -> Problem:
    """The problem in a scenario file or a PEtab YAML file. A problem is passed through.

    Args:
        data_dir: a folder that is searched first for each data file.
        rtol: a solver tolerance in place of the scenario's.
    """
    if not isinstance(problem := scenario, Problem):
        _require_matched_cells(problem := Problem(Sources.gather(Document.read(scenario, data_dir))))
    return _with_rtol(problem, rtol)


def _with_rtol(problem: Problem, rtol: float | None) -> Problem:
    if rtol is not None and not rtol > 0:
        raise InputError(f"rtol is {rtol}. Give a tolerance above zero, such as 1e-6.")
    return problem.with_precision(rtol=rtol or problem.rtol)


def _require_matched_cells(problem: Problem) -> None:
    """A drawn cell is no observed cell, whatever its number."""
    for name, dataset in problem.datasets.items():
        is_tied = not (dataset.spec.average or dataset.measurement.population or dataset.is_integrated)
        if (cells := dataset.spec.population) and is_tied:
            read = {
                target for e in problem.experiments if e.trajectories.population for target in e.trajectories.varied
            }
            if drawn := [target for target in problem.populations[cells].drawn if target in read]:
                raise InputError(
                    f"{problem.sources.name}, data.{name}: each row is of one cell, but the population '{cells}' draws "
                    f"{', '.join(drawn)} at random beside the values in its `file`. Give all of each cell's values "
                    "there, or none, so that all are integrated out. If `synthesize` made the data from these very "
                    "cells, give the population `synthetic = true`."
                )


def build(scenario: Mapping[str, Any] | None = None, /, **tables: Any) -> Problem:
    """A problem from a scenario's keys in Python, where `model` may be an object and `file` a DataFrame."""
    return load({**(scenario or {}), **tables})


def design(scenario: Any, data_dir: str | Path | None = None, rtol: float | None = None) -> Problem:
    """The problem with every row's observation taken as unknown, so that its tables may have none."""
    given = scenario if isinstance(scenario, Problem) else None
    sources = given.sources if given else Sources.gather(Document.read(scenario, data_dir))
    problem = Problem(sources.with_outcome_columns(), DESIGN, given.precision if given else None)
    return _with_rtol(problem, rtol).with_precision(check="all")
