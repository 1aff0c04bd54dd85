"""What a store keeps of a problem, and whether that still gives its draws."""

import sys
import zipfile
from textwrap import dedent
from types import ModuleType

import flowio
import numpy as np
import pandas as pd
import pytest

import hpcmm
from hpcmm.analysis import predict_data
from hpcmm.analysis.rescoring import discrepancy
from hpcmm.store import RunStore

TABLE = """time;value;role;project;donor
0;10;fit;open;PRIVATE
1;77,7;PRIVATE;PRIVATE;PRIVATE
5;6,07;fit;open;PRIVATE
10;3,68;test;open;PRIVATE
15;;fit;open;PRIVATE
;;PRIVATE;open;PRIVATE
20;1,35;fit;open;PRIVATE
"""
CHOICE = {"where": {"project": "open"}, "hold_out": {"role": "test"}}


def calibrate(scenario, path, steps=300):
    return hpcmm.calibrate(hpcmm.load(scenario), path, max_steps=steps, progress=False)


def restored(problem):
    """The problem as a store gives it back, which must score alike and hold nothing private."""
    bundle = problem.bundle()
    assert not [name for name, content in bundle.items() if b"PRIVATE" in content]
    again = hpcmm.Problem.from_bundle(bundle, trust_code=True)
    pd.testing.assert_frame_equal(hpcmm.evaluate(again), hpcmm.evaluate(problem), check_exact=True)
    assert again.differences(bundle) == problem.differences(bundle) == []
    return again


def test_rows_are_counted_and_predicted_but_private_ones_are_gone(decay, tmp_path):
    (file := tmp_path / "data.csv").write_text(TABLE)
    run = calibrate(scenario := decay(file=file, **CHOICE), tmp_path / "run.zarr")
    assert restored(hpcmm.load(scenario)).datasets["a"].missing == 2
    assert b"77,7" not in b"".join(RunStore(run).bundle().values())
    assert list(RunStore(run).observed_data()["a"]) == ["time", "value", "role", "project"]
    predicted = predict_data(run, draws=40)["a"]
    assert list(predicted["row"]) == [1, 3, 4, 5, 7] and list(predicted["fitted"]) == [1, 1, 0, 0, 1]
    np.testing.assert_allclose(predicted["median"], 10 * np.exp(-0.1 * predicted["x"]), atol=0.6)
    for text in (str(run.summary()), hpcmm.report(run, draws=40).to_html()):
        assert "3 rows used, 2 skipped without a value, 1 held out, 1 left out by `where`." in text
        assert "The decimal mark is a comma." in text
    assert run.summary().to_dict()["tables"]["data.a"]["missing"] == 2

    file.write_text(TABLE.replace("PRIVATE", "renamed").replace("1;77,7", "2;3;fit;closed;x\n1;88"))
    assert calibrate(scenario, run, 400).steps == 400
    for old, new in (
        ("6,07", "6,08"),
        ("test;open;PRIVATE\n15;;fit", "fit;open;x\n15;;test"),
        ("0;10;fit;open", "0;10;;"),
    ):
        file.write_text(TABLE.replace(old, new))
        with pytest.raises(hpcmm.InputError, match="a different run"):
            calibrate(scenario, run, 500)


def test_a_choice_of_empty_cells_and_a_private_address(decay):
    table = pd.DataFrame({"value": [6.0, 5.0, 6.2], "flag": ["", "PRIVATE", ""]})
    features = [{"observable": "A", "at": 5.0}]
    keys = {"time": None, "observable": None, "features": features, "url": "https://PRIVATE@example.org/a.csv"}
    again = restored(hpcmm.load(decay(file=table, where={"flag": ""}, **keys)))
    assert list(again.for_prediction().datasets["a"].source_rows) == [0, 2]


def test_rows_stay_tied_to_their_cells(decay):
    table = pd.DataFrame({"time": 5, "value": [3, 6, 9], "start": [5, 10, 15], "batch": ["a", "PRIVATE", "a"]})
    scenario = decay(file=table, population="cells", where={"batch": "a"})
    problem = hpcmm.build(scenario, populations={"cells": {"file": table, "absolute": {"A0": "start"}}})
    assert restored(problem).sources.tables["populations.cells"].columns == ["start"]


