"""One Zarr 3 array that is cut into chunks, and may grow, along a single axis.

The chunks are coded here and not by the `zarr` library, which never syncs a file, shows a new shape before
its data, and takes milliseconds for each array. What is written is plain Zarr, and the tests read it so.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numcodecs import VLenUTF8, Zstd

from hpcmm.store.durable import replace_file

_COMPRESSOR = Zstd(level=1, checksum=True)
_TEXT = "string"


@dataclass(frozen=True)
class Array:
    """An array's metadata. Each chunk spans `chunk_length` along `axis`, and all of every other axis."""

    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    data_type: str
    axis: int
    chunk_length: int

    @classmethod
    def empty(cls, dimensions: tuple[str, ...], like: np.ndarray, axis: int, chunk_length: int) -> "Array":
        data_type = like.dtype.name if like.dtype.kind in "biuf" else _TEXT
        return cls(dimensions, like.shape, data_type, axis, max(1, chunk_length)).with_length(0)

    @classmethod
    def from_metadata(cls, metadata: dict[str, Any]) -> "Array":
        shape, chunk = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
        dimensions = tuple(metadata["dimension_names"])
        axis = dimensions.index(metadata["attributes"]["chunked_along"])
        return cls(dimensions, tuple(shape), metadata["data_type"], axis, chunk[axis])

    def metadata(self) -> dict[str, Any]:
        if self.data_type == _TEXT:
            codec = {"name": "vlen-utf8", "configuration": {}}
        else:
            codec = {"name": "bytes", "configuration": {"endian": "little"}}
        chunk_shape = [max(1, size) for size in self._shape_with(self.chunk_length)]
        return {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.data_type,
            "dimension_names": self.dimensions,
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk_shape}},
            # Dots, since slashes would spend a directory on every chunk.
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "fill_value": {_TEXT: "", "bool": False}.get(self.data_type, 0),
            "codecs": [codec, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
            "attributes": {"chunked_along": self.dimensions[self.axis]},
        }

    @property
    def length(self) -> int:
        return self.shape[self.axis]

    def with_length(self, length: int) -> "Array":
        return replace(self, shape=self._shape_with(length))

    def read(self, directory: Path, selection: slice | np.ndarray) -> np.ndarray:
        """The values at a slice or at indices along the axis. One chunk is in memory at a time."""
        indices = np.arange(self.length)[selection]
        values = np.empty(self._shape_with(len(indices)), self._dtype)
        chunks, offsets = np.divmod(indices, self.chunk_length)
        for chunk in np.unique(chunks) if values.size else ():
            inside = np.flatnonzero(chunks == chunk)
            values[self._along(inside)] = self._load(directory, chunk).take(offsets[inside], self.axis)
        return values

    def extend(self, directory: Path, values: np.ndarray) -> "Array":
        """Write `values` after the end, durably, and return the longer array. Earlier values never change."""
        start, stop = self.length, self.length + values.shape[self.axis]
        for chunk in range(start // self.chunk_length, math.ceil(stop / self.chunk_length)):
            if not values.size:
                break
            origin = chunk * self.chunk_length
            low, high = max(start, origin), min(stop, origin + self.chunk_length)
            block = self._load(directory, chunk).copy() if low > origin else self._blank()
            block[self._along(slice(low - origin, high - origin))] = values[
                self._along(slice(low - start, high - start))
            ]
            raw = VLenUTF8().encode(block) if self.data_type == _TEXT else block
            replace_file(self._file(directory, chunk), _COMPRESSOR.encode(raw))
        return self.with_length(stop)

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(object) if self.data_type == _TEXT else np.dtype(self.data_type).newbyteorder("<")

    def _blank(self) -> np.ndarray:
        shape = self._shape_with(self.chunk_length)
        return np.full(shape, "", object) if self.data_type == _TEXT else np.zeros(shape, self._dtype)

    def _load(self, directory: Path, chunk: int) -> np.ndarray:
        raw = _COMPRESSOR.decode(self._file(directory, chunk).read_bytes())
        flat = VLenUTF8().decode(raw) if self.data_type == _TEXT else np.frombuffer(raw, self._dtype)
        return flat.reshape(self._shape_with(self.chunk_length))

    def _file(self, directory: Path, chunk: int) -> Path:
        key = [str(chunk) if axis == self.axis else "0" for axis in range(len(self.shape))]
        return directory / ".".join(["c", *key])

    def _shape_with(self, length: int) -> tuple[int, ...]:
        return (*self.shape[: self.axis], length, *self.shape[self.axis + 1 :])

    def _along(self, index: slice | np.ndarray) -> tuple:
        return (*[slice(None)] * self.axis, index)
