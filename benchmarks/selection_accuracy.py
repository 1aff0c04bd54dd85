"""How often each criterion picks the right candidate, over independent synthetic data sets."""

import argparse
import json
from collections import defaultdict
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hpcmm.network import load_network
from hpcmm.pool import LocalPool
from hpcmm.scenario.selection import CRITERIA
from hpcmm.scenario.toml import read_toml
from hpcmm.selection import first_fits, load_study

FOLDER = Path(__file__).parent.parent / "scenarios" / "snapshots"
TRUTHS = ("small", "medium", "large")
CASCADE_RATES = {"small": (0.002, 0.001), "medium": (0.002, 0.0009), "large": (0.0022, 0.0009)}

# Name to the network and the changes to its [generate] table.
CASES: dict[str, tuple[str, dict[str, Any]]] = {
    "Vav": ("vav", {}),
    "Vav, 4,000 cells": ("vav", {"cells": 4000}),
    "Vav, t = 4.5": ("vav", {"times": [0, 4.5]}),
    "Vav, 10% noise": ("vav", {"noise": 0.1}),
    "Cascade": ("cascade", {}),
    "Cascade, 10% noise": ("cascade", {"noise": 0.1}),
}
COLUMNS = {
    "Default (GMM-BIC)": ("default", "bic"),
    "Default's ACE": ("default", "ace"),
    "Paper (copula ACE)": ("paper", "ace_copula"),
    "Paper's AICc": ("paper", "aicc"),
}


def scenario(case: str, truth: str, number: int) -> dict[str, Any]:
    network, changes = CASES[case]
    content = read_toml(FOLDER / f"{truth if network == 'vav' else network}.toml")
    if network == "cascade":
        content["generate"]["parameters"] |= dict(zip(("k2", "k3"), CASCADE_RATES[truth], strict=True))
    seed = 1_000_000 * (1 + list(CASES).index(case)) + 100_000 * TRUTHS.index(truth) + number
    content["generate"] |= {**changes, "seed": seed}
    return content | {"model": load_network(FOLDER / content["model"]), "seed": number}


def choices(content: dict[str, Any], method: str) -> dict[str, str]:
    """The candidate that each criterion picks."""
    wins = first_fits(load_study(content, method=method), LocalPool()).outcome().wins
    return {name: TRUTHS[row.argmax()] if row.any() else "" for name, row in zip(CRITERIA, wins, strict=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sets", type=int, default=100, help="data sets for each case and truth")
    parser.add_argument("--rows", type=Path, help="a file that keeps each result, so that a run can go on")
    options = parser.parse_args()
    sets = 1 if options.quick else options.sets
    kept = options.rows.read_text().splitlines() if options.rows and options.rows.exists() else []
    rows = {tuple(key): row for key, row in map(json.loads, kept)}
    right = defaultdict(list)
    for key in product(range(sets), CASES, TRUTHS):
        number, case, truth = key
        if key not in rows:
            content = scenario(case, truth, number)
            rows[key] = {method: choices(content, method) for method in ("default", "paper")}
            if options.rows:
                with options.rows.open("a") as file:
                    print(json.dumps([key, rows[key]]), file=file)
        for column, (method, criterion) in COLUMNS.items():
            right[case, column, truth].append(rows[key][method][criterion] == truth)
    print(f"Percent right when the truth is small / medium / large, over {sets} data sets each.\n")
    print("| Case | " + " | ".join(COLUMNS) + " |\n" + "|---" * (len(COLUMNS) + 1) + "|")
    for case in CASES:
        cells = (" / ".join(f"{100 * np.mean(right[case, c, t]):.0f}" for t in TRUTHS) for c in COLUMNS)
        print(f"| {case} | " + " | ".join(cells) + " |")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
