"""A simulation of a BNGL file's protocol, in the keys of a scenario's condition."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from hpcmm.errors import InputError
from hpcmm.network.formula import TIME, Formula, evaluate, names_in, substitute
from hpcmm.network.model import Network
from hpcmm.network.protocol import (
    CLOCK_SHIFT,
    GIVEN,
    ORIGINAL,
    ProtocolNetwork,
    ProtocolSimulation,
    Stage,
    overriding,
    scanned_parameters,
    simulations,
)


class Written(NamedTuple):
    """`rows` is the `set` of the data set that gives some values. `parameters` are new, and only carry values."""

    condition: dict[str, Any]
    rows: dict[str, str | float]
    parameters: list[str]


class ProtocolWriter:
    def __init__(self, network: ProtocolNetwork) -> None:
        self.network = network
        expressions = {name: network.expand(name) for name in network.expressions}
        outputs = [f for f in expressions.values() if any(n == TIME or n in network.species for n in names_in(f))]
        running = names_in(network.expand(("+", *outputs, *(reaction.rate for reaction in network.reactions))))
        # Once BioNetGen has simulated, these change nothing. A scenario would take a change to one for a dose.
        self._starting = names_in(("+", *network.initial_values.values())) - running
        self._readable = {f: n for n in network.observables[::-1] if isinstance(f := expressions.get(n), str)}

    def write(self, simulation: ProtocolSimulation, given: Mapping[str, str | float]) -> Written:
        """The simulation keeps its own clock, and what leads to it comes at earlier times.

        Args:
            given: the formulas by which a data set gives what `simulations` was told of.
        """
        stages = simulation.stages
        equilibrates = len(stages) > 1 and stages[0].steady
        begins = [stages[-1].start]
        for stage in reversed(stages[equilibrates:-1]):
            begins.append(stage.start if stage.end == begins[-1] else begins[-1] - (stage.end - stage.start))
        begins = [begins[-1]] * equilibrates + begins[::-1]
        settings, *later = self._assignments(simulation, begins, given)
        kept: dict[str, Formula] = {}

        def current(formula: Formula, assigned: Collection[str]) -> Formula:
            """A parameter that has been set no longer gives its original value, so another keeps that."""
            originals = {n: n.removesuffix(ORIGINAL) for n in sorted(names_in(formula)) if n.endswith(ORIGINAL)}
            kept.update({keeper: name for keeper, name in originals.items() if name in assigned})
            return substitute(formula, {keeper: name for keeper, name in originals.items() if name not in assigned})

        marks = {name + GIVEN: text for name, text in given.items()}
        rows = {name: f for name, f in settings.items() if names_in(f) & marks.keys()}
        settings = {name: current(f, ()) for name, f in settings.items() if name not in rows}
        rows = {name: current(f, settings) for name, f in rows.items()}
        changes, assigned, used = [], {*settings, *rows}, set()
        for time, assignments in zip(begins[1:], later, strict=True):
            if change := {n: current(f, assigned) for n, f in assignments.items() if n not in self._starting}:
                changes.append({"time": time, "set": self._texts(change, {})})
                assigned |= change.keys()
                used |= names_in(("+", *change.values()))
        carriers = {mark: mark for mark in marks if mark in used}
        condition = {
            "set": self._texts(settings | kept, {}),
            "start": begins[0],
            "equilibrate": equilibrates,
            "changes": changes,
        }
        condition = {key: value for key, value in condition.items() if value}
        return Written(condition, self._texts(rows | carriers, marks), [*kept, *carriers])

    def _assignments(self, simulation: ProtocolSimulation, begins: list[float], given: Collection[str]) -> list[dict]:
        """What changes as each stage begins."""
        parameters = list(dict.fromkeys(name for stage in simulation.stages for name in stage.parameters))
        values = [self._values(Stage({}, {}, 0, 0, False), parameters, 0)]
        values += [self._values(stage, parameters, at) for stage, at in zip(simulation.stages, begins, strict=True)]
        changes = [
            {name: f for name, f in after.items() if f != before[name]} | stage.amounts
            for stage, before, after in zip(simulation.stages, values, values[1:], strict=False)
        ]
        used = names_in(("+", *(formula for change in changes for formula in change.values())))
        marks: dict[str, Formula] = {}
        for name in given:
            doses = [mark for mark in used if mark.partition(" ")[0] == name + GIVEN]
            if len(doses) > 1 or (not doses and name in changes[0] and name + ORIGINAL not in used):
                raise InputError(
                    f"{self.network.name}: the simulation '{simulation.name}' sets '{self._readable.get(name, name)}' "
                    "in a way that one value from a table cannot replace. Write the conditions in the scenario."
                )
            marks[doses[0] if doses else name + ORIGINAL] = name + GIVEN
            if not doses:
                changes[0].setdefault(name, name + GIVEN)
        return [{name: substitute(formula, marks) for name, formula in change.items()} for change in changes]

    def _values(self, stage: Stage, parameters: list[str], begin: float) -> dict[str, Formula]:
        values: dict[str, Formula] = {}
        for name in parameters:
            if name in self.network.parameters:
                values[name] = stage.parameters.get(name, name + ORIGINAL)
            else:
                is_set, value = overriding(name)
                values |= {is_set: float(name in stage.parameters), value: stage.parameters.get(name, 0.0)}
        if CLOCK_SHIFT in self.network.parameters:
            values[CLOCK_SHIFT] = stage.start - begin
        return values

    def _texts(self, formulas: Mapping[str, Formula], marks: Mapping[str, str | float]) -> dict[str, str | float]:
        def text(formula: Formula) -> str:
            if isinstance(formula, str):
                return f"({marks[formula]})" if formula in marks else self._readable.get(formula, formula)
            if not isinstance(formula, tuple):
                return repr(formula) if formula >= 0 else f"({formula!r})"
            operation, *operands = formula[0], *map(text, formula[1:])
            return (
                f"{operation}({', '.join(operands)})" if operation.isalpha() else f"({f' {operation} '.join(operands)})"
            )

        def whole(formula: Formula) -> str | float:
            if not names_in(formula):
                return float(evaluate(formula, {}))
            if isinstance(formula, str) and formula in marks:
                return marks[formula]
            return written[1:-1] if (written := text(formula))[0] == "(" else written

        return {self._readable.get(name, name): whole(formula) for name, formula in formulas.items()}


def require_no_protocol(network: Network) -> None:
    """Refuse to simulate the plain model of a file that never does so itself, at any value of its scans."""
    if isinstance(network, ProtocolNetwork):
        writer, given = ProtocolWriter(network), dict.fromkeys(scanned_parameters(network.actions), 0.0)
        found = [writer.write(one, given) for one in simulations(network, given) if one.final]
        if all(written.condition or written.rows != given for written in found):
            raise InputError(
                f"{network.actions[0].where}: the protocol that starts here would be skipped. Give the file to "
                "`hpcmm simulate` or `hpcmm init`, which follow it, or remove its actions."
            )
