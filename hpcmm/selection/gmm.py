"""Generalised method of moments: minimise d'Wd by Gauss-Newton steps in a trust region, from many starts."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from hpcmm.selection.candidate import CandidateError
from hpcmm.selection.nuisances import Allowance
from hpcmm.selection.objective import Objective

PILOT_CELLS = 200

_MAX_STEPS = 60
_TOLERANCE = 0.02  # of a chi-square; one standard error of a parameter is worth 1
_FIRST_TOLERANCE = 1e-5  # a refit always tries a step, or a narrow interval would shrink to nothing
_ROUGH, _MISFIT = 0.005, 3.0  # a share of the cost that a rough Jacobian cannot resolve; a bad cost for each moment
_RIDGE = 0.3  # keeps a coordinate that the data cannot see from wandering
_FRESH_WITHIN = 0.1  # a Jacobian serves until a rate has moved by 10%
_FALL = 4.0  # a loose rate may fall so many times further in a step
_TRIALS_A_START = 8
_FINALISTS = 3
_POLISHES = 5
_COLLINEAR = 1e4  # variance inflation beyond what finite differences can resolve
_NUISANCES_SETTLED = 0.03


@dataclass(frozen=True)
class Fit:
    """`cost` is the square of `residual` at `point`; `jacobian` is that of `difference`, at or near it."""

    point: np.ndarray
    difference: np.ndarray
    jacobian: np.ndarray
    allowance: Allowance
    cost: float
    converged: bool

    @property
    def priced(self) -> float:
        """The cost with the price of what it allows for."""
        return self.cost + self.allowance.price


def residual_of(weights: np.ndarray, allowance: Allowance, point: np.ndarray, difference: np.ndarray) -> np.ndarray:
    """The weighed differences, and then how far each free coordinate is from its prior's centre."""
    with np.errstate(all="ignore"):
        return np.append(weights @ difference, (allowance.precision * (point - allowance.centre))[allowance.free])


def slope_of(weights: np.ndarray, allowance: Allowance, jacobian: np.ndarray) -> np.ndarray:
    """That of the residual, in the free coordinates."""
    return np.vstack([weights @ jacobian[:, allowance.free], np.diag(allowance.precision[allowance.free])])


