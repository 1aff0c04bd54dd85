"""Shares independent pieces of work among ranks and their threads."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TypeVar

from hpcmm.cluster.exchange import Exchange
from hpcmm.pool import Interruption, allotted_threads, interruptible, split, thread_map

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Crew:
    """Every rank makes the same calls. Once one's `wish` gives a reason to stop, all raise `Interruption`."""

    exchange: Exchange = field(default_factory=Exchange)
    wish: Callable[[], str | None] = lambda: None

    def parts(self, count: int, groups: int = 1) -> list[slice]:
        """Of so many items: one for each thread that is left to each of some groups."""
        threads = sum(self.exchange.gather(allotted_threads()))
        return [slice(*part) for part in split(count, threads // groups)]

    @property
    def size(self) -> int:
        return self.exchange.size

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        rank, size = self.exchange.rank, self.exchange.size
        found = self.exchange.gather(self._attempt(lambda: list(thread_map(function, items[rank::size]))))
        if not all(found):
            raise Interruption
        return [found[index % size][0][index // size] for index in range(len(items))]

    def alone(self, work: Callable[[], Result]) -> Result:
        """This rank's own work, if no rank's was broken off."""
        if not all(self.exchange.gather(bool(done := self._attempt(work)))):
            raise Interruption
        return done[0]

    def _attempt(self, work: Callable[[], Result]) -> list[Result]:
        with suppress(Interruption), interruptible(self.wish):
            return [work()]
        return []
