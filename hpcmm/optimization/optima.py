"""From where the searches ended to the distinct optima."""

from typing import NamedTuple

import numpy as np

from hpcmm.optimization.search import SAME_VALUE, GlobalSearch
from hpcmm.posterior.derivatives import linearise

_MOST = 10
_ISOLATED = 16.0  # the least curvature, in units of the priors' reach, at an optimum that is no ridge
_APART = 25.0  # squared standard errors


class Summit(NamedTuple):
    """`ends` are those of a search that lie there, the best first. They differ along a ridge in `loose`."""

    ends: np.ndarray
    loose: np.ndarray


def summits(search: GlobalSearch) -> list[Summit]:
    """The best first. Equal values count as one optimum if it is a ridge, and otherwise as far as they are close."""
    (points, values, *_), target, found = search.ends, search.climber.target, list[Summit]()
    left, at_best = np.argsort(-values, kind="stable")[: np.isfinite(values).sum()], search.at_best
    while len(left) and len(found) < _MOST:
        point = points[left[:1]]
        level = left[at_best[left] if at_best[left[0]] else values[left] >= values[left[0]] - SAME_VALUE]
        reach, offsets = target.priors.reach(point)[0], points[level] - point
        if len(level) > 1:
            matrix = np.nan_to_num(linearise(target, point).fisher[0] + np.diag(target.priors.slopes(point)[1][0]))
            inside = (point != target.priors.bounds).all(axis=0)
            scaled = (matrix * np.outer(reach, reach))[np.ix_(inside, inside)]
            if np.linalg.eigvalsh(scaled).min(initial=np.inf) > _ISOLATED:
                level, offsets = level[((offsets @ matrix) * offsets).sum(axis=1) < _APART], 0 * offsets
        found.append(Summit(level, np.abs(offsets).max(axis=0) > 0.2 * reach))
        left = left[~np.isin(left, level)]
    return found
