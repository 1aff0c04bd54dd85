"""When a run on one machine shares its chains among processes, in the place of threads. The draws are the same."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psutil

from hpcmm.cluster import Exchange
from hpcmm.cluster.siblings import Siblings
from hpcmm.machine import memory_limit
from hpcmm.pool import allotted_threads
from hpcmm.posterior.problem import Problem
from hpcmm.posterior.protocol import Posterior
from hpcmm.run.memory import Footprint

_SHORT_RUN_SECONDS = 2.0  # A process takes about half as long to start.
_MEMORY_SHARE = 0.5


def can_be_shared(posterior: Posterior) -> bool:
    """A user's own code may hang on what they have set in their process, and would then differ in another."""
    kinds = [type(data.measurement) for data in posterior.datasets.values()] if isinstance(posterior, Problem) else []
    return bool(kinds) and all(kind.__module__.startswith("hpcmm.") for kind in kinds)


def room_for_processes(growth: float) -> int:
    """How many like this one fit, if each grows by so many bytes."""
    return max(1, int(_MEMORY_SHARE * memory_limit() / (psutil.Process().memory_info().rss + growth)))


class Recruiter:
    """Starts siblings once the run has proved not to be short. They call `work`, with `threads` and the `arguments`."""

    def __init__(self, footprint: Footprint, work: Callable[..., None], *arguments: Any) -> None:
        cores, room = allotted_threads(), room_for_processes(footprint.peak(0, 1))
        # Equal shares of the chains, since all wait for the slowest.
        self._chains, most = footprint.chains, min(cores, footprint.ranks, room)
        counts = [n for n in range(1, most + 1) if self._chains % n == 0 or n % self._chains == 0]
        self._count = max(counts, key=lambda n: n * (cores // n) ** 0.8)
        self.threads, self._job = cores // self._count, (cores // self._count, *arguments)
        self._work, self._due = work, time.monotonic() + _SHORT_RUN_SECONDS
        self._siblings: Siblings | None = None

    def exchange(self) -> Exchange | None:
        """With the siblings, once they are ready."""
        if self._count > 1 and time.monotonic() > self._due:
            self._due = math.inf
            with suppress(OSError):  # Where no more processes may start, threads do.
                self._siblings = Siblings(self._count - 1, self._chains, self._work, *self._job)
        return self._siblings.ready() if self._siblings else None

    def ask_to_stop(self, reason: str) -> None:
        if self._siblings:
            self._siblings.ask_to_stop(reason)

    def close(self) -> None:
        if self._siblings:
            self._siblings.close()
