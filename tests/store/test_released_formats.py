import shutil
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hpcmm
from hpcmm.analysis import evidence
from hpcmm.store import RunStore
from hpcmm.store.tree import FORMAT_VERSION


def unpacked(name, folder):
    shutil.unpack_archive(Path(__file__).with_name(f"{name}.zip"), folder / "run.zarr")
    return folder / "run.zarr"


def resume(path):
    problem = hpcmm.Problem.from_bundle(RunStore(path).bundle())
    return hpcmm.calibrate(problem, path, max_steps=20_000, progress=False)


@pytest.mark.parametrize(("name", "mean"), [("format2", 1.008777003225425), ("format3", 1.008777003225425)])
def test_a_released_store_opens_whole_and_resumes(tmp_path, name, mean):
    path = unpacked(name, tmp_path)
    with xr.open_datatree(path, engine="zarr") as tree:
        assert dict(tree["posterior"].sizes) == {"chain": 4, "draw": 40}
        assert tree["warmup_posterior"].sizes["draw"] == 20
        assert float(tree["posterior"]["k1"].mean()) == pytest.approx(mean, rel=1e-12)
    assert hpcmm.summary(path).to_dict()["steps"] == 600

    before = RunStore(path).status
    run = resume(path)
    assert run.converged
    assert RunStore(path).attributes["hpcmm_format"] == FORMAT_VERSION
    assert float(run.posterior["k1"][:, :40].mean()) == pytest.approx(mean, rel=1e-12)
    assert run.status.evaluations > before.evaluations and run.status.sampler["betas"] == before.sampler["betas"]
    assert np.isfinite(evidence(path).error)
    assert float(run.posterior["k1"].median()) == pytest.approx(1, abs=0.05)
