import shutil
from pathlib import Path

import pytest
import xarray as xr

import hpcmm
from hpcmm.store import RunStore


def test_a_store_of_format_1_opens_whole_and_resumes(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format1.zip"), path := tmp_path / "run.zarr")
    with xr.open_datatree(path, engine="zarr") as tree:
        assert dict(tree["posterior"].sizes) == {"chain": 4, "draw": 40}
        assert tree["warmup_posterior"].sizes["draw"] == 20
        assert float(tree["posterior"]["k1"].mean()) == pytest.approx(1.0113513222824393, rel=1e-12)
    assert hpcmm.summary(path).to_dict()["steps"] == 600

    run = hpcmm.calibrate(hpcmm.Problem.from_bundle(RunStore(path).bundle()), path, max_steps=20_000, progress=False)
    assert run.converged
    assert float(run.posterior["k1"][:, :40].mean()) == pytest.approx(1.0113513222824393, rel=1e-12)
    assert float(run.posterior["k1"].median()) == pytest.approx(1, abs=0.05)
