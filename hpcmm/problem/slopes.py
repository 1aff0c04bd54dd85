"""The log-likelihood's gradient and Fisher matrix at one parameter set, in natural units."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.pool import LocalPool
from hpcmm.posterior.derivatives import linearise
from hpcmm.posterior.loading import load
from hpcmm.posterior.target import ModelTarget
from hpcmm.priors.densities import Priors
from hpcmm.priors.shapes import LINEAR, NORMAL, Prior
from hpcmm.problem.evaluation import one_set

if TYPE_CHECKING:
    from pandas import DataFrame

_STEP, _PILOT_STEP = 1e-6, 1e-4  # of each value
_RTOL = 1e-10


def gradient(
    scenario: Any, parameters: Any = None, *, rtol: float = _RTOL, data_dir: str | Path | None = None
) -> dict[str, float]:
    """The slope of the log-likelihood by each parameter that has a prior, and by each other one in a dictionary.

    Args:
        parameters: one set, as for `evaluate`.
    """
    names, slopes, _ = _derivatives(scenario, parameters, rtol, data_dir)
    return dict(zip(names, slopes.tolist(), strict=True))


def fisher(
    scenario: Any, parameters: Any = None, *, rtol: float = _RTOL, data_dir: str | Path | None = None
) -> "DataFrame":
    """The Fisher information matrix of the parameters that `gradient` takes."""
    from pandas import DataFrame

    names, _, matrix = _derivatives(scenario, parameters, rtol, data_dir)
    return DataFrame(matrix, names, names)


def _derivatives(
    scenario: Any, parameters: Any, rtol: float, data_dir: str | Path | None
) -> tuple[list[str], np.ndarray, np.ndarray]:
    problem = load(scenario, data_dir, rtol)
    problem = problem.with_precision(problem.precision.more_patient(), check="scales")
    (row,) = one_set(problem, parameters)
    if not (names := list(dict.fromkeys([*problem.names, *(parameters if isinstance(parameters, Mapping) else ())]))):
        raise InputError(f"{problem.name}: no parameter has a prior. Give one a prior, or a value in `parameters`.")
    target = ModelTarget(problem, LocalPool(), Priors(dict.fromkeys(names, Prior("", LINEAR, NORMAL))), row)
    point = row[None, [problem.columns[name] for name in names]]
    spreads = dict(zip(problem.names, problem.priors.marginals.spread * ~problem.priors.marginals.is_log, strict=True))
    sizes = np.maximum(np.abs(point), [1e-3 * spreads.get(name, 0) for name in names])
    sizes[sizes == 0] = 1
    # At rest the solver takes long steps, which would not follow a change that ends the rest.
    pilot = point + _PILOT_STEP * sizes * np.random.default_rng(0).uniform(0.5, 1, point.shape)
    near, far = (linearise(target, point, factor * _STEP * sizes, pilot) for factor in (1, 2))
    if near.status[0]:
        raise InputError(f"{problem.name} has no likelihood here: {problem.causes[near.status[0]]}. Try other values.")
    return names, (2 * near.gradient - far.gradient)[0], (2 * near.fisher - far.fisher)[0]
