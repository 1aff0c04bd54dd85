"""Reads the committed state of a store: a Zarr hierarchy whose root `zarr.json` lists every array's shape."""

import json
import os
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.store.array import Array

FORMAT_VERSION = 2
METADATA = "zarr.json"
BUNDLE = "problem.zip"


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
                    group, _, name = key.rpartition("/")
                    self.arrays[group, unquote(name)] = Array.from_metadata(node)

    def variables(self, group: str) -> list[str]:
        """The arrays of a group, without its coordinates."""
        inside = ((name, array) for (home, name), array in self.arrays.items() if home == group)
        return [name for name, array in inside if array.dimensions != (name,)]

    def read(self, group: str, name: str, selection: slice | np.ndarray = slice(None)) -> np.ndarray:
        """An array, or a slice or some indices of it along the axis on which it grows."""
        if (group, name) not in self.arrays:
            raise InputError(f"{self.path}: {group} has no '{name}'. {suggest(name, self.variables(group))}")
        key = array_key(group, name)
        with self.reading(key):
            return self.arrays[group, name].read(self.path / key, selection)

    def bundle(self) -> dict[str, bytes]:
        """The files of the problem."""
        with self.reading(BUNDLE), zipfile.ZipFile(self.path / BUNDLE) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    def snapshot(self) -> dict[str, np.ndarray]:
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
