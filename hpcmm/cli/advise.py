from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import SchedulerFile, Seed, Store, Workers
from hpcmm.cli.predict import Normalize, Settings, Times, assignments
from hpcmm.cli.summary import TrustCode


def command(
    store: Store,
    target: Annotated[str, typer.Option(help="The observable, formula or parameter to narrow.")],
    condition: Annotated[str | None, typer.Option(help="The target's condition.")] = None,
    settings: Settings = None,
    at: Annotated[float | None, typer.Option(help="Narrow the target at this time only.")] = None,
    normalize: Normalize = False,
    candidate: Annotated[list[str] | None, typer.Option(help="What could be measured; may be repeated.")] = None,
    time: Times = None,
    under: Annotated[list[str] | None, typer.Option(help="A condition to measure under; may be repeated.")] = None,
    noise: Annotated[float, typer.Option(help="A measurement's SD, as a share of its typical peak.")] = 0.1,
    relative: Annotated[bool, typer.Option("--relative", help="Measurements are scaled from 0 to 1.")] = False,
    draws: Annotated[int, typer.Option(help="How many draws.")] = 1000,
    top: Annotated[int, typer.Option(min=1, help="How many candidates to print.")] = 15,
    out: Annotated[Path | None, typer.Option(help="A CSV file for the whole ranking.")] = None,
    seed: Seed = 0,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    trust_code: TrustCode = False,
) -> None:
    """Rank measurements by how much they would narrow a prediction."""
    from hpcmm.analysis import advise
    from hpcmm.outputs import check_file
    from hpcmm.run.resources import resources
    from hpcmm.tables import write_csv

    if out:
        check_file(out, "ranking", ".csv")
    with resources(workers, None, scheduler_file) as given:
        if given is None:
            return
        wanted: dict = {"condition": condition, "set": assignments(settings), "at": at, "normalize": normalize}
        wanted |= {"candidates": candidate, "times": time or None, "conditions": under}
        wanted |= {"noise": noise, "relative": relative, "draws": draws, "seed": seed}
        ranking = advise(store, target, trust_code=trust_code, pool=given.pool, **wanted)
    if out:
        write_csv(ranking, out)
    forms = {"narrowing": "{:.0%}".format, "sd": "{:.3g}".format, "time": "{:g}".format}
    print(ranking.head(top).to_string(index=False, formatters=forms))
    if ranking.attrs["failed"]:
        raise typer.Exit(1)
