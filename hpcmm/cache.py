"""A disk cache keyed by content, safe when many processes on many nodes share it."""

import errno
import hashlib
import os
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from hpcmm.errors import InputError

Result = TypeVar("Result")

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LOCK_WAIT_SECONDS = 300


def cache_directory() -> Path:
    """`HPCMM_CACHE`, or else the user's cache folder."""
    return Path(os.environ.get("HPCMM_CACHE") or user_cache_path("hpcmm"))


@cache
def source_digest(package_file: str) -> str:
    """A digest of the top package that holds `package_file`, so that a change of code outdates its entries."""
    folder = Path(package_file).parent
    top = next((above for above in folder.parents if above.parent == Path(__file__).parent), folder)
    sources = sorted(top.rglob("*.py"))
    return hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    """The bytes stored under `key`, made and stored first if they are absent or damaged."""
    path = cache_directory() / kind / hashlib.sha256(key.encode()).hexdigest()
    if (content := _read(path)) is not None:
        return content
    with ExitStack() as stack:
        # The lock only saves repeated work: an entry that is half written fails its checksum, and is absent.
        # So a cache that is read-only, full or without locks slows a start, but does not stop it.
        with suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout=_LOCK_WAIT_SECONDS))
        if (content := _read(path)) is None:
            content = make()
            with suppress(OSError):
                path.write_bytes(hashlib.sha256(content).digest() + content)
    return content


def in_cache_or_scratch(name: str, fill: Callable[[Path], Result]) -> Result:
    """`fill` of the cache's folder `name`; or, if the cache takes no more, of one that lasts as long as the process."""
    try:
        return fill(cache_directory() / name)
    except OSError as error:
        if not isinstance(error, PermissionError) and error.errno not in (errno.EROFS, errno.ENOSPC, errno.EDQUOT):
            raise
    return fill(Path(_scratch().name) / name)


@cache
def _scratch() -> TemporaryDirectory:
    return TemporaryDirectory(prefix="hpcmm-")


def _read(path: Path) -> bytes | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    content = stored[_CHECKSUM_BYTES:]
    return content if hashlib.sha256(content).digest() == stored[:_CHECKSUM_BYTES] else None


def writable_cache() -> Path:
    folder = cache_directory()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=folder, buffering=0) as file:
            file.write(b"test")
    except OSError as error:
        raise InputError(
            f"Cannot write to the cache {folder} ({error.strerror}). Set HPCMM_CACHE to a shared, writable folder."
        ) from error
    return folder
