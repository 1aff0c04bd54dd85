import time
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import DataDir, Scenario, SchedulerFile, Seed, Workers

Chains = Annotated[int | None, typer.Option(help="The number of chains.")]
Stop = Annotated[str | None, typer.Option(help="The stopping rule: paper, default or strict.")]
MaxSteps = Annotated[int | None, typer.Option(help="Stop at this step, counted from the start of the run.")]
StartFrom = Annotated[Path | None, typer.Option(help="An earlier run, from whose chains a new one begins.")]


def command(
    scenario: Scenario,
    out: Annotated[Path, typer.Option(help="The run store. If it exists, the run is resumed.")],
    seed: Seed = None,
    chains: Chains = None,
    stop: Stop = None,
    max_steps: MaxSteps = None,
    max_time: Annotated[float | None, typer.Option(help="Stop this command after so many seconds.")] = None,
    start_from: StartFrom = None,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    data_dir: DataDir = None,
    audit: Annotated[bool, typer.Option(help="Check the solver and search for missed modes at the end.")] = True,
    checkpoint_seconds: Annotated[float | None, typer.Option(help="The time between checkpoints.")] = None,
) -> None:
    """Calibrate a scenario, or resume its run, and print the posterior."""
    started = time.monotonic()
    from hpcmm.cluster import world
    from hpcmm.run.calibration import calibrate

    run = calibrate(
        scenario,
        out,
        seed=seed,
        chains=chains,
        stop=stop,
        max_steps=max_steps,
        max_time=max_time,
        start_from=start_from,
        data_dir=data_dir,
        workers=workers,
        scheduler_file=scheduler_file,
        audit=audit,
        checkpoint_seconds=checkpoint_seconds,
        started=started,
    )
    if world().rank == 0:
        reason = run.status.stopped_by or ""
        if not reason.startswith("SIG"):  # A signal wants the machine back.
            print(run.summary())
        if not run.converged:
            raise typer.Exit(3)
