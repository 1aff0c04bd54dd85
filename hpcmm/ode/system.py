"""The part of a network that the wanted outputs depend on, numbered for the compiler."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from hpcmm.network import Event, Formula, Network
from hpcmm.network.formula import names_in, negative, total
from hpcmm.ode.switches import Switches

Weights = tuple[tuple[int, float], ...]


@dataclass(frozen=True)
class System:
    """All that the machine code depends on. Weights are pairs of a species' index and a number."""

    species: tuple[str, ...]
    parameters: tuple[str, ...]
    reactions: tuple[tuple[Formula, Weights], ...]
    readouts: tuple[Weights, ...]


def readout_name(index: int) -> str:
    return f"readout {index}"


def reduce_network(
    network: Network, outputs: Sequence[Formula], events: Sequence[Event]
) -> tuple[System, list[Formula], Switches]:
    """The system; the outputs as formulas of its readouts, parameters and time; and its switches."""
    needed = network.influences(outputs, events)
    index = {name: i for i, name in enumerate(name for name in network.species if name in needed)}
    switches = Switches(set(index), network.name)
    rates: dict[Weights, list[Formula]] = defaultdict(list)
    for reaction in network.reactions:
        changes = tuple(sorted((index[s], float(n)) for s, n in reaction.changes.items() if s in index and n))
        if changes:
            # A reaction and its reverse become one net rate, which is then added to each species once.
            rate, reverse = switches.freeze(network.expand(reaction.rate)), tuple((s, -n) for s, n in changes)
            rates[reverse if reverse in rates else changes].append(_negated(rate) if reverse in rates else rate)
    reactions = [(total(terms), changes) for changes, terms in rates.items()]

    # The solver interpolates only sums of species; whatever else an output does is applied afterwards.
    readouts: dict[Weights, int] = {}

    def over_readouts(formula: Formula) -> Formula:
        if not names_in(formula) & index.keys():
            return formula
        if (weights := _linear_weights(formula, index)) is not None:
            return readout_name(readouts.setdefault(tuple(sorted(weights.items())), len(readouts)))
        assert isinstance(formula, tuple)
        return (formula[0], *map(over_readouts, formula[1:]))

    formulas = [over_readouts(network.expand(output)) for output in outputs]
    parameters = tuple(name for name in network.parameters if name in needed)
    return System(tuple(index), parameters, tuple(reactions), tuple(readouts)), formulas, switches


def _negated(rate: Formula) -> Formula:
    """The sign goes into a product, where it joins the rate constant at no cost."""
    return (*rate, -1.0) if isinstance(rate, tuple) and rate[0] == "*" else negative(rate)


def _linear_weights(formula: Formula, index: dict[str, int]) -> dict[int, float] | None:
    if not isinstance(formula, tuple):
        return {index[formula]: 1.0} if isinstance(formula, str) and formula in index else None
    operation, *operands = formula
    factor = 1.0
    if operation == "*" and len(operands) == 2 and isinstance(operands[0], float):
        factor = operands.pop(0)
    elif operation != "+":
        return None
    weights: dict[int, float] = defaultdict(float)
    for operand in operands:
        if (part := _linear_weights(operand, index)) is None:
            return None
        for species, weight in part.items():
            weights[species] += factor * weight
    return weights
