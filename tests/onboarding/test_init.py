import tomllib
from importlib.resources import files

import numpy as np
import pandas as pd
import pytest

import hpcmm
from hpcmm.onboarding.scaffold import examples

BLOT, DOSES, WASHOUT = (
    files("hpcmm.examples") / name for name in ("blot/model.py", "doses/model.bngl", "washout/model.xml")
)


@pytest.fixture
def start(tmp_path):
    """Runs `init` on a table's text, and gives the scenario's content, its problem and the notes."""

    def start(model, text, name="data.csv", **options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        made = hpcmm.init(model, tmp_path / name, out=tmp_path / "study" / f"{name}.toml", **options)
        problem = hpcmm.load(made)
        assert hpcmm.evaluate(problem).status[0] == "ok"
        return tomllib.loads(made.path.read_text(encoding="utf-8")), problem, " ".join(made.notes)

    return start


@pytest.mark.parametrize("name", ["blot", "doses", "washout"])
def test_example_is_copied_and_valid(tmp_path, name):
    assert name in examples()
    made = hpcmm.init(example=name, out=tmp_path)
    assert np.isfinite(hpcmm.evaluate(made).log_likelihood[0])
    made.path.write_text("mine")
    with pytest.raises(hpcmm.InputError, match="overwrites nothing"):
        hpcmm.init(example=name, out=tmp_path)
    assert made.path.read_text() == "mine"


def test_wide_and_long_forms_of_a_blot_give_one_likelihood(start):
    wide = "Time (min),PR,pERK band\n0,none,-\n5,Strong,++\n20,faint,+\n60,none,n/a\n"
    long = "\ufeffMy blots;;\n\nprotein;minutes;score\npR;0;none\npR;5;strong\npR;20;faint\npR;60;none\n"
    long += "pERK;0;-\nperk;5;++\npERK;20;+\n"
    content, problem, notes = start(BLOT, wide)
    assert content["data"]["pR"]["categories"] == ["none", "faint", "Strong"]
    assert content["data"]["pERK"]["categories"] == ["-", "+", "++"]
    assert list(content["parameters"]) == ["k_on", "k_in", "k_p", "k_dp"]
    assert "per min" in notes
    other = start(BLOT, long, "long.csv")[1]
    assert hpcmm.evaluate(other).log_likelihood[0] == hpcmm.evaluate(problem).log_likelihood[0]


def test_numbers_doses_units_and_error_bars(start):
    text = "time;ligand (nM);signal;sd\n30 s;0,5;1,5;0,1\n2 min;0,5;2,5;0,1\n2 min;10;7,5;0,2\n"
    content, problem, _ = start(DOSES, text, match={"ligand (nM)": "dose"}, time_unit="min")
    data = problem.datasets["bound"]
    assert (data.spec.kind, content["data"]["bound"]["sd_column"]) == ("relative", "sd")
    assert data.plan.times.tolist() == [0.5, 2, 2]
    assert problem.cells == 2
    assert "dose" not in problem.names


def test_error_bars_go_only_with_their_own_column(start):
    content, _, notes = start(BLOT, "t,pR,pERK,pERK_var,sd\n1,0.5,0.2,0.01,3\n2,0.7,0.6,0.01,3\n")
    assert content["data"]["pERK"]["variance_column"] == "pERK_var"
    assert not {"sd_column", "variance_column"} & content["data"]["pR"].keys()
    assert "'sd' is not used" in notes


def test_an_unused_dose_is_pointed_out(start):
    assert "'ligand' is not used" in start(DOSES, "t,ligand,bound\n1,1,0.5\n1,2,0.8\n")[2]


def test_a_formula_and_whole_number_scores(start):
    text = "t,ratio\n0,0\n1,1\n5,3\n10,3\n"
    content, *_ = start(BLOT, text, match={"ratio": "pERK / ERK_0"})
    (spec,) = content["data"].values()
    assert (spec["observable"], spec["categories"]) == ("pERK / ERK_0", [0, 1, 2, 3])


def test_treatments_become_conditions_and_stay_text(start):
    odd = 'drug "A"]\\ # x'
    text = pd.DataFrame({"t": [1, 2, 1], "arm": ["DMSO", "dmso", odd], "mRNA": [5.5, 9, 4]}).to_csv(index=False)
    content, problem, _ = start(WASHOUT, text)
    assert [name.lower() for name in content["conditions"]] == ["dmso", odd.lower()]
    assert "cell" not in problem.names
    assert "are all the same" in str(hpcmm.check(problem, draws=5))


def test_a_workbook(tmp_path):
    pd.DataFrame({"time_h": [1, 2, 3], "mRNA": [90.5, 140, 170]}).to_excel(tmp_path / "a.xlsx", index=False)
    problem = hpcmm.load(hpcmm.init(WASHOUT, tmp_path / "a.xlsx", out=tmp_path, time_unit="min"))
    assert problem.datasets["mRNA"].plan.times.tolist() == [60, 120, 180]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("when,pR\n1,2\n", {}, "0 columns look like the time"),
        ("time,pERKK\n1,2\n", {}, "--match 'pERKK=.*Did you mean 'pERK'"),
        ("time,pR\n1,2\n,3\n", {}, "line 3"),
        ("time,x\n1,2\n", {"match": {"x": "pRR"}}, "Did you mean 'pR'"),
        ("time,pR\n1,2\n", {"match": {"y": "pR"}}, "no table has a column or label 'y'"),
        ("time,pR\n1,2\n", {"time_unit": "fortnight"}, "not a unit of time"),
    ],
)
def test_bad_input_writes_nothing(start, tmp_path, text, options, message):
    with pytest.raises(hpcmm.InputError, match=message):
        start(BLOT, text, **options)
    assert not list(tmp_path.rglob("*.toml"))


