"""The protocol in a model's file, as conditions of a scenario that does not give its own."""

from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError, suggest
from hpcmm.network import Network
from hpcmm.network.formula import names_in
from hpcmm.network.protocol import ProtocolNetwork, ProtocolSimulation, simulations, without_protocol
from hpcmm.network.protocol_conditions import ProtocolWriter, Written
from hpcmm.scenario.names import settable
from hpcmm.scenario.schema import Condition, DataSpec, ParameterSpec, Scenario
from hpcmm.scenario.sides import SCANNED, named_conditions
from hpcmm.tables import Table

_OPT_OUT = "or set `use_protocol = false` under [simulation] if the scenario says all that is to be simulated"


class Adoption:
    """Collects the conditions that follow a protocol, and the new parameters that those need.

    `settings` is always a data set's `set`.
    """

    def __init__(self, network: ProtocolNetwork) -> None:
        self.network, self._writer = network, ProtocolWriter(network)
        self.conditions: dict[str, dict[str, Any]] = {}
        self.parameters: dict[str, float] = {}

    def simulations(self, settings: Mapping[str, Any]) -> list[ProtocolSimulation]:
        return simulations(self.network, self.targets(settings))

    def write(self, simulation: ProtocolSimulation, settings: Mapping[str, Any]) -> Written:
        return self._writer.write(simulation, self.targets(settings))

    def choices(self, settings: Mapping[str, Any]) -> dict[str, Written]:
        """The different simulations that rows with these settings, and no condition, could be of."""
        found: dict[str, Written] = {}
        for one in self.simulations(settings):
            if one.final and (not one.scan or one.scanned in settings):
                with suppress(InputError):
                    if (written := self.write(one, settings)) not in found.values():
                        found[one.name] = written
        return found

    def add(self, name: str, written: Written) -> str:
        """Gives the condition's name, which is another if that one is taken."""
        while self.conditions.setdefault(name, written.condition) != written.condition:
            name += "_again"
        self.parameters |= dict.fromkeys(written.parameters, 0.0)
        return name

    def add_final(self, but: Collection[str] = ()) -> None:
        """Adds each final simulation, but not the scans over these parameters."""
        for one in self.simulations({}):
            if one.final and one.scanned not in but and one.name not in self.conditions:
                self.add(one.name, self.write(one, {}))

    def keys(self, chosen: Mapping[str, Written], by_column: bool, place: str) -> dict[str, Any]:
        """Adds the conditions of a data set's rows. Gives that data set's `set`, and `condition` if it needs one."""
        first, *rest = chosen.values()
        if not (by_column or first.condition or first.parameters):
            return {"set": first.rows}
        names = [self.add(*item) for item in chosen.items()]
        if not by_column:
            return {"set": first.rows, "condition": names[0]}
        if names != list(chosen) or any(other.rows != first.rows for other in rest):
            raise InputError(f"{place}: `set` means different things in these conditions. Give each its own data set.")
        return {"set": first.rows}

    def targets(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {settable(self.network, name) or name: value for name, value in settings.items()}


def follow_protocol(
    scenario: Scenario, network: Network, tables: Mapping[str, Table], place: str
) -> tuple[Scenario, Network]:
    """The scenario with all that it takes from its model's protocol, and the network without that protocol."""
    if not (isinstance(network, ProtocolNetwork) and scenario.simulation.use_protocol):
        data = {name: _named(spec, tables[f"data.{name}"], scenario.conditions) for name, spec in scenario.data.items()}
        return scenario.model_copy(update={"data": data}) if data else scenario, without_protocol(network)
    adoption = Adoption(network)
    _require_own_protocol(scenario, adoption, place)
    own = {name: spec.model_dump(exclude_unset=True) for name, spec in scenario.conditions.items()}
    adoption.conditions |= own
    data = {
        name: follow(spec, tables[f"data.{name}"], adoption, own, f"{place}, data.{name}")
        for name, spec in scenario.data.items()
    }
    if not data and not own:
        adoption.add_final()
        if not any(adoption.conditions.values()):
            adoption.conditions.clear()  # each simulation is of the plain model
    conditions = {name: Condition(**keys) for name, keys in adoption.conditions.items()}
    parameters = {name: ParameterSpec(value=value) for name, value in adoption.parameters.items()}
    simulation = scenario.simulation
    if simulation.grid_start is None and not own and (start := grid_start(adoption.conditions)) is not None:
        simulation = simulation.model_copy(update={"grid_start": start})
    update = {"data": data, "conditions": conditions, "parameters": scenario.parameters | parameters}
    return scenario.model_copy(update=update | {"simulation": simulation}), without_protocol(network)


def grid_start(conditions: Mapping[str, Mapping[str, Any]]) -> float | None:
    """Features and bands are not about the time that only leads up to a simulation."""
    return 0.0 if any(keys.get("start", 0) < 0 for keys in conditions.values()) else None


def _named(spec: DataSpec, table: Table, conditions: Iterable[str]) -> DataSpec:
    """As in PyBNF, a property file is of the simulation that it is named after."""
    path = Path(table.name.casefold())
    found = [name for name in conditions if f"{name.casefold()}.prop" == path.name]
    return spec.model_copy(update={"condition": found[0]}) if found and not spec.condition else spec


def _for_comparisons(spec: DataSpec, table: Table, adoption: Adoption, own: Collection[str]) -> DataSpec:
    """With what the simulation says of the rows' condition, and of how far they reach in time or along a scan."""
    found, extra = adoption.simulations({}), spec.model_extra or {}
    spec = _named(spec, table, [*own, *(one.scan or one.name for one in found)])
    names = {name.casefold() for name in (spec.condition or "", *named_conditions(table))} - {""}
    if not names and len(finals := {one.scan or one.name for one in found if one.final}) == 1:
        spec, names = spec.model_copy(update={"condition": min(finals)}), {min(finals).casefold()}
    named = [one for one in found if (one.scan or one.name).casefold() in names - {name.casefold() for name in own}]
    if not named:
        return spec
    end, scanned = min(one.stages[-1].end for one in named), named[0].scanned
    if not scanned:
        return spec if "until" in extra else spec.model_copy(update={"until": end})
    keys: dict[str, Any] = {"at": end if spec.at is None else spec.at}
    if scanned not in spec.set:
        values = sorted({one.stages[-1].parameters[scanned] for one in named if one.scanned == scanned})
        keys |= {"scan": values, "set": spec.set | {scanned: SCANNED}}
    return spec.model_copy(update=keys)


def follow(spec: DataSpec, table: Table, adoption: Adoption, own: Mapping[str, dict], place: str) -> DataSpec:
    """The data set with what it takes from the protocol. Its conditions are added to the `adoption`."""
    labels = set(table.texts(spec.condition_column).tolist()) if spec.condition_column else {spec.condition or ""}
    if spec.compares:
        spec = _for_comparisons(spec, table, adoption, own)
        labels = {label or spec.condition or "" for label in named_conditions(table)} | {spec.condition or ""} - {""}
        if "" in labels and len(labels) > 1:
            raise InputError(f"{place}: some rows name no simulation. Give theirs in `condition`.")
    wanted = {label.casefold() for label in labels if label}
    if wanted and wanted <= {name.casefold() for name in own}:
        return spec
    found = adoption.simulations(spec.set)
    names = [*own, *(one.name for one in found)]
    if wanted:
        chosen = {one.name: adoption.write(one, spec.set) for one in found if one.name.casefold() in wanted}
        if not chosen:
            raise InputError(f"{place}: there is no condition '{min(labels - {''})}'. {suggest(min(wanted), names)}")
        chosen |= {name: Written(keys, dict(spec.set), []) for name, keys in own.items() if name.casefold() in wanted}
    elif len(chosen := adoption.choices(spec.set)) != 1:
        scans = "".join(sorted({f" or `set` the scanned '{o.scanned}' from a column," for o in found if o.scan}))
        raise InputError(
            f"{place}: which simulation of the protocol in {adoption.network.name} are these rows of? "
            f"Name it in `condition`,{scans} {_OPT_OUT}. {suggest('', names)}"
        )
    keys = adoption.keys(chosen, bool(spec.condition_column or (spec.compares and wanted)), place)
    ends = {one.stages[-1].end for one in found if one.name in chosen and one.scan}
    if len(ends) == 1 and not (spec.time or spec.features) and spec.at is None:
        keys["at"] = ends.pop()
    return spec.model_copy(update=keys)


def _require_own_protocol(scenario: Scenario, adoption: Adoption, place: str) -> None:
    """A condition of the scenario's own replaces the protocol, so it must do all that some simulation there does."""
    if not scenario.conditions:
        return
    named = {name: 0.0 for spec in scenario.data.values() for name in spec.set}
    for spec in scenario.conditions.values():
        for targets in (spec.set, spec.scale, *(part for change in spec.changes for part in (change.set, change.add))):
            named |= dict.fromkeys(targets, 0.0)
    network, covered = adoption.network, adoption.targets(named).keys()

    def is_covered(written: Written, spec: Condition) -> bool:
        keys = Condition(**written.condition)
        targets = adoption.targets(keys.set | {name: 0 for change in keys.changes for name in change.set})
        leads_up = keys.equilibrate or keys.start < 0
        return (not leads_up or spec.equilibrate or spec.start < 0) and all(
            ({name} | names_in(network.initial_values.get(name, 0.0))) & covered for name in targets
        )

    choices = [adoption.write(one, {}) for one in adoption.simulations({}) if one.final]
    for name, spec in scenario.conditions.items():
        if not any(is_covered(written, spec) for written in choices):
            raise InputError(
                f"{place}, conditions.{name} would skip the protocol at {network.actions[0].where}. "
                f"Start from the conditions that `hpcmm init` writes for that file, {_OPT_OUT}."
            )
