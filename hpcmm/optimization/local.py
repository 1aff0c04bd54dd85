"""Local searches in lockstep: Levenberg-Marquardt steps on the Fisher matrix, within the priors' bounds.

A straight step soon leaves a curved ridge. So each is pulled back, by further Gauss-Newton steps on the same matrix, to
the predictions that it was meant to give (compare Transtrum and Sethna 2012). That costs a solve, where a new
gradient costs one for each parameter. No search's course depends on the others in its batch.
"""

from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np

from hpcmm.pool import Interruption
from hpcmm.posterior.derivatives import Linear, linearise
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.sampler.target import evaluate

# Times the last damping that worked; all are tried at once. The last trial adds the secant matrix.
_DAMPINGS = np.array([0.1, 1.0, 10.0, 0.2])
_FIRST_DAMPING, _LEAST_DAMPING, _RETRY_DAMPING = 10.0, 1e-4, 1e3
_PULLS, _TRIES, _BOUND_PASSES = 2, 3, 3
_STRAIGHT = 0.7  # of the promised gain; a step that makes it needs no pull


class Searches(NamedTuple):
    points: np.ndarray  # (n, d)
    free: np.ndarray  # (n, d) which coordinates may move
    values: np.ndarray  # the log posterior; -inf if it is not known, or there is none
    dampings: np.ndarray
    paces: np.ndarray  # the recent gain in an iteration; 0 once none is to be had
    gains: np.ndarray  # in the last iteration
    iterations: np.ndarray
    last: np.ndarray  # (n, 2, d) the point before, and the log-likelihood's gradient there
    secants: np.ndarray  # (n, d, d) the curvature that the Fisher matrix has been seen to lack

    @classmethod
    def starting(cls, points: np.ndarray, free: np.ndarray | bool = True, damping: float = _FIRST_DAMPING) -> Self:
        count, size = points.shape
        filled = [np.full(count, value) for value in (-np.inf, damping, np.inf, np.inf, 0)]
        filled += [np.full((count, 2, size), np.nan), np.zeros((count, size, size))]
        return cls(points.copy(), np.broadcast_to(free, points.shape).copy(), *filled)

    def put(self, rows: np.ndarray, others: Self) -> None:
        for mine, theirs in zip(self, others, strict=True):
            mine[rows] = theirs

    def only(self, chosen: np.ndarray | list[int] | slice) -> Self:
        return type(self)(*(array[chosen].copy() for array in self))


def advance(target: SmoothTarget, searches: Searches, iterations: int, enough: np.ndarray) -> Searches:
    """Take at most so many iterations, with each search whose pace is above `enough`."""
    searches = searches.only(slice(None))
    with suppress(Interruption):
        for _ in range(iterations):
            if len(rows := np.flatnonzero(searches.paces > enough)):
                _iterate(target, searches, rows)
    return searches


def _iterate(target: SmoothTarget, searches: Searches, rows: np.ndarray) -> None:
    points, free, values, dampings, paces, gained, counts, last, secants = searches
    linear = linearise(target, x := points[rows])
    before = values[rows] = np.where(linear.status, -np.inf, linear.log_likelihood + target.priors.log_density(x))
    with np.errstate(all="ignore"):
        fisher = linear.fisher
        secants[rows] = _updated(secants[rows], fisher, x - last[rows, 0], last[rows, 1] - linear.gradient)
    last[rows, 0], last[rows, 1] = x, linear.gradient
    model, waiting = _Model(target, x, free[rows], linear, fisher, secants[rows]), np.flatnonzero(before > -np.inf)
    for _ in range(_TRIES):
        if not len(waiting):
            break
        own = rows[waiting]
        found, heights, used = model.best_steps(waiting, dampings[own])
        better = heights > values[own]
        points[own[better]], values[own[better]] = found[better], heights[better]
        dampings[own] = np.where(better, np.maximum(used, _LEAST_DAMPING), dampings[own] * _RETRY_DAMPING)
        waiting = waiting[~better]
    with np.errstate(invalid="ignore"):
        gains = np.nan_to_num(values[rows] - before)
    # One poor iteration is often followed by a good one.
    paces[rows], gained[rows] = np.where(gains > 0, gains + gained[rows] / 2, 0), gains
    counts[rows] += 1


def _updated(secants: np.ndarray, fisher: np.ndarray, steps: np.ndarray, falls: np.ndarray) -> np.ndarray:
    """A sized BFGS update (Dennis, Martinez and Tapia 1989), by the fall in the gradient that is left unexplained."""
    rest, known = falls - (fisher @ steps[:, :, None])[:, :, 0], (secants @ steps[:, :, None])[:, :, 0]
    seen, expected = ((vector * steps).sum(axis=1)[:, None, None] for vector in (rest, known))
    kept = np.where(expected > 0, secants - known[:, :, None] * known[:, None] / expected, secants)
    new = np.where(seen > 0, kept + rest[:, :, None] * rest[:, None] / seen, secants / 2)
    return np.where(np.isfinite(new).all(axis=(1, 2), keepdims=True), new, 0)


