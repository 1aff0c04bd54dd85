"""A `Pool` of Dask workers. A block that is lost with its worker runs again elsewhere."""

import asyncio
import hashlib
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from typing import Any

from distributed import Client

from hpcmm.cluster.dispatch import HERE, Costs, Runner, plan, runners_of_rank, shares
from hpcmm.cluster.remote import KEPT_OBJECTS, Reply, answer, pack, run_calls, unpack
from hpcmm.errors import warn
from hpcmm.pool import LocalPool, allotted_threads

# First guesses. The round trip is then measured on every message.
DIRECT_COSTS = Costs(round_trip=2e-3, each=5e-4)
TASK_COSTS = Costs(round_trip=12e-3, each=3e-3)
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
        direct: call the workers themselves, which must be hpcmm's own, and spare the one scheduler.
            Otherwise work goes as tasks, where a cluster's owner expects to see it.
        cores: if the workers run on the caller's own cores, how many those are. The caller then only waits.
    """

    def __init__(
        self, client: Client, *, direct: bool, rank: int = 0, ranks: int = 1, cores: float | None = None
    ) -> None:
        self.client = client
        self.remote_calls = 0
        self._direct, self._rank, self._ranks, self._cores = direct, rank, ranks, cores
        self._guess = DIRECT_COSTS if direct else TASK_COSTS
        self._costs = Costs(self._guess.round_trip, self._guess.each)
        self._parcels: dict[int, _Parcel] = {}
        self._packing = threading.Lock()
        self._lost: set[str] = set()
        self._threads_here = ThreadPoolExecutor(allotted_threads(), thread_name_prefix="hpcmm-here")
        self._members: dict[str, int] = client.nthreads()
        self._census = self._start(self._keep_census())

    def blocks(self, seconds: float) -> int:
        count, _ = plan(seconds, Runner(HERE, allotted_threads()), self._workers(), self._costs, self._cores)
        if count == 1:
            # Forget a slow spell by and by, or the pool would never be tried again.
            self._costs.round_trip += min(1, seconds / 60) * (self._guess.round_trip - self._costs.round_trip)
        return count

    def map(self, function: Callable[..., Any], shared: Any, calls: Sequence[tuple]) -> Iterator[Any]:
        if len(calls) <= 1 or not self._workers():
            return LocalPool().map(function, shared, calls)
        return self._spread(function, self._parcel(shared), calls, Runner(HERE, allotted_threads()))

    def close(self) -> None:
        self._census.cancel()
        self._threads_here.shutdown(cancel_futures=True)

    def _spread(self, function: Callable, parcel: _Parcel, calls: Sequence[tuple], here: Runner) -> Iterator:
        waiting = deque(range(len(calls)))
        running: dict[Future, tuple[Runner, list[int]]] = {}
        done: dict[int, Any] = {}
        try:
            for index in range(len(calls)):
                while index not in done:
                    busy = {runner.address for runner, _ in running.values()}
                    for runner, portion in self._portions(here, len(calls)) if waiting else ():
                        if waiting and runner.address not in busy:
                            taken = [waiting.popleft() for _ in range(min(portion, len(waiting)))]
                            future = self._launch(runner, function, parcel, [calls[i] for i in taken])
                            running[future] = runner, taken
                    wait(running, _CENSUS_SECONDS, FIRST_COMPLETED)
                    for future, (runner, taken) in list(running.items()):
                        if not future.done() and (runner.address == HERE or runner.address in self._members):
                            continue
                        del running[future]
                        if (results := self._collect(future, runner)) is None:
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
        return self._start(self._ask(runner, parcel, pack((function, calls))))

    def _collect(self, future: Future, runner: Runner) -> list | None:
        """A runner's results, or None if its worker is gone."""
        if runner.address == HERE:
            return future.result().results
        if future.cancel() or future.exception():
            if runner.address not in self._lost:
                cause = "it left the cluster" if future.cancelled() else repr(future.exception())
                warn(f"Lost the pool worker {runner.address} ({cause}). Others take its work.")
            self._lost.add(runner.address)
            return None
        reply = future.result()
        if reply.error:
            raise reply.error
        self.remote_calls += len(reply.results)
        return reply.results

    async def _ask(self, runner: Runner, parcel: _Parcel, work: bytes) -> Reply:
        if runner.address in parcel.sent_to:
            started = time.perf_counter()
            reply = await self._send(runner, key=parcel.key, shared=None, work=work)
            if reply.error or reply.results is not None:
                overhead = max(0, time.perf_counter() - started - reply.seconds * runner.sharers)
                self._costs.round_trip += 0.05 * (overhead - self._costs.round_trip)
                return reply
        parcel.sent_to.add(runner.address)
        return await self._send(runner, key=parcel.key, shared=parcel.content, work=work)

    async def _send(self, runner: Runner, **message: Any) -> Reply:
        if self._direct:
            return unpack(await self.client.rpc(runner.address).hpcmm_answer(**message))
        arguments = (message["key"], message["shared"], message["work"], runner.threads)
        return unpack(await self.client.submit(answer, *arguments, workers=[runner.address], pure=False))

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

    async def _keep_census(self) -> None:
        while True:
            await asyncio.sleep(_CENSUS_SECONDS)
            try:
                self._members = await self.client.scheduler.ncores()
            except Exception:  # However the scheduler has gone, the work goes on here.
                self._members = {}

    def _start(self, coroutine: Any) -> Future:
        loop: Any = self.client.loop
        return asyncio.run_coroutine_threadsafe(coroutine, loop.asyncio_loop)
