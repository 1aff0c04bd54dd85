from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import DataDir
from hpcmm.cli.run import Chains, MaxSteps, Stop


def command(
    scenarios: Annotated[list[Path], typer.Argument(help="Scenario files. Several make a job array.")],
    out: Annotated[Path | None, typer.Option(help="The store; for an array, the folder of stores.")] = None,
    seed: Annotated[list[int] | None, typer.Option(min=0, help="Repeat it for an array of seeds.")] = None,
    chains: Chains = None,
    stop: Stop = None,
    max_steps: MaxSteps = None,
    resamples: Annotated[int | None, typer.Option(min=1, help="A selection's bootstrap resamples.")] = None,
    data_dir: DataDir = None,
    nodes: Annotated[int, typer.Option(help="Nodes for each job.")] = 1,
    tasks: Annotated[int | None, typer.Option("--tasks", "--ntasks", help="MPI ranks in all.")] = None,
    cpus: Annotated[
        int | None, typer.Option("--cpus", "--cpus-per-task", help="Cores a rank. By default as `check` advises.")
    ] = None,
    time: Annotated[str | None, typer.Option(help="The time limit, as Slurm writes it.")] = None,
    partition: Annotated[str | None, typer.Option(help="The Slurm partition.")] = None,
    account: Annotated[str | None, typer.Option(help="The account to charge.")] = None,
    memory: Annotated[str | None, typer.Option(help="Memory for each node, such as 8G.")] = None,
    setup: Annotated[list[str] | None, typer.Option(help="A shell line to run first. Repeatable.")] = None,
    mpi: Annotated[str | None, typer.Option(help="srun's MPI plugin, such as pmi2 or pmix.")] = None,
    max_requeues: Annotated[int, typer.Option(help="How often a job may requeue itself.")] = 10,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Print the script; submit nothing.")] = False,
) -> None:
    """Run calibrations or selections as Slurm jobs that requeue themselves until they are done."""
    from hpcmm.run.submission import submit

    submission = submit(
        scenarios,
        out,
        seeds=seed or (),
        chains=chains,
        stop=stop,
        max_steps=max_steps,
        resamples=resamples,
        data_dir=data_dir,
        dry_run=dry_run,
        nodes=nodes,
        tasks=tasks,
        cpus=cpus,
        time=time,
        partition=partition,
        account=account,
        memory=memory,
        setup=setup or (),
        mpi=mpi,
        max_requeues=max_requeues,
    )
    print(submission)
