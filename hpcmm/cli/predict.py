import sys
from pathlib import Path
from typing import Annotated

import typer

from hpcmm.cli.options import SchedulerFile, Seed, Store, Workers
from hpcmm.cli.summary import TrustCode
from hpcmm.errors import InputError

Observables = Annotated[list[str] | None, typer.Option(help="A name or a formula; may be repeated.")]
Conditions = Annotated[list[str] | None, typer.Option(help="A condition of the scenario; may be repeated.")]
Settings = Annotated[
    list[str] | None, typer.Option("--set", help="NAME=VALUE or NAME=FORMULA, to change; may be repeated.")
]
Times = Annotated[list[float] | None, typer.Option(help="A time, in the model's unit; may be repeated.")]
Normalize = Annotated[bool, typer.Option("--normalize", help="Scale each course from 0 to 1.")]
Draws = Annotated[int | None, typer.Option(help="How many draws; by default 1,000, or fewer for many cells.")]


def command(
    store: Store,
    out: Annotated[Path | None, typer.Option(help="A .csv file or .zarr folder; by default CSV is printed.")] = None,
    observable: Observables = None,
    condition: Conditions = None,
    conditions_file: Annotated[Path | None, typer.Option(help="A TOML file of new conditions.")] = None,
    settings: Settings = None,
    time: Times = None,
    until: Annotated[float | None, typer.Option(help="Predict from 0 to this time, not on the grid.")] = None,
    population: Annotated[str | None, typer.Option(help="Predict this population's mean.")] = None,
    normalize: Normalize = False,
    ratio_to: Annotated[str | None, typer.Option(help="Give each condition over this one, draw by draw.")] = None,
    difference_from: Annotated[str | None, typer.Option(help="Give each condition less this one.")] = None,
    data: Annotated[bool, typer.Option("--data", help="Predict the data, with their noise.")] = False,
    doses: Annotated[str | None, typer.Option(help="Predict this data set's dose-response.")] = None,
    dose: Annotated[list[float] | None, typer.Option(help="A dose for --doses; may be repeated.")] = None,
    prior: Annotated[bool, typer.Option("--prior", help="With --data, draw from the prior.")] = False,
    draws: Draws = None,
    level: Annotated[float, typer.Option(help="The probability inside a band.")] = 0.95,
    seed: Seed = 0,
    workers: Workers = 0,
    scheduler_file: SchedulerFile = None,
    trust_code: TrustCode = False,
) -> None:
    """Predict bands of time courses, the data, or a dose-response."""
    import numpy as np

    from hpcmm import analysis
    from hpcmm.analysis.saving import Prediction, areas, check_destination, check_not_fitted, count_failed
    from hpcmm.run.resources import resources
    from hpcmm.scenario.toml import read_toml

    of_courses = (
        observable,
        condition,
        conditions_file,
        settings,
        time,
        until,
        population,
        normalize,
        ratio_to,
        difference_from,
    )
    if sum(map(bool, (any(of_courses), data, doses or dose))) > 1 or (prior and (doses or dose)):
        raise InputError("Time courses, --data and --doses are separate predictions. Ask for one.")
    if (condition and conditions_file) or (time and until is not None):
        raise InputError("Give one of --condition and --conditions-file, and one of --time and --until.")
    run = analysis.open_run(store, trust_code)
    if out:
        check_not_fitted(check_destination(out), run)
    new = read_toml(conditions_file).get("conditions") if conditions_file else None
    if conditions_file and not (new and isinstance(new, dict)):
        raise InputError(f"{conditions_file} has no conditions. Give a [conditions.NAME] table for each.")
    with resources(workers, None, scheduler_file) as given:
        if given is None:
            return
        shared: dict = {"level": level, "seed": seed, "pool": given.pool} | ({} if draws is None else {"draws": draws})
        found: Prediction
        if data:
            found = analysis.predict_data(run, prior=prior, **shared)
        elif doses or dose:
            found = analysis.predict_doses(run, doses, dose or None, **shared)
        else:
            found = analysis.predict(
                run,
                observable,
                conditions=new or condition,
                set=assignments(settings),
                times=sorted(set(time or ())) or None if until is None else np.linspace(0, until, 100),
                population=population,
                normalize=normalize,
                ratio_to=ratio_to,
                difference_from=difference_from,
                **shared,
            )
    analysis.save_prediction(found, out or sys.stdout)
    for line in areas(found):
        print(line, file=sys.stderr)
    if count_failed(found) and not (data and prior):
        raise typer.Exit(1)


def assignments(settings: list[str] | None) -> dict[str, float | str]:
    for setting in settings or ():
        if "=" not in setting:
            raise InputError(f"--set {setting} has no value. Give NAME=VALUE.")
    return {name.strip(): value for name, _, value in (setting.partition("=") for setting in settings or ())}
