import json
import time
from pathlib import Path
from typing import Annotated, Any

import typer

from hpcmm.cli.options import DataDir, Json, Scenario, SchedulerFile, Seed, Workers

Report = Annotated[Path | None, typer.Option(help="An HTML page to write, with figures.")]
Starts = Annotated[int | None, typer.Option(help="Make so many searches, whether or not their best value repeats.")]
MaxTime = Annotated[float | None, typer.Option(help="Give what there is after so many seconds.")]


def command(
    scenario: Scenario,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the best fit, which serves as --parameters.")] = None,
    report: Report = None,
    seed: Seed = 0,
    starts: Starts = None,
    max_time: MaxTime = None,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Find the best fit. Exits with status 3 if it was not found repeatedly."""
    started = time.monotonic()
    from hpcmm.run.optimization import optimize

    result = optimize(
        scenario,
        out,
        seed=seed or 0,
        starts=starts,
        max_time=max_time,
        report=report,
        data_dir=data_dir,
        workers=workers,
        scheduler_file=scheduler_file,
        started=started,
    )
    finish(result, as_json)


def finish(result: Any, as_json: bool) -> None:
    from hpcmm.cluster import world

    if world().rank == 0:
        print(json.dumps(result.to_dict(), indent=2) if as_json else result)
        if not result.converged:
            raise typer.Exit(3)
