from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import DataDir, Scenario


def command(
    scenario: Scenario,
    files: Annotated[list[Path], typer.Argument(help="The .npy files of sampled parameters.")],
    out: Annotated[Path, typer.Option(help="The store to make.")],
    scale: Annotated[str, typer.Option(help="What the numbers are: natural, log10 or coordinates.")],
    natural: Annotated[
        list[str] | None, typer.Option(help="A parameter or pattern that is in natural units all the same.")
    ] = None,
    names: Annotated[str | None, typer.Option(help="The columns' parameters, with commas between.")] = None,
    thin: Annotated[int, typer.Option(min=1, help="Keep one draw in this many.")] = 1,
    stop: Annotated[str, typer.Option(help="The rule to judge by: paper, default or strict.")] = "default",
    tempered: Annotated[
        bool | None, typer.Option(help="Whether PyDREAM ran with tempering=True; by default the draws tell.")
    ] = None,
    data_dir: DataDir = None,
) -> None:
    """Make a run store from chains that PyDREAM saved."""
    from hpcmm.analysis import import_pydream, summary

    columns = [name.strip() for name in names.split(",")] if names else None
    options: dict = {"natural": natural or (), "names": columns, "thin": thin, "stop": stop, "tempered": tempered}
    print(summary(import_pydream(scenario, files, out, scale=scale, data_dir=data_dir, **options)))
