"""SBML events whose triggers depend on time and parameters alone. The model's clock starts at 0."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import libsbml

from hpcmm.errors import InputError
from hpcmm.network.formula import COMPARISONS, TIME, Formula, evaluate, names_in, product, substitute
from hpcmm.network.mathml import MathReader, operands_of
from hpcmm.network.model import Event, Network
from hpcmm.network.parser import FUNCTIONS


def with_events(
    network: Network,
    model: Any,
    reader: MathReader,
    concentrations: Mapping[str, str],
    amounts: Mapping[str, tuple[str, str]],
) -> Network:
    """The network with the model's events.

    Args:
        concentrations: the compartment of each state that is a concentration.
        amounts: the state and the compartment of each species that is integrated as an amount.
    """
    items = list(model.getListOfEvents())
    targets = [{a.getVariable() for a in item.getListOfEventAssignments()} for item in items]
    readings, changes = [], []
    stores: dict[str, float] = {}
    for index, item in enumerate(items):
        event = _Timed(network, reader, item, f"event {item.getId() or index + 1}")
        by_others = set().union(*targets[:index], *targets[index + 1 :])
        due, values = event.trigger_time(by_others), event.values()
        time = due
        if item.isSetDelay():
            time = ("+", due, event.constant(item.getDelay(), "delay", by_others | targets[index]))
            event.require_free_of(due, targets[index], "a delayed trigger that the event itself moves")
        if item.getUseValuesFromTriggerTime():
            # A delay, or another event at the same time, must not alter what this one assigns.
            unsettled = by_others | ({TIME, *network.species} if item.isSetDelay() else set())
            stale = {n: f"__event{index}_{n}" for n, f in values.items() if names_in(f) & unsettled}
            if stale:
                readings.append(Event(due, {store: values[name] for name, store in stale.items()}))
                stores |= dict.fromkeys(stale.values(), 0.0)
                values |= stale
        priority = event.constant(item.getPriority(), "priority", network.names) if item.isSetPriority() else 0.0
        changes.append((priority, Event(time, event.state_changes(values, concentrations, amounts))))
    changes.sort(key=lambda pair: -float(evaluate(pair[0], {})))
    events = (*readings, *(event for _, event in changes))
    return replace(network, parameters=network.parameters | stores, events=events) if events else network


class _Timed:
    def __init__(self, network: Network, reader: MathReader, item: Any, label: str) -> None:
        self.network, self.reader, self.item, self.label = network, reader, item, label

    def refusal(self, construct: str) -> InputError:
        return InputError(
            f"{self.network.name}, {self.label}: {construct} is not supported. "
            "Only events at set times are, with a trigger such as time >= t_dose."
        )

    def read(self, node: Any) -> Formula:
        return self.network.expand(self.reader.read(node, self.label))

    def require_free_of(self, formula: Formula, names: Any, construct: str) -> None:
        if any(name in names for name in names_in(formula)):
            raise self.refusal(construct)

    def constant(self, element: Any, what: str, varying: Any) -> Formula:
        formula = self.read(element.getMath())
        self.require_free_of(formula, {TIME, *self.network.species, *varying}, f"a {what} that varies")
        return formula

    def values(self) -> dict[str, Formula]:
        return {a.getVariable(): self.read(a.getMath()) for a in self.item.getListOfEventAssignments()}

    def trigger_time(self, moved_by_others: set[str]) -> Formula:
        """When the trigger, a conjunction of bounds on time and tests of parameters, turns true."""
        trigger = self.item.getTrigger()
        if trigger is None or (node := trigger.getMath()) is None:
            return math.inf
        tests = [self.read(n) for n in (operands_of(node) if node.getType() == libsbml.AST_LOGICAL_AND else [node])]
        bounds: list[Formula] = []
        guards: list[Formula] = []
        strict = False
        for test in tests:
            self.require_free_of(test, self.network.species, "a trigger that depends on the state")
            self.require_free_of(test, moved_by_others, "a trigger that another event moves")
            if TIME not in names_in(test):
                guards.append(test)
                continue
            sign, *sides = test if isinstance(test, tuple) and test[0] in COMPARISONS else ("",)
            others = [side for side in sides if side != TIME]
            if len(others) != 1 or TIME in names_in(others[0]):
                raise self.refusal("a trigger that does not compare time with a set value")
            if sides[1] == TIME or sign == "==":
                bounds.append(others[0])
                strict |= sign == "<"
            if sides[0] == TIME or sign == "==":
                guards.append(test)
        time = FUNCTIONS["max"](0.0, *bounds)
        if trigger.getInitialValue():
            # A trigger that holds from the outset has not turned true.
            guards.append(("<=" if strict else "<", 0.0, FUNCTIONS["max"](-1.0, *bounds)))
        return ("if", substitute(product(guards), {TIME: time}), time, math.inf) if guards else time

    def state_changes(
        self, values: dict[str, Formula], concentrations: Mapping[str, str], amounts: Mapping[str, tuple[str, str]]
    ) -> dict[str, Formula]:
        """A change of volume keeps the amounts in it. An assigned concentration is in the old volume."""
        network = self.network
        changes: dict[str, Formula] = {}
        for name, value in values.items():
            if name in amounts:
                state, place = amounts[name]
                changes[state] = ("*", value, network.expand(place))
            elif name in network.species or name in network.parameters:
                changes[name] = value
            else:
                raise self.refusal(f"an assignment to '{name}', which is unknown or set by a rule,")
        for name, place in concentrations.items():
            if names_in(volume := network.expand(place)) & values.keys():
                changes[name] = ("/", ("*", values.get(name, name), volume), substitute(volume, values))
        return changes
