import json
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import DataDir, Json, SchedulerFile, Seed, Workers


def command(
    scenario: Annotated[Path, typer.Argument(help="The selection scenario.")],
    out: Annotated[Path, typer.Option(help="The result store. If it exists, the bootstrap is resumed.")],
    resamples: Annotated[int | None, typer.Option(min=0, help="The number of bootstrap resamples.")] = None,
    seed: Seed = None,
    method: Annotated[str | None, typer.Option(help="default, or paper.")] = None,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Rank candidate models on single-cell snapshots.

    Exits with status 1 if a candidate could not be solved, and 3 if a fit or the bootstrap is unfinished.
    """
    from hpcmm.cluster import world
    from hpcmm.run.selection import select

    result = select(
        scenario,
        out,
        resamples=resamples,
        seed=seed,
        method=method,
        data_dir=data_dir,
        workers=workers,
        scheduler_file=scheduler_file,
    )
    if world().rank == 0:
        print(json.dumps(result.to_dict(), indent=2) if as_json else result)
        if not result.complete:
            raise typer.Exit(3)
        for fault, names in (("Could not be solved", result.unsolved), ("Did not converge", result.unconverged)):
            if names:
                typer.echo(f"{fault}, so the ranking is in doubt: {', '.join(names)}.", err=True)
        if result.unsolved or result.unconverged:
            raise typer.Exit(1 if result.unsolved else 3)
