"""Simulation-based calibration: the ranks of true values among posterior draws, for each kind of data."""

import numpy as np
import pandas as pd
from scipy import stats

import hpcmm
from hpcmm.network import Network, Reaction
from hpcmm.posterior.loading import design
from hpcmm.sampler import Sampler, Settings

MODEL = Network({"A": "A_0", "B": 0.0}, {"k": 0.5, "A_0": 1.0}, (Reaction(("*", "k", "A"), {"A": -1.0, "B": 1.0}),))


def around(median, spread=0.3):
    return {"prior": "log-normal", "median": median, "sd_log": spread}


COURSE = {"file": pd.DataFrame({"t": np.linspace(0.3, 6, 12)}), "time": "t", "observable": "B"}
BLOT = COURSE | {"kind": "ordinal", "categories": 3, "slope": around(10), "gaps": [around(0.3), 0.4]}
DOSES = {"file": pd.DataFrame({"dose": np.geomspace(0.5, 3, 6), "n": 20}), "set": {"k": "k * dose"}}
HALF_TIME = {"features": [{"observable": "B", "at": "half_maximum", "read": "time"}], "population": "cells"}
CELLS = {"file": pd.DataFrame({"cell": range(12)})}
FRACTION = DOSES | HALF_TIME | {"kind": "fraction", "fate": "below", "threshold": 1.2}
NOMINAL = CELLS | HALF_TIME | {"kind": "nominal", "steps": [], "slope": 3, "intercept": -1.4, "weights": around(1)}
LANES = pd.DataFrame({"t": np.tile(np.linspace(0.3, 6, 6), 2), "gel": np.repeat(["a", "b"], 6)})
GELS = COURSE | {"file": LANES.assign(actin=np.exp(0.4 * np.sin(7.0 * np.arange(12)))), "gel_column": "gel"}
BANDS = GELS | {"loading_column": "actin", "loading_sd": around(0.15), "background": around(0.2), "sd": around(0.25)}
FINDINGS = pd.DataFrame(
    {
        "left": ["B"] * 8 + ["A"] * 4,
        "right": [0.3, 0.4, 0.5, 0.6, 0.7, 0.8, "A", "A", 0.1, 0.2, 0.3, "B"],
        "time": [1, 1, 1.5, 2, 2, 3, 1, 2, "always", "always", "always", "once"],
        "to": [None] * 8 + [4, 3, 2.5, 1],
    }
)
COMPARISONS = {"kind": "comparison", "file": FINDINGS, "tolerance": around(0.08), "confidence": 0.9}
CASES = {
    "gaussian": COURSE | {"sd": around(0.1)},
    "relative": COURSE | {"kind": "relative", "scale": around(5), "offset": around(1), "sd": 0.5},
    "log-normal": COURSE | {"noise": "log-normal", "sd": around(0.2)},
    "student-t": COURSE | {"noise": "student-t", "sd": around(0.1)},
    "censored": COURSE | {"sd": around(0.1), "lower_limit": 0.4, "upper_limit": 0.85},
    "blot": BANDS | {"kind": "blot", "scale": around(3), "saturation": around(4), "upper_limit": 1.8},
    "fold-change": BANDS | {"kind": "fold-change", "reference": {"t": 0.3}, "upper_limit": 3},
    "pooled": GELS
    | {"kind": "blot", "scale": around(3, "spread"), "background": 0.2, "sd": 0.3, "varies_by": {"A_0": "gel"}},
    "monotone": COURSE | {"kind": "monotone", "knots": 3, "rises": around(1, 0.6), "offset": 0, "sd": around(0.4)},
    "comparison": COMPARISONS,
    "with a margin": COMPARISONS | {"margin": around(0.08)},
    "ordinal gels": BLOT | GELS | {"gaps": [around(0.3), 0.4, 0.2, around(0.4)]},
    "cumulative": BLOT,
    "sequential": BLOT | {"link": "sequential"},
    "adjacent": BLOT | {"link": "adjacent"},
    "nominal": NOMINAL | {"categories": ["live", "dead"]},
    "three classes": NOMINAL | {"categories": ["a", "b", "c"]},
    "gaussian-process": DOSES
    | {"kind": "gaussian-process", "features": [{"observable": "B", "at": 1}], "steps": [], "center": 50}
    | {"spread": 20, "sd": 4, "amplitude": around(1), "inverse_lengths": around(3)},
    "counts": FRACTION | {"total_column": "n"},
    "percentages": FRACTION | {"sd": around(8)},
    "event-times": CELLS | HALF_TIME | {"kind": "event-times", "sd": around(0.3), "end": 2},
}


