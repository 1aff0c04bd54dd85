"""Traces of 100 cells with two unmeasured values each: the time to converge, and what is recovered."""

import argparse
import tempfile
import time

import numpy as np

import hpcmm
from hpcmm.text import aligned
from tests.support import traces


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    rows = [["seed", "seconds", "converged", *(f"{name} = {value}" for name, value in traces.TRUTH.items())]]
    for seed in parser.parse_args().seeds:
        with tempfile.TemporaryDirectory() as folder:
            began, problem = time.perf_counter(), hpcmm.build(traces.scenario(traces.traces(100, seed)))
            run = hpcmm.calibrate(problem, f"{folder}/run.zarr", seed=seed, max_time=600, progress=False)
            seconds, draws = time.perf_counter() - began, hpcmm.open_run(f"{folder}/run.zarr").to_frame()
        ends = ("{:.3g} to {:.3g}".format(*np.quantile(draws[name], [0.05, 0.95])) for name in traces.TRUTH)
        rows.append([seed, round(seconds), run.converged, *ends])
    print(aligned(rows))


if __name__ == "__main__":
    main()
