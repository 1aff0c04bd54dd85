"""What commands overwrite, and what they say of unconverged and unsolved results."""

import shutil
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib.figure import Figure
from sklearn import linear_model
from typer.testing import CliRunner

import hpcmm
from hpcmm.analysis import loo, predict_data, predict_doses, save_prediction
from hpcmm.cli import app
from hpcmm.diagnostics.verdict import Verdict
from hpcmm.reports.page import Block, Page
from tests.support.stores import near_nominal, write_store

FILES = {
    "model.bngl": "begin parameters\nk 0.1\nend parameters\nbegin seed species\nA() 10\nend seed species\n"
    "begin observables\nMolecules A A()\nend observables\nbegin reaction rules\nA() -> 0 k\nend reaction rules\n",
    "scenario.toml": 'model = "model.bngl"\n[parameters]\nk = { prior = "log-normal", sd_log10 = 1 }\n'
    '[data.a]\nfile = "data.csv"\ntime = "time"\nobservable = "A"\nsd = 0.5\n',
    "data.csv": "time,value,status\n0,10,ok\n5,6.07,ok\n10,3.68,ok\n",
    "sets.csv": "k\n0.2\n",
    "other.csv": "time,lower,median,upper\n1,2,3,4\n",
    "notes.html": "<!DOCTYPE html>\n<h1>Mine</h1>\n",
}
WRITERS = [
    "simulate scenario.toml",
    "export run.zarr",
    "predict run.zarr --draws 8",
    "predict run.zarr --data --draws 8",
    "advise run.zarr --target k --draws 100 --time 5",
]


def command(line):
    """The exit status, without a process of its own."""
    try:
        return CliRunner().invoke(app, line.split(), catch_exceptions=False).exit_code
    except hpcmm.InputError:
        return 2


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.fixture
def study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        Path(name).write_text(text)
    problem = hpcmm.load("scenario.toml")
    write_store("run.zarr", problem, near_nominal(problem, 100), converged=True)


@pytest.mark.parametrize("writer", WRITERS)
def test_only_a_commands_own_output_is_replaced(study, writer):
    Path("link.csv").symlink_to("model.bngl")
    Path("hard.csv").hardlink_to("data.csv")
    Path("door").symlink_to("run.zarr/posterior")
    before = contents()
    for out in (*FILES, "link.csv", "hard.csv", "door/../../data.csv", "door/new.csv", "run.zarr/zarr.json"):
        assert command(f"{writer} --out {out}") == 2, out
    assert contents() == before
    Path("out.csv").touch()
    assert command(f"{writer} --out out.csv") == command(f"{writer} --out out.csv") == 0
    pd.read_csv("out.csv").assign(notes="mine").to_csv("out.csv", index=False)
    assert command(f"{writer} --out out.csv") == 2


def test_an_output_that_became_an_input_is_kept(study):
    assert command("export run.zarr --draws 4 --out draws.csv") == 0
    for options in ("", "--parameters draws.csv --observable k", "--until 3"):
        assert command(f"simulate scenario.toml {options} --out courses.csv") == 0
    Path("twin.toml").write_text(FILES["scenario.toml"].replace("data.csv", "courses.csv") + 'value = "A"\n')
    before = contents()
    assert command("simulate twin.toml --out courses.csv") == 2
    assert command("simulate scenario.toml --parameters draws.csv --out draws.csv") == 2
    assert command("predict run.zarr --out draws.csv") == 2
    assert contents() == before


def test_a_prediction_that_the_run_was_fitted_to_is_kept(study):
    Path("results").mkdir()
    for _ in range(2):
        assert command("predict run.zarr --data --draws 8 --out results/data.csv") == 0
    twin = FILES["scenario.toml"].replace('"time"', '"x"') + 'value = "median"\n'
    Path("twin.toml").write_text(twin)
    problem = hpcmm.load("twin.toml", data_dir="results")
    write_store("twin.zarr", problem, near_nominal(problem, 10))
    assert command("predict twin.zarr --data --draws 8 --out results/data.csv") == 2


@pytest.mark.parametrize("name", ["out.csv", "out.zarr"])
def test_each_prediction_replaces_another(every_kind, tmp_path, name):
    doses = [predict_doses(every_kind, data, [5], draws=4) for data in ("fate", "counts")]
    for prediction in (predict_data(every_kind, draws=4), *doses, hpcmm.predict(every_kind, draws=4), doses[0]):
        save_prediction(prediction, tmp_path / name)
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("mine", ["notes.txt", "median/notes.txt", "median/c/notes.txt", "array", "store"])
def test_what_was_put_into_a_prediction_is_kept(study, mine):
    save_prediction(bands := hpcmm.predict("run.zarr", draws=4), "out.zarr")
    if mine == "array":
        with warnings.catch_warnings(action="ignore"):
            xr.Dataset({"mine": ("n", [1.0])}).to_zarr("out.zarr", mode="a")
    else:
        shutil.copytree("run.zarr", "out.zarr/run") if mine == "store" else Path("out.zarr", mine).write_text("mine")
    before = contents()
    for out in ("out.zarr", "run.zarr", "run.zarr/posterior/new.zarr"):
        with pytest.raises(hpcmm.InputError):
            save_prediction(bands, out)
    assert contents() == before