def scenario(data):
    return {
        "model": MODEL,
        "simulation": {"duration": 8, "points": 40},
        "parameters": {"k": around(0.5, 0.4)} | ({"spread": around(0.3)} if "varies_by" in data else {}),
        "populations": {"cells": {"vary": ["k"], "cells": 12, "cv": 0.3, "synthetic": True}},
        "data": {"d": data},
    }


def replicates(case, count, rng, extra=0, same=False):
    """Prior draws with their readings, and for each of the first `count` a problem on data made from it.

    With `same`, all are the prior's median.
    """
    blank = design(scenario(CASES[case]))
    dataset = blank.datasets["d"]
    points = blank.priors.draw(rng.random((count + extra, len(blank.names))) * (not same) + 0.5 * same)
    values = blank.values_at(points)
    readings = blank.solve(values)[0]
    with np.errstate(all="ignore"):
        made = dataset.measurement.simulate(dataset.x(readings[:count]), dataset.p(values[:count]), rng)
    tables = (CASES[case]["file"].assign(**dataset.measurement.write(row)) for row in made)
    return points, readings, (hpcmm.build(scenario(CASES[case] | {"file": table})) for table in tables)


def ranks_by_weighting(case, count, seed=0):
    """(replicate, parameter + 1) ranks, the last of the log-likelihood, among prior draws weighted by it.

    The truth is one of the draws, so the ranks are exactly uniform for any number of them, and no chain is run.
    """
    rng = np.random.default_rng(seed)
    points, readings, problems = replicates(case, count, rng, extra=200)
    ranks = []
    for index, problem in enumerate(problems):
        log_likelihood = problem.score(problem.values_at(points), readings)[0]
        weights, quantities = (np.exp(log_likelihood - log_likelihood.max()), np.column_stack([points, log_likelihood]))
        ranks.append((weights @ (quantities < quantities[index]) + rng.random() * weights[index]) / weights.sum())
    return np.array(ranks)


def ranks_by_sampling(case, count, seed=0):
    """The same among 80 of the sampler's draws, far enough apart to be nearly independent."""
    rng = np.random.default_rng(seed)
    points, _, problems = replicates(case, count, rng)
    ranks = []
    for index, (truth, problem) in enumerate(zip(points, problems, strict=True)):
        sampler, kept = (
            Sampler(problem.target(), Settings(temperatures=3, warmup=150, history_thin=10, thin=30), index),
            [],
        )
        while sampler.step < 750:
            warming, draws = sampler.warming, sampler.run_round()
            kept += [] if warming else list(np.dstack([draws.points, draws.log_likelihood[..., 0]]).swapaxes(0, 1))
        quantities = np.append(truth, problem.log_likelihood(problem.values_at(truth[None]))[0])
        ranks.append(((np.concatenate(kept) < quantities).sum(axis=0) + rng.random()) / (4 * len(kept) + 1))
    return np.array(ranks)


def least_p_value(ranks):
    """Of Kolmogorov-Smirnov tests of each column and of its distance from the middle, with Bonferroni's factor."""
    columns = np.hstack([ranks, 2 * np.abs(ranks - 0.5)]).T
    return min(1, len(columns) * min(stats.kstest(column, "uniform").pvalue for column in columns))
