"""The part of a network that the wanted outputs depend on, numbered for the compiler."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import accumulate

import numpy as np

from hpcmm.network import Formula, Network
from hpcmm.network.formula import TIME, evaluate, first_defined, names_in, negative, rewrite, substitute, total, walk
from hpcmm.network.model import Event, TriggeredEvent
from hpcmm.ode.layout import HEAD, READOUT_SLOTS, START, Layout
from hpcmm.ode.limits import with_limits
from hpcmm.ode.signs import kept_positive, never_negative
from hpcmm.ode.sliding import SlidingMode, with_sliding
from hpcmm.ode.switches import Switches

Weights = tuple[tuple[int, float], ...]

_CANCELLED = 1e-12

LOWEST = "lowest amount"  # 0 in a cell that starts with nothing negative, and else minus infinity


@dataclass(frozen=True)
class System:
    """All that the machine code depends on. Weights are pairs of a species' index and a number.

    Attributes:
        readouts: sums of species, whose weights are all positive.
        watches: formulas, each with the lower and the upper bound at which the solver stops.
        positive: the names that are assumed not to start below zero. The species among them then stay so.
        guarded: those species for which a step that ends below zero is wrong, and has not just passed a switch.
        takes_limits: whether rates that come out as NaN are worked out again as limits.
    """

    species: tuple[str, ...]
    parameters: tuple[str, ...]
    reactions: tuple[tuple[Formula, Weights], ...]
    readouts: tuple[Weights, ...]
    watches: tuple[tuple[Formula, Formula, Formula], ...]
    positive: tuple[str, ...]
    guarded: tuple[str, ...]
    takes_limits: bool = False

    @cached_property
    def layout(self) -> Layout:
        sizes = (*[len(self.species)] * 4, READOUT_SLOTS * len(self.readouts), 2 * len(self.watches))
        return Layout(*accumulate(sizes, initial=HEAD + len(self.parameters)))

    @cached_property
    def positive_slots(self) -> np.ndarray:
        slots = {name: HEAD + index for index, name in enumerate(self.parameters)}
        slots |= {name: self.layout.state + index for index, name in enumerate(self.species)}
        return np.array([slots.get(name, START) for name in self.positive], dtype=np.int64)


@dataclass(frozen=True)
class Reduction:
    """`species` and `parameters` are the model's. The system's own, for its switches, come after them.

    `outputs` are formulas of the system's readouts, parameters and time.
    """

    system: System
    species: tuple[str, ...]
    parameters: tuple[str, ...]
    outputs: Sequence[Formula]
    switches: Switches
    slides: Sequence[SlidingMode]
    timed_events: Sequence[Event]
    triggered_events: Sequence[TriggeredEvent]

    @cached_property
    def has_stops(self) -> bool:
        return bool(self.switches or self.timed_events or self.triggered_events)

    @cached_property
    def before_events(self) -> np.ndarray:
        """The places of the parameters that matter before any event."""
        used = names_in(("+", *(rate for rate, _ in self.system.reactions))) | set(self.system.positive)
        return np.flatnonzero([name in used for name in self.parameters])

    @cached_property
    def events_change_outputs(self) -> bool:
        used = names_in(("+", *self.outputs))
        return any(e.assignments.keys() & used for some in (self.timed_events, self.triggered_events) for e in some)

    @cached_property
    def outputs_with_limits(self) -> list[Formula]:
        return [with_limits(formula) for formula in self.outputs]

    @cached_property
    def outputs_are_readouts(self) -> bool:
        return list(self.outputs) == [readout_name(index) for index in range(len(self.system.readouts))]


def readout_name(index: int) -> str:
    return f"readout {index}"


def reduce_network(network: Network, outputs: Sequence[Formula], events: Sequence[Event | TriggeredEvent]) -> Reduction:
    """The events must be in terms of species and parameters."""
    needed = network.influences(outputs, events)
    species = tuple(name for name in network.species if name in needed)
    parameters = tuple(name for name in network.parameters if name in needed)
    cut = ({name: float(n) for name, n in r.changes.items() if name in needed and n} for r in network.reactions)
    reactions = [(network.expand(r.rate), some) for r, some in zip(network.reactions, cut, strict=True) if some]
    switches = Switches({name for _, changes in reactions for name in changes})
    frozen = [(_frozen(rate, switches), changes) for rate, changes in reactions]
    events = [replace(e, assignments={n: f for n, f in e.assignments.items() if n in needed}) for e in events]
    timed = [event for event in events if event.assignments and isinstance(event, Event)]
    triggered = [
        replace(event, trigger=switches.freeze(event.trigger), remembered=_in_use(event))
        for event in events
        if event.assignments and isinstance(event, TriggeredEvent)
    ]

    nominal = {**network.parameters, TIME: 0.0}
    constants = {name for name in (*parameters, TIME) if not nominal[name] < 0}
    starting = [name for name in species if not evaluate(network.initial_values[name], nominal) < 0]
    amounts = never_negative(starting, reactions, constants)
    used = names_in(("+", *(rate for rate, changes in reactions if changes.keys() & amounts)))
    positive = amounts | (constants & used)
    guarded = kept_positive(amounts, frozen, positive) if switches else amounts

    rooted = [(_with_roots_defined(rate, amounts), changes) for rate, changes in frozen]
    blended, slides = with_sliding(rooted, switches.watches, switches.jumping)
    index = {name: i for i, name in enumerate((*species, *(slide.share for slide in slides)))}
    rates: dict[Weights, list[Formula]] = defaultdict(list)
    for rate, changes in blended:
        weights = tuple(sorted((index[name], n) for name, n in changes.items()))
        # A reaction and its reverse become one net rate, which is then added to each species once.
        reverse = tuple((s, -n) for s, n in weights)
        rates[reverse if reverse in rates else weights].append(_negated(rate) if reverse in rates else rate)

    formulas, readouts = _over_readouts([network.expand(output) for output in outputs], index)
    system = System(
        tuple(index),
        (*parameters, *(watch.side for watch in switches.watches), *(slide.gain for slide in slides)),
        tuple((total(terms), weights) for weights, terms in rates.items()),
        readouts,
        _watches(switches, slides),
        tuple(sorted(positive)),
        tuple(sorted(guarded)),
    )
    return Reduction(system, species, parameters, formulas, switches, slides, timed, triggered)


def _in_use(event: TriggeredEvent) -> dict[str, Formula]:
    used = names_in(("+", *event.assignments.values()))
    return {name: formula for name, formula in event.remembered.items() if name in used}


def _frozen(rate: Formula, switches: Switches) -> Formula:
    frozen = switches.freeze(rate)
    # A step looks past a switch before that is found, and a root or a logarithm may be undefined there.
    is_partial = any(isinstance(part, tuple) and part[0] in ("^", "log", "asin", "acos") for part in walk(frozen))
    return first_defined(frozen, rate) if is_partial and frozen != rate else frozen


def _with_roots_defined(rate: Formula, amounts: Collection[str]) -> Formula:
    """Within a step an amount can dip below zero, and (K / X)^n must then stay on the side that it came from."""

    def rule(part: tuple) -> Formula:
        if part[0] != "^" or not isinstance(part[1], tuple) or (isinstance(part[2], float) and part[2].is_integer()):
            return part
        return ("^", substitute(part[1], {n: ("max", n, LOWEST) for n in names_in(part[1]) if n in amounts}), part[2])

    return rewrite(rate, rule)


def _watches(switches: Switches, slides: Sequence[SlidingMode]) -> tuple[tuple[Formula, Formula, Formula], ...]:
    watches = {watch.side: (watch.argument, *watch.bounds) for watch in switches.watches}
    for slide in slides:  # it ends when one side alone is enough
        argument, lower, upper = watches[slide.side]
        gain = slide.gain
        watches[slide.side] = ("if", gain, slide.share, argument), ("if", gain, 0.0, lower), ("if", gain, 1.0, upper)
    return tuple(watches.values())


def _over_readouts(outputs: Sequence[Formula], index: dict[str, int]) -> tuple[list[Formula], tuple[Weights, ...]]:
    """The solver interpolates only sums of species; whatever else an output does is applied afterwards."""
    readouts: dict[Weights, int] = {}

    @cache  # so that equal parts become one
    def convert(formula: Formula) -> Formula:
        if not names_in(formula) & index.keys():
            return formula
        if (weights := _linear_weights(formula, index)) is not None and min(weights.values()) > 0:
            return readout_name(readouts.setdefault(tuple(sorted(weights.items())), len(readouts)))
        assert isinstance(formula, tuple)
        converted = (formula[0], *map(convert, formula[1:]))
        if formula[0] != "+" or not any(map(_is_subtracted, formula[1:])):
            return converted
        # What is left of terms that cancel is rounding error, and must not pass for a signal.
        size = total([("abs", term) for term in converted[1:]])
        return ("if", ("<", ("abs", converted), ("*", _CANCELLED, size)), 0.0, converted)

    return [convert(output) for output in outputs], tuple(readouts)


def _is_subtracted(term: Formula) -> bool:
    if isinstance(term, tuple):
        return term[0] in ("*", "/") and any(map(_is_subtracted, term[1:]))
    return isinstance(term, float) and term < 0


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
