"""One Zarr 3 array that is cut into chunks, and may grow, along a single axis.

The chunks are coded here and not by the `zarr` library, which never syncs a file, shows a new shape before
its data, and takes milliseconds for each array. What is written is plain Zarr, and the tests read it so.

The last chunk is padded beyond the array's end. A copy of a live store may pair it with later metadata, so padding
is no possible value: other readers see NaN or the least integer, and this one knows it by its bits.
"""

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
from numcodecs import VLenUTF8, Zstd

from hpcmm.store.durable import replace_file

_COMPRESSOR = Zstd(level=1, checksum=True)
_TEXT = "string"


@dataclass(frozen=True)
class Array:
    """An array's metadata. Each chunk spans `chunk_length` along `axis`, and all of every other axis.

    Attributes:
        key: its path in the store.
        padded_with_zeros: whether zeros at a chunk's end are padding, as they were before format 3.
    """

    name: str
    key: str
    dimensions: tuple[str, ...]
    shape: tuple[int, ...]
    data_type: str
    axis: int
    chunk_length: int
    padded_with_zeros: bool = False

    @classmethod
    def empty(
        cls, name: str, key: str, dimensions: tuple[str, ...], like: np.ndarray, axis: int, chunk_length: int
    ) -> "Array":
        data_type = like.dtype.name if like.dtype.kind in "biuf" else _TEXT
        return cls(name, key, dimensions, like.shape, data_type, axis, max(1, chunk_length)).with_length(0)

    @classmethod
    def from_metadata(cls, key: str, metadata: dict[str, Any]) -> "Array":
        shape, chunk = metadata["shape"], metadata["chunk_grid"]["configuration"]["chunk_shape"]
        dimensions = tuple(metadata["dimension_names"])
        axis = dimensions.index(metadata["attributes"]["chunked_along"])
        name = metadata["attributes"].get("long_name", unquote(key.rpartition("/")[2]))
        return cls(name, key, dimensions, tuple(shape), metadata["data_type"], axis, chunk[axis])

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
            "fill_value": "NaN" if self._dtype.kind == "f" else self._padding.item(),
            "codecs": [codec, {"name": "zstd", "configuration": {"level": 1, "checksum": True}}],
            "attributes": {"chunked_along": self.dimensions[self.axis], "long_name": self.name},
        }

    @property
    def length(self) -> int:
        return self.shape[self.axis]

    def with_length(self, length: int) -> "Array":
        return replace(self, shape=self._shape_with(length))

    def read(self, store: Path, selection: slice | np.ndarray) -> np.ndarray:
        """The values at a slice or at indices along the axis. One chunk is in memory at a time."""
        indices = np.arange(self.length)[selection]
        values = np.empty(self._shape_with(len(indices)), self._dtype)
        chunks, offsets = np.divmod(indices, self.chunk_length)
        for chunk in np.unique(chunks) if values.size else ():
            inside = np.flatnonzero(chunks == chunk)
            values[self._along(inside)] = self._values(store, chunk).take(offsets[inside], self.axis)
        return values

    def written(self, store: Path) -> int:
        """The length that the chunks on the disk bear out, which is less in a copy taken during a commit."""
        for chunk in range(math.ceil(self.length / self.chunk_length))[-2:]:
            if (count := self._count(self._load(store, chunk))) < self._committed(chunk):
                return chunk * self.chunk_length + count
        return self.length

    def extend(self, store: Path, values: np.ndarray) -> "Array":
        """Write `values` after the end, durably, and return the longer array. Earlier values never change."""
        start, stop = self.length, self.length + values.shape[self.axis]
        for chunk in range(start // self.chunk_length, math.ceil(stop / self.chunk_length)):
            if not values.size:
                break
            origin = chunk * self.chunk_length
            low, high = max(start, origin), min(stop, origin + self.chunk_length)
            block = np.full(self._shape_with(self.chunk_length), self._padding)
            if low > origin:
                block[self._along(slice(low - origin))] = self._values(store, chunk)
            block[self._along(slice(low - origin, high - origin))] = values[
                self._along(slice(low - start, high - start))
            ]
            raw = VLenUTF8().encode(block) if self.data_type == _TEXT else block
            replace_file(self._file(store, chunk), _COMPRESSOR.encode(raw))
        return self.with_length(stop)

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(object) if self.data_type == _TEXT else np.dtype(self.data_type).newbyteorder("<")

    @property
    def _padding(self) -> np.ndarray:
        dtype = self._dtype
        if dtype.kind == "f":
            return np.array(-1, f"i{dtype.itemsize}").view(dtype)  # a NaN that no arithmetic gives
        return np.array(np.iinfo(dtype).min if dtype.kind == "i" else "" if dtype.kind == "O" else 0, dtype)

    def _committed(self, chunk: int) -> int:
        return min(self.chunk_length, self.length - chunk * self.chunk_length)

    def _count(self, block: np.ndarray) -> int:
        """The entries of a chunk that come before its padding. Text and truth values are only written whole."""
        if block.dtype.kind not in "fi":
            return self.chunk_length
        bits = block.view(f"i{block.itemsize}")
        real = bits != self._padding.view(bits.dtype)
        if self.padded_with_zeros:
            real &= bits != 0
        return len(np.trim_zeros(real.any(axis=tuple(set(range(real.ndim)) - {self.axis})), "b"))

    def _values(self, store: Path, chunk: int) -> np.ndarray:
        block, committed = self._load(store, chunk), self._committed(chunk)
        if self._count(block) < committed:
            raise ValueError(f"chunk {chunk} is older than the rest of the store")
        return block[self._along(slice(committed))]

    def _load(self, store: Path, chunk: int) -> np.ndarray:
        raw = _COMPRESSOR.decode(self._file(store, chunk).read_bytes())
        flat = VLenUTF8().decode(raw) if self.data_type == _TEXT else np.frombuffer(raw, self._dtype)
        return flat.reshape(self._shape_with(self.chunk_length))

    def _file(self, store: Path, chunk: int) -> Path:
        place = [str(chunk) if axis == self.axis else "0" for axis in range(len(self.shape))]
        return store / self.key / ".".join(["c", *place])

    def _shape_with(self, length: int) -> tuple[int, ...]:
        return (*self.shape[: self.axis], length, *self.shape[self.axis + 1 :])

    def _along(self, index: slice | np.ndarray) -> tuple:
        return (*[slice(None)] * self.axis, index)
