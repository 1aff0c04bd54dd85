"""Files that are whole or absent, whenever the process or the machine stops."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpcmm.errors import HpcmmError
from hpcmm.outputs import drafting


def replace_file(path: Path, content: bytes, *, sync: bool = True) -> None:
    """Put `content` at `path` in one step. With `sync`, it is on the disk when this returns."""
    # A store has one writer, so the draft has one name, and what a killed writer left is overwritten.
    with drafting(path, path.with_name(f"{path.name}.draft"), sync=sync) as file:
        file.write(content)
    if sync:
        sync_directory(path.parent)


def sync_directory(path: Path) -> None:
    """Make the names in a directory durable, which syncing its files does not."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def explain_write_errors(store: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise HpcmmError(
            f"Cannot write to {store}: {error.strerror or error}. The last checkpoint, if any, is intact. "
            "Free some space or check the permissions, then give the same command again."
        ) from error
