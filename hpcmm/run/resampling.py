"""A long bootstrap on one machine goes to processes, with the same result. Its threads mostly wait for Python."""

import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress

from hpcmm.cluster import Exchange, StopRequest
from hpcmm.cluster.crew import Crew
from hpcmm.cluster.siblings import Siblings
from hpcmm.pool import LocalPool, allotted_threads, limit_threads
from hpcmm.run.recruiting import room_for_processes
from hpcmm.selection import bootstrap
from hpcmm.selection.fitter import Fitter, Outcome

_WORTH_PROCESSES_SECONDS, _BATCH_SECONDS = 5.0, 1.0


def local_bootstrap(fitter: Fitter, numbers: range) -> Generator[Outcome, None, None]:
    """As `bootstrap`. It goes on with threads until the processes are ready."""
    cores, siblings, size, first = allotted_threads(), None, 1, numbers.start
    count = min(cores, room_for_processes(0))
    with ExitStack() as stack:
        while batch := numbers[: size * cores]:
            began, numbers = time.monotonic(), numbers[len(batch) :]
            if siblings and (exchange := siblings.ready()):
                found = _refitted(exchange, cores // exchange.size, fitter, exchange.broadcast(batch))
            else:
                found = list(bootstrap(fitter, LocalPool(), batch))
            seconds = time.monotonic() - began
            # The first batch may have had to compile.
            if count > 1 and batch.start > first and seconds * len(numbers) / len(batch) > _WORTH_PROCESSES_SECONDS:
                with suppress(OSError):  # Where no more processes may start, threads do.
                    siblings = stack.enter_context(closing(Siblings(count - 1, count, _serve, cores // count, fitter)))
                count = 1
            size = max(1, min(4 * size, int(size * _BATCH_SECONDS / seconds)))
            yield from found


def _refitted(exchange: Exchange, threads: int, fitter: Fitter, numbers: range) -> list[Outcome]:
    with limit_threads(threads):
        return Crew(exchange).map(fitter.resample, numbers, helped=False)


def _serve(exchange: Exchange, request: StopRequest, threads: int, fitter: Fitter) -> None:
    while True:
        _refitted(exchange, threads, fitter, exchange.broadcast(range(0)))
