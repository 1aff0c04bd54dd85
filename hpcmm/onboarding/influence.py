"""Which sampled parameters the data cannot inform, from the network's wiring and from small nudges."""

from collections.abc import Iterator

import numpy as np

from hpcmm.posterior.problem import Problem

_RTOL = 1e-8
_NUDGE = 0.01  # of the prior's probability, either way
_MOST_POINTS, _MOST_SOLVES = 4, 10_000
_LEAST_CHANGE = 1e-7  # relative to a feature's size; less may be the solver's error
_PARALLEL = 1e-3  # the angle below which two parameters have the same effect


def uninformed(problem: Problem, rng: np.random.Generator) -> dict[str, str]:
    """Each such parameter, with the reason."""
    solved = problem.target().solved
    scoring = {int(c) for data in problem.datasets.values() for cs in data.parameters.values() for c in cs}
    scoring |= problem.scaled.parameters | {problem.columns[problem.names[i]] for i in problem.priors.parents}
    own = [i for i, name in enumerate(problem.names) if problem.columns[name] not in scoring]
    reasons = {problem.names[i]: "nothing that is measured depends on it" for i in own if not solved[i]}
    tried = [i for i in own if solved[i]]
    if not (effects := list(_effects(problem, tried, rng)) if tried else []):
        return reasons
    where = f"at {len(effects)} draw{'s' * (len(effects) > 1)} from the prior"
    sizes = np.array([np.abs(effect).max(axis=1) for effect in effects])
    clear = sizes > _LEAST_CHANGE / _PARALLEL
    # Two parameters are tied if they pull the same way wherever either has a clear effect.
    tied, seen = np.ones((len(tried),) * 2, bool), np.zeros((len(tried),) * 2, bool)
    for effect, is_clear in zip(effects, clear, strict=True):
        unit = effect / (np.linalg.norm(effect, axis=1, keepdims=True) + 1e-300)
        tied &= (np.abs(unit @ unit.T) > np.cos(_PARALLEL)) | ~np.logical_or.outer(is_clear, is_clear)
        seen |= np.outer(is_clear, is_clear)
    for row, index in enumerate(tried):
        partners = [problem.names[tried[other]] for other in np.flatnonzero(tied[row] & seen[row]) if other != row]
        if sizes[:, row].max() < _LEAST_CHANGE:
            reasons[problem.names[index]] = f"it changed no reading {where}"
        elif partners:
            reasons[problem.names[index]] = f"it had the same effect as {', '.join(partners)} {where}"
    return reasons


def _effects(problem: Problem, tried: list[int], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """(parameter, reading) central differences, at each draw where all are defined."""
    exact, count = problem.with_precision(rtol=min(_RTOL, problem.rtol)), len(tried)
    nudges = _NUDGE * np.eye(len(problem.names))[tried]
    for _ in range(np.clip(_MOST_SOLVES // (2 * count * problem.cells), 1, _MOST_POINTS)):
        centre = rng.uniform(0.25, 0.75, len(problem.names))
        points = problem.priors.draw(np.vstack([centre + nudges, centre - nudges]))
        readings, status = exact.solve(problem.values(problem.priors.to_natural(points)))
        changes = []
        for data in exact.datasets.values():
            x = data.x(readings)
            x = x.reshape(len(x), -1, x.shape[-1])
            x = np.where(np.isinf(x), 0, x)
            scaled = x / (np.abs(x).max(axis=(0, 1)) + 1e-300)
            changes.append((scaled[:count] - scaled[count:]).reshape(count, -1))
        if not status.any() and np.isfinite(effect := np.hstack(changes)).all():
            yield effect
