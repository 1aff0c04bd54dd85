import sys

import typer

from hpcmm.cli.options import DataDir, ParameterFile, Rtol, Scenario


def command(scenario: Scenario, parameters: ParameterFile = None, rtol: Rtol = None, data_dir: DataDir = None) -> None:
    """Print the log-likelihood, log prior and status of each parameter set, as CSV. Exits 1 if one is unsolved."""
    from hpcmm.problem.evaluation import evaluate
    from hpcmm.tables import write_csv

    scores = evaluate(scenario, parameters, rtol=rtol, data_dir=data_dir)
    write_csv(scores, sys.stdout)
    if scores.attrs["unsolved"]:
        raise typer.Exit(1)
