"""Reads a calibration's store: live, killed or finished."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.store.lock import has_writer
from hpcmm.store.status import RunStatus
from hpcmm.store.tree import METADATA, Tree

KIND = "calibration"
COPIED = "copy"  # the `stopped_by` of a store that lacks its last draws
_GROUPS_OF_DRAWS = ("posterior", "sample_stats", "tempering")


class RunStore(Tree):
    """A calibration as of its last commit. Opening reads one small file; arrays are read when asked for.

    `read(group, name, draws)` gives one variable as (chain, draw, ...), for a slice or indices of draws.
    """

    def __init__(self, path: str | os.PathLike) -> None:
        super().__init__(path, KIND)
        with self.reading(METADATA):
            self.names: list[str] = self.attributes["parameters"]
            self.seed: int | None = self.attributes["seed"]
            self.settings: dict[str, Any] = self.attributes["settings"]
            self.versions: dict[str, str] = self.attributes["versions"]
            self.status = RunStatus.from_attributes(self.attributes["status"])
            self.chains = self.arrays["posterior", "chain"].length
            self.draws = self.arrays["posterior", "draw"].length
            self.warmup_draws = self.arrays["warmup_posterior", "draw"].length
            if self.attributes["hpcmm_format"] < 3:
                for name in self.names:
                    self.arrays["posterior", name] = replace(self.arrays["posterior", name], padded_with_zeros=True)

    def keep_whole_draws(self) -> None:
        """In a copy taken during a checkpoint, end at the last draw that all arrays hold. That is no converged run."""
        drawn = {
            key: array
            for key, array in self.arrays.items()
            if key[0] in _GROUPS_OF_DRAWS and "draw" in array.dimensions
        }
        if (whole := min(map(self.written, drawn.values()))) < self.draws:
            self.arrays |= {key: array.with_length(whole) for key, array in drawn.items()}
            first = min(self.status.first_draw, whole)
            self.draws, self.status = whole, replace(self.status, converged=False, stopped_by=COPIED, first_draw=first)

    @property
    def is_live(self) -> bool:
        """Whether a process is writing the store now."""
        return has_writer(self.path)

    @property
    def counted(self) -> slice:
        """The `posterior` draws that count: all since the solver was last tightened."""
        return slice(self.status.first_draw, self.draws)

    @property
    def judged(self) -> slice:
        """The latter half of the counted draws, on which the stopping rule is judged."""
        return slice((self.status.first_draw + self.draws) // 2, self.draws)

    def require_draws(self) -> None:
        if self.draws <= self.status.first_draw:
            remedy = "Wait for the run" if self.is_live else "Resume it with `hpcmm run`"
            raise InputError(f"{self.path} has no posterior draws yet, at step {self.status.steps}. {remedy}.")

    def points(
        self, draws: slice | np.ndarray, names: Sequence[str] | None = None, group: str = "posterior"
    ) -> np.ndarray:
        """Parameters in natural units as (chain, draw, parameter), for a slice or indices of draws."""
        return np.stack([self.read(group, name, draws) for name in names or self.names], axis=-1)

    def ladder(self) -> np.ndarray:
        """The inverse temperatures of the `tempering` group, as (temperature,); empty during warm-up."""
        return self.read("tempering", "beta") if ("tempering", "beta") in self.arrays else np.empty(0)

    def observed_data(self) -> dict[str, dict[str, np.ndarray]]:
        """The columns of each table of data."""
        tables = self.groups["observed_data"]["tables"]
        return {
            table: {column: self.read("observed_data", name) for column, name in columns.items()}
            for table, columns in tables.items()
        }
