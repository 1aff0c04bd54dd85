import sys
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import Store


def command(
    store: Store,
    out: Annotated[Path | None, typer.Option(help="The CSV file to write; by default it is printed.")] = None,
    draws: Annotated[int | None, typer.Option(help="Thin evenly to about this many.")] = None,
    best: Annotated[bool, typer.Option("--best", help="Only the best draw, which serves as --parameters.")] = False,
) -> None:
    """Write a run's judged draws as CSV; or its best draw, if there are none yet."""
    from hpcmm.analysis import open_run
    from hpcmm.analysis.saving import check_not_fitted
    from hpcmm.outputs import check_file
    from hpcmm.tables import write_csv

    run = open_run(store)
    if out:
        check_not_fitted(check_file(out, "export", ".csv"), run)
    write_csv(run.to_frame(draws, best), out or sys.stdout)
