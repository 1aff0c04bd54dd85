"""Whether intervals from blots hold the truth: 4 gels on 2 days, with a knock-down, a loading control and saturation.

The data come from SciPy and NumPy alone. Each data set has its own rates, drawn from the priors.
"""

import argparse
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.resources import files

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

import hpcmm
from hpcmm.pool import limit_threads
from hpcmm.text import aligned

RATES = {"k_on": 0.3, "k_in": 0.05, "k_p": 2e-4, "k_dp": 0.1}
SD_LOG10, MINUTES, FULL_SCALE = 0.3, [0, 2, 5, 10, 20, 40, 80], 65535


def phospho_erk(rates, receptors):
    def slopes(_, amounts):
        (off, on, erk), (k_on, k_in, k_p, k_dp) = amounts, rates
        return -k_on * off, k_on * off - k_in * on, k_p * on * (50_000 - erk) - k_dp * erk

    return solve_ivp(slopes, (0, MINUTES[-1]), [receptors, 0, 0], "LSODA", MINUTES, rtol=1e-8, atol=1e-6).y[2]


def made_up(rng):
    """The table, and the true values by name."""
    truth = {name: usual * 10 ** rng.normal(0, SD_LOG10) for name, usual in RATES.items()}
    rates, lanes = list(truth.values()), []
    truth |= {"left": rng.uniform(0.05, 0.6), "pERK_sd": 0.12}
    for day, factor in zip(("Monday", "Thursday"), rng.lognormal(0, 0.25, 2), strict=True):
        courses = np.concatenate([phospho_erk(rates, 1000 * factor * share) for share in (1, truth["left"])])
        for _ in range(2):
            load, exposure = rng.lognormal(0, 0.25, len(courses)), 45_000 * rng.lognormal(0, 0.4)
            bands = exposure * (load * courses / courses.max() + rng.lognormal(np.log(0.03), 0.5))
            bands = np.minimum(bands * rng.lognormal(0, truth["pERK_sd"], len(load)), FULL_SCALE)
            actin = rng.uniform(5_000, 30_000) * load * rng.lognormal(0, 0.1, len(load))
            design = {"minutes": MINUTES * 2, "siRNA": np.repeat(["control", "receptor"], len(MINUTES))}
            lanes.append(pd.DataFrame({"gel": len(lanes) + 1, "day": day, **design, "pERK": bands, "actin": actin}))
    return pd.concat(lanes, ignore_index=True), truth


def scenario(table):
    columns = {"time": "minutes", "condition_column": "siRNA", "value": "pERK", "gel_column": "gel"}
    keys = {"observable": "pERK", "loading_column": "actin", "upper_limit": FULL_SCALE, "varies_by": {"R_0": "day"}}
    return {
        "model": files("hpcmm.examples") / "blot" / "model.py",
        "parameters": {
            "k_*": {"prior": "log-normal", "sd_log10": SD_LOG10},
            "left": {"prior": "uniform", "lower": 0.05, "upper": 0.6},
        },
        "conditions": {"control": {}, "receptor": {"scale": {"R_0": "left"}}},
        "data": {"pERK": {"kind": "blot", "file": table, **columns, **keys}},
    }


def trial(seed, threads):
    """Whether each 90% interval holds the truth; whether the run converged; and its seconds."""
    table, truth = made_up(np.random.default_rng(seed))
    with tempfile.TemporaryDirectory() as folder, limit_threads(threads):
        began = time.perf_counter()
        run = hpcmm.calibrate(scenario(table), f"{folder}/run.zarr", seed=seed, max_time=300, progress=False)
        seconds, stored = time.perf_counter() - began, hpcmm.open_run(f"{folder}/run.zarr")
        holds = {name: 0.05 < (stored.read(name) < value).mean() < 0.95 for name, value in truth.items()}
    return holds | {"converged": run.converged, "seconds": seconds}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=100)
    parser.add_argument("--processes", type=int, default=2, help="each has one thread")
    given = parser.parse_args()
    with ProcessPoolExecutor(given.processes) as pool:
        found = pd.DataFrame(pool.map(partial(trial, threads=1), range(given.data_sets)))
    seconds, converged = found.pop("seconds"), found.pop("converged")
    print(f"{converged.sum()} of {len(found)} converged, in {seconds.median():.0f} s; at most {seconds.max():.0f}.")
    rows = [(name, f"{share:.0%}") for name, share in [*found.mean().items(), ("all", found.mean(axis=None))]]
    print(aligned([("parameter", "truth in the 90% interval"), *rows]))


if __name__ == "__main__":
    main()
