"""Shares local searches among ranks, workers and threads. Where one runs does not change its course."""

import time
from collections.abc import Callable

import numpy as np

from hpcmm.cluster import Exchange
from hpcmm.optimization.local import Searches, advance
from hpcmm.pool import Pool, allotted_threads, split
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.sampler.plan import COSTLY_CELLS
from hpcmm.sampler.state import join

# It may be pickled. Without a pool, the target solves where it is.
TargetMaker = Callable[[Pool | None], SmoothTarget]

_ROUND = 4  # iterations between two looks at the searches


class Climber:
    """Every rank makes the same calls. `wish` gives a rank's reason to stop, and `stopped_by` is then anyone's."""

    def __init__(self, make: TargetMaker, pool: Pool, exchange: Exchange, wish: Callable[[], str | None]) -> None:
        self._make, self._pool, self._exchange, self._wish = make, pool, exchange, wish
        self.target, self._seconds_each = make(pool), 0.0
        self.stopped_by: str | None = None

    @property
    def costly(self) -> bool:
        return self.target.cells >= COSTLY_CELLS

    def advance(self, searches: Searches, enough: np.ndarray | float) -> None:
        """One round, in place, of the searches whose pace is above `enough`."""
        exchange, enough = self._exchange, np.broadcast_to(enough, searches.paces.shape)
        active = np.flatnonzero(searches.paces > enough)
        rows, found = active[exchange.rank :: exchange.size], []
        if len(rows) and self.costly:  # Its solves spread themselves.
            found = [advance(self.target, searches.only(rows), 1, enough[rows])]
        elif len(rows):
            blocks = split(len(rows), max(allotted_threads(), self._pool.blocks(len(rows) * self._seconds_each)))
            calls = [(searches.only(rows[a:b]), enough[rows[a:b]]) for a, b in blocks]
            found, seconds = map(list, zip(*self._pool.map(_advance, self._make, calls), strict=True))
            self._seconds_each = sum(seconds) / len(rows)
        for theirs, parts, wish in exchange.gather((rows, found, self._wish())):
            self.stopped_by = self.stopped_by or wish
            if parts:
                searches.put(theirs, join(parts))

    def finish(self, searches: Searches, enough: float, most: int) -> None:
        """Go on until each search has ended or has had so many iterations."""
        while (searches.paces > enough).any() and not self.stopped_by:
            self.advance(searches, enough)
            searches.paces[searches.iterations >= most] = 0


def _advance(make: TargetMaker, searches: Searches, enough: np.ndarray) -> tuple[Searches, float]:
    began = time.thread_time()
    return advance(make(None), searches, _ROUND, enough), time.thread_time() - began