def test_fcs_channels_keep_both_names(decay, tmp_path):
    with (tmp_path / "cells.fcs").open("wb") as file:
        events = np.random.default_rng(0).lognormal(2, 0.3, 200)
        flowio.create_fcs(file, events, ["PRIVATE1", "FL2"], ["PRIVATE", "pA"])
    keys = {"time": None, "observable": None, "features": [{"observable": "A", "at": 1.0}], "value": ["FL2"]}
    scenario = decay(kind="snapshot", file=tmp_path / "cells.fcs", population="cells", **keys)
    restored(hpcmm.build(scenario, populations={"cells": {"file": tmp_path / "cells.fcs", "absolute": {"A0": "pA"}}}))


CLASS = """
class Own(hpcmm.Measurement):
    def pointwise(self, x, p):
        return {}
"""
SCRIPTS = {
    "values": """
        import numpy as np, hpcmm
        data = {"donor": "PRIVATE", "sd": 0.5}
        SD, WEIGHTS = data["sd"], np.arange(4.0) + len(data["donor"])  # PRIVATE
        LIMITS = {"low": -np.inf, "names": {"b", "a"}}
        def square(gap):
            return np.maximum(-WEIGHTS * (gap / SD) ** 2, LIMITS["low"])
        def unused():
            return "PRIVATE"
        CLASS square(x[:, :, 0] - self.observed) * len(self.data.rows)
        build(Own)
        """,
    "options": """
        import argparse, hpcmm
        parser = argparse.ArgumentParser()
        parser.add_argument("sd", type=float)
        parser.add_argument("donor")
        args, config = parser.parse_args(["0.4", "PRIVATE"]), {"power": 2, "token": "PRIVATE"}
        CLASS -((x[:, :, 0] - self.observed) / args.sd) ** config["power"]
        build(Own)
        """,
    "objects": """
        from __future__ import annotations
        import hpcmm
        try:
            from scipy.stats import t
        except ImportError:
            t = None
        freedom = len("PRIVATE")
        NOISE = t(freedom)
        CLASS NOISE.logpdf(x[:, :, 0] - self.observed)
        build(Own)
        NOISE = t(len("PRIVATE") + 1)
        """,
    "a cache and columns": """
        from numpy import *
        import hpcmm
        seen = {}
        def weights(rows):
            seen[len(seen)] = len(rows)
            return rows.numbers("weight" + str(1))
        CLASS -weights(self.data.rows) * square(x[:, :, 0] - self.observed)
        build(Own)
        """,
    "a loop under a guard": """
        if __name__ == "__main__":
            import hpcmm
            CLASS -((x[:, :, 0] - self.observed) / self.sd) ** 2
            for sd, label in [(0.5, "PRIVATE"), (2.0, "PRIVATE")]:
                Own.sd = sd
                build(Own)
        """,
    "a function": """
        import hpcmm
        def main(sd, donor):
            CLASS -((x[:, :, 0] - self.observed) / sd) ** 2
            build(Own)
        main(0.3, "PRIVATE")
        """,
    "its own file": """
        import hpcmm
        CLASS -((x[:, :, 0] - self.observed) ** 2)
        build(f"{__file__}:Own")
        """,
}


def written_out(script):
    lines = []
    for line in dedent(script).splitlines():
        margin, found, body = line.partition("CLASS ")
        lines += [margin + part for part in CLASS.format(body).splitlines()] if found else [line]
    return "\n".join(lines)


@pytest.fixture
def run_script(tmp_path, monkeypatch):
    def run(script, **names):
        (file := tmp_path / "script.py").write_text(written_out(script))
        monkeypatch.setitem(sys.modules, "__main__", main := ModuleType("__main__"))
        vars(main).update(names, __file__=str(file))
        exec(compile(file.read_text(), file, "exec"), vars(main))  # noqa: S102

    return run


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_store_keeps_the_class_and_not_the_script(decay, run_script, name):
    table = decay()["data"]["a"]["file"].assign(weight1=[1, 2, 3, 4], donor="PRIVATE")
    built = []
    run_script(SCRIPTS[name], build=lambda kind: built.append(restored(hpcmm.load(decay(kind=kind, file=table)))))
    assert len(built) == 1 + ("loop" in name)
    assert len(built) == 1 or built[0].differences(built[1].bundle()) == ["code of data.a changed"]


def test_a_file_gives_only_its_class(decay, tmp_path):
    (file := tmp_path / "PRIVATE" / "own.py").parent.mkdir()
    file.write_text(written_out(SCRIPTS["values"]).replace("build(Own)", ""))
    restored(hpcmm.load(decay(kind=f"{file}:Own")))


