"""The trajectories that share a protocol and a population, solved as one batch and reduced to readings.

A unit is one trajectory of one replica: one cell under one condition. Data sets that ask for the same unit
share its solve.
"""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hpcmm.measurement.features import Feature, Reader
from hpcmm.network import Network
from hpcmm.network.formula import evaluate, names_in
from hpcmm.ode import Result, Simulator
from hpcmm.pool import in_blocks
from hpcmm.problem.cell_values import Layers, cell_values, factor_name, own_name
from hpcmm.problem.conditions import Protocol
from hpcmm.problem.populations import Population

# A block's trajectories should stay in the CPU's cache, yet keep the lanes full for most of its time.
_BLOCK_VALUES, _LEAST_BLOCK = 1 << 17, 64
_LEAST_CELLS_FOR_A_THREAD = 16


class Units(NamedTuple):
    """Units with the same `layers` of settings; `constants` gives each unit's value of the other names in them."""

    layers: Layers
    constants: Mapping[str, np.ndarray]
    cells: np.ndarray


class Trajectories:
    """Solves units. `columns` says where each parameter is in a row of values."""

    def __init__(
        self,
        network: Network,
        columns: Mapping[str, int],
        protocol: Protocol,
        population: Population | None,
        units: Sequence[Units],
        observables: Sequence[str],
        solver: Mapping[str, Any],
    ) -> None:
        # A dose from a table's column reaches the solver as one more parameter, which every unit sets.
        carried = sorted({name for layer in units[0].layers for name in layer} - network.names.keys())
        model = replace(network, parameters=network.parameters | dict.fromkeys(carried, 0.0)) if carried else network
        self.simulator = Simulator(
            model, observables, events=protocol.events, equilibrate=protocol.equilibrate, **solver
        )
        self.start, self.population, self._units, self._columns = protocol.start, population, units, columns
        self._bounds = np.cumsum([0, *(len(some.cells) for some in units)])
        self._cells = np.concatenate([some.cells for some in units])
        self.units = len(self._cells)
        self._positions = {name: position for position, name in enumerate(self.simulator.parameters)}
        self._taken = np.array([columns.get(name, 0) for name in self._positions], dtype=np.intp)

        wanted = {*self._positions, *network.behind_amounts(self.simulator.species)}
        varied, means = (population.targets, population.means) if population else ([], {})
        every = (cell_values(network, some.layers, self.start, varied, means) for some in units)
        self._settings = [{target: f for target, f in settings.items() if target in wanted} for settings in every]
        self._names = [sorted(names_in(("+", *settings.values()))) for settings in self._settings]
        used = set().union(*self._names)
        self.varied = [target for target in varied if used & {factor_name(target), own_name(target)}]
        self.used_columns = {columns[name] for name in (*self._positions, *used) if name in columns}
        if population:
            self.used_columns |= {population.cv_columns[t] for t in self.varied if t in population.cv_columns}

    def with_solver(self, solver: Mapping[str, Any]) -> "Trajectories":
        other = copy(self)
        other.simulator = self.simulator.with_options(**solver)
        return other

    def subset(self, units: np.ndarray) -> "Trajectories":
        """The same for these units alone, which must be sorted."""
        part = copy(self)
        part._bounds, part._cells, part.units = (units.searchsorted(self._bounds), self._cells[units], len(units))
        part._units = []
        for some, first, (low, high) in zip(self._units, self._bounds, pairwise(part._bounds), strict=False):
            kept = units[low:high] - first
            part._units.append(Units(some.layers, {k: v[kept] for k, v in some.constants.items()}, some.cells[kept]))
        return part

    def conditions(self) -> Iterator[tuple]:
        """For each unit, a key that it shares with those that differ from it by their cell alone."""
        for recipe, some in enumerate(self._units):
            yield from zip([recipe] * len(some.cells), *(v.tolist() for v in some.constants.values()), strict=True)

    def traits(self, units: np.ndarray) -> np.ndarray:
        """(unit, trait) what sets these units' cells apart."""
        traits = [self.population.trait(target) for target in self.varied] if self.population else []
        return np.array([trait[self._cells[units]] for trait in traits]).reshape(-1, len(units)).T

    def solve(self, values: np.ndarray, times: np.ndarray, start: int, stop: int) -> Result:
        """Solve a range of (replica, unit) pairs, numbered with the unit running fastest."""
        if self.units == 1 and not self._settings[0]:
            return self.simulator.solve(times, values[start:stop].take(self._taken, axis=1), {}, self.start)
        replica, unit = np.divmod(np.arange(start, stop), self.units)
        matrix = values.take(self._taken, axis=1).take(replica, axis=0)
        amounts: dict[str, np.ndarray] = {}

        def column(target: str) -> np.ndarray:
            if target in self._positions:
                return matrix[:, self._positions[target]]
            return amounts.setdefault(target, np.empty(len(matrix)))

        for index, (settings, names, some) in enumerate(zip(self._settings, self._names, self._units, strict=True)):
            if settings:
                low, high = self._bounds[index : index + 2]
                rows = np.flatnonzero((unit >= low) & (unit < high)) if high - low < self.units else slice(None)
                replicas, members = replica[rows], unit[rows] - low
                known = {name: values[replicas, self._columns[name]] for name in names if name in self._columns}
                known |= {name: constant[members] for name, constant in some.constants.items()}
                for target in self.varied:
                    assert self.population
                    known |= self.population.own_values(target, values, replicas, some.cells[members])
                for target, formula in settings.items():
                    column(target)[rows] = evaluate(formula, known)
        return self.simulator.solve(times, matrix, amounts, self.start)


class Experiment:
    def __init__(self, trajectories: Trajectories, reader: Reader) -> None:
        self.trajectories, self.reader = trajectories, reader
        self.units, self.width = trajectories.units, int(reader.starts[-1])
        self._block = max(_LEAST_BLOCK, _BLOCK_VALUES // (len(reader.observables) * len(reader.times)))

    def read(self, values: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """The flat readings and the status of a range of (replica, unit) pairs, on the allotted threads."""
        count, origin = stop - start, self._offset(start)
        readings, status = np.empty(self._offset(stop) - origin), np.empty(count, np.int8)

        def read_block(first: int, last: int) -> None:
            # Only the replicas that the block touches, so that a block's cost does not grow with the batch.
            skipped, unit = divmod(start + first, self.units)
            touched = values[skipped : -(-(start + last) // self.units)]
            result = self.trajectories.solve(touched, self.reader.times, unit, unit + last - first)
            self.reader.read(result.values, unit, readings[self._offset(start + first) - origin :])
            status[first:last] = result.status

        in_blocks(read_block, count, _LEAST_CELLS_FOR_A_THREAD, self._block)
        return readings, status

    def courses(self, least: int) -> list[tuple[int, np.ndarray]]:
        """For each reading taken at `least` times or more, its first column and those times since the start.

        A population has none.
        """
        if self.trajectories.population:
            return []
        wanted = self.reader.wanted
        firsts = np.flatnonzero(np.diff(wanted[:, :2], axis=0, prepend=-1, append=-1).any(axis=1))
        times = ((int(first), wanted[first:last, 2] - self.trajectories.start) for first, last in pairwise(firsts))
        return [(first, t[np.isfinite(t)]) for first, t in times if np.isfinite(t).sum() >= least]

    def subset(self, units: np.ndarray) -> "Experiment":
        return Experiment(self.trajectories.subset(units), self.reader.subset(units))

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