def linear_step(slope: np.ndarray, residual: np.ndarray, box: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The best step within the (2, coordinate) box, and the residual that it promises."""
    size = slope.shape[1]
    matrix, target = np.vstack([slope, _RIDGE * np.eye(size)]), np.append(-residual, np.zeros(size))
    step = lsq_linear(matrix, target, bounds=tuple(box), method="bvls").x if size else np.empty(0)
    return step, residual + slope @ step


def minimise(
    objective: Objective,
    weights: np.ndarray,
    point: np.ndarray,
    jacobian: np.ndarray | None = None,
    precision: float = 1e-4,
    loose: np.ndarray | None = None,
) -> Fit:
    """The local minimum from `point`, to a share `precision` of its cost.

    A Jacobian costs a solve for each coordinate, so its columns are kept while they predict the steps well. A refit
    to resampled cells passes in that of the first fit, and then seldom needs another. So it takes about two solves,
    where the searches of `optimize`, which take a new Jacobian at every step, would take dozens.

    `loose` rates fall in their own units, in which one that vanishes gets there at once.
    """
    allowance, free = objective.allowance, objective.allowance.free
    difference, loose = objective.difference(point), np.zeros_like(free) if loose is None else loose
    residual = residual_of(weights, allowance, point, difference)
    if not np.isfinite(cost := _square(residual)):
        raise CandidateError(f"it cannot be solved: {objective.failure or 'its moments overflow.'}")
    stale, jacobian = (free, np.zeros((len(difference), len(point)))) if jacobian is None else (loose, jacobian)
    anchor, fresh, radius, converged = point, False, 1.0, not free.any()
    for count in range(_MAX_STEPS + 1):
        if stale.any():
            jacobian, fresh = np.where(stale, objective.jacobian(point, stale), jacobian), (stale == free).all()
            anchor, stale = np.where(stale, point, anchor), np.zeros_like(free)
        if converged or count == _MAX_STEPS:
            break
        box = np.clip(objective.bounds - point, -radius, radius)
        box[0, loose] = np.expm1(np.maximum((objective.bounds[0] - point)[loose], -_FALL * radius))
        step, left = np.zeros(len(point)), slope_of(weights, allowance, jacobian)
        step[free], left = linear_step(left, residual, box[:, free])
        promised = cost - _square(left)
        # Nuisances that stand in for a wrong model can crawl on for ever.
        share = max(precision, _ROUGH * (cost > _MISFIT * len(difference) and objective.has_nuisances))
        if converged := promised < (_TOLERANCE + share * cost if count else _FIRST_TOLERANCE):
            break
        step[loose] = np.log1p(step[loose])
        trial = objective.difference(there := np.clip(point + step, *objective.bounds))
        left = residual_of(weights, allowance, there, trial)
        gain = np.nan_to_num(cost - _square(left), nan=-1.0)
        if gain > 0:
            point, difference, residual, cost = there, trial, left, _square(left)
        if gain > promised / 4:
            radius, fresh = min(2.0, max(radius, 2 * np.abs(step).max())), False
            moved = (np.abs(point - anchor) > _FRESH_WITHIN) & (objective.nuisances.kinds == "")
            stale = free & objective.nuisances.least.free if (moved & ~loose).any() else moved
        elif promised < _TOLERANCE + max(_ROUGH * objective.jacobian_is_rough, precision) * cost:
            converged = True  # what is still promised is within the Jacobian's error
        elif fresh:
            radius, fresh = min(radius, np.abs(step).max()) / 4, gain <= 0
        else:
            stale = free
    return Fit(point, difference, jacobian, allowance, cost, converged)


def stepped(objective: Objective, weights: np.ndarray, old: Fit) -> Fit:
    """The minimum in the linear approximation at an `old` fit, for the price of one solve."""
    allowance, difference, step = objective.allowance, objective.difference(old.point), np.zeros(len(old.point))
    if not np.isfinite(residual := residual_of(weights, allowance, old.point, difference)).all():
        raise CandidateError(f"it cannot be solved: {objective.failure or 'its moments overflow.'}")
    box = np.clip(objective.bounds - old.point, -1, 1)[:, allowance.free]
    step[allowance.free], left = linear_step(slope_of(weights, allowance, old.jacobian), residual, box)
    point = np.clip(old.point + step, *objective.bounds)
    return Fit(point, difference + old.jacobian @ step, old.jacobian, allowance, _square(left), old.converged)


def polish(objective: Objective, weights: np.ndarray, point: np.ndarray, precision: float = 1e-4) -> Fit:
    """`minimise` until the nuisances settle: at no noise, a Jacobian cannot see which snapshots have it."""
    watched = ~np.isin(objective.nuisances.kinds, ["", "first noise"])
    for _ in range(_POLISHES):
        fit = minimise(objective, weights, point, precision=precision)
        if np.abs(fit.point - point)[watched].max(initial=0) < _NUISANCES_SETTLED:
            break
        point = fit.point
    return fit


def search(pilot: Objective, weights: np.ndarray, starts: int, random: np.random.Generator) -> list[Fit]:
    """The best distinct minima, best first, from the model's values and a Latin hypercube's best points."""
    candidate, count = pilot.candidate, _TRIALS_A_START * starts
    strata = random.permuted(np.tile(np.arange(count), (pilot.rates, 1)), axis=1).T
    low, high = candidate.start_box
    trials = np.tile(pilot.nuisances.zero, (count + 1, 1))
    trials[0, : pilot.rates] = candidate.guess
    trials[1:, : pilot.rates] = low + (high - low) * (strata + random.random(strata.shape)) / count
    costs = np.array([_square(residual_of(weights, pilot.allowance, t, pilot.difference(t))) for t in trials])
    if not np.isfinite(costs).any():
        raise CandidateError(f"it cannot be solved at any start: {pilot.failure or 'its moments overflow.'}")
    order = dict.fromkeys([0, *np.argsort(costs)])
    chosen = [trials[index] for index in order if np.isfinite(costs[index])][: starts if pilot.rates else 1]
    fits = sorted((minimise(pilot, weights, start, precision=1e-2) for start in chosen), key=lambda f: f.cost)
    distinct: list[Fit] = []
    for fit in fits:
        if fit.cost <= 2 * fits[0].cost and all(np.abs(fit.point - f.point).max() > 0.5 for f in distinct):
            distinct.append(fit)
    return distinct[:_FINALISTS]


def undetermined(fit: Fit, testing: np.ndarray) -> np.ndarray:
    """(free coordinate,) whether a change by a factor of e would go unseen, alone or made up for by others."""
    slope = slope_of(testing, fit.allowance, fit.jacobian)
    information = slope.T @ slope
    variance = np.diag(np.linalg.inv(information + np.diag(1e-10 * np.diag(information) + _RIDGE**2)))
    return (variance > 0.25) | (variance * np.diag(information) > _COLLINEAR)


def chi_square(fit: Fit, bounds: np.ndarray, testing: np.ndarray, efficient: bool) -> float:
    """The misfit in units of sampling error. Other than `efficient` weights get one step under full ones."""
    residual = residual_of(testing, fit.allowance, fit.point, fit.difference)
    if not efficient:
        box = np.clip(bounds - fit.point, -1, 1)[:, fit.allowance.free]
        residual = linear_step(slope_of(testing, fit.allowance, fit.jacobian), residual, box)[1]
    return _square(residual)


def _square(vector: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        return float(vector @ vector)
