from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import DataDir, ParameterFile, Scenario, Seed


def command(
    scenario: Scenario,
    out: Annotated[Path, typer.Option(help="The folder to write the tables to.")],
    parameters: ParameterFile = None,
    seed: Seed = None,
    data_dir: DataDir = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace tables, but never the study's own.")] = False,
) -> None:
    """Write the scenario's tables again, with observations drawn from its measurement models."""
    from hpcmm.problem.simulation import synthesize

    for file in synthesize(
        scenario, out, parameters=parameters, seed=seed or 0, data_dir=data_dir, overwrite=overwrite
    ):
        print(out / file)
