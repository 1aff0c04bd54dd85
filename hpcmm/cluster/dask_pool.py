"""A `Pool` of Dask workers. A block that is lost with its worker runs again elsewhere."""

import hashlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from typing import Any

from distributed import Client

from hpcmm.cluster.dispatch import HERE, Costs, Runner, plan, runners_of_rank, shares
from hpcmm.cluster.remote import KEPT_OBJECTS, answer, pack, run_calls, unpack
from hpcmm.errors import warn
from hpcmm.pool import LocalPool, allotted_threads

_FIRST_COSTS = Costs(round_trip=12e-3, each=3e-3)  # The round trip is then measured on every message.
_CENSUS_SECONDS = 2.0


@dataclass
class _Parcel:
    """A shared object, its pickle, and the workers that have been sent it."""

    shared: Any
    content: bytes
    key: str
    sent_to: set[str] = field(default_factory=set)


class DaskPool:
    """One rank's use of the workers behind `client`. Safe to call from several threads.

    Args:
        cores: if the workers run on the caller's own cores, how many those are. The caller then only waits.
    """

    def __init__(self, client: Client, *, rank: int = 0, ranks: int = 1, cores: float | None = None) -> None:
        self.client = client
        self.remote_calls = 0
        self._rank, self._ranks, self._cores, self._costs = rank, ranks, cores, replace(_FIRST_COSTS)
        self._parcels: dict[int, _Parcel] = {}
        self._packing = threading.Lock()
        self._lost: set[str] = set()
        self._threads_here = ThreadPoolExecutor(allotted_threads(), thread_name_prefix="hpcmm-here")
        self._members: dict[str, int] = client.nthreads()
        self._closed = threading.Event()
        threading.Thread(target=self._keep_census, daemon=True).start()

    def blocks(self, seconds: float) -> int:
        count, _ = plan(seconds, Runner(HERE, allotted_threads()), self._workers(), self._costs, self._cores)
        if count == 1:
            # Forget a slow spell by and by, or the pool would never be tried again.
            self._costs.round_trip += min(1, seconds / 60) * (_FIRST_COSTS.round_trip - self._costs.round_trip)
        return count

    def map(self, function: Callable[..., Any], shared: Any, calls: Sequence[tuple]) -> Iterator[Any]:
        if len(calls) <= 1 or not self._workers():
            return LocalPool().map(function, shared, calls)
        return self._spread(function, self._parcel(shared), calls, Runner(HERE, allotted_threads()))

    def close(self) -> None:
        self._closed.set()
        self._threads_here.shutdown(cancel_futures=True)

    def _spread(self, function: Callable, parcel: _Parcel, calls: Sequence[tuple], here: Runner) -> Iterator:
        waiting = deque(range(len(calls)))
        running: dict[Future, tuple[Runner, list[int], float | None]] = {}
        done: dict[int, Any] = {}
        try:
            for index in range(len(calls)):
                while index not in done:
                    busy = {runner.address for runner, *_ in running.values()}
                    for runner, portion in self._portions(here, len(calls)) if waiting else ():
                        if waiting and runner.address not in busy:
                            taken = [waiting.popleft() for _ in range(min(portion, len(waiting)))]
                            # A message that carries the shared object says nothing of the usual round trip.
                            started = time.perf_counter() if runner.address in parcel.sent_to else None
                            future = self._launch(runner, function, parcel, [calls[i] for i in taken])
                            running[future] = runner, taken, started
                    wait(running, _CENSUS_SECONDS, FIRST_COMPLETED)
                    for future, (runner, taken, started) in list(running.items()):
                        if not future.done() and (runner.address == HERE or runner.address in self._members):
                            continue
                        del running[future]
                        if (results := self._collect(future, runner, parcel, started)) is None:
                            waiting.extendleft(reversed(taken))
                        else:
                            done.update(zip(taken, results, strict=True))
                yield done.pop(index)
        finally:
            for future in running:
                future.cancel()

    def _portions(self, here: Runner, calls: int) -> list[tuple[Runner, int]]:
        """The runners in order of use, each with the calls that it takes at a time."""
        runners = self._workers()
        if self._cores is None or not runners:
            runners = [here, *runners]
        weights = shares(runners)
        scale = math.ceil(calls / sum(weights))
        return [(runner, min(runner.threads, scale * weight)) for runner, weight in zip(runners, weights, strict=True)]

    def _launch(self, runner: Runner, function: Callable, parcel: _Parcel, calls: list[tuple]) -> Future:
        if runner.address == HERE:
            return self._threads_here.submit(run_calls, function, parcel.shared, calls, runner.threads)
        shared = None if runner.address in parcel.sent_to else parcel.content
        parcel.sent_to.add(runner.address)
        executor = self.client.get_executor(workers=[runner.address], pure=False)
        return executor.submit(answer, parcel.key, shared, pack((function, calls)), runner.threads)

    def _collect(self, future: Future, runner: Runner, parcel: _Parcel, started: float | None) -> list | None:
        """A runner's results; or None if its worker is gone, or has forgotten the shared object."""
        if runner.address == HERE:
            return future.result().results
        if future.cancel() or future.exception():
            if runner.address not in self._lost:
                cause = "it left the cluster" if future.cancelled() else repr(future.exception())
                warn(f"Lost the pool worker {runner.address} ({cause}). Others take its work.")
            self._lost.add(runner.address)
            return None
        if (reply := unpack(future.result())).error:
            raise reply.error
        if reply.results is None:
            parcel.sent_to.discard(runner.address)
        elif started:
            overhead = max(0, time.perf_counter() - started - reply.seconds * runner.sharers)
            self._costs.round_trip += 0.05 * (overhead - self._costs.round_trip)
        self.remote_calls += len(reply.results or ())
        return reply.results

    def _parcel(self, shared: Any) -> _Parcel:
        with self._packing:
            if (parcel := self._parcels.pop(id(shared), None)) is None:
                content = pack(shared)
                parcel = _Parcel(shared, content, hashlib.sha256(content).hexdigest())
            self._parcels[id(shared)] = parcel
            if len(self._parcels) > KEPT_OBJECTS:
                del self._parcels[next(iter(self._parcels))]
            return parcel

    def _workers(self) -> list[Runner]:
        alive = {address: threads for address, threads in self._members.items() if address not in self._lost}
        return runners_of_rank(alive, self._rank, self._ranks)

    def _keep_census(self) -> None:
        while not self._closed.wait(_CENSUS_SECONDS):
            try:
                self._members = self.client.nthreads()
            except Exception:  # However the scheduler has gone, the work goes on here.
                self._members = {}
