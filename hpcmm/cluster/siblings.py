"""Further processes on this machine, which join a run as its ranks without MPI.

Threads take turns at Python's lock, which costs a small model up to half of their gain.
"""

import logging
import os
import pickle
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe
from typing import Any

import numpy as np

from hpcmm.cluster.exchange import Exchange, Item, teams_of
from hpcmm.cluster.processes import start_python
from hpcmm.cluster.remote import pack, unpack
from hpcmm.cluster.signals import StopRequest
from hpcmm.errors import HpcmmError


@dataclass(frozen=True)
class _Fault:
    error: Exception


class PipeExchange(Exchange):
    """The first rank has a pipe to each other one, and passes everything on. So has the first of each chain's team."""

    def __init__(self, rank: int, size: int, pipes: list[Connection], chains: int = 1, *in_team: Connection) -> None:
        self.rank, self.size, self._pipes, self._chains, self._in_team = rank, size, pipes, chains, list(in_team)

    def team_among(self, count: int) -> tuple[int, Exchange]:
        """Other teams than the chains' have no pipes, so their first ranks work alone."""
        if count != self._chains or count == 1:
            return (0, self) if count == 1 else (self.rank, Exchange())
        index, ranks = next(team for team in enumerate(teams_of(self.size, count)) if self.rank in team[1])
        return index, PipeExchange(self.rank - ranks.start, len(ranks), self._in_team) if ranks[1:] else Exchange()

    def total(self, arrays: Sequence[np.ndarray]) -> Sequence[np.ndarray]:
        return self._reduced(arrays, lambda every: [np.sum(parts, axis=0) for parts in zip(*every, strict=True)])

    def gather(self, item: Item) -> list[Item]:
        return self._reduced(item, list)

    def concatenate(self, arrays: Sequence[np.ndarray], lengths: np.ndarray) -> Sequence[np.ndarray]:
        return self._reduced(arrays, lambda every: [np.concatenate(parts) for parts in zip(*every, strict=True)])

    def _reduced(self, item: Item, reduce: Callable[[list[Item]], Any]) -> Any:
        try:
            if self.rank:
                self._pipes[0].send(item)
                return _received(self._pipes[0])
            items = [item, *map(_received, self._pipes)]
            message = pickle.dumps(result := reduce(items), pickle.HIGHEST_PROTOCOL)
            for pipe in self._pipes:
                pipe.send_bytes(message)
        except (EOFError, ConnectionError) as error:
            raise HpcmmError("One of the run's processes was killed, perhaps for lack of memory. Resume it.") from error
        return result


class Siblings:
    """Starts so many for a run of these chains, and goes on meanwhile. Each calls `work(exchange, request, *given)`."""

    def __init__(self, count: int, chains: int, work: Callable[..., None], *given: Any) -> None:
        self._job, self._has_asked, self._loaded = pack((chains, work, given)), False, threading.Event()
        ends: list[list[Connection]] = [[] for _ in range(1 + count)]
        links = [(0, rank) for rank in range(1, 1 + count)]
        links += [(team[0], rank) for team in teams_of(1 + count, chains) for rank in team[1:]]
        for link in links:
            for rank, end in zip(link, Pipe(), strict=True):
                ends[rank].append(end)
        self._exchange = PipeExchange(0, 1 + count, ends[0][:count], chains, *ends[0][count:])
        self._pipes, self._processes = ends[0][:count], list[subprocess.Popen[bytes]]()
        for own in ends[1:]:
            descriptors = [end.fileno() for end in own]
            self._processes.append(start_python(_serve, *map(str, descriptors), pass_fds=descriptors))
            for end in own:
                end.close()
        threading.Thread(target=self._brief, daemon=True).start()

    def ready(self) -> Exchange | None:
        """Once all have their job. If one could not start, they never are."""
        return self._exchange if self._loaded.is_set() else None

    def ask_to_stop(self, reason: str) -> None:
        """They hear no signals themselves."""
        for process in () if self._has_asked else self._processes:
            with suppress(OSError):
                os.write(process.stdin.fileno(), f"{reason}\n".encode())  # type: ignore[union-attr]
        self._has_asked = True

    def close(self) -> None:
        for process in self._processes:
            process.kill()
            process.communicate()

    def _brief(self) -> None:
        with suppress(EOFError, OSError):
            for rank, pipe in enumerate(self._pipes, start=1):
                pipe.send((rank, 1 + len(self._pipes), self._job))
            for pipe in self._pipes:
                pipe.recv()
            self._loaded.set()


def _received(pipe: Connection) -> Any:
    if isinstance(message := pipe.recv(), _Fault):
        raise message.error
    return message


def _serve(*descriptors: str) -> None:
    def listen() -> None:
        while reason := os.read(sys.stdin.fileno(), 64):
            request.received = reason.decode().strip()
        os._exit(0)

    request, (pipe, *in_team) = StopRequest(), [Connection(int(descriptor)) for descriptor in descriptors]
    logging.disable()  # The first rank has said it all.
    threading.Thread(target=listen, daemon=True).start()
    with suppress(Exception):
        rank, size, job = pipe.recv()
        chains, work, arguments = unpack(job)
        pipe.send(None)
        try:
            work(PipeExchange(rank, size, [pipe], chains, *in_team), request, *arguments)
        except Exception as error:
            error.add_note(f"In another of the run's processes:\n{traceback.format_exc()}")
            for waiting in (pipe, *in_team):
                with suppress(OSError):
                    waiting.send_bytes(pack(_Fault(error)))
