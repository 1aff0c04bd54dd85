"""Signals that ask a job to checkpoint and stop."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

STOP_SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)


@dataclass
class StopRequest:
    """`received` is the name of the latest signal, or None."""

    received: str | None = None


@contextmanager
def stop_signals() -> Iterator[StopRequest]:
    """Note SIGUSR1, SIGTERM and Ctrl-C instead of dying of them. A second Ctrl-C interrupts at once."""
    request = StopRequest()

    def note(number: int, frame: object) -> None:
        if number == signal.SIGINT and request.received == "SIGINT":
            raise KeyboardInterrupt
        request.received = signal.Signals(number).name
        # Slurm warns the tasks of its time limit. This file passes the word to the batch script.
        if number == signal.SIGUSR1 and (flag := os.environ.get("HPCMM_REQUEUE_FLAG")):
            with suppress(OSError):
                Path(flag).touch()

    with _handled_by(note):
        yield request


def fatal_signals() -> AbstractContextManager[None]:
    """Let the same signals end the process at once."""
    return _handled_by(signal.SIG_DFL)


@contextmanager
def _handled_by(handler: Callable[[int, object], None] | signal.Handlers) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number in STOP_SIGNALS if is_main}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, signal.SIG_DFL if earlier is None else earlier)
