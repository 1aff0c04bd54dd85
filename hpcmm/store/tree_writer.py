"""Writes a store. Data go to the disk first; renaming the root `zarr.json` then commits them all at once.

The `zarr` library changes arrays one by one and syncs none, so a kill could leave draws without their checkpoint.
"""

import io
import json
import os
import shutil
import zipfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.errors import InputError
from hpcmm.outputs import check_place
from hpcmm.store.array import Array
from hpcmm.store.durable import explain_write_errors, replace_file, sync_directory
from hpcmm.store.lock import LOCK_FILE, PULSE_FILE, WriterLock
from hpcmm.store.tree import BUNDLE, FORMAT_VERSION, METADATA, Tree, free_key, is_vacant

_SYNC_THREADS = 4


class TreeWriter:
    """The one writer of a store. Nothing that it is given reaches the disk, or a reader, before `commit`.

    Make one with `create` or `resume`, and use it as a context manager.
    """

    def __init__(self, path: Path, directory: Path, lock: WriterLock) -> None:
        self.path = path
        self.attributes: dict[str, Any] = {}
        self.groups: dict[str, dict[str, Any]] = {}
        self.arrays: dict[tuple[str, str], Array] = {}
        self.pending_bytes = 0
        self._directory = directory
        self._lock = lock
        self._pending: dict[tuple[str, str], list[np.ndarray]] = {}
        self._published: dict[str, dict] = {}

    @classmethod
    def create(
        cls, path: str | os.PathLike, kind: str, bundle: Mapping[str, bytes], fill: Callable[[Self], None]
    ) -> Self:
        """A new store, which appears whole, with what `fill` gives it, or not at all."""
        path = check_place(path)
        target = path.resolve()
        draft = target.with_name(f"{target.name}.draft")
        with explain_write_errors(path):
            if not is_vacant(draft) and not (draft / LOCK_FILE).exists():
                raise InputError(f"{draft} is in the way of {path}. Move it, or choose another --out.")
            draft.mkdir(parents=True, exist_ok=True)
            writer = cls(path, draft, WriterLock(draft, path))
            try:
                for entry in draft.iterdir():
                    if entry.name not in (LOCK_FILE, PULSE_FILE):
                        shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
                writer.attributes = {"hpcmm_format": FORMAT_VERSION, "kind": kind}
                replace_file(draft / BUNDLE, _zipped(bundle))
                fill(writer)
                writer.commit()
                if not is_vacant(target):
                    raise InputError(f"{path} already exists. Choose another --out.")
                draft.replace(target)
                writer._directory = target
                sync_directory(target.parent)
            except BaseException:
                shutil.rmtree(draft, ignore_errors=True)
                writer.close()
                raise
        return writer

    @classmethod
    def resume(cls, path: str | os.PathLike, kind: str) -> Self:
        """Lock an existing store and go on from its last commit."""
        path = Tree(path, kind).path  # What is no store gets no lock file.
        with explain_write_errors(path):
            writer = cls(path, path.resolve(), WriterLock(path))
        try:
            tree = Tree(path, kind)
        except BaseException:
            writer.close()
            raise
        writer.attributes, writer.groups, writer.arrays = tree.attributes, tree.groups, tree.arrays
        return writer

    def declare(
        self, group: str, name: str, dimensions: tuple[str, ...], like: ArrayLike, axis: int, chunk_length: int
    ) -> None:
        """Add an empty array that grows along `axis`, with the type and the other lengths of `like`."""
        if group:
            self.groups.setdefault(group, {})
        earlier = self.arrays.get((group, name))
        key = earlier.key if earlier else free_key(group, name, (array.key for array in self.arrays.values()))
        self.arrays[group, name] = Array.empty(name, key, dimensions, np.asarray(like), axis, chunk_length)
        self._pending[group, name] = []

    def append(self, group: str, name: str, values: ArrayLike) -> None:
        values = np.asarray(values)
        self._pending.setdefault((group, name), []).append(values)
        self.pending_bytes += values.nbytes

    def put(self, group: str, name: str, dimensions: tuple[str, ...], values: ArrayLike) -> None:
        """Add a whole array of numbers or text, of one dimension or more, as a single chunk."""
        values = np.asarray(values)
        if values.dtype.kind not in "biuf":
            values = np.frompyfunc(str, 1, 1)(values.astype(object))
        self.declare(group, name, dimensions, values, 0, len(values))
        self.append(group, name, values)

    def commit(self, state: Mapping[str, np.ndarray] | None = None) -> None:
        """Make the arrays, the attributes and the state durable, and then visible."""
        with explain_write_errors(self.path):
            self._lock.verify()
            self._write_chunks()
            if state is not None:
                self._write_state(state)
            nodes = {name: _group(attributes) for name, attributes in self.groups.items()}
            nodes |= {array.key: array.metadata() for array in self.arrays.values()}
            listing = {"kind": "inline", "must_understand": False, "metadata": nodes}
            root = _group(self.attributes) | {"consolidated_metadata": listing}
            self._lock.verify()
            replace_file(self._directory / METADATA, _json(root))
            self._tidy(nodes)

    def close(self) -> None:
        self._lock.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _write_chunks(self) -> None:
        def write(key: tuple[str, str]) -> Array:
            array, parts = self.arrays[key], self._pending[key]
            (self._directory / array.key).mkdir(exist_ok=True)
            return array.extend(self._directory, np.concatenate(parts, array.axis)) if parts else array

        for group in self.groups:
            (self._directory / group).mkdir(exist_ok=True)
        with ThreadPoolExecutor(_SYNC_THREADS) as threads:
            self.arrays |= dict(zip(self._pending, threads.map(write, self._pending), strict=True))
        for group in {"", *(group for group, _ in self._pending)}:
            sync_directory(self._directory / group)
        self._pending, self.pending_bytes = {}, 0

    def _write_state(self, state: Mapping[str, Any]) -> None:
        # Two names in turn, so that the committed state is never the one being written.
        name = "snapshot-b.npz" if self.attributes.get("snapshot") == "snapshot-a.npz" else "snapshot-a.npz"
        content = io.BytesIO()
        np.savez(content, allow_pickle=False, **state)
        replace_file(self._directory / name, content.getvalue())
        self.attributes |= {"snapshot": name, "hpcmm_format": FORMAT_VERSION}

    def _tidy(self, nodes: dict[str, dict]) -> None:
        """Drop the old state, and update the metadata for readers that ignore the root's listing."""
        for file in self._directory.glob("snapshot-[ab].npz*"):
            if file.name != self.attributes.get("snapshot"):
                with suppress(OSError):
                    file.unlink()
        for key, node in nodes.items():
            if node != self._published.get(key):
                replace_file(self._directory / key / METADATA, _json(node), sync=False)
        self._published = nodes


def _group(attributes: dict[str, Any]) -> dict[str, Any]:
    return {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes)}


def _json(node: dict[str, Any]) -> bytes:
    return json.dumps(node, allow_nan=False).encode()


def _zipped(files: Mapping[str, bytes]) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return content.getvalue()
