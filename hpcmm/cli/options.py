"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Scenario = Annotated[Path, typer.Argument(help="The scenario file, or a PEtab YAML file.")]
Store = Annotated[Path, typer.Argument(help="The run store.")]
DataDir = Annotated[Path | None, typer.Option(help="A folder that is searched first for each data file.")]
Seed = Annotated[int | None, typer.Option(min=0, help="The random seed.")]
Rtol = Annotated[float | None, typer.Option(help="The solver's relative tolerance.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Workers = Annotated[int, typer.Option(min=0, help="Dask workers to start on this machine.")]
SchedulerFile = Annotated[Path | None, typer.Option(help="The scheduler file of your own Dask cluster.")]
ParameterFile = Annotated[
    Path | None, typer.Option("--parameters", help="A table with a parameter set in each row, in natural units.")
]
