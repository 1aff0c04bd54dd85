"""Live-cell traces whose cells differ in two unmeasured values, from a closed form."""

import numpy as np
import pandas as pd

from hpcmm.network import Network, Reaction

TRUTH = {"k_on": 0.08, "E_0": 1.0, "cells_cv_k_on": 0.4, "cells_cv_E_0": 0.25, "fret_sd": 0.02}
# An enzyme is switched on, and cleaves a reporter.
MODEL = Network(
    {"E": "E_0", "active": 0.0, "S": 1.0},
    {"k_on": 0.05, "E_0": 2.0, "k_cut": 0.06},
    (Reaction(("*", "k_on", "E"), {"E": -1.0, "active": 1.0}), Reaction(("*", "k_cut", "active", "S"), {"S": -1.0})),
)


def cleaved(times, k_on, amount):
    return 1 - np.exp(-0.06 * amount * (times + np.expm1(-k_on * times) / k_on))


def factors(cv, scores):
    spread = np.sqrt(np.log1p(cv**2))
    return np.exp(spread * scores - spread**2 / 2)


def traces(cells, seed, frames=12):
    rng, times = np.random.default_rng(seed), np.linspace(5, 60, frames)
    own = [TRUTH[name] * factors(TRUTH[f"cells_cv_{name}"], rng.normal(size=(cells, 1))) for name in ("k_on", "E_0")]
    values = cleaved(times, *own) + TRUTH["fret_sd"] * rng.normal(size=(cells, frames))
    names = np.repeat([f"c{number}" for number in range(cells)], frames)
    return pd.DataFrame({"cell": names, "time": np.tile(times, cells), "value": values.ravel()})


def scenario(table, **more):
    rate, cv = {"prior": "log-normal", "sd_log10": 0.5}, {"prior": "log-normal", "median": 0.3, "sd_log10": 0.4}
    data = {"file": table, "time": "time", "observable": "1 - S", "population": "cells", "cell": "cell"}
    return {
        "model": MODEL,
        "parameters": {"k_on": rate, "E_0": rate},
        "populations": {"cells": {"vary": ["k_on", "E_0"], "cells": 100, "cv_of": {"k_on": cv, "E_0": cv}}},
        "data": {"fret": data | more},
    }
