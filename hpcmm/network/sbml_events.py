"""SBML's events, in terms of the network's states."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network.formula import Formula, names_in, substitute
from hpcmm.network.mathml import MathReader
from hpcmm.network.model import Network, TriggeredEvent


def read_event(item: Any, number: int, reader: MathReader) -> TriggeredEvent | None:
    """The event as the file has it. A part without a formula is as good as absent."""
    label = f"event {item.getId() or number}"

    def read(element: Any, otherwise: Formula) -> Formula:
        return reader.read(element.getMath(), label) if element is not None and element.isSetMath() else otherwise

    if (trigger := item.getTrigger()) is None:
        return None
    values = {a.getVariable(): read(a, 0.0) for a in item.getListOfEventAssignments() if a.isSetMath()}
    remembered = {}
    if item.getUseValuesFromTriggerTime():
        remembered = {f"__new_{name}": formula for name, formula in values.items()}
        values = dict(zip(values, remembered, strict=True))
    delay, priority = read(item.getDelay(), 0.0), read(item.getPriority(), -math.inf)
    flags = trigger.getPersistent(), trigger.getInitialValue()
    return TriggeredEvent(read(trigger, 0.0), values, remembered, delay, priority, *flags)


def on_states(
    event: TriggeredEvent, network: Network, concentrations: Mapping[str, str], amounts: Mapping[str, tuple[str, str]]
) -> TriggeredEvent:
    """A change of volume keeps the amounts in it. An assigned concentration is in the old volume.

    Args:
        concentrations: the compartment of each state that is a concentration.
        amounts: the state and the compartment of each species that is integrated as an amount.
    """
    values, changes = event.assignments, dict[str, Formula]()
    for name, value in values.items():
        if name in amounts:
            state, place = amounts[name]
            changes[state] = ("*", value, place)
        elif name in network.species or name in network.parameters:
            changes[name] = value
        else:
            raise InputError(f"{network.name}: an event sets '{name}', which is unknown or set by a rule. Correct it.")
    for name, place in concentrations.items():
        if names_in(volume := network.expand(place)) & values.keys():
            changes[name] = ("/", ("*", values.get(name, name), volume), substitute(volume, values))
    return replace(event, assignments=changes)
