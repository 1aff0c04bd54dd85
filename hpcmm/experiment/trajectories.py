"""Solves the cells that share a protocol and a population, as one batch. A unit is one cell under one condition."""

from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from hpcmm.experiment.cell_values import Layers, cell_values, factor_name, own_name
from hpcmm.experiment.conditions import Protocol
from hpcmm.experiment.populations import Population
from hpcmm.network import Event, Formula, Network
from hpcmm.network.formula import evaluate, names_in
from hpcmm.ode import Result, Simulator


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
        observables: Sequence[Formula],
        solver: Mapping[str, Any],
    ) -> None:
        # A dose from a table's column reaches the solver as one more parameter, which every unit sets.
        carried = sorted({name for layer in units[0].layers for name in layer} - network.names.keys())
        model = replace(network, parameters=network.parameters | dict.fromkeys(carried, 0.0)) if carried else network
        events = [Event(time, dict(assignments)) for time, assignments in protocol.changes]
        self.simulator = Simulator(model, observables, events=events, equilibrate=protocol.equilibrate, **solver)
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
            self.used_columns |= {c for target in self.varied for c in population.channels.get(target, {}).values()}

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
        """Solve a range of (replica, unit) pairs, numbered with the unit running fastest.

        `values` may be (variant, replica, any). Each variant of a pair then takes the steps of its first.
        """
        if values.ndim == 3:
            (variants, replicas, _), (replica, unit) = values.shape, np.divmod(np.arange(start, stop), self.units)
            rows = (replicas * np.arange(variants)[:, None] + replica).ravel()
            return self.solve_pairs(
                values.reshape(variants * replicas, -1), times, rows, np.tile(unit, variants), {}, variants
            )
        if self.units == 1 and not self._settings[0]:
            return self.simulator.solve(times, values[start:stop].take(self._taken, axis=1), {}, self.start)
        replica, unit = np.divmod(np.arange(start, stop), self.units)
        return self.solve_pairs(values, times, replica, unit, {})

    def solve_pairs(
        self,
        values: np.ndarray,
        times: np.ndarray,
        replica: np.ndarray,
        unit: np.ndarray,
        own: dict[str, np.ndarray],
        variants: int = 1,
    ) -> Result:
        """Solve any pairs. `own` has each pair's value of further names in the layers, such as a cell's readings."""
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
                known |= {name: numbers[rows] for name, numbers in own.items()}
                for target in self.varied:
                    assert self.population
                    known |= self.population.own_values(target, values, replicas, some.cells[members])
                for target, formula in settings.items():
                    column(target)[rows] = evaluate(formula, known)
        return self.simulator.solve(times, matrix, amounts, self.start, variants)
