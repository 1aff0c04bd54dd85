"""Reads the committed state of a store: a Zarr hierarchy whose root `zarr.json` lists every array's shape."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unicodedata import normalize

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.store.array import Array

FORMAT_VERSION = 3
METADATA = "zarr.json"
BUNDLE = "problem.zip"
_LONGEST_KEY = 200  # bytes; most disks take 255 in a file's name


class Tree:
    """A store as of its last commit before this object was made. Later commits change nothing in it.

    Attributes:
        attributes: the root's attributes.
        groups: each group's attributes.
        arrays: metadata by (group, name).
    """

    def __init__(self, path: str | os.PathLike, kind: str) -> None:
        self.path = Path(path)
        if not (self.path / METADATA).is_file():
            state = "is empty" if self.path.is_dir() and is_vacant(self.path) else "is not an hpcmm store"
            state = state if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {state}. Give the folder that a {kind} was written to.")
        with self.reading(METADATA):
            root = json.loads((self.path / METADATA).read_bytes())
            self.attributes: dict[str, Any] = root.get("attributes", {})
            self._require(kind)
            self.groups: dict[str, dict[str, Any]] = {}
            self.arrays: dict[tuple[str, str], Array] = {}
            for key, node in root["consolidated_metadata"]["metadata"].items():
                if node["node_type"] == "group":
                    self.groups[key] = node["attributes"]
                else:
                    array = Array.from_metadata(key, node)
                    self.arrays[key.rpartition("/")[0], array.name] = array
            self._require_apart()

    def variables(self, group: str) -> list[str]:
        """The arrays of a group, without its coordinates."""
        inside = ((name, array) for (home, name), array in self.arrays.items() if home == group)
        return [name for name, array in inside if array.dimensions != (name,)]

    def read(self, group: str, name: str, selection: slice | np.ndarray = slice(None)) -> np.ndarray:
        """An array, or a slice or some indices of it along the axis on which it grows."""
        if (group, name) not in self.arrays:
            raise InputError(f"{self.path}: {group} has no '{name}'. {suggest(name, self.variables(group))}")
        array = self.arrays[group, name]
        with self.reading(array.key):
            return array.read(self.path, selection)

    def written(self, array: Array) -> int:
        with self.reading(array.key):
            return array.written(self.path)

    def require_whole(self) -> None:
        """Refuse a copy that was taken during a commit."""
        for array in self.arrays.values():
            if self.written(array) < array.length:
                raise InputError(
                    f"{self.path} was copied during a checkpoint, and {array.key} lacks its last entries. "
                    "Copy the whole folder again, or start anew with another --out."
                )

    def bundle(self) -> dict[str, bytes]:
        """The files of the problem."""
        with self.reading(BUNDLE), zipfile.ZipFile(self.path / BUNDLE) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def sampler_state(self) -> dict[str, np.ndarray]:
        """The state that was committed, if any. A live writer deletes it at its next commit."""
        if not (name := self.attributes.get("snapshot")):
            return {}
        with self.reading(name), np.load(self.path / name) as arrays:
            return dict(arrays)

    @contextmanager
    def reading(self, part: str) -> Iterator[None]:
        """Turn whatever a missing or garbled `part` raises into one clear error."""
        garbled = (ValueError, KeyError, TypeError, AttributeError, RuntimeError, EOFError, zlib.error)
        try:
            yield
        except InputError:
            raise
        except (FileNotFoundError, zipfile.BadZipFile, *garbled) as error:
            raise InputError(
                f"{self.path} is damaged: cannot read {part} ({error}). "
                "Copy the whole folder again, or start anew with another --out."
            ) from error

    def _require_apart(self) -> None:
        """Before format 3, Kd and kd had paths that some disks take for one."""
        first: dict[str, str] = {}
        for key in (array.key for array in self.arrays.values()):
            other = first.setdefault(_folded(key), key)
            if other != key and (self.path / key).samefile(self.path / other):
                raise InputError(
                    f"{self.path} is damaged: {other} and {key} are one folder on this disk, which ignores case. "
                    "Open the original, on the disk where it was written."
                )

    def _require(self, kind: str) -> None:
        if "hpcmm_format" not in self.attributes:
            raise InputError(f"{self.path} is Zarr, but not an hpcmm store. Give the folder of a {kind}.")
        if (version := self.attributes["hpcmm_format"]) > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has the newer store format {version}; this hpcmm reads up to {FORMAT_VERSION}. "
                "Upgrade hpcmm."
            )
        if kind not in ("run", found := self.attributes["kind"]):
            raise InputError(f"{self.path} holds a {found}, not a {kind}. Give another folder.")


def store_kind(path: str | os.PathLike) -> str:
    """What a store holds, such as "calibration" or "selection"."""
    return Tree(path, "run").attributes["kind"]


def is_vacant(path: Path) -> bool:
    """Whether a new store can be made at `path`."""
    return not path.exists() or (path.is_dir() and not any(path.iterdir()))


def array_key(group: str, name: str) -> str:
    """An array's path in the store. What could not be a file's name is percent-encoded."""
    unsafe = "/\\%\0" + ("." if name in (".", "..", METADATA) else "")
    escaped = "".join(f"%{ord(letter):02X}" if letter in unsafe else letter for letter in name)
    return f"{group}/{escaped}".lstrip("/")


def free_key(group: str, name: str, taken: Iterable[str]) -> str:
    """The `array_key`, with ~2, ~3 and so on after it if any disk could take it for one that is `taken`."""
    key = stem = array_key(group, name).encode()[:_LONGEST_KEY].decode(errors="ignore")
    used, number = set(map(_folded, [*taken, f"{group}/{METADATA}"])), 1
    while _folded(key) in used:
        key = f"{stem}~{(number := number + 1)}"
    return key


def _folded(key: str) -> str:
    """What macOS and Windows make of a path: they ignore case, the coding of accents, or dots at the end."""
    return normalize("NFD", key.casefold()).rstrip(". ")
