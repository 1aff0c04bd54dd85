from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import SchedulerFile, Store, Workers
from hpcmm.cli.predict import Draws
from hpcmm.cli.summary import TrustCode

Figures = Annotated[Path | None, typer.Option(help="A folder to save each figure to as well.")]
Format = Annotated[str, typer.Option(help="The format of saved figures: svg, png or pdf.")]


def command(
    store: Store,
    out: Annotated[Path, typer.Option(help="The HTML file to write.")],
    figures: Figures = None,
    format: Format = "svg",
    draws: Draws = None,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    trust_code: TrustCode = False,
) -> None:
    """Write one self-contained page on a calibration or a selection."""
    from hpcmm.reports.reporting import report
    from hpcmm.run.resources import resources

    with resources(workers, None, scheduler_file) as given:
        if given:
            page = report(
                store, out, figures=figures, format=format, draws=draws, trust_code=trust_code, pool=given.pool
            )
            print(f"{page.verdict.headline}\nWrote {out}")
            if page.failed:
                raise typer.Exit(1)
