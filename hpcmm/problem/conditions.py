"""Conditions: what is set before a simulation, and what is changed during it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from hpcmm.errors import InputError, suggest
from hpcmm.network import Event, Formula, Network, parse
from hpcmm.network.formula import TIME, names_in, substitute
from hpcmm.problem.parameters import Parameters
from hpcmm.problem.scenario import Change, Condition, Expression


class Protocol(NamedTuple):
    """Conditions with the same protocol are solved in one batch. Events are (time, assignments)."""

    start: float = 0.0
    equilibrate: bool = False
    changes: tuple[tuple[Formula, tuple[tuple[str, Formula], ...]], ...] = ()

    @property
    def events(self) -> list[Event]:
        return [Event(time, dict(assignments)) for time, assignments in self.changes]


@dataclass(frozen=True)
class Setup:
    """`settings` gives parameters and initial amounts as formulas of parameters and of `column_name`s."""

    settings: Mapping[str, Formula] = field(default_factory=dict)
    protocol: Protocol = field(default_factory=Protocol)


def column_name(column: str) -> str:
    return f"column {column}"


class Conditions:
    """Turns a scenario's conditions, and a data set's own `set`, into setups."""

    def __init__(self, specs: Mapping[str, Condition], network: Network, parameters: Parameters, place: str) -> None:
        self._network, self._parameters = network, parameters
        self._setups = {name: self.resolve(spec, f"{place}, conditions.{name}") for name, spec in specs.items()}
        self.names = list(specs)

    def named(self, name: str | None, place: str) -> Setup:
        """Letter case does not matter unless two names differ by it alone. No name is the plain model."""
        if name is None:
            return Setup()
        matches = [name] if name in self._setups else [n for n in self.names if n.casefold() == name.casefold()]
        if len(matches) != 1:
            raise InputError(f"{place}: the scenario has no condition '{name}'. {suggest(name, self.names)}")
        return self._setups[matches[0]]

    def resolve(self, spec: Condition, place: str) -> Setup:
        settings = {
            self.target(name, place): self._initial(text, f"{place}.set.{name}") for name, text in spec.set.items()
        }
        for name, text in spec.scale.items():
            target = self.target(name, place)
            before = settings.get(target, self._network.initial_values.get(target, target))
            settings[target] = ("*", before, self._initial(text, f"{place}.scale.{name}"))
        changes = tuple(self._change(change, spec.start, f"{place}.changes") for change in spec.changes)
        settings = {name: substitute(formula, {TIME: spec.start}) for name, formula in settings.items()}
        return Setup(settings, Protocol(spec.start, spec.equilibrate, changes))

    def refine(self, setup: Setup, more: Mapping[str, Expression], columns: Collection[str], place: str) -> Setup:
        """The setup with further settings, which see the earlier ones and a table's columns."""
        known = {**setup.settings, TIME: setup.protocol.start, **{name: column_name(name) for name in columns}}
        settings = {
            self.target(name, place): self._initial(text, f"{place}.{name}", known) for name, text in more.items()
        }
        return Setup({**setup.settings, **settings}, setup.protocol)

    def target(self, name: str, place: str) -> str:
        """The parameter or species that `name` sets. An observable of one species stands for that species."""
        network = self._network
        formula = network.expand(name)
        while isinstance(formula, tuple) and formula[:-1] in (("+",), ("*", 1.0)):
            formula = formula[-1]
        if name in network.parameters or name in network.species:
            return name
        if isinstance(formula, str) and formula in network.species:
            return formula
        raise InputError(
            f"{place}: '{name}' is no parameter, species or observable of one species. "
            f"{suggest(name, [*network.parameters, *network.species])}"
        )

    def _formula(self, text: Expression, place: str, known: Collection[str] = ()) -> Formula:
        formula = text if text in self._network.names else parse(text, place)
        self._network.require(substitute(formula, dict.fromkeys(known, 0.0)), place)
        self._parameters.note_use(formula)
        return formula

    def _initial(self, text: Expression, place: str, known: Mapping[str, Formula] | None = None) -> Formula:
        """A formula in which a species stands for its initial amount."""
        network, known = self._network, known or {}
        formula = self._formula(text, place, known)
        meanings = dict(known)
        for name in names_in(formula) - known.keys():
            meaning = network.expand(name)
            unset = (names_in(meaning) & network.species.keys()) - known.keys()
            meanings[name] = substitute(substitute(meaning, {s: network.initial_values[s] for s in unset}), known)
        return substitute(formula, meanings)

    def _change(self, change: Change, start: float, place: str) -> tuple[Formula, tuple[tuple[str, Formula], ...]]:
        time = self._formula(change.time, place)
        if isinstance(time, float) and time < start:
            raise InputError(f"{place}: the change at {time:g} is before the start, {start:g}. Set `start` earlier.")
        assignments = {self._changed(name, place): self._formula(text, place) for name, text in change.set.items()}
        for name, text in change.add.items():
            target = self._changed(name, place)
            assignments[target] = ("+", assignments.get(target, target), self._formula(text, place))
        return time, tuple(assignments.items())

    def _changed(self, name: str, place: str) -> str:
        """During a run, a parameter that only gives one species' initial amount stands for that species."""
        network, target = self._network, self.target(name, place)
        started = [species for species, formula in network.species.items() if formula == target]
        later = [*(reaction.rate for reaction in network.reactions), *network.expressions.values()]
        if target in network.species or len(started) != 1 or target in names_in(("+", *later)):
            return target
        return started[0]