class _Model:
    """The log posterior as a parabola about some points, in units of the priors' reach."""

    def __init__(
        self, target: SmoothTarget, points: np.ndarray, free: np.ndarray, linear: Linear, *matrices: np.ndarray
    ) -> None:
        self._target, self._points, self._linear, priors = target, points, linear, target.priors
        self._units = units = priors.reach(points)
        slopes, curvatures = priors.slopes(points)
        self._gradient, self._slopes = (linear.gradient + slopes) * units, linear.slopes * units[:, :, None]
        self._room = (priors.bounds[:, None] - points) / units
        ahead = np.where(self._gradient > 0, self._room[1], -self._room[0])
        self._held = ~free | (ahead <= 0)
        # Far from the optimum the Fisher matrix is too flat, as for a noise level that is far too low.
        self._diagonal = curvatures * units**2 + np.abs(self._gradient)
        with np.errstate(all="ignore"):
            self._fisher, self._secants = (matrix * units[:, None] * units[:, :, None] for matrix in matrices)

    def best_steps(self, chosen: np.ndarray, dampings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For some of the points: the best point that was tried, its log posterior, and the damping that led to it."""
        rows, tried = chosen.repeat(len(_DAMPINGS)), np.outer(dampings, _DAMPINGS).ravel()
        steps, inverses = self._steps(rows, tried)
        slopes, linear, priors = self._slopes[rows], self._linear, self._target.priors
        best, heights, wanted = self._points[rows], np.full(len(rows), -np.inf), (steps[:, None] @ slopes)[:, 0]
        live, promised = np.arange(len(rows)), (steps * self._gradient[rows]).sum(axis=1) - (wanted**2).sum(axis=1) / 2
        enough = linear.log_likelihood[rows] + priors.log_density(best) + _STRAIGHT * promised
        for pull in range(_PULLS + 1):
            own = rows[live]
            points = np.clip(self._points[own] + steps[live] * self._units[own], *priors.bounds)
            log_likelihood, readings, status = evaluate(self._target, points)
            found = np.where(status, -np.inf, log_likelihood + priors.log_density(points))
            better = found > heights[live]
            best[live[better]], heights[live[better]] = points[better], found[better]
            better &= found < enough[live]
            if pull == _PULLS or not better.any() or not slopes.size:
                break
            live, own = live[better], own[better]
            terms = self._target.information(points[better], readings[better]).terms
            with np.errstate(all="ignore"):
                off = np.nan_to_num((terms - linear.terms[own]) * linear.roots[own] - wanted[live], posinf=0, neginf=0)
                steps[live] -= np.nan_to_num(inverses[live] @ (slopes[live] @ off[:, :, None]))[:, :, 0]
        picked = heights.reshape(len(chosen), -1).argmax(axis=1) + len(_DAMPINGS) * np.arange(len(chosen))
        return best[picked], heights[picked], tried[picked]

    def _steps(self, rows: np.ndarray, dampings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Damped steps of at most one unit, and the inverse matrix of the coordinates that do not end at a bound."""
        size, held, (low, high) = self._points.shape[1], self._held[rows], self._room[:, rows]
        matrix, steps, diagonal = self._fisher[rows], np.zeros(low.shape), np.arange(size)
        with np.errstate(all="ignore"):
            matrix[len(_DAMPINGS) - 1 :: len(_DAMPINGS)] += self._secants[rows[:: len(_DAMPINGS)]]
            matrix[:, diagonal, diagonal] *= 1 + 1e-12
            matrix[:, diagonal, diagonal] += self._diagonal[rows] + dampings[:, None]
            matrix[~np.isfinite(matrix).all(axis=(1, 2))] = np.eye(size)
            inverses, open_ = np.empty(matrix.shape), np.arange(len(rows))
            for _ in range(_BOUND_PASSES):
                moving, fixed = ~held[open_], steps[open_] * held[open_]
                among = moving[:, None] & moving[:, :, None]
                inverses[open_] = among * np.linalg.inv(np.where(among, matrix[open_], np.eye(size)))
                pull = self._gradient[rows[open_]] - (matrix[open_] @ fixed[:, :, None])[:, :, 0]
                free = np.nan_to_num(fixed + (inverses[open_] @ pull[:, :, None])[:, :, 0])
                steps[open_] = np.clip(free, low[open_], high[open_])
                held[open_] |= (beyond := steps[open_] != free)
                if not len(open_ := open_[beyond.any(axis=1)]):
                    break
        return steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True), 1), inverses
