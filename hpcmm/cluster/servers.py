"""The Dask scheduler and workers that hpcmm starts: TLS with a throwaway key, and no HTTP.

With Dask's defaults, any user of the machine could run code as the job's owner. The key lives in memory,
and reaches the workers by MPI or by a pipe.
"""

import asyncio
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Scheduler, Security, Worker

from hpcmm.cluster.processes import start_python
from hpcmm.cluster.remote import pack, unpack
from hpcmm.errors import HpcmmError

_JOIN_SECONDS = 300
_SERVER: dict[str, Any] = {"protocol": "tls", "port": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
_CONFIGURATION = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    # Monitoring would take Python's lock from the work many times a second.
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.admin.system-monitor.interval": "10s",
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.tick.limit": "1h",
}


@dataclass(frozen=True)
class Ticket:
    """What it takes to join a pool."""

    address: str
    security: Security


@contextmanager
def scheduler(host: str) -> Iterator[Ticket]:
    """A scheduler on a thread of this process. It ends the workers at last."""
    security = Security.temporary()

    started: Future[str] = Future()
    finished: Future[None] = Future()

    async def keep() -> None:
        try:
            with dask.config.set(_CONFIGURATION):
                server = await Scheduler(host=host, security=security, **_SERVER)
        except Exception as error:
            return started.set_exception(error)
        server.http_server.stop()
        started.set_result(server.address)
        await asyncio.wrap_future(finished)
        await server.close()

    thread = threading.Thread(target=lambda: asyncio.run(keep()), daemon=True)
    with _quiet():
        thread.start()
        try:
            yield Ticket(started.result(), security)
        finally:
            finished.set_result(None)
            thread.join()


def serve(ticket: Ticket, host: str, threads: int) -> None:
    """Be a worker until the scheduler closes."""

    async def work() -> None:
        options: dict[str, Any] = {"nthreads": threads, "memory_limit": 0, "death_timeout": _JOIN_SECONDS}
        worker = Worker(ticket.address, host=host, security=ticket.security, **options, **_SERVER)
        async with worker:
            worker.http_server.stop()
            await worker.finished()

    with dask.config.set(_CONFIGURATION), _quiet():
        asyncio.run(work())


@contextmanager
def worker_processes(ticket: Ticket, host: str, count: int, threads: int) -> Iterator[list[subprocess.Popen[bytes]]]:
    """Workers on this machine. They end with this process, however it ends."""
    processes = []
    try:
        for _ in range(count):
            process = start_python(_serve_parent)
            processes.append(process)
            assert process.stdin
            process.stdin.write(pack((ticket, host, threads)).hex().encode() + b"\n")
            process.stdin.flush()
        yield processes
    finally:
        for process in processes:
            process.kill()
            process.communicate()


@contextmanager
def connect(ticket: Ticket, workers: int, processes: list[subprocess.Popen[bytes]]) -> Iterator[Client]:
    """A client of the pool, once all its `workers` have joined."""
    with _quiet(), Client(ticket.address, security=ticket.security, set_as_default=False) as client:
        deadline = time.monotonic() + _JOIN_SECONDS
        while (joined := len(client.nthreads())) < workers:
            if time.monotonic() > deadline or any(process.poll() is not None for process in processes):
                raise HpcmmError(
                    f"Only {joined} of {workers} pool workers joined {ticket.address}. If the nodes cannot "
                    "reach that address, set HPCMM_INTERFACE to the cluster's network interface."
                )
            time.sleep(0.05)
        yield client


@contextmanager
def _quiet() -> Iterator[None]:
    """Dask logs every arrival and departure, some as errors. The pool reports what matters itself."""
    logger = logging.getLogger("distributed")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)


def _serve_parent() -> None:
    def end_with_parent() -> None:
        while os.read(sys.stdin.fileno(), 1):
            pass
        os._exit(0)

    if line := sys.stdin.readline():
        threading.Thread(target=end_with_parent, daemon=True).start()
        serve(*unpack(bytes.fromhex(line)))
