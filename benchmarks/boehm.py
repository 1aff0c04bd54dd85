"""Calibrates the PEtab problem of Boehm et al. 2014 to the default rule, with several seeds."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpcmm
from hpcmm.pool import allotted_threads

NAME = "Boehm_JProteomeRes2014"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", type=Path, required=True, help="the problem's folder")
    parser.add_argument("--quick", action="store_true", help="one seed, 100 steps")
    options = parser.parse_args()
    path = options.data_dir / f"{NAME}.yaml"
    if not path.is_file():
        parser.error(f"there is no {path}. Get {NAME} from Benchmark-Models-PEtab, and give its folder.")
    print(f"Log-likelihood at the nominal values: {hpcmm.evaluate(path).log_likelihood[0]:.4f}\n")
    print(f"| seed | seconds on {allotted_threads()} cores | steps | converged | R-hat | ESS |\n{'|---' * 6}|")
    command = [sys.executable, "-m", "hpcmm"]
    for seed in range(1 if options.quick else 5):
        with tempfile.TemporaryDirectory() as folder:
            store, began = Path(folder, "run.zarr"), time.perf_counter()
            cap = ["--max-steps", "100"] if options.quick else ["--max-time", "600"]
            run = subprocess.run(
                [*command, "run", path, "--out", store, "--seed", str(seed), *cap], capture_output=True, text=True
            )
            seconds = time.perf_counter() - began
            if run.returncode not in (0, 3):
                sys.exit(run.stderr)
            found = json.loads(subprocess.run([*command, "summary", store, "--json"], capture_output=True).stdout)
        rhat, ess = (found[key] or float("nan") for key in ("max_rhat", "min_ess"))
        print(
            f"| {seed} | {seconds:.0f} | {found['steps']:,} | {found['converged']} | {rhat:.3f} | {ess:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
