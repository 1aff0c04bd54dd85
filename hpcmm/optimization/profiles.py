"""Profile likelihoods (Raue et al. 2009): hold one parameter at a value, fit all the others, and step on.

All paths go in lockstep. Each steps by about the same rise in the root of twice the fall in log-likelihood, which for
a normal likelihood counts standard errors.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from hpcmm.optimization.climber import Climber
from hpcmm.optimization.local import Searches
from hpcmm.sampler.target import log_posterior

_RISE, _LARGEST_RISE = 0.25, 0.6
_BEYOND = 0.6  # how far a path goes on past the threshold, in that root
_FIRST_STEP, _SHORTEST_STEP, _LONGEST_STEP = 1e-2, 1e-9, 0.2  # of the prior's reach
_ENOUGH, _MOST_ITERATIONS, _MOST_POINTS = 3e-4, 60, 200
_MOST_AT_ONCE = 96


@dataclass
class Trace:
    """One parameter's profile from one optimum, in one direction. `step` is signed, in units of the prior's reach."""

    index: int
    step: float
    points: list[np.ndarray]
    values: list[float]
    state: str = "going"  # or at the end "open", "bounded" or "lost"
    unsolved: np.ndarray | None = None  # the next point, if it has no likelihood
    shortened: int = field(default=0, repr=False)

    @property
    def side(self) -> tuple[int, bool]:
        return self.index, self.step > 0


def trace(
    climber: Climber, optima: Searches, indices: Sequence[int], threshold: float, show: Callable[[list[Trace]], None]
) -> list[Trace]:
    """Paths from each of the `optima` for each of these coordinates, until they have fallen well past `threshold`."""
    priors, top = climber.target.priors, optima.values.max()
    paths = [
        Trace(index, sign * _FIRST_STEP, [point], [value])
        for index in indices
        for point, value in zip(optima.points, optima.values.tolist(), strict=True)
        for sign in (-1, 1)
    ]

    def root(value: float) -> float:
        return float(np.sqrt(2 * max(top - value, 0)))

    while not climber.stopped_by:
        for path in paths:
            if path.points[-1][path.index] == priors.bounds[int(path.step > 0), path.index]:
                path.state = "open" if path.values[-1] >= top - threshold else "bounded"
            elif root(path.values[-1]) > root(top - threshold) + _BEYOND:
                path.state = "bounded"
            elif len(path.values) > _MOST_POINTS:
                path.state = "lost"
        # Where one path has found the way open, the others need not follow.
        open_from = {path.side: path.points[0][path.index] for path in paths if path.state == "open"}
        for path in paths:
            if path.side in open_from and (path.points[-1][path.index] - open_from[path.side]) * path.step >= 0:
                path.state = "open"
        show(paths)
        if not (going := [path for path in paths if path.state == "going"][:_MOST_AT_ONCE]):
            break
        last = np.array([path.points[-1] for path in going])
        free = np.array([path.index for path in going])[:, None] != np.arange(last.shape[1])
        moves = ~free * priors.reach(last) * np.array([[path.step] for path in going])
        searches = Searches.starting(_predicted(climber, going, last, moves), free, damping=0.1)
        climber.finish(searches, _ENOUGH, _MOST_ITERATIONS)
        if climber.stopped_by:
            break
        for path, point, value in zip(going, searches.points, searches.values.tolist(), strict=True):
            rise = root(value) - root(path.values[-1])
            # A cliff stays one however short the step.
            if rise > _LARGEST_RISE and abs(path.step) > _SHORTEST_STEP and path.shortened < 8:
                path.step, path.shortened = path.step * max(_RISE / rise, 0.05), path.shortened + 1
            elif np.isneginf(value):
                path.state, path.unsolved = "lost", point
            else:
                path.points.append(point)
                path.values.append(value)
                growth = np.clip(_RISE / max(abs(rise), 1e-9), 0.5, 4)
                path.step = float(np.clip(path.step * growth, -_LONGEST_STEP, _LONGEST_STEP))
                path.shortened = max(path.shortened - 1, 0)
    return paths


def _predicted(climber: Climber, paths: list[Trace], last: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Where each path's next fit starts: on along its last step, unless it is better to move its parameter alone."""
    priors, rows, held = climber.target.priors, np.arange(len(paths)), [path.index for path in paths]
    alone, before = np.clip(last + moves, *priors.bounds), np.array([path.points[-2:][0] for path in paths])
    with np.errstate(all="ignore"):
        ratios = np.nan_to_num((alone - last)[rows, held] / (last - before)[rows, held], posinf=0, neginf=0)
    along = np.clip(last + ratios[:, None] * (last - before), *priors.bounds)
    along[rows, held] = alone[rows, held]
    values = log_posterior(climber.target, np.concatenate([alone, along])).reshape(2, -1)
    return np.where((values[1] > values[0])[:, None], along, alone)


def envelope(paths: Sequence[Trace]) -> tuple[np.ndarray, np.ndarray]:
    """The increasing coordinates that one parameter's paths visited, and the highest value of any path there."""
    curves = [np.array([[x[p.index] for x in p.points], p.values])[:, :: 1 if p.step > 0 else -1] for p in paths]
    places = np.unique(np.hstack(curves)[0])
    values = np.max([np.interp(places, xs, ys, -np.inf, -np.inf) for xs, ys in curves], axis=0)
    return places, values


def interval(places: np.ndarray, falls: np.ndarray, threshold: float) -> list[float | None]:
    """The outermost places at which a profile crosses the threshold. None for a side on which it ends within it."""
    roots, inside = np.sqrt(np.maximum(falls, 0)), np.flatnonzero(falls <= threshold)
    if not len(inside):
        return [None, None]
    pairs = [inside[0], inside[0] - 1], [inside[-1], inside[-1] + 1]
    return [float(np.interp(threshold**0.5, roots[p], places[p])) if 0 <= p[1] < len(places) else None for p in pairs]
