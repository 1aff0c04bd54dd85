import errno
import fcntl
import json
import socket
import subprocess
import sys

import pytest

from hpcmm.errors import HpcmmError, InputError
from hpcmm.store import lock
from hpcmm.store.lock import WriterLock, has_writer


@pytest.fixture
def without_flock(monkeypatch):
    def unsupported(*arguments):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", unsupported)
    monkeypatch.setattr(lock, "PULSE_SECONDS", 0.05)


def test_a_second_writer_is_refused_until_the_first_is_killed(tmp_path):
    script = "import sys; from hpcmm.store.lock import *; WriterLock(Path(sys.argv[1])); print(); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-u", "-c", script, tmp_path], **pipes) as first:
        first.stdout.readline()
        assert has_writer(tmp_path)
        with pytest.raises(InputError, match=f"Process {first.pid} on"):
            WriterLock(tmp_path)
        first.kill()
    assert not has_writer(tmp_path)
    WriterLock(tmp_path).release()


def test_the_pulse_refuses_a_second_writer_where_flock_cannot(tmp_path, without_flock):
    first = WriterLock(tmp_path)
    with pytest.raises(InputError, match="is writing"):
        WriterLock(tmp_path)
    first.verify()
    first.release()
    WriterLock(tmp_path).release()


def test_the_lock_of_a_dead_node_clears(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.3)
    (tmp_path / "writer.json").write_text(json.dumps({"host": "other", "pid": 1, "token": "t", "beat": "5"}))
    held = WriterLock(tmp_path)
    held.verify()
    held.release()
    assert not (tmp_path / "writer.json").exists()


@pytest.mark.parametrize("host", ["other", socket.gethostname(), None], ids=["dead", "rebooted", "before any pulse"])
def test_a_flock_that_a_dead_node_left_clears(tmp_path, monkeypatch, host):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.3)
    if host:
        (tmp_path / "writer.json").write_text(json.dumps({"host": host, "pid": 2**22 + 1, "token": "t", "beat": "5"}))
    with (tmp_path / "writer.lock").open("w") as stale:
        fcntl.flock(stale, fcntl.LOCK_EX)
        held = WriterLock(tmp_path)
        held.verify()
        with (tmp_path / "writer.lock").open() as new, pytest.raises(BlockingIOError):
            fcntl.flock(new, fcntl.LOCK_EX | fcntl.LOCK_NB)
        held.release()


def test_a_live_writer_on_another_node_keeps_its_flock(tmp_path, monkeypatch):
    monkeypatch.setattr(lock, "PULSE_SECONDS", 0.05)
    with monkeypatch.context() as patch:
        patch.setattr(socket, "gethostname", lambda: "other")
        first = WriterLock(tmp_path)
    with pytest.raises(InputError, match="on other is writing"):
        WriterLock(tmp_path)
    first.verify()
    first.release()


def test_a_frozen_writer_that_was_replaced_stops(tmp_path, without_flock, monkeypatch):
    monkeypatch.setattr(lock, "SILENCE_SECONDS", 0.3)
    with monkeypatch.context() as patch:
        patch.setattr(WriterLock, "_beat", lambda self: None)
        frozen = WriterLock(tmp_path)
    successor = WriterLock(tmp_path)
    with pytest.raises(HpcmmError, match="taken over"):
        frozen.verify()
    frozen.release()
    successor.verify()
    successor.release()