@pytest.mark.parametrize("form", ["svg", "png", "pdf"])
def test_pages_and_figures(study, form):
    page = Page("", Verdict("", [], ""), True, sections={"": [Block("", name, Figure((1, 1))) for name in "ab"]})
    Path("page.html.draft").write_text("mine")
    for _ in range(2):
        page.save("page.html", "figures", form)
    Figure((1, 1)).savefig(f"figures/b.{form}")
    before = contents()
    for out, figures in [("new.html", "figures"), ("notes.html", None), (None, "run.zarr"), (None, "data.csv/x")]:
        with pytest.raises(hpcmm.InputError):
            page.save(out, figures, form)
    assert contents() == before and Path("page.html.draft").read_text() == "mine"


def test_synthesize_overwrites_no_input(study):
    for seed in (1, 2):
        assert command(f"synthesize scenario.toml --out made --overwrite --seed {seed}") == 0
    for folder in ("linked", "sets"):
        Path(folder).mkdir()
    Path("linked/data.csv").symlink_to("../model.bngl")
    shutil.copy("sets.csv", "sets/data.csv")
    before = contents()
    slips = [".", "made/..", ". --data-dir made", "made --data-dir made", "linked", "run.zarr", "run.zarr/new"]
    for out in (*slips, "data.csv", "sets --parameters sets/data.csv"):
        assert command(f"synthesize scenario.toml --overwrite --out {out}") == 2, out
    assert command("synthesize scenario.toml --overwrite --out made --data-dir made --seed 2") == 0
    assert contents() == before


def test_stores_and_scenarios_are_not_made_over_inputs_or_in_stores(study):
    np.save("chains.npy", np.full((2, 20, 1), 0.1))
    before = contents()
    for maker in (
        "run scenario.toml",
        "submit scenario.toml --dry-run",
        "import-pydream scenario.toml chains.npy --scale natural",
        "init model.bngl data.csv --match value=A",
        "init --example blot",
    ):
        for out in ("data.csv", "run.zarr/new.zarr", "run.zarr/posterior/k"):
            assert command(f"{maker} --out {out}") == 2, (maker, out)
    assert contents() == before


def test_a_stopped_calibration_says_so_and_keeps_a_users_file(study, caplog):
    for steps in (2, 4):
        hpcmm.calibrate(hpcmm.load("scenario.toml"), "new.zarr", max_steps=steps, progress=False)
        Path("new.zarr", f"snapshot-{steps}.png").touch()
    assert caplog.text.count("Not converged") == 2 and Path("new.zarr/snapshot-2.png").exists()


def test_unsolved_parameter_sets(study, caplog):
    Path("sets.csv").write_text("k\n0.1\n-1000\n")  # exp(10,000) overflows.
    assert command("simulate scenario.toml --parameters sets.csv --out out.csv") == 1
    assert pd.read_csv("out.csv").groupby("parameter_set")["A"].count().gt(0).tolist() == [True, False]
    assert command("evaluate scenario.toml --parameters sets.csv") == 1
    assert command("evaluate scenario.toml") == 0
    assert ["1 of 2" in message for message in caplog.messages] == [True, True]


@pytest.mark.parametrize(
    "line",
    [
        "predict odd.zarr --observable A --draws 8",
        "predict odd.zarr --data --draws 8",
        "advise odd.zarr --target k --draws 100 --time 5",
        "compare odd.zarr --draws 8",
        "report odd.zarr --out odd.html --draws 8",
    ],
)
def test_unsolved_draws(study, line, caplog):
    Path("scenario.toml").write_text(FILES["scenario.toml"].replace('"log-normal", sd_log10', '"normal", sd'))
    (draws,) = near_nominal(problem := hpcmm.load("scenario.toml"), 100)
    draws[0] -= 1000
    write_store("odd.zarr", problem, [draws], converged=True)
    assert command(line) == 1 and "could not be solved" in caplog.text


def test_a_prior_that_cannot_be_solved_is_no_fault(line, tmp_path, caplog):
    problem = line.problem(conditions={"odd": {"set": {"k": "1000 * b"}}})
    store = write_store(tmp_path / "run.zarr", problem, [line.draws(100)], converged=True)
    assert command(f"predict {store} --observable A --draws 20") == 0 and "prior band of odd" in caplog.text


def test_an_unconverged_classical_fit(study, monkeypatch, caplog):
    Path("data.csv").write_text("time,value\n" + "".join(f"{t},{fate}\n" for t, fate in enumerate("aaababbb")))
    Path("scenario.toml").write_text(FILES["scenario.toml"].replace("sd = 0.5", 'kind="nominal"\ncategories=["a","b"]'))
    assert command("fit scenario.toml") == 0
    regression = linear_model.LogisticRegression
    monkeypatch.setattr(linear_model, "LogisticRegression", lambda **options: regression(**options | {"max_iter": 1}))
    assert command("fit scenario.toml") == 1 and "data.a: lbfgs failed to converge" in caplog.text


@pytest.mark.parametrize("converged", [True, False])
def test_a_lack_of_convergence_is_said_once(line, tmp_path, caplog, converged):
    store = write_store(tmp_path / "run.zarr", line.problem(), [line.draws(100)], converged=converged)
    for analysis in (
        lambda: hpcmm.predict(store, draws=8),
        lambda: predict_data(store, draws=8),
        lambda: hpcmm.advise(store, "a", candidates="A", times=np.ones(1)),
        lambda: hpcmm.compare([store], draws=8),
        lambda: loo(store),
        lambda: hpcmm.open_run(store).to_frame(),
        lambda: command(f"export {store}"),
    ):
        caplog.clear()
        analysis()
        assert caplog.text.count("has not converged") == (not converged)
