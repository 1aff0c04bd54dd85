import time
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.optimize import MaxTime, Report, Starts, finish
from hpcmm.cli.options import DataDir, Json, Scenario, SchedulerFile, Seed, Workers


def command(
    scenario: Scenario,
    parameter: Annotated[list[str] | None, typer.Option(help="One to profile. Repeatable; by default all.")] = None,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the profiles' points.")] = None,
    report: Report = None,
    level: Annotated[float, typer.Option(help="The intervals' confidence level.")] = 0.95,
    seed: Seed = 0,
    starts: Starts = None,
    max_time: MaxTime = None,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    data_dir: DataDir = None,
    as_json: Json = False,
) -> None:
    """Profile the likelihood, and say which parameters the data bound. Exits with status 3 if unfinished."""
    started = time.monotonic()
    from hpcmm.run.profiling import profile

    result = profile(
        scenario,
        parameter,
        out,
        level=level,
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
