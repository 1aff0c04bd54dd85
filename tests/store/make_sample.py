"""Writes the sample store of the present format: `python -m tests.store.make_sample`."""

import shutil
import tempfile
from pathlib import Path

import hpcmm
from hpcmm.store.tree import FORMAT_VERSION
from tests.support.chain import write_scenario

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        scenario = write_scenario(Path(folder), "[sampler]\nwarmup = 200\ntemperatures = 4\n")
        run = hpcmm.calibrate(hpcmm.load(scenario), Path(folder, "run.zarr"), max_steps=600, progress=False)
        print("The mean of k1 is", float(run.posterior["k1"].mean()))
        shutil.make_archive(str(Path(__file__).with_name(f"format{FORMAT_VERSION}")), "zip", run.path)
