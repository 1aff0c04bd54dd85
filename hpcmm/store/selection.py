"""The store of a model selection. Resamples are appended, and each commit updates what they show."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpcmm.store.tree import Tree
from hpcmm.store.tree_writer import TreeWriter
from hpcmm.store.writer import versions

KIND = "selection"

# What fitting and scoring on one set of cells gives: field to (stored name, dimensions).
_OUTCOME = {
    "scores": ("score", ("criterion", "candidate")),
    "wins": ("win", ("criterion", "candidate")),
    "estimates": ("estimate", ("candidate", "parameter")),
    "chi_squares": ("chi_square", ("candidate",)),
}
_CHUNK_RESAMPLES = 1_000


class SelectionWriter(TreeWriter):
    @classmethod
    def start(
        cls,
        path: str | os.PathLike,
        description: Mapping[str, bytes],
        attributes: Mapping[str, Any],
        outcome: Mapping[str, np.ndarray],
        groups: Mapping[str, Mapping[str, tuple[tuple[str, ...], Any]]],
    ) -> "SelectionWriter":
        """A new store, with the `outcome` on the data and no resample yet. The group "" is the root."""

        def fill(writer: SelectionWriter) -> None:
            for group, arrays in groups.items():
                for name, (dimensions, values) in arrays.items():
                    writer.put(group, name, dimensions, values)
            for field, (name, dimensions) in _OUTCOME.items():
                writer.put("fit", name, dimensions, outcome[field])
            # Group by group: `zarr` loses arrays whose group is split up in the root's listing.
            for field, (name, dimensions) in _OUTCOME.items():
                writer.declare("bootstrap", name, ("resample", *dimensions), outcome[field][None], 0, _CHUNK_RESAMPLES)
            writer.summarise({**attributes, "versions": versions()}, groups[""]["parameter"][1])

        return cls.create(path, KIND, description, fill)

    def add_resample(self, outcome: Mapping[str, np.ndarray]) -> None:
        for field, (name, _) in _OUTCOME.items():
            self.append("bootstrap", name, outcome[field][None])

    def summarise(self, attributes: Mapping[str, Any], parameters: Sequence[str]) -> None:
        """Take the attributes; and the numbers of their `result` that change with the resamples, as arrays too."""
        self.attributes |= attributes
        result = attributes["result"]
        self.attributes |= {name: result[name] for name in ("selected", "verdict", "resamples", "complete")}
        shares = [list(criterion["probabilities"].values()) for criterion in result["criteria"].values()]
        self.put("summary", "probability", ("criterion", "candidate"), np.array(shares, dtype=float))
        estimates = [fit.get("estimates", {}) for fit in result["candidates"].values()]
        for end in ("lower", "upper"):
            values = [[found.get(name, {}).get(end) for name in parameters] for found in estimates]
            self.put("summary", end, ("candidate", "parameter"), np.array(values, dtype=float))


def read_resamples(tree: Tree) -> list[dict[str, np.ndarray]]:
    arrays = [tree.read("bootstrap", name) for name, _ in _OUTCOME.values()]
    return [dict(zip(_OUTCOME, row, strict=True)) for row in zip(*arrays, strict=True)]
