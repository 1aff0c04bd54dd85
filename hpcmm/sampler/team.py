"""Those who share one chain's replicas.

All of a team hold the whole chain, and take the same decisions. Only the costly work is divided: solves, trajectories
and surrogate transitions. No replica's result depends on who worked it out.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from hpcmm.pool import Pool, split, thread_map
from hpcmm.sampler.target import Target

Item = TypeVar("Item")
Result = TypeVar("Result")

_CELLS_A_MESSAGE = 16  # Fewer are solved sooner than their results are sent.


class Team(Protocol):
    @property
    def size(self) -> int: ...

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """All the results, on every member. Each makes the same call."""


class Alone:
    size = 1

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list(thread_map(function, items))


class Workers(NamedTuple):
    """A pool, and what can be sent to it to make the surrogate there."""

    pool: Pool
    make_surrogate: Callable[[None], Target]


ALONE = Alone()


def by_rows(team: Team, work: Callable[[slice], tuple], count: int, members: int) -> tuple:
    """The joined arrays that `work` gives for slices of so many rows, from at most so many members."""
    results = team.map(work, [slice(*part) for part in split(count, min(team.size, members))])
    return tuple(map(np.concatenate, zip(*results, strict=True)))


def solve(team: Team, target: Target, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if min(team.size, len(points), most := len(points) * target.cells // _CELLS_A_MESSAGE) <= 1:
        return target.solve(points)
    return by_rows(team, lambda rows: target.solve(points[rows]), len(points), most)
