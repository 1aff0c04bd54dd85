"""What keeps chains from converging: separate modes, a ridge, or a region that they seldom enter and leave."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hpcmm.diagnostics.convergence import normal_scores

_GAP, _LEAST_SHARE = 0.3, 0.02  # of the range without draws, and of the draws on each side
_TIED = 0.8  # a correlation of ranks
_MOST_PARTNERS = 4


@dataclass(frozen=True)
class Obstacle:
    """In the slowest of the `parameters`. The others share its ridge, or differ between its modes too."""

    kind: Literal["modes", "ridge", "slow"]
    parameters: list[str]


def obstacle(points: np.ndarray, names: Sequence[str], slowest: int) -> Obstacle:
    """From (n, d) draws in the sampler's coordinates."""
    ordered = np.sort(own := points[:, slowest])
    ordered = ordered[(edge := int(_LEAST_SHARE * len(own))) : len(own) - edge]
    gaps = np.diff(ordered)
    # A chain that has hardly moved leaves gaps too.
    is_split = len(np.unique(own)) > 20 and gaps.max() > _GAP * np.ptp(ordered)
    scores = np.column_stack([normal_scores(column) for column in points.T])
    guide = (own > ordered[gaps.argmax()]) * 1.0 if is_split else scores[:, slowest]
    with np.errstate(all="ignore"):
        ties = np.nan_to_num(np.abs((guide - guide.mean()) @ scores) / len(own) / guide.std() / scores.std(axis=0))
    limit, ties[slowest] = _TIED * (ties[slowest] if is_split else 1), 0
    partners = [names[index] for index in np.argsort(-ties)[:_MOST_PARTNERS] if ties[index] > limit]
    return Obstacle("modes" if is_split else "ridge" if partners else "slow", [names[slowest], *partners])
