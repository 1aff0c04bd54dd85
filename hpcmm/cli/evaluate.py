import sys

from hpcmm.cli.options import DataDir, ParameterFile, Rtol, Scenario


def command(scenario: Scenario, parameters: ParameterFile = None, rtol: Rtol = None, data_dir: DataDir = None) -> None:
    """Print the log-likelihood, log prior and status of each parameter set, as CSV."""
    from hpcmm.problem import evaluate
    from hpcmm.problem.tables import write_csv

    write_csv(evaluate(scenario, parameters, rtol=rtol, data_dir=data_dir), sys.stdout)
