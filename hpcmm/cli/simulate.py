import sys
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import DataDir, ParameterFile, Rtol


def command(
    scenario: Annotated[Path, typer.Argument(help="A scenario, or a model file.")],
    out: Annotated[Path | None, typer.Option(help="The CSV file to write; by default it is printed.")] = None,
    parameters: ParameterFile = None,
    observable: Annotated[list[str] | None, typer.Option(help="A name or a formula; may be repeated.")] = None,
    condition: Annotated[list[str] | None, typer.Option(help="A condition; may be repeated.")] = None,
    population: Annotated[str | None, typer.Option(help="Solve each cell of this population.")] = None,
    until: Annotated[float | None, typer.Option(help="Simulate from 0 to this time, not on the grid.")] = None,
    points: Annotated[int, typer.Option(min=2, max=100_000, help="How many times, with --until.")] = 101,
    rtol: Rtol = None,
    data_dir: DataDir = None,
) -> None:
    """Print time courses as CSV. Exits with status 1 if one cannot be solved."""
    import numpy as np

    from hpcmm.problem.simulation import simulate
    from hpcmm.tables import write_csv

    courses = simulate(
        scenario,
        parameters,
        observables=observable,
        times=None if until is None else np.linspace(0, until, points),
        conditions=condition,
        population=population,
        rtol=rtol,
        data_dir=data_dir,
        out=out,
    )
    if out is None:
        write_csv(courses, sys.stdout)
    if courses.attrs["unsolved"]:
        raise typer.Exit(1)
