"""Solves many draws in bounded memory."""

from collections.abc import Iterator

import numpy as np

from hpcmm.errors import InputError
from hpcmm.pool import Pool, split
from hpcmm.posterior.problem import Problem

MAX_VALUES = 50_000_000
BLOCK_VALUES = 1 << 21


def require_size(values: int) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"That makes {values:,} values; the limit is {MAX_VALUES:,}. Ask for fewer draws, times or rows."
        )


_USUAL_DRAWS, FEWEST_DRAWS = 1000, 40
_USUAL_SOLVES, _USUAL_VALUES = 50_000, 5_000_000


def affordable_draws(problem: Problem) -> int:
    affordable = min(_USUAL_SOLVES // max(problem.cells, 1), _USUAL_VALUES // values_a_draw(problem))
    return int(np.clip(affordable, FEWEST_DRAWS, _USUAL_DRAWS))


def solved_blocks(
    problem: Problem, points: np.ndarray, pool: Pool | None = None
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Values, readings and status for the draws, a few megabytes at a time."""
    size = sum(experiment.width for experiment in problem.experiments) + values_a_draw(problem)
    size += sum(dataset.measurement.working_values for dataset in problem.datasets.values())
    for start, stop in split(len(points), -(-len(points) * size // BLOCK_VALUES)):
        values = problem.values(points[start:stop])
        yield values, *problem.solve(values, pool)


def values_a_draw(problem: Problem) -> int:
    measurements = (dataset.measurement for dataset in problem.datasets.values())
    return max(1, sum(one.observed.size * (1 + len(one.category_names)) for one in measurements))
