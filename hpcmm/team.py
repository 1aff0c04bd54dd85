"""The ranks that are making the same calls as this thread, and so can divide the costly ones.

All of a team hold the same state, and take the same decisions. No result depends on who worked it out. Code that only
some of them may reach, such as a cache's first use, must be `working_as(ALONE)`.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

import numpy as np

from hpcmm.pool import split, thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")

_current = threading.local()


class Team(Protocol):
    @property
    def size(self) -> int: ...

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], *, helped: bool = True) -> list[Result]:
        """All the results, on every member. If `helped`, members that the items leave over make a team for each."""


class Alone:
    size = 1

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], *, helped: bool = True) -> list[Result]:
        return list(thread_map(function, items))


ALONE = Alone()


def current_team() -> Team:
    return getattr(_current, "team", ALONE)


@contextmanager
def working_as(team: Team) -> Iterator[None]:
    """Every member enters the block, and makes the same calls in it."""
    before, _current.team = current_team(), team if team.size > 1 else ALONE
    try:
        yield
    finally:
        _current.team = before


def by_rows(work: Callable[[slice], tuple], count: int) -> tuple:
    """The joined arrays that `work` gives for slices of so many rows, one for each member."""
    if min((team := current_team()).size, count) <= 1:
        return work(slice(0, count))
    results = team.map(work, [slice(*part) for part in split(count, team.size)])
    return tuple(map(np.concatenate, zip(*results, strict=True)))
