import sys

import typer

from hpcmm.cli.options import DataDir, ParameterFile, Scenario


def command(scenario: Scenario, parameters: ParameterFile = None, data_dir: DataDir = None) -> None:
    """Fit the measurement models alone to fixed trajectories, and print their parameters as CSV."""
    from hpcmm.problem.evaluation import fit
    from hpcmm.tables import write_csv

    fitted = fit(scenario, parameters, data_dir=data_dir)
    write_csv(fitted, sys.stdout)
    if fitted.attrs["unconverged"]:
        raise typer.Exit(1)
