"""How `select` fares on cells as instruments measure them: its choice, its confidence and its 90% intervals."""

import argparse
import json
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hpcmm.pool import LocalPool, limit_threads
from hpcmm.selection import bootstrap, conclude, first_fits, load_study
from hpcmm.text import aligned
from tests.support import cytometry

PATHWAYS = {"cascade": cytometry.CASCADE, "binding": cytometry.BINDING}
RESAMPLES = 19  # The least and the greatest of these bound a 90% interval.


def trial(key):
    seed, nuisance, name, larger = key
    pathway, began = PATHWAYS[name], time.process_time()
    with limit_threads(1), threadpool_limits(1):
        study = load_study(pathway.scenario(cytometry.snapshots(pathway, larger, nuisance, seed)), seed=seed)
        fitter = first_fits(study, LocalPool())
        result = conclude(fitter, resamples := list(bootstrap(fitter, LocalPool(), range(RESAMPLES))))
    places = [fitter.parameters.index(rate) for rate in study.candidates[larger].parameters]
    refits = np.sort([one.estimates[int(larger), places] for one in resamples], axis=0)
    truth = np.array([pathway.rates[fitter.parameters[place]] for place in places])
    held = (refits[0] <= truth) & (truth <= refits[-1])
    return (result.selected == "larger") == larger, result.decisive, held.tolist(), time.process_time() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=20, help="data sets for each nuisance, network and truth")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--only", nargs="+", default=cytometry.NUISANCES)
    parser.add_argument("--processes", type=int, default=2)
    parser.add_argument("--rows", type=Path, help="a file that keeps each result, so that a run can go on")
    options = parser.parse_args()
    kept = options.rows.read_text().splitlines() if options.rows and options.rows.exists() else []
    rows = {tuple(key): row for key, row in map(json.loads, kept)}
    seeds = range(options.first_seed, options.first_seed + options.sets)
    keys = list(product(seeds, options.only, PATHWAYS, (False, True)))
    with ProcessPoolExecutor(options.processes) as pool:
        for key, row in zip(missing := [key for key in keys if key not in rows], pool.map(trial, missing), strict=True):
            rows[key] = row
            if options.rows:
                with options.rows.open("a") as file:
                    print(json.dumps([key, row]), file=file)
    table = [["nuisance", "right", "decisive", "decisive and wrong", "in the worst setting", "truth held", "CPU s"]]
    for nuisance in (*options.only, "all"):
        own, wrong = [key for key in keys if nuisance in (key[1], "all")], defaultdict(list)
        right, decisive, held, seconds = zip(*(rows[key] for key in own), strict=True)
        for key in own:
            wrong[key[1:]].append(rows[key][1] and not rows[key][0])
        shares = (
            right,
            decisive,
            np.concatenate(list(wrong.values())),
            max(wrong.values(), key=sum),
            np.concatenate(held),
        )
        table.append([nuisance, *(f"{np.mean(share):.0%}" for share in shares), f"{np.mean(seconds):.0f}"])
    print(aligned(table))


if __name__ == "__main__":
    main()