def test_a_file_is_kept_whole_if_its_class_needs_that(decay, tmp_path):
    setup = "import hpcmm\nclass noise: sd = 1\nsetattr(noise, 'sd', 0.5)\n"
    (file := tmp_path / "own.py").write_text(setup + CLASS.format("-(((x[:, :, 0] - self.observed) / noise.sd) ** 2)"))
    restored(hpcmm.load(decay(kind=f"{file}:Own")))


def test_a_class_from_a_notebook(decay, monkeypatch, tmp_path):
    shells = pytest.importorskip("IPython.core.interactiveshell", reason="needs IPython")
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = shells.InteractiveShell()
    for cell in ("import hpcmm\nsd = len('PRIVATE')", "def broken(", CLASS.format("'PRIVATE'"), "%xmode minimal"):
        shell.run_cell(cell, store_history=True)
    shell.run_cell(CLASS.format("-((x[:, :, 0] - self.observed) / sd) ** 2"), store_history=True)
    restored(hpcmm.load(decay(kind=shell.user_ns["Own"])))


def test_the_whole_script_in_an_earlier_store_is_not_run(decay, run_script):
    made = []
    run_script(SCRIPTS["objects"].replace("NOISE = t(len", "other = t(len"), build=lambda kind: made.append(kind))
    problem = hpcmm.load(decay(kind=made[0]))
    whole = problem.bundle(trim=False)
    assert b"build(Own)" in whole["code0.py"] and problem.differences(whole) == []
    assert hpcmm.evaluate(hpcmm.Problem.from_bundle(whole, trust_code=True)).equals(hpcmm.evaluate(problem))


def test_a_class_that_cannot_be_kept_costs_no_estimates(decay, tmp_path):
    kind = type("Made", (hpcmm.Measurement,), {"pointwise": lambda self, x, p: -((x[:, :, 0] - self.observed) ** 2)})
    found = calibrate(decay(kind=kind), tmp_path / "run.zarr").summary()
    assert "the store could not keep it" in str(found) and found.parameters["k"].median < 0.2


def test_analyses_say_when_the_scenario_no_longer_gives_the_draws(decay, tmp_path, caplog):
    run = calibrate(decay(), tmp_path / "run.zarr")
    caplog.clear()
    assert run.summary().discrepancy is None and not caplog.records
    changed = decay(sd=0.6)
    with zipfile.ZipFile(run.path / "problem.zip", "w") as archive:
        for name, content in hpcmm.load(changed).bundle().items():
            archive.writestr(name, content)
    assert "no longer gives" in str(run.summary()) and "no longer gives" in hpcmm.report(run, draws=40).to_html()
    caplog.clear()
    hpcmm.predict(run, "A", draws=4)
    assert "no longer gives" in caplog.text
    with pytest.raises(hpcmm.InputError, match="mix two posteriors"):
        calibrate(changed, run, 400)


@pytest.mark.parametrize("factor", [0.1, 3])
def test_another_solvers_error_is_allowed_for(decay, tmp_path, factor):
    """The store claims a tolerance other than the one that made it, as if another solver had."""
    table = pd.DataFrame({"time": np.arange(1, 40), "value": 10 * np.exp(-0.1 * np.arange(1, 40))})
    scenario = decay(file=table, sd=1e-4) | {"simulation": {"rtol": 1e-2}}
    store = RunStore(hpcmm.calibrate(hpcmm.load(scenario), tmp_path / "r", max_steps=400, audit=False, progress=False))
    store.status.rtol *= factor
    problem = hpcmm.load(scenario, rtol=store.status.rtol)
    scores = problem.log_likelihood(problem.values(store.points(slice(-1, None))[:, 0]))[0]
    assert np.abs(scores - store.read("sample_stats", "log_likelihood")[:, -1]).max() > 1
    assert discrepancy(problem, store) is None


@pytest.mark.parametrize(("table", "message"), [({"chain": 4}, "Did you mean 'chains'"), ({"nchains": 1}, "nchains")])
def test_a_bad_sampler_key_is_bad_input(decay, tmp_path, table, message):
    with pytest.raises(hpcmm.InputError, match=f"sampler.*{message}"):
        calibrate(decay() | {"sampler": table}, tmp_path / "run.zarr")
