import json
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import Json, SchedulerFile, Workers
from hpcmm.cli.predict import Conditions, Normalize, Observables
from hpcmm.cli.report import Figures, Format
from hpcmm.cli.summary import TrustCode


def command(
    stores: Annotated[list[Path], typer.Argument(help="The run stores.")],
    out: Annotated[Path | None, typer.Option(help="An HTML file to write, with figures.")] = None,
    observable: Observables = None,
    condition: Conditions = None,
    normalize: Normalize = False,
    draws: Annotated[int, typer.Option(help="How many draws a band takes.")] = 1000,
    figures: Figures = None,
    format: Format = "svg",
    as_json: Json = False,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    trust_code: TrustCode = False,
) -> None:
    """Set runs side by side: bands, marginals, evidence, LOO, and R-hat across seeds."""
    from hpcmm.analysis import compare
    from hpcmm.reports.page import check_outputs
    from hpcmm.reports.reporting import report
    from hpcmm.run.resources import resources

    check_outputs(out, figures, format)
    with resources(workers, None, scheduler_file) as given:
        if given is None:
            return
        options: dict = {"conditions": condition, "normalize": normalize, "draws": draws}
        result = compare(stores, observable, trust_code=trust_code, pool=given.pool, **options)
    print(json.dumps(result.to_dict(), indent=2) if as_json else result)
    if out or figures:
        report(result, out, figures=figures, format=format)
    if result.failed:
        raise typer.Exit(1)
