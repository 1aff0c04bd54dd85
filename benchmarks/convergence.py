"""The time that `hpcmm run` takes to converge at its default settings. Finished stores are read, not run again."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import hpcmm
from hpcmm.store import RunStore
from tests.support.aearm import FOLDER

# Study, rule, seeds, and the seconds after which it is stopped.
RUNS = [
    ("fluorescence_albeck2008", "default", [1], 600),
    ("fluorescence_albeck2008", "strict", [1], 600),
    ("ordinal_60s", "default", [1], 600),
    *((study, rule, [0], 900) for rule in ("paper", "default") for study in ("nominal", "mixed")),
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


if __name__ == "__main__":
    main()
