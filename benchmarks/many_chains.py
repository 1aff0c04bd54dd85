"""Whether the default rule stays honest with many short chains, on a curved ridge whose quantiles are known."""

import argparse
import tempfile

import numpy as np

from hpcmm.text import aligned
from tests.support.twisted import calibrated


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5)
    rows = [["chains", "converged", "median steps", "rms error", "largest error"]]
    for chains in (4, 16, 64):
        with tempfile.TemporaryDirectory() as folder:
            seeds = range(parser.parse_args().seeds)
            runs, errors = zip(*(calibrated(f"{folder}/{s}.zarr", chains=chains, seed=s) for s in seeds), strict=True)
            counts = sum(run.converged for run in runs), int(np.median([run.steps for run in runs]))
        rows.append([chains, *counts, f"{np.sqrt(np.mean(np.square(errors))):.2f}", f"{np.abs(errors).max():.2f}"])
    print(aligned(rows), "\nErrors are in the standard errors of 100 independent draws.")


if __name__ == "__main__":
    main()
