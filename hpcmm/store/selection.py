"""The store of a model selection. Resamples are appended, and each commit updates what they show."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpcmm.store.tree import Tree
from hpcmm.store.tree_writer import TreeWriter
from hpcmm.store.writer import versions

KIND = "selection"

Arrays = Mapping[str, tuple[tuple[str, ...], Any]]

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
        groups: Mapping[str, Arrays],
    ) -> "SelectionWriter":
        """A new store, with the `outcome` on the data and no resample yet. The group "" is the root."""

        def fill(writer: SelectionWriter) -> None:
            writer.attributes |= {**attributes, "versions": versions()}
            for group, arrays in groups.items():
                for name, (dimensions, values) in arrays.items():
                    writer.put(group, name, dimensions, values)
            for field, (name, dimensions) in _OUTCOME.items():
                writer.put("fit", name, dimensions, outcome[field])
            for field, (name, dimensions) in _OUTCOME.items():
                writer.declare("bootstrap", name, ("resample", *dimensions), outcome[field][None], 0, _CHUNK_RESAMPLES)
            writer._put_summary(attributes["result"], list(groups[""]["parameter"][1]))

        return cls.create(path, KIND, description, fill)

    def add_resample(self, outcome: Mapping[str, np.ndarray]) -> None:
        for field, (name, _) in _OUTCOME.items():
            self.append("bootstrap", name, outcome[field][None])

    def checkpoint(self, result: dict[str, Any], parameters: Sequence[str]) -> None:
        self.attributes["result"] = result
        self._put_summary(result, parameters)
        self.commit()

    def _put_summary(self, result: dict[str, Any], parameters: Sequence[str]) -> None:
        """The numbers of `result` that change with the resamples, once more as arrays."""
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
