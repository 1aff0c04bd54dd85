"""One writer for a store, on any number of nodes.

`flock` settles it at once on one machine. Some cluster file systems lack it, apply it to one node only, or keep
a dead node's for ever (NFSv3), so the writer also keeps changing a small file. Whoever finds that file watches it
for a while: a change means a live writer, and silence a dead one. No clocks are compared.

`filelock` has no lock that does both, and finds its files by path, while a new store is renamed under this lock.
"""

import fcntl
import json
import os
import socket
import threading
import time
import uuid
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

import psutil

from hpcmm.errors import HpcmmError, InputError

LOCK_FILE = "writer.lock"
PULSE_FILE = "writer.json"
PULSE_SECONDS = 1.0
SILENCE_SECONDS = 15.0


class WriterLock:
    """Holds the right to write in `directory` from construction until `release`."""

    def __init__(self, directory: Path, name: Path | None = None) -> None:
        self._name = name or directory
        self._owner = {"host": socket.gethostname(), "pid": os.getpid(), "token": uuid.uuid4().hex}
        # Files are opened relative to the directory, so that it can be renamed under the lock.
        self._directory = os.open(directory, os.O_RDONLY)
        self._descriptors = ExitStack()
        self._descriptors.callback(os.close, self._directory)
        try:
            self._acquire()
            self._write_pulse(0, os.O_CREAT | os.O_TRUNC)
        except BaseException:
            self._descriptors.close()
            raise
        self._released = threading.Event()
        self._thread = threading.Thread(target=self._beat, name="hpcmm-lock", daemon=True)
        self._thread.start()

    def verify(self) -> None:
        """Stop a writer that was frozen for so long that another took over."""
        if not self._is_ours():
            raise HpcmmError(f"Another process has taken over {self._name}, so this one stops.")

    def release(self) -> None:
        self._released.set()
        self._thread.join()
        with suppress(OSError):
            if self._is_ours():
                os.unlink(PULSE_FILE, dir_fd=self._directory)
        self._descriptors.close()

    def _acquire(self) -> None:
        try:
            has_flock = self._flock()
        except BlockingIOError:
            if _is_local(owner := self._read_pulse()) and psutil.pid_exists(owner["pid"]):
                raise self._refusal() from None
            self._wait_for_silence(owner)
            # Nobody will ever release that lock, but a new file has none.
            with suppress(FileNotFoundError):
                os.unlink(LOCK_FILE, dir_fd=self._directory)
            try:
                self._flock()
            except BlockingIOError:
                raise self._refusal() from None
        else:
            if (owner := self._read_pulse()) and not (has_flock and _is_local(owner)):
                self._wait_for_silence(owner)

    def _flock(self) -> bool:
        """Whether the file system has such locks. Raises BlockingIOError if this one is taken."""
        lock = self._open(LOCK_FILE, os.O_RDWR | os.O_CREAT)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(lock)
            if isinstance(error, BlockingIOError):
                raise
            return False
        self._descriptors.callback(os.close, lock)
        return True

    def _wait_for_silence(self, first: dict) -> None:
        deadline = time.monotonic() + SILENCE_SECONDS
        while time.monotonic() < deadline:
            time.sleep(PULSE_SECONDS / 4)
            if (latest := self._read_pulse()) != first:
                if latest:
                    raise self._refusal()
                return

    def _refusal(self) -> InputError:
        owner = self._read_pulse()
        who = f"Process {owner['pid']} on {owner['host']}" if owner else "Another process"
        return InputError(f"{who} is writing to {self._name}. Wait for it, stop it, or choose another --out.")

    def _beat(self) -> None:
        for beat in count(1):
            if self._released.wait(PULSE_SECONDS):
                return
            with suppress(OSError):
                if self._is_ours():
                    self._write_pulse(beat)

    def _is_ours(self) -> bool:
        return self._read_pulse().get("token") == self._owner["token"]

    def _write_pulse(self, beat: int, flags: int = 0) -> None:
        # In place and of one length: it needs no free space, and a reader always finds valid JSON.
        with open(self._open(PULSE_FILE, os.O_WRONLY | flags), "w") as file:
            json.dump({**self._owner, "beat": f"{beat:012}"}, file)

    def _read_pulse(self) -> dict:
        try:
            with open(self._open(PULSE_FILE, os.O_RDONLY)) as file:
                return json.load(file)
        except (FileNotFoundError, ValueError):
            return {}

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags, 0o666, dir_fd=self._directory)


def has_writer(directory: Path) -> bool:
    """Whether a writer seems to be at work. For display only: it neither waits nor locks."""
    pulse = directory / PULSE_FILE
    try:
        owner = json.loads(pulse.read_text())
        if _is_local(owner) and not psutil.pid_exists(owner["pid"]):
            return False
        return time.time() - pulse.stat().st_mtime < SILENCE_SECONDS
    except (OSError, ValueError):
        return False


def _is_local(owner: dict) -> bool:
    return owner.get("host") == socket.gethostname()
