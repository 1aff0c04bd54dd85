"""The tubes of a study, and which of them follow from which."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hpcmm.errors import InputError


class Tube(NamedTuple):
    """One snapshot. `source` names its files in errors; `files` is kept in the store, so it has no folders."""

    time: float
    condition: Mapping[str, float | str]
    replicate: str
    source: str
    files: str = ""

    @property
    def name(self) -> str:
        settings = (f"{key} = {v if isinstance(v, str) else format(v, 'g')}" for key, v in self.condition.items())
        return ", ".join([f"time {self.time:g}", *settings, *[f"replicate {self.replicate}"] * bool(self.replicate)])

    @property
    def label(self) -> str:
        return f"T{self.name[1:]}" + f" ({self.files})" * bool(self.files)


class Series(NamedTuple):
    """The later `tubes` that one solve predicts: from the tube `first`, under one condition, in one replicate."""

    first: int
    condition: int
    replicate: int
    tubes: list[int]


class Design:
    """`tubes` are in the order of time. So many `firsts` of them start the cells, and the others are `later`."""

    def __init__(self, tubes: list[Tube]) -> None:
        self.tubes, self.times = tubes, np.array([tube.time for tube in tubes])
        self.firsts = int((self.times == self.times[0]).sum())
        self.later = tubes[self.firsts :]
        conditions = [tube.condition for tube in self.later]
        self.conditions = [one for index, one in enumerate(conditions) if one not in conditions[:index]]
        self.replicates = list(dict.fromkeys(tube.replicate for tube in self.later))
        members: dict[tuple[int, int, int], list[int]] = {}
        for index, tube in enumerate(self.later, self.firsts):
            key = self._first_of(tube), self.conditions.index(tube.condition), self.replicates.index(tube.replicate)
            members.setdefault(key, []).append(index)
        self.series = [Series(*key, some) for key, some in members.items()]
        for index in sorted(set(range(self.firsts)) - {series.first for series in self.series}):
            raise InputError(
                f"{tubes[index].source} ({tubes[index].name}) starts no later snapshot. Give it the `set` and the "
                "`replicate` of one, or leave both out to pool it."
            )

    def followers(self, first: int) -> list[int]:
        """The places among the `later` tubes of those that start from this one."""
        return sorted(tube - self.firsts for series in self.series if series.first == first for tube in series.tubes)

    def _first_of(self, tube: Tube) -> int:
        firsts = list(enumerate(self.tubes[: self.firsts]))
        for key in ("replicate", "condition"):
            same = [pair for pair in firsts if getattr(pair[1], key) == getattr(tube, key)]
            firsts = same or [pair for pair in firsts if not getattr(pair[1], key)] or firsts * (key == "condition")
        if len(firsts) != 1:
            raise InputError(
                f"{tube.source} ({tube.name}): it is not clear which first snapshot its cells start from. "
                "Give one of those the same `replicate` and `set`, or none."
            )
        return firsts[0][0]
