"""The trajectories that share a protocol and a population, solved as one batch and reduced to readings.

A unit is one trajectory of one replica: one cell under one condition. Data sets that ask for the same unit
share its solve.
"""

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from hpcmm.experiment.cell_values import Layers
from hpcmm.experiment.trajectories import Trajectories, Units
from hpcmm.measurement.features.reader import Feature, Reader
from hpcmm.network.formula import evaluate, names_in
from hpcmm.ode.layout import LANES
from hpcmm.pool import in_blocks

# A block's trajectories should stay in the CPU's cache, yet keep the lanes full for most of its time.
_BLOCK_VALUES, _LEAST_BLOCK = 1 << 17, 64
_LEAST_CELLS_FOR_A_THREAD = 16


class Experiment:
    def __init__(self, trajectories: Trajectories, reader: Reader) -> None:
        self.trajectories, self.reader = trajectories, reader
        self.units, self.width = trajectories.units, int(reader.starts[-1])
        self._block = max(_LEAST_BLOCK, _BLOCK_VALUES // (len(reader.observables) * len(reader.times)))

    def read(self, values: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The flat readings and the status of a range of (replica, unit) pairs, on the allotted threads.

        If `values` have an axis of variants first, so have the results.
        """
        count, origin, variants = stop - start, self._offset(start), values.shape[:-2]
        readings, status = np.empty((*variants, self._offset(stop) - origin)), np.empty((*variants, count), np.int8)

        def read_block(first: int, last: int) -> None:
            # Only the replicas that the block touches, so that a block's cost does not grow with the batch.
            skipped, unit = divmod(start + first, self.units)
            touched = values[..., skipped : -(-(start + last) // self.units), :]
            result = self.trajectories.solve(touched, self.reader.times, unit, unit + last - first)
            self.reader.read(result.values, unit, np.atleast_2d(readings), self._offset(start + first) - origin)
            status[..., first:last] = result.status.reshape(*variants, -1)

        # The first variants go through the lanes before the others, so there must be enough of them.
        most = max(self._block // variants[0], 2 * LANES) if variants else self._block
        in_blocks(read_block, count, LANES if variants else _LEAST_CELLS_FOR_A_THREAD, most)
        return readings, status

    def subset(self, units: np.ndarray) -> "Experiment":
        return Experiment(self.trajectories.subset(units), self.reader.subset(units))

    def hastened(self, *haste: Any) -> "Experiment":
        trajectories = copy(self.trajectories)
        trajectories.simulator = trajectories.simulator.hastened(*haste)
        return Experiment(trajectories, self.reader)

    def _offset(self, pair: int) -> int:
        return pair // self.units * self.width + int(self.reader.starts[pair % self.units])


class Requests:
    """Collects what data sets want of one experiment, and numbers the distinct units and features."""

    def __init__(self) -> None:
        self.features: dict[Feature, int] = {}
        self._recipes: dict[tuple, int] = {}
        self._units: dict[tuple, int] = {}
        self._rows: list[np.ndarray] = []
        self._count = 0

    def units(self, layers: Layers, columns: Mapping[str, np.ndarray], cells: np.ndarray) -> np.ndarray:
        """A number for the unit of each cell, under settings that may use each cell's value of some columns."""
        recipe, constants = [dict(layer) for layer in layers if layer], dict(columns)
        for depth, layer in enumerate(recipe):
            for target, formula in layer.items():
                # Worked out now, a setting is the same whether it came from a named condition or from a column.
                if names_in(formula) <= columns.keys():
                    layer[target] = name = f"value {depth} of {target}"
                    constants[name] = np.broadcast_to(evaluate(formula, columns), cells.shape)
        names = tuple(sorted(names_in(("+", *(f for layer in recipe for f in layer.values()))) & constants.keys()))
        key = tuple(tuple(sorted(layer.items())) for layer in recipe), names
        number = self._recipes.setdefault(key, len(self._recipes))
        keys = zip(cells.tolist(), *(constants[name].tolist() for name in names), strict=True)
        return np.array([self._units.setdefault((number, *key), len(self._units)) for key in keys], dtype=np.intp)

    def ask(self, units: np.ndarray, feature: Feature, times: np.ndarray) -> np.ndarray:
        """Gives a ticket for each unit: an index into the reader's `columns`."""
        number = self.features.setdefault(feature, len(self.features))
        self._rows.append(np.column_stack([units, np.full(len(units), number), times]))
        self._count += len(units)
        return np.arange(self._count - len(units), self._count)

    def finish(self) -> tuple[list[Units], np.ndarray]:
        """The units by recipe, and the requests with the units renumbered in that order."""
        by_recipe: list[list[tuple]] = [[] for _ in self._recipes]
        for key in self._units:
            by_recipe[key[0]].append(key)
        order = [self._units[key] for keys in by_recipe for key in keys]
        requests = np.concatenate(self._rows).astype(float)
        requests[:, 0] = np.argsort(order)[requests[:, 0].astype(np.intp)]
        units = []
        for (layers, names), keys in zip(self._recipes, by_recipe, strict=True):
            _, cells, *constants = np.array(keys, dtype=float).T
            units.append(
                Units(list(map(dict, layers)), dict(zip(names, constants, strict=True)), cells.astype(np.intp))
            )
        return units, requests
