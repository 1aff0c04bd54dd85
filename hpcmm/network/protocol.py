"""A BNGL file's protocol: its actions, replayed on formulas as BioNetGen plays them on numbers."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from hpcmm.errors import suggest
from hpcmm.network.actions import Action
from hpcmm.network.dialect import number, parse_argument
from hpcmm.network.formula import TIME, Formula, names_in, reachable, substitute
from hpcmm.network.model import Network
from hpcmm.network.patterns import SpeciesFinder

MAX_SIMULATIONS = 1_000
# Each `simulate` may start the clock anew. A condition has one clock, and this is what the model's is ahead of it.
CLOCK_SHIFT = "_clock_shift"
# Endings of the names that stand for a parameter before any action, and for a value that the data give.
ORIGINAL, GIVEN = "__original", "__given"

_SETTERS = ("setParameter", "setConcentration", "addConcentration")
_KEEPERS = ("saveParameters", "resetParameters", "saveConcentrations", "resetConcentrations")
_UNSUPPORTED = ("stop_if", "max_sim_steps", "netfile", "argfile")


@dataclass(frozen=True)
class ProtocolNetwork(Network):
    """A network whose file says more of how to simulate it than one plain `simulate` does."""

    actions: tuple[Action, ...] = ()


@dataclass(frozen=True)
class Stage:
    """One `simulate`, with the parameters that are then set and the amounts that are set just before it."""

    parameters: dict[str, Formula]
    amounts: dict[str, Formula]
    start: float
    end: float
    steady: bool


class ProtocolSimulation(NamedTuple):
    """A `simulate` or a point of a scan, as the last of the stages that lead to it.

    Attributes:
        scan: the name of its scan, and `scanned` the parameter.
        final: it does more than lead up to another: it is a point of a scan, or none goes on from it.
    """

    name: str
    stages: tuple[Stage, ...]
    scan: str = ""
    scanned: str = ""
    final: bool = True


def is_replayed(action: Action) -> bool:
    return action.simulates or action.name in _SETTERS + _KEEPERS


def overriding(name: str) -> tuple[str, str]:
    """The parameters that say whether a derived parameter is set, and to what."""
    return f"_{name}_is_set", f"_{name}_value"


def with_protocol(network: Network, actions: Sequence[Action]) -> Network:
    """The network with its actions, and with the parameters that conditions need in order to follow them."""
    last = max((index for index, action in enumerate(actions) if action.simulates), default=len(actions))
    actions = actions[: last + 1]
    match [action for action in actions if action.name not in _KEEPERS]:
        case []:
            return network
        case [one] if one.simulates and not (one.scans or one.block or str(one.options.get("t_start", "")).strip("0.")):
            return network
    parameters, expressions = dict(network.parameters), dict(network.expressions)
    if TIME in names_in(network.expand(("+", *expressions))):
        parameters[CLOCK_SHIFT] = 0.0
        expressions = {name: substitute(f, {TIME: ("+", TIME, CLOCK_SHIFT)}) for name, f in expressions.items()}
    for name in sorted(set_parameters(actions) & expressions.keys()):
        parameters |= dict.fromkeys(overriding(name), 0.0)
        expressions[name] = ("if", *overriding(name), expressions[name])
    contents: dict[str, Any] = network.contents() | {"parameters": parameters, "expressions": expressions}
    return ProtocolNetwork(**contents, actions=tuple(actions))


def without_protocol(network: Network) -> Network:
    return Network(**network.contents()) if isinstance(network, ProtocolNetwork) else network


def scanned_parameters(actions: Sequence[Action]) -> set[str]:
    return {str(action.options.get("parameter")) for action in _with_blocks(actions) if action.scans}


def set_parameters(actions: Sequence[Action]) -> set[str]:
    named = {str(name) for a in _with_blocks(actions) if a.name == "setParameter" for name in a.arguments[:1]}
    return named | scanned_parameters(actions)


def _with_blocks(actions: Sequence[Action]) -> Iterator[Action]:
    return (one for action in actions for one in (action, *action.block))


def simulations(network: ProtocolNetwork, given: Collection[str] = ()) -> list[ProtocolSimulation]:
    """All that the file simulates, in its order.

    Args:
        given: parameters and species whose values the data give. A scan over one becomes a single simulation.
            Without such a scan, the data's value takes the place of each dose other than zero.
    """
    replay = _Replay(network, given)
    replay.play(network.actions)
    if not any(action.simulates for action in network.actions):
        replay.play([Action("simulate", "{t_end=>0}", network.name)])
    found = replay.found.values()
    earlier = {id(stage) for one in found for stage in one.stages[:-1]}
    return [one._replace(final=bool(one.scan) or id(one.stages[-1]) not in earlier) for one in found]


@dataclass(frozen=True)
class _State:
    """The end of some stages, and amounts set since. As in BioNetGen, these still follow their parameters."""

    stages: tuple[Stage, ...] = ()
    amounts: dict[str, Formula] = field(default_factory=dict)


class _Replay:
    def __init__(self, network: ProtocolNetwork, given: Collection[str]) -> None:
        self.network, self.given, self.species = network, given, SpeciesFinder(network)
        self.scanned = scanned_parameters(network.actions)
        self.settable = set_parameters(network.actions) | set(given) - network.species.keys()
        self.parameters: dict[str, Formula] = {}
        self.state, self.count = _State(), 0
        self.latest: Stage | None = None
        self.saved: dict[tuple[str, ...], Any] = {("Concentrations",): self.state}
        self.found: dict[str, ProtocolSimulation] = {}

    def play(self, actions: Sequence[Action], record: bool = True) -> None:
        for action in actions:
            if action.name in _SETTERS:
                self._set(action)
            elif action.name in _KEEPERS:
                self._keep(action)
            elif action.scans:
                self._scan(action)
            else:
                self._simulate(action, record)

    def _set(self, action: Action) -> None:
        if len(arguments := action.arguments) != 2:
            raise action.error(f"{action.name} takes a name and a value. Give both.")
        name, value = str(arguments[0]), self._formula(arguments[1], action)
        if action.name != "setParameter":
            name = self.species.find(name, action.where)
        if name in self.given and name not in self.scanned and value != 0:
            value = f"{name}{GIVEN} {value}"
        if action.name == "setParameter":
            return self._set_parameter(name, value, action)
        if action.name == "addConcentration":
            value = self._now(("+", name, value))
        readings = {n: self._now(n) for n in names_in(value) if self._reads_state(n)}
        self.state = replace(self.state, amounts=self.state.amounts | {name: substitute(value, readings)})

    def _set_parameter(self, name: str, value: Formula, action: Action) -> None:
        if name not in self.network.names or self._reads_state(name):
            raise action.error(f"the model has no parameter '{name}'. {suggest(name, self.network.parameters)}")
        definitions = self.network.expressions | self.parameters
        if any(name in reachable(other, definitions) or self._reads_state(other) for other in names_in(value)):
            raise action.error(f"setting '{name}' from itself or an observable is not supported. Use other parameters.")
        self.parameters = self.parameters | {name: value}

    def _keep(self, action: Action) -> None:
        _, verb, what = re.split("(save|reset)", action.name)
        key, attribute = (what, *map(str, action.arguments)), "parameters" if what == "Parameters" else "state"
        if verb == "save":
            self.saved[key] = getattr(self, attribute)
        elif key in self.saved:
            setattr(self, attribute, self.saved[key])
        else:
            raise action.error(f"{action.name} finds nothing saved under that label. Call save{what} first.")

    def _simulate(self, action: Action, record: bool) -> None:
        if action.block:
            return self.play(action.block, record)
        options = action.options
        for key in options.keys() & _UNSUPPORTED:
            raise action.error(f"{key} is not supported in a protocol. Remove it, and give t_end.")
        self.count += 1
        if self.count > MAX_SIMULATIONS:
            raise action.error(f"the protocol has over {MAX_SIMULATIONS:,} simulations, which is the limit. Use fewer.")
        start = self._number(action, "t_start", 0.0)
        if self.latest and self._number(action, "continue", 0.0) and "t_start" not in options:
            if self.latest.steady:
                raise action.error("continue after steady_state starts at an unknown time. Give t_start instead.")
            start = self.latest.end
        end = self._number(action, "t_end", max(self._numbers(action, "sample_times"), default=None))
        self.latest = Stage(
            {name: self._resolve(name) for name in self.parameters},
            {name: self._resolve(amount) for name, amount in self.state.amounts.items()},
            start,
            max(start, end),
            bool(self._number(action, "steady_state", 0.0)),
        )
        self.state = _State((*self.state.stages, self.latest))
        if record:
            name = str(options.get("suffix") or options.get("prefix") or f"simulation{len(self.found) + 1}")
            # BioNetGen appends to the file of that name, or replaces it.
            if name in self.found and any(self.found[name].stages[-1] is stage for stage in self.state.stages):
                del self.found[name]
            self._record(ProtocolSimulation(name, self.state.stages))

    def _scan(self, action: Action) -> None:
        options, values = action.options, self._scan_values(action)
        parameter = str(options.get("parameter"))
        scan, before = str(options.get("suffix") or options.get("prefix") or parameter), self.state
        resets = action.name != "bifurcate" and self._number(action, "reset_conc", 1.0)

        def point(name: str, value: Formula) -> ProtocolSimulation:
            self._set_parameter(parameter, value, action)
            self._simulate(action, record=False)
            stages, self.state = self.state.stages, before if resets else self.state
            return ProtocolSimulation(name, stages, scan, parameter)

        if parameter not in self.given:
            for value in values + (values[::-1] if action.name == "bifurcate" else []):
                self._record(point(f"{scan}_{value:g}", value))
            return
        first, second = (point(scan, parameter + GIVEN) for _ in range(2))
        if first != second:
            raise action.error(
                f"each point of this scan depends on the one before, so a table cannot set '{parameter}'. "
                "Name the points' conditions in a `condition_column`."
            )
        self._record(first)
        self.parameters = {n: values[-1] if f == parameter + GIVEN else f for n, f in self.parameters.items()}

    def _scan_values(self, action: Action) -> list[float]:
        if (values := self._numbers(action, "par_scan_vals")) and "n_scan_pts" not in action.options:
            return values
        low, high, count = (self._number(action, key) for key in ("par_min", "par_max", "n_scan_pts"))
        is_log = self._number(action, "log_scale", 0.0)
        if not 1 <= count <= MAX_SIMULATIONS or (is_log and min(low, high) <= 0):
            raise action.error(f"give a scan from 1 to {MAX_SIMULATIONS:,} points, above zero on a log scale.")
        return (np.geomspace if is_log else np.linspace)(low, high, int(count)).tolist()

    def _record(self, simulation: ProtocolSimulation) -> None:
        name, copies = simulation.name, 1
        while name in self.found:
            name = f"{simulation.name}_{(copies := copies + 1)}"
        self.found[name] = simulation._replace(name=name)

    def _formula(self, argument: Any, action: Action) -> Formula:
        self.network.require(formula := parse_argument(argument, action.where), action.where)
        return formula

    def _number(self, action: Action, key: str, default: float | None = None) -> float:
        if (argument := action.options.get(key, default)) is None:
            raise action.error(f"{action.name} has no {key}. Give it.")
        return self._value(argument, action, key)

    def _numbers(self, action: Action, key: str) -> list[float]:
        listed = action.options.get(key, [])
        return [self._value(item, action, key) for item in (listed if isinstance(listed, list) else [listed])]

    def _value(self, argument: Any, action: Action, key: str) -> float:
        formula = self._resolve(self._formula(argument, action))
        formula = substitute(formula, {name + ORIGINAL: name for name in self.settable})
        return number(self.network.expand(formula), self.network.parameters, f"{action.where}, {key}")

    def _reads_state(self, name: str) -> bool:
        return any(n in self.network.species or n == TIME for n in reachable(name, self.network.expressions))

    def _now(self, formula: Formula) -> Formula:
        """The formula's present value, which later actions do not change."""
        formula = self._resolve(formula)
        amounts = self.state.amounts if self.state.stages else self.network.species | self.state.amounts
        return substitute(formula, {n: self._resolve(amounts[n]) for n in names_in(formula) & amounts.keys()})

    def _resolve(self, formula: Formula) -> Formula:
        """The formula in terms of species, and of names that no action changes."""
        return substitute(formula, {name: self._meaning(name) for name in names_in(formula)})

    def _meaning(self, name: str) -> Formula:
        expressions: dict[str, Any] = self.network.expressions
        if name in self.parameters:
            return self._resolve(self.parameters[name])
        if name in expressions and (reachable(name, expressions) & self.settable or self._reads_state(name)):
            is_overridden = overriding(name)[0] in self.network.parameters
            return self._resolve(expressions[name][-1] if is_overridden else expressions[name])
        return name + ORIGINAL if name in self.settable else name
