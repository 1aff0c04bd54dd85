"""Conditions: what is set before a simulation, and what is changed during it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hpcmm.errors import InputError, suggest
from hpcmm.experiment.cell_values import Layers, derived_name
from hpcmm.experiment.doses import Doses, direct
from hpcmm.network import Formula, Network
from hpcmm.network.formula import names_in, substitute
from hpcmm.ode.integration import Equilibration
from hpcmm.ode.switches import just_after
from hpcmm.priors.parameters import Parameters
from hpcmm.scenario.names import formula_of, target_of
from hpcmm.scenario.schema import Change, Condition, Expression


class Protocol(NamedTuple):
    """Conditions with the same protocol are solved in one batch. Changes are (time, assignments)."""

    start: float = 0.0
    equilibrate: Equilibration = False
    changes: tuple[tuple[Formula, tuple[tuple[str, Formula], ...]], ...] = ()


@dataclass(frozen=True)
class Setup:
    """The layers give parameters and initial amounts as formulas of those and of `column_name`s.

    `starved` is what the condition holds back while the cells equilibrate, so that a dose of it comes afterwards.
    """

    layers: Layers = ()
    protocol: Protocol = field(default_factory=Protocol)
    starved: frozenset[str] = frozenset()

    @property
    def targets(self) -> set[str]:
        return {target for layer in self.layers for target in layer}


def column_name(column: str) -> str:
    return f"column {column}"


class Conditions:
    """Turns a scenario's conditions, and a data set's own `set`, into setups."""

    def __init__(self, specs: Mapping[str, Condition], network: Network, parameters: Parameters, place: str) -> None:
        self.network, self._parameters, self._doses = network, parameters, Doses(network)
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
        settings = self._settings(spec.set, f"{place}.set")
        scaled = self._scaling(self._settings(spec.scale, f"{place}.scale"), settings)
        changes = tuple(self._change(change, spec.start, f"{place}.changes") for change in spec.changes)
        # Without changes of its own, a condition that equilibrates can only be the state before a dose.
        starved = [name for name, value in settings.items() if spec.equilibrate and (value == 0.0 or not changes)]
        return Setup((settings, scaled), Protocol(spec.start, spec.equilibrate, changes), self._reach(starved))

    def refine(self, setup: Setup, more: Mapping[str, Expression], columns: Collection[str], place: str) -> Setup:
        """The setup with further settings, which see the earlier ones and a table's columns."""
        earlier, protocol = setup.targets, setup.protocol
        first, last, doses = dict[str, Formula](), dict[str, Formula](), dict[str, Formula]()
        for target, formula in self._settings(more, place, columns).items():
            names = names_in(formula)
            if setup.starved and self._reach([target]) & setup.starved:
                doses[target] = formula
                first |= {name: name for name in names - self.network.names.keys()}  # columns, carried to the solver
            else:
                # What does not build on the condition comes before it, and so reaches what that derives from it.
                builds_on = target in earlier or names & {*earlier, *self.network.species, *more}
                (last if builds_on else first)[target] = formula
        if doses:
            given = self._doses.assignments(doses, {})
            # It takes the place of the condition's own dose at the start.
            rest = (
                (time, tuple((n, f) for n, f in some if time != protocol.start or n not in given or n in names_in(f)))
                for time, some in protocol.changes
            )
            protocol = protocol._replace(changes=((protocol.start, tuple(given.items())), *rest))
        return Setup((first, *setup.layers, last), protocol, setup.starved)

    def scaled(self, setup: Setup, factors: Mapping[str, Formula]) -> Setup:
        """The setup with factors on some targets, whatever it sets them to."""
        return replace(setup, layers=(*setup.layers, self._scaling(factors, setup.targets))) if factors else setup

    def _scaling(self, factors: Mapping[str, Formula], are_set: Collection[str]) -> dict[str, Formula]:
        derived = factors.keys() & self.network.species.keys() - set(are_set)
        return {name: ("*", derived_name(name) if name in derived else name, f) for name, f in factors.items()}

    def formula(self, text: Expression, place: str, columns: Collection[str] = ()) -> Formula:
        """A parameter that it names counts as used."""
        self._parameters.note_use(formula := formula_of(self.network, text, place, columns))
        return formula

    def _settings(
        self, given: Mapping[str, Expression], place: str, columns: Collection[str] = ()
    ) -> dict[str, Formula]:
        """By target, formulas of parameters, species, time and columns."""
        network, known = self.network, {name: column_name(name) for name in columns}
        formulas = {name: self.formula(text, f"{place}.{name}", columns) for name, text in given.items()}
        return {target_of(network, name, place): network.expand(substitute(f, known)) for name, f in formulas.items()}

    def _reach(self, targets: Collection[str]) -> frozenset[str]:
        """The targets, and the species that they dose."""
        return frozenset({*targets, *(self._doses.assignments(dict.fromkeys(targets, 0.0), {}) if targets else ())})

    def _change(self, change: Change, start: float, place: str) -> tuple[Formula, tuple[tuple[str, Formula], ...]]:
        time = self.formula(change.time, place)
        if isinstance(time, float) and just_after(time) < start:
            raise InputError(f"{place}: the change at {time:g} is before the start, {start:g}. Set `start` earlier.")
        new, added = self._settings(change.set, place), self._settings(change.add, place)
        return time, tuple((self._doses.assignments if change.derived else direct)(new, added).items())
