import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.linalg import block_diag

import hpcmm
from hpcmm import InputError
from hpcmm.analysis.missed_moments import missed_moments
from hpcmm.measurement.cytometer import Cytometer
from hpcmm.measurement.first_tube import FirstTube
from hpcmm.measurement.moments import Scale, moments
from hpcmm.scenario.sources import Sources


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


@pytest.mark.parametrize("tube_gain", [0, 0.1])
def test_log_likelihood_is_the_normal_density_of_the_moments(calibration, cells, tube_gain):
    later = [cells(time, 900) for time in (1, 3)]
    table = pd.concat(one.assign(t=time) for time, one in zip((1, 3), later, strict=True))
    content = calibration(table, sd=0.1, dispersion=1.5, tube_gain=tube_gain)
    content["populations"]["start"] = {"vary": ["A", "B"], "cv": 0.35, "cells": 300}
    problem = hpcmm.load(content, rtol=1e-9)
    found, _ = problem.log_likelihood(problem.values({"k1": 0.6, "k2": 0.2}))

    def terms(logs):
        a, b = (logs - logs.mean(axis=0)).T
        return np.array([a, b, a * a, a * b, b * b])

    def moments(logs):
        return np.array([*logs.mean(axis=0), *np.cov(logs.T)[np.triu_indices(2)]])

    spread, scores = np.sqrt(np.log1p(0.35**2)), np.random.default_rng(0).standard_normal((300, 2))
    a, b = ([100, 30] * np.exp(spread * scores - spread**2 / 2)).T
    decays, seen = np.exp(np.outer([1, 3], [-0.6, -0.2])), [np.log(one.to_numpy()) for one in later]
    predicted = [np.log([a * first, b * second + 1.5 * a * (second - first)]).T for first, second in decays]
    own = block_diag(*(np.cov(terms(logs)) / 900 for logs in seen))
    covariance = 1.5**2 * (
        0.99 * own + 0.01 * np.diag(np.diag(own)) + np.cov(np.vstack(list(map(terms, predicted)))) / 300
    )
    covariance += np.diag([tube_gain**2] * 2 + [0] * 3 + [tube_gain**2] * 2 + [0] * 3)
    mean = np.concatenate([moments(logs) + np.array([0, 0, 0.01, 0, 0.01]) for logs in predicted])
    exact = stats.multivariate_normal(mean, covariance).logpdf(np.concatenate(list(map(moments, seen))))
    assert found[0] == pytest.approx(exact)


def test_the_first_tubes_errors_are_carried_as_a_solve_would(cells):
    first, scale = cells(0, 20_000), Scale("log", np.full(2, 1e-9))

    def later(a, b):
        return np.log([a * 0.55, b * 0.82 + 0.4 * a]).T[None]

    tube = FirstTube({name: first[name].to_numpy() for name in "AB"}, ["A", "B"], scale)
    cytometer = Cytometer(*np.array([[[1, 1]], [[0, 0]], [[0, 1.5]], [[100, 0]], [[0.01, 0.01]]]), np.zeros((1, 1)))
    (by_gain,), (by_noise,), (by_counting,) = tube.effects((clean := later(first.A, first.B))[None], cytometer)
    brighter = moments(later(first.A * 1.01, first.B)) - moments(clean)
    np.testing.assert_allclose(by_gain[:, 0], brighter[0] / 0.01, atol=0.01)
    noisy = first * np.random.default_rng(7).lognormal(0, 0.1, first.shape)
    np.testing.assert_allclose(by_noise, (moments(later(noisy.A, noisy.B)) - moments(clean))[0], atol=0.0025)
    rng = np.random.default_rng(8)
    counted = moments(later(rng.normal(first.A, 10).clip(1), 1.5 * rng.poisson(first.B / 1.5))) - moments(clean)
    np.testing.assert_allclose(by_counting, counted[0], rtol=0.3, atol=0.001)


def test_the_first_tube_is_read_by_the_same_instrument(calibration, cells):
    rng = np.random.default_rng(0)

    def read(amounts):
        return 40.0 * 4 * pd.DataFrame(rng.poisson((amounts + 20) / 4), columns=amounts.columns)

    later = pd.concat(read(cells(time, 4000)).assign(t=time) for time in (1, 3))
    background = {"prior": "uniform", "lower": 0, "upper": 50}
    content = calibration(later, read(cells(0, 3000)), sd=0, gain=40, counting=4, background=[background, 20])
    content["conditions"] = {"same": {"scale": {"A": 1}, "set": {"B": "B"}}}
    content["data"]["flow"]["condition"] = "same"
    best = hpcmm.optimize(content, starts=2, progress=False).parameters
    assert [best[name] for name in ("k1", "k2", "flow_background_A")] == pytest.approx([0.6, 0.2, 20], rel=0.06)
    assert best["flow_dispersion"] < 2


@pytest.mark.parametrize("k2", [0.2, 0.4])
def test_a_misfit_names_its_moments(calibration, cells, k2):
    content = calibration(pd.concat([cells(time, 500).assign(t=time) for time in (1, 3)]), sd=0, tube_gain=0)
    problem = hpcmm.load(content)
    point = {"k1": 0.6, "k2": k2, "flow_dispersion": 1 if k2 == 0.2 else 4}
    found = missed_moments(problem, np.array([[point[name] for name in problem.names]]))
    assert len(found) == (k2 != 0.2)
    assert all("4.0 times as wide" in line and "it misses mean(B) at time 3 by" in line for line in found)


def test_a_gate_on_the_first_tube_is_all_that_a_store_keeps(calibration, cells):
    first, later = cells(0, 400).assign(CD4=np.arange(400.0)), cells(1, 300).assign(t=1)
    first.loc[399, "A"] = -5
    gated = calibration(later, first)
    gated["populations"]["start"]["where"] = {"CD4": {"above": 99.5}}
    problem, by_hand = hpcmm.load(gated), hpcmm.load(calibration(later, first[100:]))
    stored = Sources.from_bundle(problem.bundle())
    scores = [one.log_likelihood(one.values())[0][0] for one in (problem, by_hand, type(problem)(stored))]
    assert np.isfinite(scores[0]) and scores == pytest.approx([scores[0]] * 3)
    assert np.isnan(stored.tables["populations.start"].numbers("A")[:100]).all()
    assert problem.solve(problem.values())[0].min() == 0  # A negative reading is no amount.
    gated["populations"]["start"]["where"] = {"CD4": {"above": 1000}}
    with pytest.raises(InputError, match="where picks no row"):
        hpcmm.load(gated)


def test_nuisances_that_are_stated_are_found(calibration, cells):
    rng, tubes = np.random.default_rng(0), []
    for time in (1, 3):
        amounts = pd.concat([cells(time, 1400), cells(0, 600, seed=time)])
        tubes.append((amounts * (rng.random(amounts.shape) > 0.05)).assign(t=time, day=["x", "y"] * 1000))
    share = {"prior": "uniform", "lower": 0, "upper": 1}
    content = calibration(pd.concat(tubes), cells(0, 1000), non_responders=share, replicate_column="day", sd=0)
    best = hpcmm.optimize(content, starts=4, progress=False).parameters
    assert [best[name] for name in ("k1", "k2", "flow_non_responders")] == pytest.approx([0.6, 0.2, 0.3], abs=0.03)
    assert best["flow_dispersion"] < 1.5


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
