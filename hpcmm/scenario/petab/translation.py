"""A PEtab problem, of version 1 or 2, as a scenario."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network import Network, load_network, require_no_protocol
from hpcmm.network.formula import names_in
from hpcmm.network.patterns import SpeciesFinder
from hpcmm.network.protocol import without_protocol
from hpcmm.network.sbml import read_sbml
from hpcmm.network.script import read_rules
from hpcmm.scenario.petab.experiments import ConditionWriter, Experiments
from hpcmm.scenario.petab.files import Files
from hpcmm.scenario.petab.measurements import Measurements
from hpcmm.scenario.petab.priors import parameter_spec

# PEtab has no place for a tolerance, and its users compare log-likelihoods between tools to three decimals.
RTOL = 1e-6


def to_scenario(path: str | Path) -> dict[str, Any]:
    """The scenario as a dictionary, with a network and DataFrames in it, as `hpcmm.build` takes."""
    files = Files(Path(path))
    model = files.model()
    is_sbml = model.suffix.lower() in (".xml", ".sbml") and model.is_file()
    network, sizes = (None, {}) if is_sbml else _read_rule_based(model)
    aliases = _aliases(files, network, sizes)
    table = {aliases.get(name, name): row for name, row in files.by_id("parameter", "parameterId").items()}
    specs = {name: parameter_spec(row, files.version) for name, row in table.items()}
    values = {name: spec["value"] for name, spec in specs.items()}
    if not (rows := list(files.rows("measurement", "observableId"))):
        raise InputError(f"{path} has no measurements. Name their table in `measurement_files`.")
    experiments = Experiments(files, rows, aliases)

    # In version 1, a parameter with an initial assignment follows each period's conditions. In version 2 it is held.
    later = experiments.targets(later=True) if files.version == 2 else ()
    network = network or read_sbml(model, values, experiments.targets(later=False), later)
    for name in sorted(values.keys() & network.names.keys() - network.parameters.keys()):
        raise table[name].error(f"'{name}' is a species or is set by a rule. Set it from a parameter, in a condition.")
    new = sorted(_output_parameters(files, experiments) - network.names.keys() - values.keys())
    network = replace(network, parameters=network.parameters | values | dict.fromkeys(new, 0.0))

    measurements = Measurements(files, network, aliases)
    for row, name in zip(rows, experiments.of_rows, strict=True):
        measurements.add(row, name, experiments.start(name))
    outputs = measurements.expressions
    network = replace(network, expressions=network.expressions | outputs)
    writer = ConditionWriter(network, values, files.version == 1, str(path))
    conditions = {name: writer.write(name, each, experiments.start(name)) for name, each in experiments.periods.items()}
    data = measurements.data_sets()
    network = replace(
        network,
        parameters=network.parameters | writer.parameters,
        expressions=network.expressions | writer.expressions,
        observables=tuple(dict.fromkeys(name for spec in data.values() for name in spec["file"]["observable"])),
    )
    return {
        "title": Path(path).stem,
        "model": network,
        "simulation": {"rtol": RTOL},
        "parameters": {name: spec for name, spec in specs.items() if "prior" in spec},
        "conditions": conditions,
        "data": data,
    }


def _read_rule_based(model: Path) -> tuple[Network, dict[str, str]]:
    """The network, and for a PySB model the name of each compartment's size."""
    if model.suffix.lower() == ".py" and model.is_file():
        rules, sizes = read_rules(model).with_sizes()
        return rules.network(), sizes
    require_no_protocol(network := load_network(model))
    return without_protocol(network), {}


def _aliases(files: Files, network: Network | None, sizes: dict[str, str]) -> dict[str, str]:
    """The network's name for each name of the tables that differs from it."""
    aliases, species = dict(sizes), network and SpeciesFinder(network)
    for name, row in files.by_id("mapping", "petabEntityId").items():
        entity = row["modelEntityId"]
        if entity and species and not entity.isidentifier():
            aliases[name] = species.find(entity, row.where)
        elif entity:
            aliases[name] = sizes.get(entity, entity)
    return aliases


def _output_parameters(files: Files, experiments: Experiments) -> set[str]:
    """The names in the observables that every experiment sets by its start. The model need not have them."""
    rows = files.rows("observable", "observableId")
    formulas = [f for row in rows for column in ("observableFormula", "noiseFormula") for f in row.formulas(column)]
    names = names_in(("+", *formulas))
    for name, periods in experiments.periods.items():
        names &= {target for time, changes in periods.items() if time <= experiments.start(name) for target in changes}
    return names
