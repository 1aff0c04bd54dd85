"""Posteriors of published problems with default settings: the time to converge, and whether seeds agree."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import hpcmm
from benchmarks.published import add_arguments, yaml_of
from hpcmm.text import aligned, number

NAMES = ["Bruno", "Borghans", "Crauste", "Sneyd", "Elowitz", "Zheng", "Raia", "Fujita", "Brannmark", "Weber"]


def timed_run(scenario, out, seed, seconds):
    """The whole command's seconds, and the stored run."""
    command = [sys.executable, "-m", "hpcmm", "run", scenario, "--out", out, "--seed", seed, "--max-time", seconds]
    began = time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if done.returncode not in (0, 3):
        raise RuntimeError(done.stderr)
    return time.monotonic() - began, hpcmm.open_run(out)


def across(runs):
    return hpcmm.compare(runs).seeds[0]["max_rhat"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser, NAMES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    parser.add_argument("--max-time", type=float, default=300)
    parser.add_argument("--keep", type=Path, help="a folder for the runs")
    options = parser.parse_args()
    for name in options.names:
        rows = [[name, "seconds", "converged", "R-hat", "ESS", "log-likelihood", "log evidence", "its error"]]
        with tempfile.TemporaryDirectory() as folder:
            converged = []
            for seed in options.seeds:
                out = Path(options.keep or folder) / f"{name}_{seed}.zarr"
                seconds, run = timed_run(yaml_of(options.folder, name), out, seed, options.max_time)
                found, converged = hpcmm.summary(run), converged + [run] * run.store.status.converged
                median = np.median(run.read("log_likelihood", "sample_stats")) if run.length else np.nan
                values = found.max_rhat, found.min_ess, median, found.log_evidence, found.log_evidence_error
                cells = map(number, values, (".3f", ".0f", ".1f", ".2f", ".2f"))
                rows.append([f"seed {seed}", f"{seconds:.0f}", "yes" if found.converged else "NO", *cells])
            agreement = f"\nR-hat across the converged seeds: {across(converged):.3f}" if len(converged) > 1 else ""
        print(f"{aligned(rows)}{agreement}\n", flush=True)


if __name__ == "__main__":
    main()
