"""What a pool worker does with a message."""

import pickle
import threading
import time
import traceback
from dataclasses import dataclass
from typing import Any

from hpcmm.pool import LocalPool, limit_threads

KEPT_OBJECTS = 32

_kept: dict[str, Any] = {}
_keeping = threading.Lock()


@dataclass
class Reply:
    """The results of some calls, or their error. Neither, if the worker does not have the shared object."""

    results: list | None = None
    error: Exception | None = None
    seconds: float = 0.0


def run_calls(function: Any, shared: Any, calls: list[tuple], threads: int) -> Reply:
    started = time.perf_counter()
    with limit_threads(threads):
        results = list(LocalPool().map(function, shared, calls))
    return Reply(results, seconds=time.perf_counter() - started)


def answer(key: str, shared: bytes | None, work: bytes, threads: int) -> bytes:
    """Run the pickled (function, calls) on the object kept under `key`. Returns a pickled `Reply`."""
    try:
        with _keeping:
            if key not in _kept and shared is None:
                return pickle.dumps(Reply())
            _kept[key] = kept = _kept.pop(key) if key in _kept else unpack(shared)
            if len(_kept) > KEPT_OBJECTS:
                del _kept[next(iter(_kept))]
        function, calls = unpack(work)
        return pack(run_calls(function, kept, calls, threads))
    except Exception as error:
        # Sent as a value, so that the caller can tell a fault in the work from the loss of a worker.
        error.add_note(f"On a pool worker:\n{traceback.format_exc()}")
        return pack(Reply(error=error))


def pack(item: Any) -> bytes:
    import cloudpickle  # It also carries a measurement class from a user's own file.

    return cloudpickle.dumps(item, pickle.HIGHEST_PROTOCOL)


def unpack(message: Any) -> Any:
    return pickle.loads(message)  # noqa: S301 (Dask's own wire format, between the peers of one cluster)
