from typing import Annotated

import typer

from hpcmm.cli.options import DataDir, Scenario, Seed


def command(
    scenario: Scenario,
    data_dir: DataDir = None,
    draws: Annotated[int | None, typer.Option(help="How many prior draws to try.")] = None,
    seed: Seed = 0,
) -> None:
    """Validate a scenario, show how it is read, try its priors, and estimate its cost."""
    from hpcmm.onboarding.checking import check

    print(check(scenario, data_dir=data_dir, draws=draws, seed=seed or 0))
