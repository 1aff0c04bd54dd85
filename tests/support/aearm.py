"""The apoptosis cases that several benchmarks share."""

from pathlib import Path

import numpy as np
import pandas as pd

from hpcmm.network import load_network

FOLDER = Path(__file__).parents[2] / "scenarios" / "aearm"
MODEL = FOLDER / "model.py"
TIMES = np.linspace(0, 20160, 100)
OBSERVABLES = ["tBID", "cPARP"]


def population():
    """The parameters of the 400 cells of `nominal.toml`."""
    cells, defaults = pd.read_csv(FOLDER / "cell_fates.csv"), load_network(MODEL).parameters
    varied = {
        name: defaults[name] * cells[f"{name}_relative"].to_numpy() for name in defaults if f"{name}_relative" in cells
    }
    return {**varied, "L_0": 60.0 * cells.dose_ng_per_ml.to_numpy()}


def prior_draws(count, seed=0):
    defaults = {name: value for name, value in load_network(MODEL).parameters.items() if name.startswith("k")}
    shifts = np.random.default_rng(seed).normal(0, 1.5, (count, len(defaults)))
    return {name: value * 10**shift for (name, value), shift in zip(defaults.items(), shifts.T, strict=True)}
