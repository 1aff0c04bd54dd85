"""One model applied to a snapshot: which readings start a cell, and what the cell reads later."""

import re
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.network import Formula, Network, parse
from hpcmm.network.formula import evaluate, names_in, substitute
from hpcmm.ode import Simulator


class Dynamics:
    """Follows cells from the first of `times` to the others.

    Args:
        columns: what each column reads: an observable, a species or a formula of them.
        ties: parameters that are fixed, or formulas of other parameters.
        start: initial amounts, as formulas of the first snapshot's columns and of parameters.

    Attributes:
        inputs: the columns of the first snapshot that are used.
    """

    def __init__(
        self,
        network: Network,
        columns: Sequence[str],
        times: np.ndarray,
        ties: Mapping[str, float | str],
        start: Mapping[str, float | str],
        rtol: float,
        where: str,
    ) -> None:
        self.network, self.columns, self.times, self._where = network, list(columns), times, where
        outputs = [self._output(column) for column in columns]
        self.simulator = Simulator(network, outputs, rtol=rtol)
        self.ties = self._resolve(ties)
        read = [self._species(output) for output in outputs]
        self.start: dict[str, Formula] = {name: f"column {i}" for i, name in enumerate(read) if name}
        if len(self.start) < sum(map(bool, read)):
            raise InputError(f"{where}: two columns read the same species. Leave one out of `columns`.")
        self.start |= {self._target(name): self._initial(name, text) for name, text in start.items()}
        used = names_in(("+", *self.start.values()))
        self.inputs = [index for index in range(len(columns)) if f"column {index}" in used]
        if not self.inputs:
            raise InputError(
                f"{where}: no column sets an initial amount, so all cells would be alike. Make a column read "
                f'a single species, or use it under `start`: start = {{ SPECIES = "{columns[0]}" }}.'
            )
        self._moved = network.influences(self._formula(output) for output in outputs)

    def run(self, parameters: Mapping[str, np.ndarray], cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Readings (point, time, cell, column) and status (point, cell), from `cells` (point, cell, column).

        Each parameter has one value a point. No amount starts below zero, whatever the reading.
        """
        points, count, width = cells.shape
        given = {name: np.repeat(values, count) for name, values in parameters.items()}
        given |= {name: evaluate(tie, self.network.parameters | given) for name, tie in self.ties.items()}
        known = self.network.parameters | given | {f"column {i}": cells[..., i].ravel() for i in self.inputs}
        given |= {name: np.maximum(evaluate(formula, known), 0.0) for name, formula in self.start.items()}
        result = self.simulator.run(self.times[1:], given, start=self.times[0])
        values = result.values.reshape(points, count, width, -1).transpose(0, 3, 1, 2)
        return values, result.status.reshape(points, count)

    def depends_on(self, parameter: str) -> bool:
        """Whether the parameter can change any column."""
        names = self._moved | names_in(("+", *(f for name, f in self.start.items() if name in self._moved)))
        return parameter in names_in(substitute(("+", *names), self.ties))

    def unmeasured(self) -> list[str]:
        """The species that start at the model's own amounts."""
        unset = (name for name in self.network.species if name in self._moved and name not in self.start)
        return [self.network.labels.get(name, name) for name in unset]

    def require_parameter(self, name: str, key: str) -> None:
        if name not in self.network.parameters:
            hint = suggest(name, self.network.parameters)
            raise InputError(f"{self._where}, {key}: {self.network.name} has no parameter '{name}'. {hint}")

    def _known(self, name: str) -> str | None:
        """The model's name for a name in any letter case, or for a species' pattern."""
        if name in self.network.names:
            return name
        spellings = [*((other, other) for other in self.network.names), *self.network.labels.items()]
        found = {other for other, spelling in spellings if spelling.casefold() == name.casefold()}
        return found.pop() if len(found) == 1 else None

    def _formula(self, text: str) -> Formula:
        return text if text in self.network.names else parse(text, f"{self._where}, columns")

    def _output(self, column: str) -> str:
        if name := self._known(column):
            return name
        if not re.search(r"[-+*/(]", column) or not self._is_formula(column):
            raise InputError(
                f"{self._where}: column '{column}' matches no observable or species of {self.network.name}. "
                f"{suggest(column, self.network.observables)} Say under `columns` what each column reads."
            )
        return column

    def _is_formula(self, text: str) -> bool:
        try:
            return names_in(self._formula(text)) <= self.network.names.keys()
        except InputError:
            return False

    def _species(self, output: str) -> str | None:
        """The one species that an output reads, if it is no more than that."""
        formula = self.network.expand(self._formula(output))
        return formula if isinstance(formula, str) and formula in self.network.species else None

    def _target(self, key: str) -> str:
        name = self._known(key)
        if target := name and (name if name in self.network.parameters else self._species(name)):
            return target
        choices = [item for item in self.network.observables if self._species(item)]
        raise InputError(
            f"{self._where}, start: '{key}' is not a single species or a parameter of {self.network.name}. "
            f"{suggest(key, [*choices, *self.network.labels.values()])}"
        )

    def _initial(self, name: str, text: float | str) -> Formula:
        where = f"{self._where}, start.{name}"
        formula = text if isinstance(text, str) and text in self.columns else parse(text, where)
        known = [*self.columns, *self.network.parameters]
        for unknown in sorted(names_in(formula) - set(known)):
            raise InputError(f"{where}: '{unknown}' is no column or parameter. {suggest(unknown, known)}")
        return substitute(formula, {column: f"column {index}" for index, column in enumerate(self.columns)})

    def _resolve(self, ties: Mapping[str, float | str]) -> dict[str, Formula]:
        """Each tie in terms of parameters that are not tied."""
        formulas = {name: parse(text, f"{self._where}, set.{name}") for name, text in ties.items()}
        uses = {name: names_in(formula) for name, formula in formulas.items()}
        for name in sorted(set(uses).union(*uses.values())):
            self.require_parameter(name, "set")
        resolved: dict[str, Formula] = {}
        try:
            for name in filter(formulas.__contains__, TopologicalSorter(uses).static_order()):
                resolved[name] = substitute(formulas[name], resolved)
        except CycleError as cycle:
            circle = " -> ".join(cycle.args[1])
            raise InputError(f"{self._where}, set: {circle} are tied to each other. Break the circle.") from None
        return resolved
