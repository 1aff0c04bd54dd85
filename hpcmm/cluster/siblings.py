"""Further processes on this machine, which join a run as its ranks without MPI.

Threads take turns at Python's lock, which costs a small model up to half of their gain.
"""

import os
import pickle
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from hpcmm.cluster.exchange import Exchange, Item
from hpcmm.cluster.processes import start_python
from hpcmm.cluster.remote import pack, unpack
from hpcmm.cluster.signals import StopRequest
from hpcmm.errors import HpcmmError

_FAULT = b"!"  # No pickle begins so.


class PipeExchange(Exchange):
    """The first rank has a pipe to each other one, and passes everything on."""

    def __init__(self, rank: int, size: int, pipes: list[Connection]) -> None:
        self.rank, self.size, self._pipes = rank, size, pipes

    def gather(self, item: Item) -> list[Item]:
        mine = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
        try:
            if self.rank:
                self._pipes[0].send_bytes(mine)
                return list(map(unpack, self._pipes[0].recv()))
            parts = [mine]
            for pipe in self._pipes:
                if (part := pipe.recv_bytes()).startswith(_FAULT):
                    raise unpack(part[len(_FAULT) :])
                parts.append(part)
            for pipe in self._pipes:
                pipe.send(parts)
        except (EOFError, ConnectionError) as error:
            raise HpcmmError("One of the run's processes was killed, perhaps for lack of memory. Resume it.") from error
        return list(map(unpack, parts))

    def concatenate(self, arrays: Sequence[np.ndarray], lengths: np.ndarray) -> Sequence[np.ndarray]:
        return [np.concatenate(parts) for parts in zip(*self.gather(arrays), strict=True)]


class Siblings:
    """Starts so many, and goes on meanwhile. Each calls `work(exchange, request, *arguments)`."""

    def __init__(self, count: int, work: Callable[..., None], *arguments: Any) -> None:
        self._processes, self._pipes, self._has_asked = list[subprocess.Popen[bytes]](), list[Connection](), False
        self._job = pack((work, arguments))
        for _ in range(count):
            ours, theirs = socket.socketpair()
            with theirs:
                self._processes.append(start_python(_serve, str(theirs.fileno()), pass_fds=[theirs.fileno()]))
            self._pipes.append(Connection(ours.detach()))
        self._loaded = threading.Event()
        threading.Thread(target=self._brief, daemon=True).start()

    def ready(self) -> Exchange | None:
        """Once all have their job. If one could not start, they never are."""
        return PipeExchange(0, 1 + len(self._pipes), self._pipes) if self._loaded.is_set() else None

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


def _serve(descriptor: str) -> None:
    def listen() -> None:
        while reason := os.read(sys.stdin.fileno(), 64):
            request.received = reason.decode().strip()
        os._exit(0)

    request, pipe = StopRequest(), Connection(int(descriptor))
    threading.Thread(target=listen, daemon=True).start()
    with suppress(Exception):
        rank, size, job = pipe.recv()
        work, arguments = unpack(job)
        pipe.send(None)
        try:
            work(PipeExchange(rank, size, [pipe]), request, *arguments)
        except Exception as error:
            error.add_note(f"In another of the run's processes:\n{traceback.format_exc()}")
            pipe.send_bytes(_FAULT + pack(error))
