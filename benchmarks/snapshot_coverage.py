"""How often a calibration's 90% intervals from snapshots hold the truth, with and without gains between tubes."""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product

import numpy as np
import pandas as pd

import hpcmm
from hpcmm.pool import limit_threads
from hpcmm.text import aligned
from tests.support import cytometry

PATHWAY, CELLS = cytometry.BINDING, 300


def trial(key):
    """For each rate, whether the interval holds it, and its error in posterior standard deviations."""
    nuisance, seed = key
    first, *later = cytometry.snapshots(PATHWAY, False, nuisance, seed, CELLS)
    columns, truth = list(PATHWAY.amounts), {name: rate for name, rate in PATHWAY.truth(False).items() if rate}
    table = pd.concat(one["file"].assign(time=one["time"]) for one in later)
    data = {"kind": "snapshot", "file": table, "time": "time", "population": "first", "sd": 0.05}
    problem = hpcmm.build(
        model=PATHWAY.scenario([])["model"],
        parameters={name: {"prior": "log-normal", "sd_log10": 0.5} for name in truth} | {PATHWAY.extra: 0},
        populations={"first": {"file": first["file"], "absolute": {name: name for name in columns}}},
        data={"flow": data | {"features": columns, "value": columns}},
    )
    with limit_threads(1), tempfile.TemporaryDirectory() as folder:
        hpcmm.calibrate(problem, f"{folder}/run.zarr", seed=seed, progress=False)
        errors = np.log(hpcmm.open_run(f"{folder}/run.zarr").to_frame()[list(truth)] / pd.Series(truth))
    return (errors.quantile(0.05) < 0) & (errors.quantile(0.95) > 0), errors.mean() / errors.std()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20)
    parser.add_argument("--processes", type=int, default=2)
    options, rows = parser.parse_args(), [["cells", "truth held", "root mean square error, in SD"]]
    with ProcessPoolExecutor(options.processes) as pool:
        for nuisance in ("clean", "tube gain"):
            held, errors = zip(*pool.map(trial, product([nuisance], range(options.sets))), strict=True)
            rows.append([nuisance, f"{np.mean(held):.0%}", f"{np.sqrt(np.mean(np.square(errors))):.2f}"])
    print(aligned(rows))


if __name__ == "__main__":
    main()
