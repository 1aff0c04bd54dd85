"""Shares local searches among ranks, workers and threads. Where one runs does not change its course."""

import time
from collections.abc import Callable

import numpy as np

from hpcmm.cluster import Exchange
from hpcmm.cluster.crew import Crew
from hpcmm.optimization.local import Searches, advance
from hpcmm.pool import Pool, allotted_threads, split
from hpcmm.posterior.protocol import SmoothTarget
from hpcmm.sampler.plan import COSTLY_CELLS
from hpcmm.sampler.state import join

# It may be pickled. Without a pool, the target solves where it is.
TargetMaker = Callable[[Pool | None], SmoothTarget]

_ROUND = 3  # iterations between two looks at the searches
_WORTH_A_THREAD = 4e-3  # seconds for one search in a round. Below it, threads would mostly wait for Python.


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
        crew, enough = Crew(self._exchange, self._wish), np.broadcast_to(enough, searches.paces.shape)
        active = np.flatnonzero(searches.paces > enough)

        def advanced(rows: np.ndarray) -> Searches:
            began, blocks = time.perf_counter(), self._blocks(len(rows))
            calls = [(searches.only(rows[a:b]), enough[rows[a:b]]) for a, b in split(len(rows), blocks)]
            # In one block, the solves spread themselves.
            found = list(self._pool.map(_advance, self._make if blocks > 1 else lambda _: self.target, calls))
            self._seconds_each = (time.perf_counter() - began) * len(calls) / len(rows)
            return join(found)

        shares = [active[first :: crew.size] for first in range(min(crew.size, len(active)))]
        for rows, found in zip(shares, crew.map(advanced, shares), strict=True):
            searches.put(rows, found)
        self.stopped_by = self.stopped_by or next(filter(None, self._exchange.gather(self._wish())), None)

    def _blocks(self, count: int) -> int:
        threads = allotted_threads() if self._seconds_each > _WORTH_A_THREAD else 1
        return 1 if self.costly else min(count, max(threads, self._pool.blocks(count * self._seconds_each)))

    def finish(self, searches: Searches, enough: float, most: int) -> None:
        """Go on until each search has ended or has had so many iterations."""
        while (searches.paces > enough).any() and not self.stopped_by:
            self.advance(searches, enough)
            searches.paces[searches.iterations >= most] = 0


def _advance(make: TargetMaker, searches: Searches, enough: np.ndarray) -> Searches:
    target = make(None)
    return advance(target, searches, 1 if target.cells >= COSTLY_CELLS else _ROUND, enough)
