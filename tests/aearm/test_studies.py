import io
import runpy

import numpy as np
import pandas as pd
import pytest

import hpcmm
from tests.support.lsoda import compare_on_prior_draws

REFERENCED = [
    *("fluorescence_albeck2008", "ordinal_1500s", "ordinal_300s", "ordinal_180s", "ordinal_60s"),
    *("ic_disc", "nominal", "mixed"),
]


@pytest.fixture(scope="module")
def folder(scenarios):
    return scenarios / "aearm"


def table(result):
    assert result.returncode == 0, result.stderr
    return pd.read_csv(io.StringIO(result.stdout))


def test_the_model_gives_the_published_time_courses(folder):
    simulator = hpcmm.Simulator(folder / "model.py", rtol=1e-8)
    assert (len(simulator.network.species), len(simulator.network.reactions)) == (34, 48)
    values = simulator.run(np.linspace(0, 20160, 100)).values[0][:, [33, 50, 99]]
    expected = [[4779.27, 24680.4, 39999], [5382, 415874, 1e6], [0.8767, 1.2999, 0], [261.435, 373.097, 610.489]]
    assert values == pytest.approx(np.array(expected), rel=1e-5, abs=1e-4)


def test_draws_from_the_prior_are_solved_accurately_by_default():
    failed, errors = compare_on_prior_draws(40)
    assert failed == 0
    assert (errors > 0.02).sum() <= 1
    assert errors.max() < 0.2


@pytest.mark.parametrize("study", REFERENCED)
def test_log_likelihoods_match_an_independent_implementation(folder, outside, cli, tmp_path, study):
    reference = pd.read_csv(outside / "reference/aearm_log_likelihoods.csv")
    reference.drop(columns=REFERENCED).to_csv(tmp_path / "sets.csv", index=False)
    options = ("--parameters", tmp_path / "sets.csv", "--rtol", 1e-8, "--data-dir", outside / "data/aearm")
    found = table(cli("evaluate", folder / f"{study}.toml", *options))
    assert list(found.columns) == ["log_likelihood", "log_prior", "status"]
    assert (abs(found.log_likelihood - reference[study]) <= 0.02 + 1e-4 * abs(reference[study])).all()


def test_the_workbook_is_read_as_published(folder, outside):
    data = outside / "data/aearm"
    dataset = hpcmm.load(folder / "viability_wajant1998.toml", data).for_prediction().datasets["viability"]
    expected = pd.concat([pd.read_csv(data / name) for name in ("wajant1998.csv", "orzechowska2014.csv")])
    assert dataset.measurement.data.fitted.tolist() == [True] * 30 + [False] * 4
    assert dataset.plan.conditions.tolist() == expected.genotype.tolist()
    assert dataset.plan.settings["TRAIL_Conc"].tolist() == expected.dose_ng_per_ml.tolist()
    assert dataset.measurement.observed.tolist() == expected.viability_percent.tolist()
    assert dataset.measurement.known_sd.tolist() == expected.sd_percent.tolist()


def test_every_scenario_on_shipped_data_scores_the_truth(folder):
    shipped = [path for path in sorted(folder.glob("*.toml")) if "url =" not in path.read_text()]
    assert len(shipped) == 16
    for path in shipped:
        (row,) = hpcmm.evaluate(path).itertuples()
        assert row.status == "ok"
        assert np.isfinite(row.log_likelihood + row.log_prior)


def test_the_shipped_tables_are_what_synthesize_makes(folder, tmp_path):
    runpy.run_path(str(folder / "make_data.py"))["main"](tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in folder.glob("*.csv")}
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(pd.read_csv(path), pd.read_csv(folder / path.name), atol=1e-4)


def test_synthesize_never_overwrites_unasked(folder, tmp_path, cli):
    command = ("synthesize", folder / "mixed.toml", "--out", tmp_path, "--seed", 5)
    assert cli(*command).returncode == 0
    assert table(cli("evaluate", folder / "mixed.toml", "--data-dir", tmp_path)).status[0] == "ok"
    first = (tmp_path / "cell_fates.csv").read_text()
    assert first != (folder / "cell_fates.csv").read_text()
    assert cli(*command[:-1], 6).returncode == 2
    assert (tmp_path / "cell_fates.csv").read_text() == first


def test_simulate_takes_a_scenario_or_a_model(folder, cli):
    courses = table(cli("simulate", folder / "viability.toml", "--observable", "tBID"))
    assert courses.groupby("condition").tBID.max()[["WT", "TAT_Bid"]].tolist() == pytest.approx([4e4, 4.8e4], rel=1e-3)
    plain = table(cli("simulate", folder / "model.py", "--until", 20160, "--points", 100))
    assert plain.tBID[33] == pytest.approx(4779.27, rel=1e-3)
