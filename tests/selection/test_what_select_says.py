import json

import flowio
import numpy as np
import pytest
import typer

import hpcmm
from hpcmm.cli.select import command
from hpcmm.selection import gmm


def test_spillover_is_taken_out_and_only_what_is_used_is_stored(scenario, cells, tmp_path):
    (folder := tmp_path / "DONOR").mkdir()
    paths = [folder / "t0.fcs", folder / "t1.fcs"]
    for time, path in enumerate(paths):
        seen = np.column_stack([cells(time).to_numpy() @ [[1, 0.3], [0.1, 1]], np.ones(2000)])
        seen[:3, 0] = np.nan
        with path.open("wb") as file:
            matrix = {"spillover": "2,FL1,FL2,1,0.3,0.1,1", "src": "DONOR"}
            flowio.create_fcs(file, seen.ravel(), ["FL1", "FL2", "DONOR"], ["A", "B", ""], matrix)
    result = hpcmm.select(scenario(tables=paths, columns=["A", "B"]), out := tmp_path / "out.zarr", progress=False)
    estimates = result.candidates["free"]["estimates"]
    np.testing.assert_allclose([estimates[name]["estimate"] for name in ("k1", "k2")], [0.6, 0.2], atol=0.02)
    hpcmm.report(out, tmp_path / "report.html")
    for text in (str(result), (tmp_path / "report.html").read_text()):
        assert "spillover matrix is applied to 2 channels" in text
        assert "Time 1 (t1.fcs): dropped 3 of 2,000 cells" in text
    tree = hpcmm.store.Tree(out, "selection")
    assert "DONOR" not in json.dumps(tree.attributes) + str(tree.bundle()) + str(tree.read("", "column"))


def exit_status(scenario, out, resamples):
    with pytest.raises(typer.Exit) as stopped:
        command(scenario, out, resamples)
    return stopped.value.exit_code


def test_an_unsolved_candidate_is_a_fault(scenario, cells, tmp_path, capsys):
    content = scenario(tables=[cells(0, 60), cells(1, 60)], starts=1)
    content["candidates"] = {"fine": {"fit": ["k1"]}, "broken": {"set": {"growth": "sqrt(-1)"}}}
    assert exit_status(content, tmp_path / "out.zarr", 0) == 1
    assert "Could not be solved, so the ranking is in doubt: broken." in capsys.readouterr().err


def test_unconverged_fits_are_counted_across_a_resume(scenario, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(gmm, "_MAX_STEPS", 0)
    content = scenario(candidates={"a": {"fit": ["k1"]}, "fixed": {}}, noise="none")
    for resamples in (2, 5):
        assert exit_status(content, tmp_path / "out.zarr", resamples) == 3
        said = capsys.readouterr()
        assert f"'a' did not converge in {resamples} of {resamples} resamples" in said.out
        assert said.err.endswith("in doubt: a.\n")
