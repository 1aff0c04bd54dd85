"""Two ranks against one on `ordinal_60s`, and two workers against one on `nominal`; one thread a process.

Both sides of a pair take the same steps and give the same draws.
One local worker gains nothing over its caller, so the pool leaves that side's work in the caller.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import hpcmm
from hpcmm.run.progress import Progress

SCENARIOS = Path(__file__).parent.parent / "scenarios" / "aearm"
MPIEXEC = Path(sys.executable).with_name("mpiexec")
# What is doubled, the scenario, the steps, and whether the surrogate is on.
STUDIES = [("ranks", "ordinal_60s", 30_000, True), ("workers", "nominal", 24, True), ("workers", "nominal", 40, False)]


def sample(scenario: str, out: str, steps: int, surrogate: bool, workers: int) -> None:
    """Prints the seconds from the end of the first step to the end of the last checkpoint."""
    times = []

    def note(progress: Progress) -> None:
        times.append(time.perf_counter())

    problem = hpcmm.load(SCENARIOS / f"{scenario}.toml")
    problem.scenario.sampler["surrogate"] = surrogate
    hpcmm.calibrate(problem, out, max_steps=steps, workers=workers, progress=note)
    if times:
        print(times[-1] - times[0])


def measure(count: int, kind: str, scenario: str, steps: int, surrogate: bool) -> tuple[float, float]:
    """Seconds of sampling, and of the whole command."""
    launcher = [str(MPIEXEC) if MPIEXEC.exists() else "mpiexec", "-n", str(count)] if kind == "ranks" else []
    with tempfile.TemporaryDirectory() as folder:
        job = [scenario, f"{folder}/run.zarr", steps, surrogate, count if kind == "workers" else 0]
        command = [*launcher, sys.executable, "-m", "benchmarks.scaling", "--sample", json.dumps(job)]
        started = time.perf_counter()
        output = subprocess.check_output(command, env=os.environ | {"HPCMM_THREADS": "1"})
        return float(output), time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sample", type=json.loads, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.sample:
        return sample(*options.sample)
    print("| scenario | steps | of | one: sampling (command), s | two, s | speed-up |")
    print("|---|---|---|---|---|---|")
    for kind, scenario, steps, surrogate in STUDIES:
        steps = steps // 10 if options.quick else steps
        one, two = (measure(count, kind, scenario, steps, surrogate) for count in (1, 2))
        scenario += "" if surrogate else ", `surrogate = false`"
        times = " | ".join(f"{sampling:.1f} ({whole:.1f})" for sampling, whole in (one, two))
        print(f"| {scenario} | {steps:,} | {kind} | {times} | {one[0] / two[0]:.2f} |", flush=True)


if __name__ == "__main__":
    main()
