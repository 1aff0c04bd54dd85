"""The gradient and the Fisher matrix of any posterior's log-likelihood, in a batch.

Readings are differenced between solves that share their steps. The likelihood is then differenced along those
readings, which needs no further solve, and no kind of data needs derivatives of its own.
"""

from typing import NamedTuple

import numpy as np

from hpcmm.jit import compiled
from hpcmm.posterior.grouping import Grouping
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.team import by_rows

STEP = 1e-7  # of a coordinate's size: rounding and curvature then each cost about seven digits
_SOLVED_VALUES, _CACHED_VALUES = 4_000_000, 50_000  # readings that are solved for at once, and scored at once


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
    singles = Grouping.singles(points.shape[1])
    return _differenced(target, singles, *_solved(target, singles, points, steps, pilots), central=True)


def quick_derivatives(target: SmoothTarget, points: np.ndarray, grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    """Gradients, which are NaN where there is no likelihood, and Fisher matrices, with far less scoring."""
    return by_rows(lambda rows: _quick(target, points[rows], grouping), len(points))


def _quick(target: SmoothTarget, points: np.ndarray, grouping: Grouping) -> tuple[np.ndarray, np.ndarray]:
    gradients, fishers = np.empty(points.shape), np.empty((*points.shape, points.shape[1]))
    values = (len(grouping.members) + 1) * max(target.width, points.shape[1])
    for solved in _pieces(len(points), _SOLVED_VALUES // values):
        nearby, readings, status = _solved(target, grouping, points[solved], None, None)
        for some in _pieces(len(status), _CACHED_VALUES // values):
            linear = _differenced(target, grouping, nearby[:, some], readings[:, some], status[some], central=False)
            with np.errstate(all="ignore"):
                gradients[solved][some] = np.where(linear.status[:, None], np.nan, linear.gradient)
                fishers[solved][some] = linear.fisher
    return gradients, fishers


def _pieces(count: int, size: int) -> list[slice]:
    return [slice(first, first + max(size, 1)) for first in range(0, count, max(size, 1))]


def _solved(
    target: SmoothTarget, grouping: Grouping, points: np.ndarray, steps: np.ndarray | None, pilots: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(1 + group, n, d) the points, and then with each group moved; their solved variants' readings; (n,) status."""
    if steps is None:
        steps = STEP * target.priors.sizes(points)
        steps = np.where(points + steps > target.priors.bounds[1], -steps, steps)
    nearby = np.concatenate([points[None], points + grouping.members[:, None] * steps])
    variants = nearby[np.append(True, grouping.members @ target.solved)]
    found, status = target.solve_variants(variants if pilots is None else np.concatenate([pilots[None], variants]))
    return nearby, found[-len(variants) :], status[-len(variants)]


def _differenced(
    target: SmoothTarget, grouping: Grouping, nearby: np.ndarray, found: np.ndarray, status: np.ndarray, central: bool
) -> Linear:
    """Only single coordinates may be differenced centrally."""
    variants, count, size = nearby.shape
    taken, upper = (nearby[1:] - nearby[0]).sum(axis=0), count * variants
    points = np.concatenate([nearby, nearby[0] - (nearby[1:] - nearby[0])][: 1 + central]).reshape(-1, size)
    readings = _shifted(np.ascontiguousarray(found), grouping.members @ target.solved, central).reshape(len(points), -1)
    with np.errstate(all="ignore"):
        scores, scored, parts, terms, weights = target.information(points[:upper], readings[:upper], weighed=count)
        parts, terms = (np.ascontiguousarray(some).reshape(variants, count, -1) for some in (parts, terms))
        slopes, curvatures = _slopes(terms, roots := np.sqrt(weights), taken, grouping.term_owners)
        here = scores[:count]
        if central:  # but one-sided beside a value that the likelihood does not allow
            up, down = (
                s.reshape(size, count) for s in (scores[count:], target.score(points[upper:], readings[upper:])[0])
            )
            one_sided = np.where(np.isfinite(up), up - here, here - down)
            gradient = np.where(np.isfinite(up - down), (up - down) / 2, one_sided).T / taken
        else:  # Across a narrow ridge, even so small a step is much bent.
            gradient = _rises(parts, grouping.part_owners, size) / taken + curvatures * taken / 2
    gradient, status = np.where(np.isfinite(gradient), gradient, 0), np.where(status, status, scored[:count])
    return Linear(here, status, gradient, terms[0], roots, slopes, found[0])


@compiled
def _shifted(found: np.ndarray, solved: np.ndarray, central: bool) -> np.ndarray:
    """The readings as they are; after each group's step; and if `central`, after the opposite steps."""
    size, here, variant = len(solved), found[0].ravel(), 0
    readings = np.empty((1 + size * (1 + central), len(here)))
    for place in range(len(here)):
        readings[0, place] = here[place]
    for i in range(size):
        variant += solved[i]
        there = found[variant if solved[i] else 0].ravel()
        for side in range(1 + central):
            own = readings[1 + i + side * size]
            for place in range(len(here)):
                # A variant that fails leaves no slope, and an event that never comes has none.
                change = there[place] - here[place]
                own[place] = here[place] + ((1 - 2 * side) * change if np.isfinite(change) else 0.0)
    return readings


@compiled
def _rises(parts: np.ndarray, owners: np.ndarray, size: int) -> np.ndarray:
    """(n, d) of the log-likelihood, with each coordinate's step."""
    rises, stride = np.zeros((parts.shape[1], size)), int(owners.shape[1] > 1)
    for group in range(len(owners)):
        for row in range(len(rises)):
            for part in range(parts.shape[2]):
                rises[row, owners[group, stride * part]] += parts[1 + group, row, part] - parts[0, row, part]
    return rises


@compiled
def _slopes(
    terms: np.ndarray, roots: np.ndarray, steps: np.ndarray, owners: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Those of a `Linear`, and (n, d) their sums of squares."""
    slopes, squares, count = np.zeros((*steps.shape, terms.shape[2])), np.zeros(steps.shape), terms.shape[2]
    for group in range(len(owners) if count else 0):
        is_alone, first = owners[group].min() == owners[group].max(), owners[group, 0]
        for row in range(len(steps)):
            inverses, own = 1 / steps[row], slopes[row, first]
            # Apart, since only this loop becomes vector code.
            for term in range(count if is_alone else 0):
                slope = (terms[1 + group, row, term] - terms[0, row, term]) * roots[row, term] * inverses[first]
                own[term] = slope if np.isfinite(slope) else 0.0
            for term in range(0 if is_alone else count):
                i = owners[group, term]
                slope = (terms[1 + group, row, term] - terms[0, row, term]) * roots[row, term] * inverses[i]
                slopes[row, i, term] = slope if np.isfinite(slope) else 0.0
    for row in range(len(steps) if count else 0):
        for i in range(steps.shape[1]):
            squares[row, i] = np.dot(slopes[row, i], slopes[row, i])
    return slopes, squares
