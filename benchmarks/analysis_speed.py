"""Time and peak memory of `report`, `predict` and `summary` on large stores of the apoptosis model.

The stores' draws are random points near the ground truth, since only their number matters here.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import hpcmm
from hpcmm.scenario.toml import read_toml
from tests.support.stores import CHAINS, near_nominal, write_store

SCENARIO = Path(__file__).parent.parent / "scenarios" / "aearm" / "ordinal_60s.toml"
# A process inherits its parent's peak memory, so a small one stands between.
WATCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run([sys.executable, *sys.argv[1:]], check=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
"""
BAND = """
import sys, time, hpcmm, xarray
run = hpcmm.open_run(sys.argv[1])
hpcmm.predict(run, "tBID", draws=4, prior=False)
start = time.perf_counter()
hpcmm.predict(run, "tBID", draws=1000, prior=False)
print(time.perf_counter() - start)
"""


def forty_parameters():
    scenario = read_toml(SCENARIO)
    scenario["model"] = SCENARIO.parent / scenario["model"]
    scenario["parameters"]["R_0 IC_0 Bid_0"] = {"prior": "log-normal", "sd_log10": 0.5}
    return hpcmm.load(scenario, data_dir=SCENARIO.parent)


def measure(*arguments):
    """Wall seconds, CPU seconds, peak megabytes and output of a fresh Python process."""
    command = [sys.executable, "-c", WATCHER, *map(str, arguments)]
    *output, figures = subprocess.check_output(command, text=True).splitlines()
    return *map(float, figures.split()), "\n".join(output)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    draws = 4000 if parser.parse_args().quick else 100_000
    problem = forty_parameters()
    problem.prepare()
    print(f"| task, with {len(problem.names)} parameters | draws | wall s | CPU s | peak MB |")
    print("|---|---|---|---|---|")

    def row(task, count, wall, cpu, megabytes):
        print(f"| {task} | {count:,} | {wall:.2f} | {cpu} | {megabytes:.0f} |", flush=True)

    with tempfile.TemporaryDirectory() as folder:
        small, large = (
            write_store(Path(folder, f"{count}.zarr"), problem, near_nominal(problem, count // CHAINS))
            for count in (draws, 10 * draws)
        )
        for task in ("`report`, first call", "`report`, code cached"):
            wall, cpu, megabytes, _ = measure("-m", "hpcmm", "report", small, "--out", Path(folder, "page.html"))
            row(task, draws, wall, f"{cpu:.2f}", megabytes)
        _, _, megabytes, output = measure("-c", BAND, small)
        row("a band of 1,000 draws, after start-up", draws, float(output), "-", megabytes)
        for count, store in ((draws, small), (10 * draws, large)):
            wall, cpu, megabytes, output = measure("-m", "hpcmm", "summary", store, "--json")
            assert json.loads(output)["draws"] == count // 2
            row("`summary`", count, wall, f"{cpu:.2f}", megabytes)


if __name__ == "__main__":
    main()
