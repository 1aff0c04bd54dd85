"""SBML through libSBML.

A species' name means what it means in the file: a concentration, unless it has only substance units. That
is also the state variable, except in a compartment that grows or shrinks smoothly. There the state is the
amount, `NAME_amount`, and the name is an expression.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.derivative import rate_of_change
from hpcmm.network.formula import TIME, Formula, product, reachable, total
from hpcmm.network.mathml import MathReader, rate_name
from hpcmm.network.model import Network, Reaction
from hpcmm.network.sbml_document import read_document
from hpcmm.network.sbml_events import on_states, read_event


def read_sbml(
    path: Path,
    values: Mapping[str, float] | None = None,
    set_at_start: Collection[str] = (),
    set_later: Collection[str] = (),
) -> Network:
    """The network in an SBML file.

    Args:
        values: parameter values that replace the file's, and its initial assignments to them.
        set_at_start, set_later: what the caller's experiments will assign, whatever the file calls constant.
    """
    document = read_document(path)
    model = document.getModel()
    return _SbmlReader(model, path.name, values or {}, set_at_start, set_later).network()


def amount_name(species: str) -> str:
    return f"{species}_amount"


class _SbmlReader:
    def __init__(
        self, model: Any, name: str, values: Mapping[str, float], at_start: Collection[str], later: Collection[str]
    ) -> None:
        self.model, self.name, self.math = model, name, MathReader(model, name)
        self.given, self.set_at_start = values, at_start
        self.species: dict[str, Formula] = {}
        self.parameters: dict[str, float] = {}
        self.expressions: dict[str, Formula] = {}
        self.rates: dict[str, Formula] = {}
        # A rule or an assignment without a formula does nothing.
        for rule in (rule for rule in model.getListOfRules() if rule.isSetMath()):
            formula = self.math.read(rule.getMath(), f"the rule for {rule.getVariable()}")
            (self.rates if rule.isRate() else self.expressions)[rule.getVariable()] = formula
        self.initial = {
            item.getSymbol(): self.math.read(item.getMath(), f"the initial assignment to {item.getSymbol()}")
            for item in model.getListOfInitialAssignments()
            if item.isSetMath() and (item.getSymbol() not in values or model.getSpecies(item.getSymbol()))
        }
        events = (read_event(item, number, self.math) for number, item in enumerate(model.getListOfEvents(), 1))
        self.events = [event for event in events if event]
        self.jumping = {*later, *(name for event in self.events for name in event.assignments)}
        self.flowing = {TIME, *self.rates, *(item.getId() for item in model.getListOfSpecies())}
        self.flowing |= set(map(rate_name, self.math.differentiated))
        self.flowing |= {item.getId() for item in model.getListOfReactions()}
        # Species to compartment: for states that are concentrations, and for those turned into amounts.
        self.concentrations: dict[str, str] = {}
        self.amounts: dict[str, str] = {}

    def network(self) -> Network:
        model = self.model
        if model.getElementBySId(TIME) is not None and self.expressions.pop(TIME, None) != TIME:
            raise InputError(f"{self.name}: an element named '{TIME}' hides the clock. Rename it.")
        for item in model.getListOfCompartments():
            self.add_quantity(item.getId(), item.getSize() if item.isSetSize() else 1.0)
        for item in model.getListOfParameters():
            if item.getId() != TIME:
                self.add_quantity(item.getId(), item.getValue() if item.isSetValue() else math.nan)
        for item in model.getListOfSpecies():
            self.add_species(item)
        reactions = [part for i, item in enumerate(model.getListOfReactions()) for part in self.reaction(i, item)]
        reactions += [Reaction(rate, {name: 1.0}) for name, rate in self.rates.items()]
        for name in sorted(self.rates.keys() - self.species.keys()):
            raise InputError(f"{self.name}: a rate rule sets '{name}', which the model lacks. Correct the file.")
        for name in self.math.differentiated:  # the list grows as definitions are followed
            terms: list[Formula] = [("*", r.changes[name], r.rate) for r in reactions if name in r.changes]
            if name in self.expressions:
                terms = [rate_of_change(self.expressions[name], self.math.rate_of)]
            self.expressions[rate_name(name)] = total(terms)
        named = [*model.getListOfSpecies(), *model.getListOfParameters()]
        network = Network(
            species=self.species,
            parameters=self.parameters,
            reactions=tuple(reactions),
            expressions=self.expressions,
            observables=tuple(dict.fromkeys([*(item.getId() for item in model.getListOfSpecies()), *self.rates])),
            labels={item.getId(): item.getName() for item in named if item.getName()},
            name=self.name,
            volumes=tuple(item.getId() for item in model.getListOfCompartments()),
        )
        amounts = {name: (amount_name(name), place) for name, place in self.amounts.items()}
        events = tuple(on_states(event, network, self.concentrations, amounts) for event in self.events)
        return replace(network, events=events) if events else network

    def unused(self, name: str) -> str:
        while self.model.getElementBySId(name) is not None or name in self.parameters:
            name += "_"
        return name

    def add_quantity(self, name: str, value: float) -> None:
        """A parameter, compartment or stoichiometry. It is a state only where it has to be."""
        if name in self.expressions:
            return
        start = self.initial.get(name, self.given.get(name, value))
        if start != start and name not in (*self.initial, *self.given, *self.set_at_start):
            raise InputError(f"{self.name}: '{name}' has no value. Give it one.")
        if name in self.rates:
            self.species[name] = start
        elif isinstance(start, float):
            self.parameters[name] = start
        elif name in self.set_at_start or reachable(name, self.initial | self.expressions) & (
            self.flowing | self.jumping
        ):
            self.species[name] = start  # An initial assignment holds its first value.
        else:
            self.expressions[name] = start

    def add_species(self, item: Any) -> None:
        name, place = item.getId(), item.getCompartment()
        if name in self.expressions:
            return
        if (compartment := self.model.getCompartment(place)) is None:
            raise InputError(f"{self.name}: species '{name}' is in no known compartment. Correct the file.")
        is_amount = item.getHasOnlySubstanceUnits() or compartment.getSpatialDimensionsAsDouble() == 0
        if name in self.initial:
            start, starts_as_amount = self.initial[name], is_amount
        elif item.isSetInitialAmount():
            start, starts_as_amount = item.getInitialAmount(), True
        elif item.isSetInitialConcentration():
            start, starts_as_amount = item.getInitialConcentration(), False
        elif name in self.set_at_start:
            start, starts_as_amount = math.nan, is_amount
        else:
            raise InputError(f"{self.name}: species '{name}' has no initial value. Give it one.")
        if not is_amount and name not in self.rates and reachable(place, self.expressions) & self.flowing:
            if self.model.getElementBySId(amount_name(name)) is not None:
                raise InputError(f"{self.name}: '{amount_name(name)}' is needed for the amount of {name}. Rename it.")
            self.amounts[name], self.expressions[name] = place, ("/", amount_name(name), place)
            name, is_amount = amount_name(name), True
        elif not is_amount:
            self.concentrations[name] = place
        if is_amount != starts_as_amount and start != 0.0:
            start = ("*" if is_amount else "/", start, place)
        self.species[name] = start

    def reaction(self, index: int, item: Any) -> list[Reaction]:
        """One reaction for each distinct factor, such as one over a volume, that its changes carry."""
        name = item.getId() or self.unused(f"reaction{index + 1}")
        local: dict[str, Formula] = {}
        law = item.getKineticLaw()
        for parameter in (law.getParameter(i) for i in range(law.getNumParameters() if law else 0)):
            if not parameter.isSetValue():
                raise InputError(f"{self.name}: '{parameter.getId()}' in {name} has no value. Give it one.")
            local[parameter.getId()] = unique = self.unused(f"{name}_{parameter.getId()}")
            self.parameters[unique] = parameter.getValue()
        is_empty = law is not None and not law.isSetMath()
        rate = 0.0 if is_empty else self.math.read(law and law.getMath(), f"the kinetic law of {name}", local)
        self.expressions[name] = rate
        parts: dict[Formula, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for sign, references in ((-1.0, item.getListOfReactants()), (1.0, item.getListOfProducts())):
            for reference in references:
                count = self.stoichiometry(reference, name)
                target = reference.getSpecies()
                if (species := self.model.getSpecies(target)) is None:
                    raise InputError(f"{self.name}: {name} uses an unknown species, '{target}'. Correct the file.")
                if species.getBoundaryCondition():
                    continue
                state = amount_name(target) if target in self.amounts else target
                if species.getConstant() or target in self.rates or state not in self.species:
                    raise InputError(
                        f"{self.name}: {name} changes '{target}', which is constant or set by a rule. "
                        "Make it a boundary species."
                    )
                conversion = species.getConversionFactor() or self.model.getConversionFactor()
                factors = [f for f in (name, conversion, count) if f and not isinstance(f, float)]
                rate = product(factors)
                rate = ("/", rate, self.concentrations[target]) if target in self.concentrations else rate
                parts[rate][state] += sign * (count if isinstance(count, float) else 1.0)
        changes = ({state: n for state, n in part.items() if n} for part in parts.values())
        return [Reaction(rate, some) for rate, some in zip(parts, changes, strict=True) if some]

    def stoichiometry(self, reference: Any, reaction: str) -> Formula:
        if reference.isSetStoichiometryMath() and reference.getStoichiometryMath().isSetMath():
            return self.math.read(reference.getStoichiometryMath().getMath(), f"a stoichiometry in {reaction}")
        count, name = reference.getStoichiometry() / reference.getDenominator(), reference.getId()
        if name in (*self.initial, *self.rates, *self.expressions, *self.jumping, *self.set_at_start):
            self.add_quantity(name, count)
            return name
        if math.isnan(count):
            raise InputError(f"{self.name}: {reaction} gives {reference.getSpecies()} no stoichiometry. Give one.")
        if name:
            self.expressions[name] = count
        return count
