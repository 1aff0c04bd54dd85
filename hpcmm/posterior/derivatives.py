"""The gradient and the Fisher matrix of any posterior's log-likelihood, in a batch.

Readings are differenced between solves that share their steps. The likelihood is then differenced along those
readings, which needs no further solve, and no kind of data needs derivatives of its own.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.posterior.protocol import SmoothTarget

STEP = 1e-7  # of a coordinate's size: rounding and curvature then each cost about seven digits


class Linear(NamedTuple):
    """The log-likelihood near some points. Where `status` is not 0, the rest means nothing."""

    log_likelihood: np.ndarray  # (n,)
    status: np.ndarray
    gradient: np.ndarray  # (n, d)
    terms: np.ndarray  # (n, term) of the target's `information`
    roots: np.ndarray  # (n, term) of their weights
    slopes: np.ndarray  # (n, d, term) of the terms, times those roots
    readings: np.ndarray

    @property
    def fisher(self) -> np.ndarray:
        return self.slopes @ self.slopes.swapaxes(1, 2)


def linearise(
    target: SmoothTarget, points: np.ndarray, steps: np.ndarray | None = None, pilots: np.ndarray | None = None
) -> Linear:
    """At (n, d) points, by small steps that by default stay within the priors.

    The solver takes the steps that it would for the `pilots`, or else for the points.
    """
    if steps is None:
        steps = STEP * target.priors.sizes(points)
        steps = np.where(points + steps > target.priors.bounds[1], -steps, steps)
    (count, size), solved = points.shape, np.flatnonzero(target.solved)
    shifts = np.eye(size)[:, None] * ((points + steps) - points)
    leading = [points[None]] if pilots is None else [pilots[None], points[None]]
    found, status = target.solve_variants(np.concatenate([*leading, points + shifts[solved]]))
    readings, changes = found[len(leading) - 1], np.zeros((size, *found.shape[1:]))
    with np.errstate(all="ignore"):
        # A variant that fails leaves no slope, and an event that never comes has none.
        changes[solved] = np.nan_to_num(found[len(leading) :] - readings, nan=0, posinf=0, neginf=0)
        all_points = np.concatenate([points[None], points + shifts, points - shifts]).reshape(-1, size)
        all_readings = np.concatenate([readings[None], readings + changes, readings - changes])
        all_readings = all_readings.reshape(len(all_points), -1)
        scores, scored = target.score(all_points, all_readings)
        here, (up, down) = scores[:count], scores[count:].reshape(2, size, count)
        # Central differences, but one-sided beside a value that the likelihood does not allow.
        rises = np.where(np.isfinite(up - down), (up - down) / 2, np.where(np.isfinite(up), up - here, here - down))
        terms, weights = target.information(all_points[: count * (size + 1)], all_readings[: count * (size + 1)])
        terms, roots, taken = terms.reshape(size + 1, count, -1), np.sqrt(weights[:count]), shifts.sum(axis=0)
        slopes = ((terms[1:] - terms[0]) * roots).swapaxes(0, 1) / taken[:, :, None]
        gradient, slopes = (np.where(np.isfinite(x), x, 0) for x in (rises.T / taken, slopes))
    status = np.where(status[len(leading) - 1], status[len(leading) - 1], scored[:count])
    return Linear(here, status, gradient, terms[0], roots, np.ascontiguousarray(slopes), readings)
