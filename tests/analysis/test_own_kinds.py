"""A user's kind is predicted and plotted by what it says of itself."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm.analysis import predict_data, predict_doses
from hpcmm.analysis.observations import same_observations
from hpcmm.analysis.predictive import judge_censored
from tests.support.stores import near_nominal, write_store

KINDS = """
import numpy as np
from scipy import special, stats

import hpcmm
from hpcmm.measurement import Parameter


class Counts(hpcmm.Measurement):
    # Names of its own, which mean nothing to the analyses.
    bounds, scale, panels = (0, 1), 2.0, 3

    def expected(self, x):
        return x[:, :, 0]

    def pointwise(self, x, p):
        return stats.poisson.logpmf(self.observed, self.expected(x))

    def simulate(self, x, p, rng):
        return rng.poisson(self.expected(x))


class Saturating(Counts):
    noise_free_unit, scored_as = "spots", ("counts up to", 9)

    def read(self):
        observed = super().read()
        self.censoring_bounds = np.where(observed >= 9, [[9], [np.inf]], np.nan)
        return observed

    def pointwise(self, x, p):
        return np.where(self.observed >= 9, stats.poisson.logsf(8, x[:, :, 0]), super().pointwise(x, p))

    def noise_free(self, x, p, rng):
        return x[:, :, 0]


class Fate(hpcmm.Measurement):
    category_names, report_panels = ("lives", "dies"), ("categories", "weights")

    def parameters(self):
        return {"gain": Parameter(0.3, {"prior": "log-normal", "sd_log10": 1}, positive=True)}

    def noise_free(self, x, p, rng):
        return special.expit((p["gain"] * x[:, :, 0])[..., None] * [-1, 1])

    def pointwise(self, x, p):
        return special.log_expit(p["gain"] * x[:, :, 0] * (2 * self.observed - 1))

    def simulate(self, x, p, rng):
        return (rng.random(x.shape[:2]) < self.noise_free(x, p, rng)[..., 1]).astype(float)

    def feature_weights(self, p):
        return {"A": p["gain"][:, 0]}
"""


@pytest.fixture
def run(line, tmp_path):
    """The amount at time 0 is the dose, whatever the draw."""
    (tmp_path / "kinds.py").write_text(KINDS)

    def make(kind, values):
        table = pd.DataFrame({"dose": [1, 4, 8], "time": 0, "value": values})
        data = {"file": table, "time": "time", "observable": "A", "set": {"A0": "dose"}}
        problem = hpcmm.build(
            model=line.network,
            simulation={"duration": 1},
            parameters={"k": {"prior": "log-normal", "sd_log10": 1}},
            data={"y": data | {"kind": f"{tmp_path / 'kinds.py'}:{kind}"}},
        )
        return hpcmm.open_run(write_store(tmp_path / f"{kind}.zarr", problem, near_nominal(problem, 50)), True)

    return make


def test_a_kind_that_only_simulates(run):
    counts = run("Counts", [1, 3, 9])
    assert judge_censored(counts) == ({}, []) and "category" not in predict_data(counts)["y"].dims
    found = predict_doses(counts, doses=[20]).squeeze()
    assert found["lower"] < 17 and found["upper"] > 23


def test_a_kind_with_censored_rows_and_a_noise_free_value(run):
    saturating = run("Saturating", [1, 3, 9])
    assert judge_censored(saturating) == ({"y": 1}, [])
    np.testing.assert_allclose(predict_data(saturating)["y"]["chance"], [np.nan, np.nan, stats.poisson.sf(8, 8)])
    found = predict_doses(saturating, doses=[20]).squeeze()
    assert (found["lower"], found["upper"], found.attrs["value"]) == (20, 20, "y (spots)")


def test_likelihoods_in_different_measures_are_not_compared(run):
    counts, saturating = (run(kind, [1, 3, 5]).problem for kind in ("Counts", "Saturating"))
    assert same_observations(counts, counts) and not same_observations(counts, saturating)


def test_a_kind_with_categories_and_panels(run):
    fate = run("Fate", [0, 1, 1])
    found = predict_data(fate)["y"]["probability"].sel(category="dies")
    np.testing.assert_allclose(found, stats.logistic.cdf(0.3 * np.array([1, 4, 8])), atol=0.01)
    figures = hpcmm.report(fate, draws=40).figures
    assert {"fit-y", "categories-y", "weights-y", "doses-y"} <= figures.keys()
    assert figures["weights-y"].axes[0].get_xlabel() == "weight per unit"
