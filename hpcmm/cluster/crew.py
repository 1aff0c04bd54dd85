"""A `Team` of ranks, which shares independent pieces of work among them and their threads."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hpcmm.cluster.exchange import Exchange
from hpcmm.pool import Interruption, allotted_threads, interruptible, split, thread_map
from hpcmm.team import Item, Result, working_as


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

    def map(self, function: Callable[[Item], Result], items: Sequence[Item], *, helped: bool = True) -> list[Result]:
        index, mates = self.exchange.rank, Exchange()
        if helped and 0 < 2 * len(items) <= self.size:
            index, mates = self.exchange.team_among(len(items))
        done = self._attempt(lambda: list(thread_map(function, items[index :: self.size])), mates)
        # One answers for each team.
        found: list[list[list[Result]]] = self.exchange.gather([[]] if done and mates.rank else done)
        if not all(found):
            raise Interruption
        shares = [share for (share,) in found if share]
        return [shares[place % len(shares)][place // len(shares)] for place in range(len(items))]

    def in_teams(self, work: Callable[[], Result], mates: Exchange) -> Result:
        """The work of this rank and its `mates`, if no rank's was broken off."""
        if not all(self.exchange.gather(bool(done := self._attempt(work, mates)))):
            raise Interruption
        return done[0]

    def _attempt(self, work: Callable[[], Result], mates: Exchange) -> list[Result]:
        # Mates may break off only together, which is in a `map` of theirs.
        wish = self.wish if mates.size == 1 else None
        with suppress(Interruption), working_as(Crew(mates, self.wish)), interruptible(wish):
            return [work()]
        return []
