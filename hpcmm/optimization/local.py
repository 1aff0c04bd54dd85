"""Local searches in lockstep: Levenberg-Marquardt steps on the Fisher matrix, within the priors' bounds.

A straight step soon leaves a curved ridge. So each is pulled back, by further Gauss-Newton steps on the same matrix, to
the predictions that it was meant to give (compare Transtrum and Sethna 2012). That costs a solve, where a new
gradient costs one for each parameter. No search's course depends on the others in its batch.
"""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.posterior.derivatives import STEP, Linear, linearise
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.sampler.target import evaluate

DAMPINGS = np.array([0.1, 1.0, 10.0])  # times the last that worked; all are tried at once
FIRST_DAMPING, LEAST_DAMPING = 10.0, 1e-4
PULLS, RETRIES, BOUND_PASSES = 2, 3, 3
LONGEST = 1.0  # in the priors' spreads
PACE_MEMORY = 0.7
GRAD_DAMP = 0.3
SECANT = 0


class Searches(NamedTuple):
    points: np.ndarray  # (n, d)
    free: np.ndarray  # (n, d) which coordinates may move
    values: np.ndarray  # the log posterior; -inf for a search that cannot start
    dampings: np.ndarray
    paces: np.ndarray  # the recent gain in an iteration; 0 once none is to be had
    iterations: np.ndarray

    @classmethod
    def starting(cls, points: np.ndarray, free: np.ndarray | bool = True, damping: float = FIRST_DAMPING) -> Self:
        count = len(points)
        filled = (np.full(count, value) for value in (-np.inf, damping, np.inf, 0))
        return cls(points.copy(), np.broadcast_to(free, points.shape).copy(), *filled)

    def only(self, chosen: np.ndarray | slice) -> Self:
        return type(self)(*(array[chosen].copy() for array in self))


def advance(target: SmoothTarget, searches: Searches, iterations: int, enough: np.ndarray) -> Searches:
    """Take at most so many iterations, with each search whose pace is above `enough`."""
    searches, priors = searches.only(slice(None)), target.priors
    points, free, values, dampings, paces, counts = searches
    for _ in range(iterations):
        if not len(rows := np.flatnonzero(paces > enough)):
            break
        x = points[rows]
        steps = STEP * priors.sizes(x)
        linear = linearise(target, x, np.where(x + steps > priors.bounds[1], -steps, steps))
        before = values[rows] = np.where(linear.status, -np.inf, linear.log_likelihood + priors.log_density(x))
        model, waiting = _Model(target, x, free[rows], linear), np.flatnonzero(np.isfinite(before))
        for _ in range(RETRIES):
            if not len(waiting):
                break
            own = rows[waiting]
            found, heights, used = model.best_steps(waiting, dampings[own])
            better = heights > values[own]
            points[own[better]], values[own[better]] = found[better], heights[better]
            dampings[own] = np.where(better, np.maximum(used, LEAST_DAMPING), dampings[own] * DAMPINGS[-1] ** 3)
            waiting = waiting[~better]
        with np.errstate(invalid="ignore"):
            gains = np.nan_to_num(values[rows] - before)
        # A leap early on says nothing of what is left.
        recent = np.minimum(paces[rows], 100 * gains + 1)
        paces[rows] = np.where(gains > 0, PACE_MEMORY * recent + (1 - PACE_MEMORY) * gains, 0)
        counts[rows] += 1
    return searches


class _Model:
    """The log posterior as a parabola about some points, in units of the priors' spreads."""

    def __init__(self, target: SmoothTarget, points: np.ndarray, free: np.ndarray, linear: Linear) -> None:
        self._target, self._points, self._linear, priors = target, points, linear, target.priors
        self._units = units = np.broadcast_to(priors.spread, points.shape)
        slopes, curvatures = priors.slopes(points)
        self._gradient, self._slopes = (linear.gradient + slopes) * units, linear.slopes * units[:, :, None]
        self._room = (priors.bounds[:, None] - points) / units
        ahead = np.where(self._gradient > 0, self._room[1], -self._room[0])
        self._held = ~free | (ahead <= 0)
        # Far from the optimum the Fisher matrix is too flat, as for a noise level that is far too low.
        self._diagonal = curvatures * units**2 + GRAD_DAMP * np.abs(self._gradient)
        with np.errstate(all="ignore"):
            self._fisher = self._slopes @ self._slopes.swapaxes(1, 2)

    def best_steps(self, chosen: np.ndarray, dampings: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For some of the points: the best point that was tried, its log posterior, and the damping that led to it."""
        rows, tried = chosen.repeat(len(DAMPINGS)), np.outer(dampings, DAMPINGS).ravel()
        steps, inverses = self._steps(rows, tried)
        slopes, linear, priors = self._slopes[rows], self._linear, self._target.priors
        best, heights, wanted = self._points[rows], np.full(len(rows), -np.inf), (steps[:, None] @ slopes)[:, 0]
        live = np.arange(len(rows))
        for pull in range(PULLS + 1):
            own = rows[live]
            points = np.clip(self._points[own] + steps[live] * self._units[own], *priors.bounds)
            log_likelihood, readings, status = evaluate(self._target, points)
            found = np.where(status, -np.inf, log_likelihood + priors.log_density(points))
            better = found > heights[live]
            best[live[better]], heights[live[better]] = points[better], found[better]
            if pull == PULLS or not better.any() or not slopes.size:
                break
            live, own = live[better], own[better]
            terms, _ = self._target.information(points[better], readings[better])
            with np.errstate(all="ignore"):
                off = np.nan_to_num((terms - linear.terms[own]) * linear.roots[own] - wanted[live], posinf=0, neginf=0)
                steps[live] -= np.nan_to_num(inverses[live] @ (slopes[live] @ off[:, :, None]))[:, :, 0]
        picked = heights.reshape(len(chosen), -1).argmax(axis=1) + len(DAMPINGS) * np.arange(len(chosen))
        return best[picked], heights[picked], tried[picked]

    def _steps(self, rows: np.ndarray, dampings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Damped steps, and the inverse matrix of the coordinates that do not end at a bound."""
        size, held, (low, high) = self._points.shape[1], self._held[rows], self._room[:, rows]
        matrix, steps, diagonal = self._fisher[rows], np.zeros(low.shape), np.arange(size)
        with np.errstate(all="ignore"):
            matrix[:, diagonal, diagonal] *= 1 + 1e-12
            matrix[:, diagonal, diagonal] += self._diagonal[rows] + dampings[:, None]
            matrix[~np.isfinite(matrix).all(axis=(1, 2))] = np.eye(size)
            inverses, open_ = np.empty(matrix.shape), np.arange(len(rows))
            for _ in range(BOUND_PASSES):
                moving, fixed = ~held[open_], steps[open_] * held[open_]
                among = moving[:, None] & moving[:, :, None]
                inverses[open_] = among * np.linalg.inv(np.where(among, matrix[open_], np.eye(size)))
                pull = self._gradient[rows[open_]] - (matrix[open_] @ fixed[:, :, None])[:, :, 0]
                free = np.nan_to_num(fixed + (inverses[open_] @ pull[:, :, None])[:, :, 0])
                steps[open_] = np.clip(free, low[open_], high[open_])
                held[open_] |= (beyond := steps[open_] != free)
                if not len(open_ := open_[beyond.any(axis=1)]):
                    break
        return steps / np.maximum(np.abs(steps).max(axis=1, keepdims=True) / LONGEST, 1), inverses
