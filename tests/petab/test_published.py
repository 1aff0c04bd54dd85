"""The PEtab test suite and a real problem, under default settings."""

import numpy as np
import pandas as pd
import pytest
import yaml

import hpcmm
from hpcmm.analysis.layout import layout

CASES = [(1, case) for case in range(1, 21)] + [(2, case) for case in range(1, 33) if case != 19]


@pytest.mark.parametrize(("version", "case"), CASES)
def test_suite(outside, version, case):
    folder = outside / "data" / "petab" / f"v{version}.0.0" / "sbml" / f"{case:04}"
    path = folder / f"_{case:04}.yaml"
    expected = yaml.safe_load((folder / f"_{case:04}_solution.yaml").read_text())
    found = hpcmm.evaluate(path).iloc[0]
    assert found.log_likelihood == pytest.approx(expected["llh"], abs=expected["tol_llh"])
    if "log_prior" in expected:
        assert found.log_prior == pytest.approx(sum(expected["log_prior"].values()), abs=1e-9)


def test_boehm(outside):
    problem = hpcmm.load(outside / "data/petab/Boehm_JProteomeRes2014/Boehm_JProteomeRes2014.yaml")
    assert (len(problem.names), len(problem.datasets), problem.cells) == (9, 1, 1)
    assert hpcmm.evaluate(problem).log_likelihood[0] == pytest.approx(-138.222, abs=5e-4)


@pytest.mark.parametrize("name", ["Liu_IFACPapersOnLine2025", "Armistead_CellDeathDis2024"])
def test_simulated_data(outside, name):
    folder = outside / "data" / "petab" / "published" / name
    problem = hpcmm.load(folder / f"{name}.yaml")
    readings, _ = problem.solve(problem.values())
    found = np.concatenate([dataset.x(readings)[0, :, 0] for dataset in problem.datasets.values()])
    expected = pd.read_csv(folder / f"simulatedData_{name}.tsv", sep="\t")
    keys = ["observableId", "simulationConditionId", "time"]
    rows = pd.read_csv(next(folder.glob("measurement*.tsv")), sep="\t")[keys]
    expected = rows.merge(expected.drop_duplicates(keys), "left")
    assert found == pytest.approx(expected["simulation"].to_numpy(), rel=1e-4)


def test_semiquantitative_measurements_are_monotone_and_drawn_along_their_dose(outside):
    problem = hpcmm.load(outside / "data/petab/semiquantitative/example_semiquantitative.yaml")
    assert [dataset.spec.kind for dataset in problem.datasets.values()] == ["monotone"] * 2
    assert layout(problem, problem.datasets["Ybar_monotone"]).x.tolist() == [0, 3, 10, 25, 35, 50, 75, 100, 300]
