"""A PEtab problem, of version 1 or 2, as a scenario.

The `petab` library takes seconds to import, on every rank of every run, so it serves as the tests' oracle.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network import load_network
from hpcmm.network.sbml import read_sbml
from hpcmm.problem.petab_experiments import ConditionWriter, Experiments
from hpcmm.problem.petab_files import Files
from hpcmm.problem.petab_measurements import Measurements
from hpcmm.problem.petab_priors import parameter_spec

# PEtab has no place for a tolerance, and its users compare log-likelihoods between tools to three decimals.
RTOL = 1e-6


def to_scenario(path: str | Path) -> dict[str, Any]:
    """The scenario as a dictionary, with a network and DataFrames in it, as `hpcmm.build` takes."""
    files = Files(Path(path))
    mapping = files.by_id("mapping", "petabEntityId")
    aliases = {name: row["modelEntityId"] for name, row in mapping.items() if row["modelEntityId"]}
    table = {aliases.get(name, name): row for name, row in files.by_id("parameter", "parameterId").items()}
    specs = {name: parameter_spec(row, files.version) for name, row in table.items()}
    values = {name: spec["value"] for name, spec in specs.items()}
    if not (rows := list(files.rows("measurement", "observableId"))):
        raise InputError(f"{path} has no measurements. Name their table in `measurement_files`.")
    experiments = Experiments(files, rows, aliases)

    if (model := files.model()).suffix.lower() in (".xml", ".sbml") and model.is_file():
        network = read_sbml(model, values, experiments.targets(later=False), experiments.targets(later=True))
    else:
        network = load_network(model)
    for name in sorted(values.keys() & network.names.keys() - network.parameters.keys()):
        raise table[name].error(f"'{name}' is a species or is set by a rule. Set it from a parameter, in a condition.")
    network = replace(network, parameters=network.parameters | values)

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
