"""Generalised method of moments: minimise d'Wd by Gauss-Newton steps in a trust region, from many starts."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from hpcmm.selection.candidate import CandidateError
from hpcmm.selection.objective import JACOBIAN_CELLS, Objective

PILOT_CELLS = 200

_MAX_STEPS = 60
_TOLERANCE = 0.02  # of a chi-square; one standard error of a parameter is worth 1
_FIRST_TOLERANCE = 1e-5  # a refit always tries a step, or a narrow interval would shrink to nothing
_RIDGE = 0.3  # keeps a coordinate that the data cannot see from wandering
_FRESH_WITHIN = 0.1  # a Jacobian serves until a rate has moved by 10%
_TRIALS_A_START = 8
_FINALISTS = 3
_POLISHES = 5
_COLLINEAR = 1e4  # variance inflation beyond what finite differences can resolve
_NOISE_SETTLED = 0.03


@dataclass(frozen=True)
class Fit:
    """`cost` is |weights @ difference|^2 at `point`; `jacobian` is that of `difference`, at or near it."""

    point: np.ndarray
    difference: np.ndarray
    jacobian: np.ndarray
    cost: float
    converged: bool


def minimise(
    objective: Objective,
    weights: np.ndarray,
    point: np.ndarray,
    rtol: float,
    jacobian: np.ndarray | None = None,
    precision: float = 1e-4,
) -> Fit:
    """The local minimum from `point`, to a share `precision` of its cost.

    A Jacobian costs a solve for each coordinate, so one is kept while it predicts the steps well. A refit
    to resampled cells passes in that of the first fit, and then seldom needs another. So it takes about two solves,
    where the searches of `optimize`, which take a new Jacobian at every step, would take dozens.
    """
    difference = objective.differences(point[None])[0]
    if not np.isfinite(cost := _cost(weights, difference)):
        raise CandidateError(f"it cannot be solved: {objective.failure or 'its moments overflow.'}")
    anchor, fresh, radius, converged = point, False, 1.0, not len(point)
    for count in range(_MAX_STEPS):
        if jacobian is None:
            # The step must be well above the solver's error.
            jacobian, anchor, fresh = objective.jacobian(point, max(np.sqrt(rtol), 1e-3)), point, True
        if converged:
            break
        slope, residual = weights @ jacobian, weights @ difference
        step = _step(slope, residual, np.clip(objective.bounds - point, -radius, radius))
        promised = cost - _cost(slope, step, residual)
        if converged := promised < (_TOLERANCE + precision * cost if count else _FIRST_TOLERANCE):
            break
        trial = objective.differences((point + step)[None])[0]
        gain = np.nan_to_num(cost - _cost(weights, trial), nan=-1.0)
        if gain > 0:
            point, difference, cost = point + step, trial, _cost(weights, trial)
        if gain > promised / 4:
            radius, fresh = min(2.0, max(radius, 2 * np.abs(step).max())), False
            if np.abs(point - anchor)[: objective.rates].max(initial=0) > _FRESH_WITHIN:
                jacobian = None
        elif promised < _TOLERANCE + (0.005 if objective.cells > JACOBIAN_CELLS else precision) * cost:
            converged = True  # what is still promised is within the Jacobian's error
        elif fresh:
            radius, fresh = np.abs(step).max() / 4, gain <= 0
        else:
            jacobian = None
    if jacobian is None:
        jacobian = objective.jacobian(point, max(np.sqrt(rtol), 1e-3))
    return Fit(point, difference, jacobian, cost, converged)


def polish(objective: Objective, weights: np.ndarray, point: np.ndarray, rtol: float) -> Fit:
    """`minimise` until the noise settles: at none, a Jacobian cannot see which snapshots have it."""
    for _ in range(_POLISHES):
        fit = minimise(objective, weights, point, rtol)
        moved = np.abs(fit.point - point)[objective.rates : -1].max(initial=0)
        if moved < _NOISE_SETTLED:
            break
        point = fit.point
    return fit


def search(pilot: Objective, weights: np.ndarray, starts: int, rtol: float, random: np.random.Generator) -> list[Fit]:
    """The best distinct minima, best first, from the model's values and a Latin hypercube's best points."""
    candidate, count = pilot.candidate, _TRIALS_A_START * starts
    strata = random.permuted(np.tile(np.arange(count), (pilot.rates, 1)), axis=1).T
    low, high = candidate.start_box
    trials = np.vstack([candidate.guess, low + (high - low) * (strata + random.random(strata.shape)) / count])
    costs = np.array([_cost(weights, difference) for difference in pilot.differences(trials)])
    if not np.isfinite(costs).any():
        raise CandidateError(f"it cannot be solved at any start: {pilot.failure or 'its moments overflow.'}")
    order = dict.fromkeys([0, *np.argsort(costs)])
    chosen = [trials[index] for index in order if np.isfinite(costs[index])][: starts if pilot.rates else 1]
    fits = sorted((minimise(pilot, weights, start, rtol, precision=1e-2) for start in chosen), key=lambda f: f.cost)
    distinct: list[Fit] = []
    for fit in fits:
        if fit.cost <= 2 * fits[0].cost and all(np.abs(fit.point - f.point).max() > 0.5 for f in distinct):
            distinct.append(fit)
    return distinct[:_FINALISTS]


def undetermined(fit: Fit, testing: np.ndarray) -> np.ndarray:
    """(coordinate,) whether a change by a factor of e would go unseen, alone or made up for by others."""
    slope = testing @ fit.jacobian
    information = slope.T @ slope
    variance = np.diag(np.linalg.inv(information + np.diag(1e-10 * np.diag(information) + _RIDGE**2)))
    return (variance > 0.25) | (variance * np.diag(information) > _COLLINEAR)


def chi_square(fit: Fit, testing: np.ndarray, bounds: np.ndarray, efficient: bool) -> float:
    """The misfit in units of sampling error. Other than `efficient` weights get one step under full ones."""
    slope, residual = testing @ fit.jacobian, testing @ fit.difference
    if efficient or not len(fit.point):
        return float(residual @ residual)
    return _cost(slope, _step(slope, residual, np.clip(bounds - fit.point, -1, 1)), residual)


def _cost(matrix: np.ndarray, vector: np.ndarray, offset: np.ndarray | float = 0.0) -> float:
    with np.errstate(all="ignore"):
        return float(np.sum((matrix @ vector + offset) ** 2))


def _step(slope: np.ndarray, residual: np.ndarray, box: np.ndarray) -> np.ndarray:
    size = slope.shape[1]
    matrix, target = np.vstack([slope, _RIDGE * np.eye(size)]), np.append(-residual, np.zeros(size))
    return lsq_linear(matrix, target, bounds=tuple(box), method="bvls").x
