"""The selection paper's published numbers, worked out again."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import hpcmm
from hpcmm.scenario.toml import read_toml

FOLDER = Path(__file__).parents[2] / "scenarios" / "snapshots"
CELL = (2.884806, 1374.642, 378.2477, 2243.732, 0.2297575, 380.9028)
RATES = (0.1000, 0.9498, 0.1800)

# Each CD8 model's reference rates and cost.
CD8 = {
    "catalysis": ((0.6123, 0.0028, 0.1673, 0.7721, 0.1480), 0.0766),
    "conversion": ((0.4038, 0.0793, 0.1771, 0.0918, 0.0487), 0.102),
}


def median_cell() -> np.ndarray:
    """The cell at exp(log-means), at t = 1.5 under the rates of large.toml."""
    recipe = read_toml(FOLDER / "large.toml")["generate"]
    simulator = hpcmm.Simulator(FOLDER / "vav.bngl", rtol=1e-8)
    amounts = dict(zip(simulator.network.species, np.exp(recipe["log_mean"]), strict=True))
    return simulator.run([0, 1.5], amounts | recipe["parameters"]).values[0, :, 1]


def rates_of_published_cells(data_dir: Path) -> list[float]:
    content = read_toml(FOLDER / "large.toml")
    first = pd.read_csv(data_dir / "X.csv", header=None, nrows=5000)
    scenario = {
        "model": FOLDER / content["model"],
        "columns": content["columns"],
        "snapshots": [{"time": 0, "file": first}, {"time": 2, "file": data_dir / "Yt1.csv"}],
        "candidates": {"large": content["candidates"]["large"]},
    }
    estimates = hpcmm.select(scenario, resamples=0, progress=False).candidates["large"]["estimates"]
    return [item["estimate"] for item in estimates.values()]


def cd8_costs(data_dir: Path) -> dict[str, float]:
    """Under BioNetGMMFit's conventions: each model's cost at the reference rates, and at our own fit."""
    content: dict[str, Any] = read_toml(FOLDER / "cd8.toml")
    content |= {"scale": "raw", "weights": "diagonal", "centre_weights": False, "negatives": "drop", "noise": "none"}
    content["snapshots"][0]["time"] = 0
    for name, (rates, _) in CD8.items():
        entry = content["candidates"][name]
        entry["model"] = FOLDER / entry["model"]
        fixed = dict(zip(entry["fit"], rates, strict=True))
        content["candidates"][f"{name} fixed"] = {"model": entry["model"], "set": fixed}
    result = hpcmm.select(content, resamples=0, data_dir=data_dir, progress=False)
    return {name: fit["cost"] for name, fit in result.candidates.items()}
