"""PEtab's conditions and experiments, of either version, as a scenario's conditions."""

import math
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from typing import Any, TypeAlias

from hpcmm.errors import InputError, suggest
from hpcmm.network import Formula, Network
from hpcmm.network.formula import TIME, names_in, substitute
from hpcmm.network.sbml import amount_name
from hpcmm.scenario.petab.files import Files, Row

Changes: TypeAlias = dict[str, Formula]
# Each period's starting time, with -inf for pre-equilibration, and what is set then.
Periods: TypeAlias = dict[float, Changes]


class Experiments:
    """The experiments that have measurements.

    Attributes:
        periods: each one's periods, in order of time.
        of_rows: the name of each measurement's experiment.
    """

    def __init__(self, files: Files, measurements: list[Row], aliases: dict[str, str]) -> None:
        self._files, self._aliases = files, aliases
        self._conditions = self._read_conditions()
        self._planned: dict[str, Periods] = defaultdict(dict)
        self.of_rows = [self._name_in_version_1(row) for row in measurements] if files.version == 1 else []
        if files.version == 2:
            self._read_experiments()
            self.of_rows = [self._name_in_version_2(row) for row in measurements]
        self.periods = {name: dict(sorted(self._planned[name].items())) for name in dict.fromkeys(self.of_rows)}

    def targets(self, later: bool) -> set[str]:
        """What any experiment sets after its first period; or else in any period."""
        return {name for each in self.periods.values() for changes in list(each.values())[later:] for name in changes}

    def start(self, name: str) -> float:
        return next((time for time in self.periods[name] if time > -math.inf), 0.0)

    def _read_conditions(self) -> dict[str, Changes]:
        conditions: dict[str, Changes] = defaultdict(dict)
        for row in self._files.rows("condition", "conditionId"):
            if self._files.version == 1:
                targets = [
                    name for name, cell in row.cells.items() if cell and name not in ("conditionId", "conditionName")
                ]
                changes = {name: row.formula(name) for name in targets}
            else:
                changes = {row.text("targetId"): row.formula("targetValue")}
            changes = {self._aliases.get(k, k): substitute(f, self._aliases) for k, f in changes.items()}
            _merge(conditions[row.text("conditionId")], changes, row)
        return dict(conditions)

    def _condition(self, row: Row, column: str) -> Changes:
        if (name := row.text(column)) not in self._conditions:
            raise row.error(f"there is no condition '{name}'. {suggest(name, self._conditions)}")
        return self._conditions[name]

    def _name_in_version_1(self, row: Row) -> str:
        name, periods = row["simulationConditionId"], {0.0: self._condition(row, "simulationConditionId")}
        if before := row["preequilibrationConditionId"]:
            name, periods[-math.inf] = (f"{name} after {before}", self._condition(row, "preequilibrationConditionId"))
        self._planned[name] = periods
        return name

    def _read_experiments(self) -> None:
        for row in self._files.rows("experiment", "experimentId"):
            changes = self._planned[row.text("experimentId")].setdefault(row.number("time"), {})
            if row["conditionId"]:
                _merge(changes, self._condition(row, "conditionId"), row)

    def _name_in_version_2(self, row: Row) -> str:
        if not (name := row["experimentId"]):
            self._planned[name := "no experiment"] = {0.0: {}}
        if name not in self._planned:
            raise row.error(f"there is no experiment '{name}'. {suggest(name, self._planned)}")
        return name


def _merge(changes: Changes, more: Changes, row: Row) -> None:
    for name in sorted(changes.keys() & more.keys()):
        raise row.error(f"'{name}' is set twice at once. Keep one.")
    changes |= more


class ConditionWriter:
    """Writes conditions for `network`, and collects the expressions and parameters that they add to it.

    Args:
        constants: the parameter table's names, which no condition changes.
        restores: whether a parameter that only pre-equilibration sets then goes back, as in version 1.
    """

    def __init__(self, network: Network, constants: Collection[str], restores: bool, place: str) -> None:
        self._network, self._constants, self._restores, self._place = network, set(constants), restores, place
        self.expressions: dict[str, Formula] = {}
        self.parameters: dict[str, float] = {}

    def write(self, name: str, periods: Periods, start: float) -> dict[str, Any]:
        network, place = self._network, f"{self._place}, {name}"
        (first_time, first), *later = periods.items()
        settings = {target: self._text(formula) for target, formula in self._on_states(first, place, False).items()}
        changes = []
        for number, (time, assignments) in enumerate(later, start=1):
            if self._restores:
                assignments = {n: network.parameters[n] for n in first if n in network.parameters} | assignments
            values = {}
            for target, formula in self._on_states(assignments, place, True).items():
                if names_in(formula) <= self._constants:
                    # Passed through a parameter, experiments that differ only in values share one batch.
                    carrier = f"__period{number}_{target}"
                    self.parameters[carrier], settings[carrier], formula = 0.0, self._text(formula), carrier
                values[target] = self._text(formula)
            changes.append({"time": time, "set": values, "derived": False})
        equilibrate = first_time == -math.inf and ("with time" if self._uses_time else True)
        return {"set": settings, "start": start, "equilibrate": equilibrate, "changes": changes}

    def _text(self, formula: Formula) -> str | float:
        if not isinstance(formula, tuple):
            return formula
        # Equal formulas get one name, so that their experiments still share a batch.
        known = next((name for name, other in self.expressions.items() if other == formula), None)
        self.expressions[name := known or f"__condition{len(self.expressions)}"] = formula
        return name

    def _on_states(self, changes: Changes, place: str, running: bool) -> Changes:
        """The changes in terms of the network's states. In PEtab, a new volume keeps concentrations."""
        network, result = self._network, {}
        for target, formula in changes.items():
            network.require(("+", target, formula), place)
            if target in self._constants:
                raise InputError(f"{place}: '{target}' is set by a condition and by the parameter table. Keep one.")
            if target in network.species or target in network.parameters:
                result[target] = formula
            elif amount_name(target) not in network.species:
                raise InputError(f"{place}: setting '{target}', which a rule defines, is not supported. Drop one.")
        for name, definition in network.expressions.items():
            if amount_name(name) in network.species and isinstance(definition, tuple):
                volume = network.expand(definition[2])
                if name in changes or (running and names_in(volume) & changes.keys()):
                    result[amount_name(name)] = ("*", changes.get(name, name), substitute(volume, changes))
        return result

    @cached_property
    def _uses_time(self) -> bool:
        network = self._network
        formulas = [*(r.rate for r in network.reactions), *(e.inputs(n) for e in network.events for n in e.assignments)]
        return TIME in names_in(network.expand(("+", *formulas)))
