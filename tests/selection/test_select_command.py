import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hpcmm
from hpcmm import InputError
from hpcmm.store import Tree

RESAMPLES = 20


@pytest.fixture(scope="module")
def file(tmp_path_factory, scenarios):
    folder, path = scenarios / "snapshots", tmp_path_factory.mktemp("select") / "scenario.toml"
    text = (folder / "medium.toml").read_text().replace("10_000", "600")
    path.write_text(text.replace("vav.bngl", str(folder / "vav.bngl")))
    return path


@pytest.fixture(scope="module")
def expected(file):
    return hpcmm.select(file, resamples=RESAMPLES, seed=3, progress=False).to_dict()


def arguments(file, out, resamples=RESAMPLES):
    return ["select", str(file), "--out", str(out), "--resamples", str(resamples), "--seed", "3", "--json"]


def test_workers_change_nothing_and_the_store_opens(cli, file, expected, tmp_path):
    done = cli(*arguments(file, tmp_path / "out.zarr"), "--workers", 2)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected
    assert "20 of 20 resamples" in done.stderr
    tree = xr.open_datatree(tmp_path / "out.zarr", engine="zarr")
    assert tree.attrs["result"] == expected
    for shares in (tree["summary"].probability, tree["bootstrap"].win.mean("resample")):
        np.testing.assert_allclose(shares.sel(criterion="bic"), list(expected["probabilities"].values()))
    assert (tree["bootstrap"].estimate.sel(parameter="k1").std("resample") > 0).all()
    marginals = tree["marginals"]
    for density in (marginals.observed, marginals.predicted.sel(candidate="large")):
        np.testing.assert_allclose(np.trapezoid(density, marginals.grid), 1, atol=0.02)


def test_mpi_ranks_change_nothing(file, expected, tmp_path):
    if not (launcher := Path(sys.executable).with_name("mpiexec")).exists():
        pytest.skip("needs the mpich extra")
    command = [launcher, "-n", "2", sys.executable, "-m", "hpcmm", *arguments(file, tmp_path / "out.zarr")]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == expected


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 3)])
def test_resumes_after_a_signal(file, tmp_path, number, status):
    out = tmp_path / "out.zarr"
    command = [sys.executable, "-m", "hpcmm", *arguments(file, out, 100_000)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        wanted = number == signal.SIGKILL
        while process.poll() is None and not (
            out.exists() and Tree(out, "selection").attributes["resamples"] >= wanted
        ):
            time.sleep(0.05)
        process.send_signal(number)
    assert process.returncode == status
    total = Tree(out, "selection").attributes["resamples"] + 7
    resumed = hpcmm.select(file, out, resamples=total, progress=False)
    assert resumed.complete
    assert resumed == hpcmm.select(file, resamples=total, seed=3, progress=False)


def test_a_store_is_never_mixed_with_another_selection(scenario, cells, tmp_path):
    out = tmp_path / "out.zarr"
    first = hpcmm.select(scenario(), out, resamples=2, progress=False)
    changes = {
        "seed": scenario(seed=1),
        "settings": scenario(scale="raw"),
        "cells": scenario(tables=[cells(0), cells(1, seed=1)]),
        "candidates": scenario(start={"B": 30}),
    }
    for name, changed in changes.items():
        with pytest.raises(InputError, match=f"differs in its {name}"):
            hpcmm.select(changed, out, progress=False)
    assert hpcmm.select(scenario(), out, progress=False) == first
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not an hpcmm store"):
        hpcmm.select(scenario(), tmp_path, progress=False)


def test_candidates_without_parameters_are_stored(scenario, tmp_path):
    fixed = {"a/b": {"set": {"k1": 0.6, "k2": 0.2}}, "other": {}}
    hpcmm.select(scenario(candidates=fixed, noise="none"), tmp_path / "out.zarr", resamples=2, progress=False)
    assert xr.open_datatree(tmp_path / "out.zarr", engine="zarr").attrs["selected"] == "a/b"
