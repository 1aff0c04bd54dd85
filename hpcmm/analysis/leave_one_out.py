"""Leave-one-out cross-validation by Pareto-smoothed importance sampling (Vehtari et al. 2017), by ArviZ."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from hpcmm.analysis.interchange import arviz, as_arviz, pointwise
from hpcmm.analysis.stored import RunLike, open_run
from hpcmm.diagnostics.convergence import LEAST_DRAWS
from hpcmm.errors import InputError
from hpcmm.pool import Pool

_NEARLY_EVEN = 0.05


@dataclass(frozen=True)
class Loo:
    """`elpd` sums each row's log predictive density given the other rows; higher is better.

    Attributes:
        data: the data sets that count, in the order of `pointwise` and `pareto_k`.
        unreliable: the rows whose Pareto k is too large for their estimate to be trusted.
    """

    elpd: float
    error: float
    effective_parameters: float
    unreliable: int
    data: list[str]
    pointwise: np.ndarray = field(repr=False)
    pareto_k: np.ndarray = field(repr=False)


def loo(path: RunLike, *, draws: int = 2000, trust_code: bool = False, pool: Pool | None = None) -> Loo:
    """PSIS-LOO over the rows of all data sets whose likelihood is a product over rows."""
    from xarray import Dataset

    run = open_run(path, trust_code)
    points = run.store.points(run.thinned(draws))
    if (count := points[..., 0].size) < 2 * LEAST_DRAWS:
        raise InputError(f"{run.path}: {count} draws are too few for LOO. It needs {2 * LEAST_DRAWS}.")
    if not (by_data := pointwise(run.problem, points, pool)):
        raise InputError(f"{run.path}: no data set factorises into rows, so there is no LOO. Use the evidence.")
    terms = np.concatenate(list(by_data.values()), axis=2)
    if failed := int((~np.isfinite(terms).all(axis=2)).sum()):
        raise InputError(f"{run.path}: {failed:,} draws have no finite likelihood, so there is no LOO.")
    run.warn_if_unconverged()
    flat = terms.reshape(count, -1)
    each, shapes, limit = np.log(count) - np.logaddexp.reduce(-flat, axis=0), np.zeros(flat.shape[1]), 0.0
    if (tailed := _have_tails(-flat, -each)).any():
        groups = {
            "posterior": Dataset({"x": (("chain", "draw", "parameter"), points)}),
            "log_likelihood": Dataset({"y": (("chain", "draw", "row"), terms[..., tailed])}),
        }
        with warnings.catch_warnings(action="ignore"):  # What it warns of is in `unreliable`.
            result = arviz().loo(as_arviz(groups), pointwise=True)
        each[tailed] = result.elpd_i if hasattr(result, "elpd_i") else result.loo_i
        shapes[tailed], limit = result.pareto_k, result.good_k
    within_sample = np.logaddexp.reduce(flat, axis=0) - np.log(count)
    return Loo(
        elpd=float(each.sum()),
        error=sum_error(each),
        effective_parameters=float((within_sample - each).sum()),
        unreliable=int((~(shapes <= limit)).sum()),
        data=list(by_data),
        pointwise=each,
        pareto_k=shapes,
    )


def _have_tails(log_weights: np.ndarray, log_mean: np.ndarray) -> np.ndarray:
    """(row,) whether the (draw, row) weights need smoothing.

    A saturated blot's weights are all but even, or share their largest value. No Pareto tail fits those, and
    plain importance sampling is right for them.
    """
    top, count = log_weights.max(axis=0), len(log_weights)
    ties = (log_weights > top - 1e-9).sum(axis=0)
    return (top - log_mean > _NEARLY_EVEN) & (ties < min(count / 5, 2 * np.sqrt(count)))


def sum_error(terms: np.ndarray) -> float:
    return float(np.sqrt(len(terms) * terms.var()))
