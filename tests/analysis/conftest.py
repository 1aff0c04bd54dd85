"""Problems whose answers are known, and stores of them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm.network import Network, Reaction
from tests.support.stores import near_nominal, write_store


class Line:
    """y = a + b t + noise with normal priors, so that the posterior and the evidence are normal integrals.

    The model's T is the time, and its A decays from A0 at the rate k.
    """

    network = Network(
        {"T": 0.0, "A": "A0"},
        {"a": 1.0, "b": 0.5, "k": 0.5, "A0": 10.0},
        (Reaction(1.0, {"T": 1.0}), Reaction(("*", "k", "A"), {"A": -1.0})),
    )
    formula, sd, prior_sd = "a + b * T", 0.5, 2.0
    times = np.linspace(0.5, 6, 12)
    design = np.column_stack([np.ones(12), times])
    values = design @ [1.0, 0.5] + sd * np.random.default_rng(3).standard_normal(12)
    covariance = np.linalg.inv(np.eye(2) / prior_sd**2 + design.T @ design / sd**2)
    mean = covariance @ design.T @ values / sd**2
    marginal = prior_sd**2 * design @ design.T + sd**2 * np.eye(12)
    log_evidence = stats.multivariate_normal(cov=marginal).logpdf(values)

    def problem(self, observable=formula, **more):
        prior = {"prior": "normal", "mean": 0, "sd": self.prior_sd}
        table = pd.DataFrame({"time": self.times, "value": self.values})
        data = {"file": table, "time": "time", "observable": observable, "sd": self.sd}
        scenario = {"model": self.network, "parameters": {"a": prior, "b": prior}, "data": {"y": data}}
        return hpcmm.build(scenario | {"simulation": {"points": 100, "time_unit": "h"}} | more)

    def draws(self, count=2000, seed=0):
        return np.random.default_rng(seed).multivariate_normal(self.mean, self.covariance, (4, count))


@pytest.fixture(scope="session")
def line():
    return Line()


@pytest.fixture(scope="session")
def exact(line, tmp_path_factory):
    """A store of independent draws from the line's posterior."""
    path = tmp_path_factory.mktemp("exact") / "exact.zarr"
    return write_store(path, line.problem(), [line.draws()], converged=True, stopped_by="converged", steps=2000)


@pytest.fixture(scope="session")
def sampled(line, tmp_path_factory):
    """A real, tempered run on the line."""
    path = tmp_path_factory.mktemp("sampled") / "sampled.zarr"
    return hpcmm.calibrate(line.problem(), path, seed=1, stop="strict", progress=False).path


@pytest.fixture(scope="session")
def every_kind(line, tmp_path_factory):
    """A store with each kind of data, under names that a page, a figure or a spreadsheet might run."""
    doses = pd.DataFrame({"dose": [0, 1, 3, 10, 30, 100] * 2, "strain": ["=1+1"] * 6 + ["$x^{$"] * 6, "n": 50})
    course = pd.DataFrame({"time": line.times, "role": ["fit"] * 10 + ["test"] * 2})
    cells = pd.DataFrame({"cell": range(1, 61), "dose": [5, 10] * 30, "time": 2})
    spread = pd.DataFrame(np.random.default_rng(0).lognormal(0, 0.3, (60, 2)), columns=["k", "A0"])
    dosed = {"file": doses, "set": {"A0": "dose + 0.1"}, "units": {"dose": "nM"}, "condition_column": "strain"}
    late, many = {"observable": "A", "at": 2.0}, {"file": cells, "population": "cells"}
    data = {
        "<script>alert(1)</script>": {"file": course, "time": "time", "observable": "A", "sd": 0.3},
        "held": {"kind": "relative", "file": course, "time": "time", "observable": "A"}
        | {"hold_out": {"role": "test"}, "scale": 2.0, "offset": 1.0, "sd": 0.3},
        "=blot": {"kind": "ordinal", "file": course, "time": "time", "observable": "A"}
        | {"categories": ["<b>none", "=2+2", "_strong"]},
        "fate": {"kind": "nominal", **many, "cell": "cell", "set": {"A0": "dose"}}
        | {"categories": ["lives", "dies"], "features": [late, {"observable": "A", "at": 0.0}]}
        | {"weights": {"value": [3, -1], "prior": "normal", "mean": 0, "sd": 3}, "intercept": 0.2},
        "process": {"kind": "gaussian-process", **dosed, "features": [late | {"log10": True}]}
        | {"center": 50, "spread": 20, "sd": 2.0},
        "counts": {"kind": "fraction", **dosed, "population": "cells", "features": [late]}
        | {"fate": "above", "threshold": 3.0, "total_column": "n"},
        "deaths": {"kind": "event-times", **many, "sd": 0.1}
        | {"features": [{"observable": "A", "at": "falls_to", "level": 3.0, "read": "time"}], "end": 6},
        "flow": {"kind": "snapshot", **many, "time": "time", "value": ["first", "second"], "scale": "raw"}
        | {"features": ["A", "A * k"], "sd": [0.1, 0.1], "dispersion": 1.0},
    }
    population = {"file": spread.assign(cell=cells["cell"]), "cell": "cell", "relative": {"k": "k", "A0": "A0"}}
    scenario = {
        "title": "</title><script>alert(2)</script>",
        "model": line.network,
        "simulation": {"duration": 6, "points": 40, "time_unit": "h"},
        "parameters": {"k": {"prior": "log-normal", "sd_log10": 0.5}},
        "conditions": {"=1+1": {}, "$x^{$": {"scale": {"k": 2}}},
        "populations": {"cells": population},
    }
    made = hpcmm.synthesize(scenario | {"data": data}, seed=1)
    problem = hpcmm.build(scenario, data={n: spec | {"file": made[f"{n}.csv"]} for n, spec in data.items()})
    path = tmp_path_factory.mktemp("kinds") / "kinds.zarr"
    return write_store(path, problem, near_nominal(problem, 100, 0.05), steps=100, stopped_by="max-time")
