"""The plain reaction network that every model format becomes."""

import json
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

from hpcmm.errors import InputError, suggest
from hpcmm.network.formula import TIME, Formula, from_json, names_in, reachable, substitute

MAX_SPECIES = 2_000
MAX_REACTIONS = 50_000


def require_size(name: str, species: int, reactions: int) -> None:
    """Refuse a model that is past the limits."""
    for what, count, limit in (("species", species, MAX_SPECIES), ("reactions", reactions, MAX_REACTIONS)):
        if count > limit:
            raise InputError(f"{name} has {count:,} {what}; the limit is {limit:,}. Reduce the model.")


@dataclass(frozen=True)
class Reaction:
    """Adds `changes[s] * rate` to the time derivative of each species `s`."""

    rate: Formula
    changes: dict[str, float]


@dataclass(frozen=True)
class Event:
    """At `time`, a formula of parameters, sets species and parameters, all at once.

    An output at that very time shows the state after the event.
    """

    time: Formula
    assignments: dict[str, Formula]

    def inputs(self, name: str) -> Formula:
        """A formula with every name that decides what the event does to one of its targets."""
        return ("+", self.time, self.assignments[name])

    def mapped(self, change: Callable[[Formula], Formula]) -> "Event":
        """The event with `change` applied to each of its formulas."""
        return Event(change(self.time), {name: change(formula) for name, formula in self.assignments.items()})


@dataclass(frozen=True)
class TriggeredEvent:
    """SBML's event: `delay` after `trigger` turns true, it sets species and parameters, all at once.

    Attributes:
        remembered: names in the assignments, which stand for these formulas' values when the trigger turned true.
        priority: of events that are due together, the highest goes first. Without one, they go in their order.
        persistent: whether it still happens if the trigger turns false first.
        initially: whether the trigger counts as true before the start.
    """

    trigger: Formula
    assignments: dict[str, Formula]
    remembered: dict[str, Formula] = field(default_factory=dict)
    delay: Formula = 0.0
    priority: Formula = -math.inf
    persistent: bool = True
    initially: bool = True

    def inputs(self, name: str) -> Formula:
        return ("+", self.trigger, self.delay, self.priority, substitute(self.assignments[name], self.remembered))

    def mapped(self, change: Callable[[Formula], Formula]) -> "TriggeredEvent":
        assignments, remembered = ({n: change(f) for n, f in d.items()} for d in (self.assignments, self.remembered))
        trigger, delay, priority = map(change, (self.trigger, self.delay, self.priority))
        return TriggeredEvent(trigger, assignments, remembered, delay, priority, self.persistent, self.initially)


@dataclass(frozen=True)
class Network:
    """An ODE model. Species, parameters and expressions share one set of names, beside `time`.

    Attributes:
        species: each state variable's initial value. Species in it stand for their own initial values.
        parameters: default values.
        expressions: named formulas of species, parameters, other expressions and time.
        observables: the species and expressions that a simulation gives unless others are asked for.
        labels: readable descriptions of names, such as a species' pattern.
        volumes: the names that give compartments their sizes.
    """

    species: dict[str, Formula]
    parameters: dict[str, float]
    reactions: tuple[Reaction, ...]
    expressions: dict[str, Formula] = field(default_factory=dict)
    observables: tuple[str, ...] = ()
    events: tuple[Event | TriggeredEvent, ...] = ()
    labels: dict[str, str] = field(default_factory=dict)
    name: str = "model"
    volumes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        require_size(self.name, len(self.species), len(self.reactions))
        formulas = [*self.species.values(), *self.expressions.values()]
        formulas += [reaction.rate for reaction in self.reactions]
        formulas += [event.inputs(name) for event in self.events for name in event.assignments]
        self.require(("+", *formulas), self.name)

    @cached_property
    def names(self) -> dict[str, None]:
        """Every name that a formula may use, in order."""
        return dict.fromkeys([*self.expressions, *self.parameters, *self.species, TIME])

    def require(self, formula: Formula, where: str) -> None:
        """Refuse a formula that uses an unknown name."""
        for name in sorted(names_in(formula) - self.names.keys()):
            raise InputError(
                f"{where}: the model has no observable, species or parameter '{name}'. {suggest(name, self.names)}"
            )

    def expand(self, formula: Formula) -> Formula:
        """The formula in terms of species, parameters and time alone."""
        return substitute(formula, self._expanded_expressions)

    @cached_property
    def initial_values(self) -> dict[str, Formula]:
        """Each species' initial value in terms of parameters and the starting time alone."""
        return self._resolve({name: self.expand(formula) for name, formula in self.species.items()})

    def behind_amounts(self, species: Iterable[str]) -> set[str]:
        """These species, and those in whose terms their initial values are written."""
        return reachable(("+", *species), self.species | self.expressions) & self.species.keys()

    @cached_property
    def _expanded_expressions(self) -> dict[str, Formula]:
        return self._resolve(self.expressions)

    def _resolve(self, definitions: dict[str, Formula]) -> dict[str, Formula]:
        uses = {name: names_in(formula) & definitions.keys() for name, formula in definitions.items()}
        resolved: dict[str, Formula] = {}
        try:
            for name in TopologicalSorter(uses).static_order():
                resolved[name] = substitute(definitions[name], resolved)
        except CycleError as cycle:
            raise InputError(
                f"{self.name}: {' -> '.join(cycle.args[1])} are defined by each other. Break the circle."
            ) from None
        return resolved

    def influences(self, formulas: Iterable[Formula], events: Iterable[Event | TriggeredEvent] = ()) -> set[str]:
        """The species and parameters that the time courses of `formulas` can depend on."""
        sources = {name: [formula] for name, formula in self.initial_values.items()}
        for reaction in self.reactions:
            rate = self.expand(reaction.rate)
            for name in reaction.changes:
                sources[name].append(rate)
        for event in (*self.events, *events):
            for name in event.assignments:
                sources.setdefault(name, []).append(self.expand(event.inputs(name)))
        return reachable(self.expand(("+", *formulas)), {name: ("+", *some) for name, some in sources.items()}) - {TIME}

    def contents(self) -> dict[str, Any]:
        """The fields of a plain network, without those that a subclass adds."""
        return {item.name: getattr(self, item.name) for item in fields(Network)}

    def to_json(self) -> str:
        return json.dumps(self.contents(), default=vars)

    @classmethod
    def from_json(cls, text: str | bytes) -> "Network":
        def formulas(items: dict) -> dict[str, Formula]:
            return {name: from_json(item) for name, item in items.items()}

        stored = json.loads(text)
        return cls(
            species=formulas(stored["species"]),
            parameters=stored["parameters"],
            reactions=tuple(Reaction(from_json(r["rate"]), r["changes"]) for r in stored["reactions"]),
            expressions=formulas(stored["expressions"]),
            observables=tuple(stored["observables"]),
            events=tuple((Event if "time" in e else TriggeredEvent)(**e).mapped(from_json) for e in stored["events"]),
            labels=stored["labels"],
            name=stored["name"],
            volumes=tuple(stored.get("volumes", ())),
        )
