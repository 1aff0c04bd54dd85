"""Turns a launcher's ranks and the pool options into an exchange and a pool."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from threadpoolctl import threadpool_limits

from hpcmm import __version__
from hpcmm.cluster import Exchange, fail_together, stop_signals, world
from hpcmm.cluster.placement import Place, listening_address, threads_of_rank, threads_within, wasteful_binding
from hpcmm.errors import InputError, warn
from hpcmm.machine import core_limit
from hpcmm.pool import LocalPool, Pool, allotted_threads, limit_threads

if TYPE_CHECKING:
    from distributed import Client

MAX_WORKERS = 512


@dataclass(frozen=True)
class Resources:
    """The ranks that drive the job, and where they can send blocks of work. `layout` says so in words."""

    exchange: Exchange
    pool: Pool
    layout: str


@contextmanager
def resources(
    workers: int = 0, client: "Client | None" = None, scheduler_file: str | os.PathLike | None = None, drivers: int = 1
) -> Iterator[Resources | None]:
    """What a job runs on. Under an MPI launcher every rank enters, and an exception on one ends them all.

    The first `drivers` ranks get `Resources`. Any others serve as pool workers meanwhile, and then get None.

    Args:
        workers: Dask workers to start on this machine.
        client, scheduler_file: the user's own Dask cluster.
    """
    with ExitStack() as stack, fail_together():
        everyone = world()
        spare = max(0, everyone.size - drivers)
        _check_options(workers, client, scheduler_file, spare)
        places = everyone.gather(mine := Place.here())
        if everyone.rank == 0 and (warning := wasteful_binding(mine, places)):
            warn(warning)
        stack.enter_context(limit_threads(threads_of_rank(mine, places)))
        # A matrix product's last bits can depend on its threads, and those would take other ranks' cores.
        stack.enter_context(threadpool_limits(1))
        exchange = stack.enter_context(everyone.first(drivers))
        pool: Pool | None = LocalPool()
        if workers or spare:
            pool = _own_pool(stack, everyone, exchange, places, workers)
        elif client or scheduler_file:
            pool = _users_pool(stack, everyone, client, scheduler_file)
        layout = _describe(places[:drivers], places[drivers:] + places[:1] * workers)
        yield Resources(exchange, pool, layout) if exchange and pool else None
        if exchange:
            exchange.gather(None)  # The first rank's scheduler must outlast the others' work.
            exchange.disband()


def _describe(ranks: list[Place], workers: list[Place]) -> str:
    def count(places: list[Place], what: str) -> str:
        hosts = list(dict.fromkeys(place.host for place in places))
        where = ", ".join(hosts) if len(hosts) <= 4 else f"{len(hosts)} nodes"
        return f"{len(places)} {what}{'s' * (len(places) > 1)} on {where}"

    pool = f"; {count(workers, 'pool worker')}" if workers else ""
    binding = " (bound to one core)" if ranks[0].is_one_core else ""
    return f"{count(ranks, 'rank')}{pool}; threads on the first rank: {allotted_threads()}{binding}"


def _check_options(workers: int, client: object, scheduler_file: str | os.PathLike | None, spare: int) -> None:
    if not 0 <= workers <= MAX_WORKERS:
        raise InputError(f"--workers is {workers}. Give 0 to {MAX_WORKERS}; for more, use spare MPI ranks.")
    if bool(workers or spare) + bool(client) + bool(scheduler_file) > 1:
        raise InputError("Choose one pool: --workers or spare MPI ranks, a scheduler file, or a client.")
    if scheduler_file and not Path(scheduler_file).is_file():
        raise InputError(f"The scheduler file {scheduler_file} does not exist. Start that scheduler first.")


def _own_pool(
    stack: ExitStack, everyone: Exchange, exchange: Exchange | None, places: list[Place], workers: int
) -> Pool | None:
    from hpcmm.cluster import servers
    from hpcmm.cluster.dask_pool import DaskPool

    host, is_first = listening_address(places), everyone.rank == 0
    ticket = everyone.broadcast(stack.enter_context(servers.scheduler(host)) if is_first else None)
    assert ticket
    if exchange is None:
        with stop_signals():
            servers.serve(ticket, host, allotted_threads())
        return None
    cores = min(len(places[0].cores), core_limit())
    threads = threads_within(cores // max(1, workers))
    processes = stack.enter_context(servers.worker_processes(ticket, host, workers * is_first, threads))
    spare = everyone.size - exchange.size
    client = stack.enter_context(servers.connect(ticket, workers + spare, processes))
    exchange.gather(None)  # Every rank has counted the workers before any can be lost.
    own_cores = None if spare else cores / exchange.size
    pool = DaskPool(client, rank=exchange.rank, ranks=exchange.size, cores=own_cores)
    return stack.enter_context(closing(pool))


def _users_pool(
    stack: ExitStack, exchange: Exchange, client: "Client | None", scheduler_file: str | os.PathLike | None
) -> Pool:
    from distributed import Client

    from hpcmm.cluster.dask_pool import DaskPool

    try:
        client = client or stack.enter_context(Client(scheduler_file=str(scheduler_file), set_as_default=False))
    except (OSError, RuntimeError, KeyError) as error:
        raise InputError(
            f"Cannot reach the scheduler in {scheduler_file} ({error}). Check that it is running, and that "
            "Dask's configuration has its TLS files."
        ) from error
    for address, found in client.run(version, "hpcmm", on_error="return").items():
        if found != __version__:
            raise InputError(f"The Dask worker {address} lacks hpcmm {__version__} ({found}). Install it there.")
    pool = DaskPool(client, rank=exchange.rank, ranks=exchange.size)
    return stack.enter_context(closing(pool))
