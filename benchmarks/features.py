"""Each feature through the command line and through Python, on a small and a large input, with warm caches.

The large calibration is made from `pysb.examples.earm_1_0` (58 species), on which nothing was tuned.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import tomli_w

import hpcmm
from benchmarks.peers import best_time
from hpcmm.pool import limit_threads
from tests.support.aearm import FOLDER

SNAPSHOTS = FOLDER.parent / "snapshots"


def write_large(folder):
    """Blots of three proteins at three doses, with 14 rates and 12 measurement parameters sampled."""
    design = pd.DataFrame(itertools.product(range(0, 21_601, 600), [300, 3000, 30_000]), columns=["t", "dose"])
    design.to_csv(folder / "blots.csv", index=False)
    blot = {"kind": "ordinal", "file": "blots.csv", "time": "t", "set": {"L_0": "dose"}, "categories": 4}
    scenario = {
        "model": find_spec("pysb.examples.earm_1_0").origin,
        "parameters": {"kf[1-9] kc[13579]": {"prior": "log-normal", "sd_log10": 0.5}},
        "data": {
            name: blot | {"value": name, "observable": name} for name in ("tBid_total", "CPARP_total", "cSmac_total")
        },
    }
    (folder / "large.toml").write_text(tomli_w.dumps(scenario))
    hpcmm.synthesize(folder / "large.toml")["blots.csv"].to_csv(folder / "blots.csv", index=False)
    return folder / "large.toml"


def write_sets(scenario, path, count):
    problem = hpcmm.load(scenario)
    points = problem.priors.draw(np.random.default_rng(0).random((count, len(problem.names))))
    pd.DataFrame(problem.priors.to_natural(points), columns=problem.names).to_csv(path, index=False)
    return path


def command(*arguments):
    done = subprocess.run([sys.executable, "-m", "hpcmm", *map(str, arguments)], capture_output=True, text=True)
    if done.returncode not in (0, 3):
        sys.exit(done.stderr)


def row(feature, size, arguments, call):
    """`arguments` is a function, since a run needs a fresh store each time. The best of two is the warm one."""
    python, shell = best_time(call, 2)[0], best_time(lambda: command(*arguments()), 1)[0]
    print(f"| `{feature}` | {size} | {shell:.2f} | {python:.3f} |", flush=True)


def calibration_rows(scenario, label, sets, steps, folder):
    table, stores = (
        write_sets(scenario, folder / "sets.csv", sets),
        (folder / f"{label}{n}.zarr" for n in itertools.count()),
    )
    size = f"{label}, {sets:,} parameter sets"
    for name, call in (("simulate", hpcmm.simulate), ("evaluate", hpcmm.evaluate)):
        row(
            name,
            size,
            lambda name=name: (name, scenario, "--parameters", table),
            lambda call=call: call(scenario, table),
        )
    for count, what in ((1, "start-up and one step"), (steps, f"at most {steps:,} steps")):
        row(
            "run",
            f"{label}, {what}",
            lambda count=count: ("run", scenario, "--out", next(stores), "--max-steps", count),
            lambda count=count: hpcmm.calibrate(hpcmm.load(scenario), next(stores), max_steps=count, progress=False),
        )
    store, page = folder / f"{label}{5}.zarr", folder / "page.html"
    row("predict", label, lambda: ("predict", store, "--out", folder / "band.csv"), lambda: hpcmm.predict(store))
    row("report", label, lambda: ("report", store, "--out", page), lambda: hpcmm.report(store, page))


def overhead(folder):
    """The share of a one-thread `fluorescence` run that is spent outside the solver."""
    solve, solving = hpcmm.Simulator.solve, []

    def timed(*arguments):
        seconds, result = best_time(lambda: solve(*arguments), 1)
        solving.append(seconds)
        return result

    problem = hpcmm.load(FOLDER / "fluorescence.toml")
    hpcmm.calibrate(problem, folder / "warm.zarr", max_steps=100, progress=False)
    with patch.object(hpcmm.Simulator, "solve", timed), limit_threads(1):
        run = hpcmm.calibrate(problem, folder / "overhead.zarr", stop="strict", max_steps=15_000, progress=False)
    first = best_time(
        lambda: command("run", FOLDER / "fluorescence.toml", "--out", folder / "one.zarr", "--max-steps", 1), 1
    )
    print(f"\n`fluorescence`: {1 - sum(solving) / run.status.seconds:.0%} of a run is spent outside the solver.")
    print(f"The whole command for one step, with its store and summary, takes {first[0]:.1f} s.")


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    print("| feature | input | command line, s | Python, s |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        hpcmm.init(example="blot", out=folder / "small")
        calibration_rows(folder / "small" / "scenario.toml", "small", 10, 5000, folder)
        calibration_rows(write_large(folder), "large", 5000, 4500, folder)
        stores = (folder / f"selection{n}.zarr" for n in itertools.count())
        for resamples in (10, 100):
            row(
                "select",
                f"10,000 cells, {resamples} resamples",
                lambda n=resamples: ("select", SNAPSHOTS / "medium.toml", "--out", next(stores), "--resamples", n),
                lambda n=resamples: hpcmm.select(SNAPSHOTS / "medium.toml", next(stores), resamples=n, progress=False),
            )
        overhead(folder)


if __name__ == "__main__":
    main()
