import numpy as np
import pandas as pd
import pytest
from scipy import stats

import hpcmm
from hpcmm import InputError


@pytest.fixture
def calibration(chain, cells):
    def make(later, first=None, **options):
        prior = {"prior": "log-normal", "median": 0.4, "sd_log10": 0.5}
        data = {"kind": "snapshot", "file": later, "time": "t", "population": "start"}
        return {
            "model": chain,
            "parameters": {"k1": prior, "k2": prior},
            "populations": {
                "start": {"file": cells(0, 300) if first is None else first, "absolute": {"A": "A", "B": "B"}}
            },
            "data": {"flow": data | {"features": ["A", "B"], "value": ["A", "B"]} | options},
        }

    return make


def test_log_likelihood_is_the_normal_density_of_the_moments(calibration, cells):
    first, later = cells(0, 300), cells(1, 900)
    problem = hpcmm.load(calibration(later.assign(t=1), first, sd=0.1, dispersion=1.5), rtol=1e-9)
    found, _ = problem.log_likelihood(problem.values({"k1": 0.6, "k2": 0.2}))

    def moments(table):
        return np.array([*table.mean(), *table.cov().to_numpy()[np.triu_indices(2)]])

    decay = np.exp([-0.6, -0.2])
    predicted = pd.DataFrame({"A": first.A * decay[0], "B": first.B * decay[1] + 1.5 * first.A * np.diff(decay)[0]})
    a, b = (np.log(later) - np.log(later).mean()).to_numpy().T
    spread = np.cov([a, b, a * a, a * b, b * b])
    covariance = (0.99 * spread + 0.01 * np.diag(np.diag(spread))) * (1 / 900 + 1 / 300) * 1.5**2
    mean = moments(np.log(predicted)) + np.array([0, 0, 0.01, 0, 0.01])
    assert found[0] == pytest.approx(stats.multivariate_normal(mean, covariance).logpdf(moments(np.log(later))))


def test_posterior_covers_the_truth_beside_other_data(calibration, cells, tmp_path):
    content = calibration(pd.concat([cells(time, 500).assign(t=time) for time in (1, 3)]), sd=0)
    bulk = pd.DataFrame({"t": [1.0], "value": [100 * np.exp(-0.6)]})
    content["data"]["bulk"] = {"file": bulk, "time": "t", "observable": "A", "sd": 5}
    run = hpcmm.calibrate(hpcmm.load(content), tmp_path / "run.zarr", seed=1, stop="paper", progress=False)
    for name, truth in (("k1", 0.6), ("k2", 0.2)):
        draws = run.posterior[name].values
        assert abs(draws.mean() - truth) < 3 * draws.std() < 0.25 * truth


def test_synthesized_cells_favour_the_rates_that_made_them(calibration):
    truth = pd.DataFrame({"k1": [0.6], "k2": [0.2]})
    design = calibration(pd.DataFrame({"t": [1.0] * 500}), sd=0.05)
    (table,) = hpcmm.synthesize(design, parameters=truth).values()
    problem = hpcmm.load(calibration(table, sd=0.05))
    scores, _ = problem.log_likelihood(problem.values({"k1": [0.5, 0.6, 0.7], "k2": [0.2] * 3}))
    assert scores.argmax() == 1


def test_bad_snapshots_are_named(calibration, cells):
    for table, options, message in (
        (cells(1, 10), {}, "too few cells"),
        (cells(1).assign(B=2.0), {}, "'B' is constant"),
        (cells(1), {"value": ["A"]}, "one column for each feature"),
    ):
        with pytest.raises(InputError, match=message):
            hpcmm.load(calibration(table.assign(t=1), **options))
