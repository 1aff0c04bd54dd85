"""The time that `hpcmm run` takes to converge at its default settings. Finished stores are read, not run again."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import hpcmm
from hpcmm.diagnostics.convergence import rhat
from hpcmm.store import RunStore
from tests.support.aearm import FOLDER

# Study, rule, seeds, and the seconds after which it is stopped.
RUNS = [
    ("fluorescence_albeck2008", "paper", [0], 120),
    ("fluorescence_albeck2008", "default", [0, 1, 2], 600),
    ("ordinal_60s", "paper", [0, 1, 2, 3, 4], 600),
    ("ordinal_60s", "default", [0], 1800),
    ("nominal", "paper", [0], 3600),
    ("mixed", "paper", [0], 3600),
]


def describe(path):
    store, summary = RunStore(path), hpcmm.summary(path).to_dict()
    status = store.status
    likelihood = np.median(store.read("sample_stats", "log_likelihood", store.judged))
    area = float(hpcmm.predict(path, ["tBID"], normalize=True, prior=False)["area"].squeeze())
    return (
        f"{'yes' if status.converged else '**no**'} | {status.seconds:,.0f} | {status.evaluations:,} | "
        f"{summary['max_rhat']:.2f} | {summary['min_ess']:.0f} | {likelihood:.1f} | {area:.1f}"
    )


def rhat_across(paths):
    """Each run as one chain, thinned to a common length."""
    runs = [store.points(store.judged) for store in map(RunStore, paths)]
    length = min(run.shape[1] for run in runs)
    pooled = np.array([np.concatenate(run[:, np.linspace(0, run.shape[1] - 1, length).astype(int)]) for run in runs])
    return max(map(rhat, np.moveaxis(pooled, 2, 0)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="keep the stores here")
    parser.add_argument("--data-dir", type=Path)
    parser.add_argument("--only", nargs="+", help="these studies")
    options = parser.parse_args()
    print("| study | rule | seed | converged | seconds | evaluations | R-hat | least ESS | log-likelihood | area |")
    print("|---" * 10 + "|")
    with tempfile.TemporaryDirectory() as scratch:
        for study, rule, seeds, limit in RUNS:
            if options.only and study not in options.only:
                continue
            paths = [Path(options.out or scratch) / f"{study}-{rule}-{seed}.zarr" for seed in seeds]
            for seed, path in zip(seeds, paths, strict=True):
                if not path.exists():
                    command = ["run", FOLDER / f"{study}.toml", "--out", path, "--stop", rule, "--seed", seed]
                    command += ["--max-time", limit, *(["--data-dir", options.data_dir] if options.data_dir else [])]
                    done = subprocess.run([sys.executable, "-m", "hpcmm", *map(str, command)], capture_output=True)
                    if done.returncode not in (0, 3):
                        sys.exit(done.stderr.decode())
                print(f"| {study} | {rule} | {seed} | {describe(path)} |", flush=True)
            if len(paths) > 1:
                print(f"| {study} | {rule} | across seeds | | | | {rhat_across(paths):.2f} | | | |")


if __name__ == "__main__":
    main()
