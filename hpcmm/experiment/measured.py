"""Cells that each start from their own readings in a snapshot, and are followed to later times."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from graphlib import CycleError, TopologicalSorter

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.experiment.cell_values import Layers, derived_name
from hpcmm.experiment.conditions import Protocol, column_name
from hpcmm.experiment.trajectories import Trajectories, Units
from hpcmm.network import Formula, Network, parse
from hpcmm.network.fluctuations import can_fluctuate, with_fluctuations
from hpcmm.network.formula import names_in, substitute
from hpcmm.ode.simulator import check_size
from hpcmm.scenario.names import formula_of, respelled, target_of


class MeasuredCells:
    """Follows cells from the time `began`.

    Args:
        columns: what each column reads: an observable, a species or a formula of them.
        ties: parameters that are fixed, or formulas of other parameters.
        start: initial amounts, as formulas of the first snapshot's columns and of parameters.
        conditions: what each sets, as formulas of parameters and initial amounts.
        hidden: parameters that `solve` may multiply by a factor for each cell.

    Attributes:
        inputs: the columns of the first snapshot that are used.
        hidden: those parameters and, if there are any, the species that no column reads; where they matter.
    """

    def __init__(
        self,
        network: Network,
        columns: Sequence[str],
        began: float,
        ties: Mapping[str, float | str],
        start: Mapping[str, float | str],
        rtol: float,
        place: str,
        conditions: Sequence[Mapping[str, float | str]] = ({},),
        hidden: Sequence[str] = (),
    ) -> None:
        self.network, self.columns, self._place = network, list(columns), place
        outputs = [respelled(network, column) for column in columns]
        formulas = [network.expand(self._reading(output)) for output in outputs]
        read = [(f, c) for f, c in zip(formulas, columns, strict=True) if isinstance(f, str) and f in network.species]
        own: dict[str, Formula] = {species: column_name(column) for species, column in read}
        if len(own) < len(read):
            raise InputError(f"{place}: two columns read the same species. Leave one out of `columns`.")
        for name, text in start.items():
            own[target_of(network, respelled(network, name), f"{place}, start")] = self._initial(name, text)
        used = names_in(("+", *own.values()))
        self.inputs = [index for index, column in enumerate(columns) if column_name(column) in used]
        if not self.inputs:
            raise InputError(
                f"{place}: no column sets an initial amount, so all cells would be alike. Make a column read "
                f'a single species, or use it under `start`: start = {{ SPECIES = "{columns[0]}" }}.'
            )
        unread = (name for name in network.species if hidden and name not in dict(read))
        amounts = {name: own.get(name, network.species[name]) for name in unread}
        hidden = [name for name in (*hidden, *amounts) if name in network.names and amounts.get(name) != 0]
        factors: dict[str, Formula] = {
            name: ("*", derived_name(name) if name in amounts.keys() - own.keys() else name, _hidden_name(name))
            for name in hidden
        }
        # No amount starts below zero, whatever the reading.
        starts: dict[str, Formula] = {target: ("max", formula, 0.0) for target, formula in own.items()}
        units = []
        for given in conditions:
            rates, doses = self._condition(given, own)
            layers = [*self._tie_layers(ties), rates, starts, factors, doses]
            units.append(Units(layers, {}, np.arange(1)))
        self.targets, self._positions = {*ties, *own}, {name: index for index, name in enumerate(network.parameters)}
        protocol = Protocol(began)
        self.trajectories = Trajectories(network, self._positions, protocol, None, units, outputs, {"rtol": rtol})
        self._readings, self._units = formulas, units
        solved, self._factors = self.trajectories.simulator.species, list(factors)
        self.hidden = [name for name in hidden if name in solved or (name not in amounts and self.depends_on(name))]

    def solve(
        self,
        parameters: Mapping[str, float],
        cells: np.ndarray,
        times: np.ndarray,
        condition: int = 0,
        factors: Mapping[str, np.ndarray] | None = None,
        fluctuations: bool = False,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Readings (time, cell, column) and status (cell,), from `cells` (cell, column). `factors` go by `hidden`.

        With `fluctuations`, the columns are those of `with_fluctuations`.
        """
        count, trajectories = len(cells), self._fluctuating if fluctuations else self.trajectories
        check_size(count, len(trajectories.simulator.observables), len(times))
        values = np.array([list({**self.network.parameters, **parameters}.values())])
        own = {_hidden_name(name): np.broadcast_to((factors or {}).get(name, 1.0), count) for name in self._factors}
        own |= {column_name(self.columns[index]): cells[:, index] for index in self.inputs}
        zeros = np.zeros(count, np.intp)
        result = trajectories.solve_pairs(values, times, zeros, zeros + condition, own)
        return result.values.transpose(2, 0, 1), result.status

    @property
    def can_fluctuate(self) -> bool:
        return can_fluctuate(self.network, self._readings)

    @cached_property
    def _fluctuating(self) -> Trajectories:
        network, outputs = with_fluctuations(self.network, self._readings)
        protocol = Protocol(self.trajectories.start)
        found = Trajectories(network, self._positions, protocol, None, self._units, outputs, {"check": "none"})
        # They are a small correction, and pass through zero. Where they cannot be had, a fit does without them.
        found.simulator = found.simulator.hastened(0.2, 3.0, 1e-3, False)
        return found

    def depends_on(self, parameter: str) -> bool:
        """Whether the parameter can change any column."""
        return self._positions[parameter] in self.trajectories.used_columns

    def unmeasured(self) -> list[str]:
        """The species that start at the model's own amounts."""
        unset = (name for name in self.trajectories.simulator.species if name not in self.targets)
        return [self.network.labels.get(name, name) for name in unset]

    def require_parameter(self, name: str, key: str) -> None:
        if name not in self.network.parameters:
            hint = suggest(name, self.network.parameters)
            raise InputError(f"{self._place}, {key}: {self.network.name} has no parameter '{name}'. {hint}")

    def _reading(self, column: str) -> Formula:
        with suppress(InputError):
            if names_in(formula := formula_of(self.network, column, self._place)):
                return formula
        raise InputError(
            f"{self._place}: column '{column}' matches no observable or species of {self.network.name}. "
            f"{suggest(column, self.network.observables)} Say under `columns` what each column reads."
        )

    def _initial(self, name: str, text: float | str) -> Formula:
        place = f"{self._place}, start.{name}"
        formula = text if text in self.columns else parse(text, place)
        known = [*self.columns, *self.network.parameters]
        for unknown in sorted(names_in(formula) - set(known)):
            raise InputError(f"{place}: '{unknown}' is no column or parameter. {suggest(unknown, known)}")
        return substitute(formula, {column: column_name(column) for column in self.columns})

    def _condition(
        self, given: Mapping[str, float | str], are_set: Collection[str]
    ) -> tuple[dict[str, Formula], dict[str, Formula]]:
        """What it sets of the parameters, which `start` sees; and of the amounts, which see `start`."""
        network, place, layers = (
            self.network,
            f"{self._place}, a snapshot's `set`",
            (dict[str, Formula](), dict[str, Formula]()),
        )
        for name, text in given.items():
            target = target_of(network, respelled(network, name), place)
            formula = network.expand(formula_of(network, text, place))
            layers[target in are_set or target in network.species][target] = formula
        return layers

    def _tie_layers(self, ties: Mapping[str, float | str]) -> Layers:
        """A layer for each tie, after those that it uses."""
        formulas = {name: parse(text, f"{self._place}, set.{name}") for name, text in ties.items()}
        uses = {name: names_in(formula) for name, formula in formulas.items()}
        for name in sorted(set(uses).union(*uses.values())):
            self.require_parameter(name, "set")
        try:
            return [{name: formulas[name]} for name in TopologicalSorter(uses).static_order() if name in formulas]
        except CycleError as cycle:
            circle = " -> ".join(cycle.args[1])
            raise InputError(f"{self._place}, set: {circle} are tied to each other. Break the circle.") from None


def _hidden_name(target: str) -> str:
    return f"hidden factor of {target}"
