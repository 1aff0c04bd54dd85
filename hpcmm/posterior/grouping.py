"""Scales, offsets and noise levels that touch different rows are differenced in one go (Curtis, Powell and Reid 1974).

What touches what is found by trial, so it is for derivatives that only steer.
"""

from typing import NamedTuple, Self

import numpy as np

from hpcmm.posterior.protocol import SmoothTarget

_TRIALS = 2


class Grouping(NamedTuple):
    """Coordinates that move together. One that is solved for is alone in its group."""

    members: np.ndarray  # (group, d)
    # (group, part or term) the member that touches each. It may have one column for all.
    part_owners: np.ndarray
    term_owners: np.ndarray

    @classmethod
    def singles(cls, size: int) -> Self:
        return cls(np.eye(size, dtype=bool), np.arange(size)[:, None], np.arange(size)[:, None])

    @classmethod
    def of(cls, target: SmoothTarget) -> Self:
        size, rng = len(target.solved), np.random.default_rng(0)
        if target.solved.sum() >= size - 1:
            return cls.singles(size)
        touched: np.ndarray = np.zeros(1, bool)
        for _ in range(_TRIALS):
            here, there = target.priors.draw(rng.uniform(0.3, 0.7, (2, size)))
            points = here + np.eye(size + 1)[:, 1:] * (there - here)
            found = target.information(points, np.tile(rng.uniform(0.1, 0.9, target.width), (size + 1, 1)))
            both = np.hstack([found.parts, found.terms])
            touched = touched | (both[1:] != both[0]) | target.solved[:, None]
        groups: list[list[int]] = []
        for index in range(size):
            fitting = (
                g for g in groups if not target.solved[[index, *g]].any() and not touched[g][:, touched[index]].any()
            )
            if (group := next(fitting, None)) is None:
                groups.append(group := [])
            group.append(index)
        members = np.array([np.isin(np.arange(size), group) for group in groups])
        owners = np.array([np.take(group, touched[group].argmax(axis=0)) for group in groups])
        return cls(members, *(some.copy() for some in np.split(owners, [found.parts.shape[1]], axis=1)))
