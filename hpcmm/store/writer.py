"""Writes a calibration's store, in the groups that ArviZ expects."""

import os
import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hpcmm import __version__
from hpcmm.errors import InputError
from hpcmm.store.reader import KIND
from hpcmm.store.status import RunStatus
from hpcmm.store.tree_writer import TreeWriter

_CHUNKS_IN_A_MILLION_DRAWS = 900
_MAX_CHUNK_BYTES = 32 << 20
_LIBRARIES = ("numpy", "scipy", "numba", "llvmlite", "pysb")


class RunWriter(TreeWriter):
    """Collects draws in memory, and commits them together with the status and the sampler's state."""

    @classmethod
    def start(
        cls,
        path: str | os.PathLike,
        *,
        names: Sequence[str],
        chains: int,
        seed: int | None,
        settings: Mapping[str, Any],
        bundle: Mapping[str, bytes],
        observed: Mapping[str, Mapping[str, ArrayLike]],
        status: RunStatus,
        **attributes: Any,
    ) -> Self:
        """A new store without draws. `observed` holds the columns of each table."""
        for name in {"chain", "draw"}.intersection(names):
            raise InputError(f"'{name}' is a dimension of the posterior. Rename that parameter.")

        def fill(writer: Self) -> None:
            writer.attributes |= attributes | {
                "parameters": list(names),
                "seed": seed,
                "settings": dict(settings),
                "versions": versions(),
                "status": status.to_attributes(),
            }
            for group in ("posterior", "warmup_posterior"):
                writer._extend(group, dict.fromkeys(names, np.empty((chains, 0))))
            writer._put_tables(observed)

        return cls.create(path, KIND, bundle, fill)

    @classmethod
    def reopen(cls, path: str | os.PathLike) -> Self:
        return cls.resume(path, KIND)

    def add_draws(self, points: np.ndarray, stats: Mapping[str, np.ndarray], *, warmup: bool = False) -> None:
        """Add `points` (chain, draw, parameter), in natural units, and their (chain, draw) statistics."""
        prefix = "warmup_" if warmup else ""
        columns = dict(zip(self.attributes["parameters"], np.moveaxis(points, -1, 0), strict=True))
        self._extend(f"{prefix}posterior", columns)
        self._extend(f"{prefix}sample_stats", stats)

    def add_tempering(self, log_likelihood: np.ndarray, ladder: np.ndarray) -> None:
        """Add (chain, draw, temperature) values for the posterior draws, at the inverse temperatures."""
        if ("tempering", "beta") not in self.arrays:
            self.put("tempering", "beta", ("temperature",), ladder)
        self._extend("tempering", {"log_likelihood": log_likelihood})

    def checkpoint(self, status: RunStatus, state: Mapping[str, np.ndarray] | None = None) -> None:
        self.attributes["status"] = status.to_attributes()
        self.groups["posterior"]["first_draw"] = status.first_draw
        self.commit(state)

    def length(self, group: str) -> int:
        """The draws in a group, committed or not."""
        return self.arrays[group, "draw"].length + sum(map(len, self._pending.get((group, "draw"), ())))

    def _extend(self, group: str, variables: Mapping[str, np.ndarray]) -> None:
        chains, draws = next(iter(variables.values())).shape[:2]
        if (group, "draw") not in self.arrays:
            self.put(group, "chain", ("chain",), np.arange(chains))
            self.declare(group, "draw", ("draw",), np.arange(0), 0, self._chunk_length(8))
            for name, values in variables.items():
                length = self._chunk_length(8 * chains * int(np.prod(values.shape[2:])))
                self.declare(group, name, ("chain", "draw", "temperature")[: values.ndim], values, 1, length)
        self.append(group, "draw", self.length(group) + np.arange(draws))
        for name, values in variables.items():
            self.append(group, name, values)

    def _chunk_length(self, bytes_per_draw: int) -> int:
        """Long enough for few files, and no longer, since each commit writes the last chunk again."""
        arrays = len(self.attributes["parameters"]) + 10
        return min(1_000_000 * arrays // _CHUNKS_IN_A_MILLION_DRAWS, _MAX_CHUNK_BYTES // bytes_per_draw)

    def _put_tables(self, tables: Mapping[str, Mapping[str, ArrayLike]]) -> None:
        listing = {table: {column: f"{table}.{column}" for column in tables[table]} for table in tables}
        self.groups["observed_data"] = {"tables": listing}
        for table, columns in listing.items():
            for column, name in columns.items():
                self.put("observed_data", name, (f"{table}_row".replace("/", "_"),), tables[table][column])


def versions() -> dict[str, str]:
    """The versions of what can change a draw."""
    return {"hpcmm": __version__, "python": platform.python_version()} | {name: version(name) for name in _LIBRARIES}