def test_unknown_example_exits_2(cli, tmp_path):
    done = cli("init", "--example", "blots", cwd=tmp_path)
    assert done.returncode == 2
    assert "Did you mean 'blot'" in done.stderr


def test_the_washout_example_follows_its_closed_form():
    times = np.array([0, 2, 4, 7, np.inf])
    found = hpcmm.simulate(WASHOUT.with_name("scenario.toml"), times=times, rtol=1e-8)
    rest, blocked = 120 / 0.6, 120 / 0.6 * 2 / 12
    treated = blocked + (rest - blocked) * np.exp(-0.6 * times)
    washed = np.where(times <= 4, treated, rest + (treated[2] - rest) * np.exp(-0.6 * (times - 4)))
    np.testing.assert_allclose(found.mRNA, [*treated, *washed], rtol=1e-6)


GELS = "Gel,donor,time,pERK,b-Actin\nA,x,0,{},9\nA,x,5,{},11\nA,x,9,{},8\nB,y,0,{},5\nB,y,5,{},4\nB,y,9,{},6\n"


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ((40, 900, 65535, 12, 310, 800), {"kind": "blot", "loading_column": "b-Actin", "upper_limit": 65535}),
        ((0.1, 1, 2.5, 0.05, 1, 1.9), {"kind": "fold-change", "reference": {"time": 5}}),
        ((0.1, 0.6, 1, 0.05, 1, 0.9), {"kind": "blot"}),
        (("none", "faint", "strong") * 2, {"kind": "ordinal"}),
    ],
)
def test_gels_are_recognised(start, values, keys):
    content, _, _ = start(BLOT, GELS.format(*values), match={"donor": "R_0"})
    assert (keys | {"gel_column": "Gel", "varies_by": {"R_0": "donor"}}).items() <= content["data"]["pERK"].items()


def test_a_dose_scan_needs_no_times(start):
    content, _, notes = start(BLOT, "k_on,pERK FRET\n0.1,1.2\n1,1.5\n10,1.7\n")
    assert {"kind": "monotone", "at": np.inf, "set": {"k_on": "k_on"}}.items() <= content["data"]["pERK"].items()
    assert "steady state" in notes


def test_an_exp_file_is_in_the_models_units(start):
    content, _, _ = start(BLOT, "# time pR pR_SD\n0 1 2\n5 600 20\n9 nan nan\n", "wt.exp")
    assert {"kind": "gaussian", "sd_column": "pR_SD"}.items() <= content["data"]["pR"].items()


def test_comparisons_are_recognised(start):
    text = "Left;Relation;Right;Time;left_condition;right_condition;left_R_0;right_R_0\n"
    text += "pERK;>;;5;WT;KO;9;9\npR;<;9;always;WT;;5;\n"
    content, problem, notes = start(BLOT, text)
    assert content["data"]["data"]["set"] == {"R_0": "R_0"}
    assert str(problem.datasets["data"].plan.findings[0]) == "pERK in WT > pERK in KO, R_0 9, at 5"
    assert "Correct `until`" in notes


def test_a_pybnf_job_gives_intervals_that_hold_its_truth(outside, tmp_path):
    model, *data = (outside / "data/raf" / name for name in ("RAFi.bngl", "raf.exp", "raf.prop"))
    run = hpcmm.calibrate(hpcmm.init(model, *data, out=tmp_path), tmp_path / "run.zarr", progress=False)
    assert run.converged
    for name, truth in (("K3__FREE", 4000), ("K5__FREE", 0.1)):
        assert run.summary().parameters[name].lower < truth < run.summary().parameters[name].upper
