"""Cells whose own values were not measured, against brute force on the closed form."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import hpcmm
from hpcmm.measurement.own_effects import integrate_normal, lattice
from tests.support import traces
from tests.support.traces import TRUTH

SCORES = np.linspace(-5, 5, 301)


def brute_force(log_density, correlation=0.0):
    """The log of the mean over the population, for each cell."""
    first, second = (one.reshape(-1, 1) for one in np.meshgrid(SCORES, SCORES))
    weights = special.log_softmax(-(first**2 + second**2) / 2, axis=0)
    second = correlation * first + np.sqrt(1 - correlation**2) * second
    own = (TRUTH[name] * traces.factors(TRUTH[f"cells_cv_{name}"], z) for name, z in (("k_on", first), ("E_0", second)))
    return special.logsumexp(weights + log_density(*own), axis=0)


def score(content, **changes):
    problem = hpcmm.build(content).with_precision(rtol=1e-7, **changes)
    return problem.log_likelihood(problem.values({k: v for k, v in TRUTH.items() if k in problem.columns}))[0][0]


@pytest.mark.parametrize("effects", [1, 2, 3, 4, 5])
def test_linear_readings_give_the_normal_density_and_posterior(effects):
    rng, nodes = np.random.default_rng(effects), lattice(effects, 1)
    slopes, count = rng.normal(size=(7, effects)), 300
    y, centres = slopes @ (0.5 * rng.normal(size=effects)) + 0.1 * rng.normal(size=7), slopes @ nodes.scores
    draws = np.column_stack([rng.random(count), rng.normal(size=(count, effects))])
    rows = np.tile(y, count), np.full(7 * count, 10.0), np.tile(np.arange(7), count), 7 * np.arange(count + 1)
    found = integrate_normal(centres, nodes.slopes(centres), nodes.log_weights, *rows, draws)
    exact = stats.multivariate_normal(cov=slopes @ slopes.T + 0.01 * np.eye(7)).logpdf(y)
    np.testing.assert_allclose(found + 7 * stats.norm.logpdf(0, 0, 0.1), exact, atol=0.03 if effects < 5 else 0.1)
    at = draws[:, 0].astype(int)
    own = nodes.scores.T[at] + np.einsum("ekn,nk->ne", nodes.slopes(nodes.scores)[..., at], draws[:, 1:])
    precision = np.eye(effects) + 100 * slopes.T @ slopes
    standard = (own - np.linalg.solve(precision, 100 * slopes.T @ y)) @ np.linalg.cholesky(precision)
    assert stats.kstest(standard.ravel(), "norm").pvalue > 0.01


@pytest.mark.parametrize(("noise", "correlation"), [("normal", 0), ("log-normal", -0.5), ("student-t", 0)])
def test_traces_with_gaps_in_any_order(noise, correlation):
    table = traces.traces(8, 0).query("value > 0.2").sample(frac=0.8, random_state=0)
    sd = 0.05 if noise == "log-normal" else 0.02
    density = {
        "normal": lambda y, x: stats.norm.logpdf(y, x, sd),
        "log-normal": lambda y, x: stats.lognorm.logpdf(y, sd, scale=x),
        "student-t": lambda y, x: stats.t.logpdf(y, 4, x, sd),
    }[noise]

    def log_density(*own):
        cells = (rows for _, rows in table.groupby("cell"))
        return np.column_stack([density(c.value.values, traces.cleaved(c.time.values, *own)).sum(1) for c in cells])

    content = traces.scenario(table.assign(error=sd), noise=noise, sd_column="error")
    content["populations"]["cells"]["correlations"] = [{"between": ["k_on", "E_0"], "value": correlation}]
    exact = brute_force(log_density, correlation).sum()
    assert score(content) == pytest.approx(exact, abs=1 if noise == "student-t" else 0.3)
    assert score(content, nodes=16) == pytest.approx(exact, abs=0.05)


def test_names_may_begin_again_at_each_dose():
    dishes = [traces.traces(4, seed).assign(dose=dose) for seed, dose in enumerate((0.06, 0.07))]
    apart, together = (
        [score(traces.scenario(table, set={"k_cut": "dose"})) for table in tables]
        for tables in (dishes, [pd.concat(dishes)])
    )
    assert together[0] == pytest.approx(sum(apart))


def test_fates():
    table = pd.DataFrame({"time": [20, 40] * 30, "value": ["dead", "alive", "alive", "dead", "dead"] * 12})
    fixed = {"categories": ["alive", "dead"], "steps": [], "slope": 8, "intercept": -0.6, "weights": 1}
    content = traces.scenario(table, kind="nominal", **fixed)
    del content["data"]["fret"]["cell"]
    signs = np.where(table.value == "dead", 1, -1)
    exact = brute_force(lambda *own: special.log_expit(signs * 8 * (traces.cleaved(table.time.values, *own) - 0.6)))
    assert score(content) == pytest.approx(exact.sum(), abs=0.05)


def test_a_run_recovers_the_spreads_and_fits_each_cell(tmp_path):
    table = traces.traces(25, 1, frames=6)
    content = traces.scenario(table, hold_out={"cell": "c0"}, sd=0.02)
    content["parameters"] = {"k_on": 0.08, "E_0": content["parameters"]["E_0"]}
    content["populations"]["cells"]["cv_of"]["k_on"] = 0.4
    hpcmm.calibrate(hpcmm.build(content), out := tmp_path / "run.zarr", stop="paper", progress=False)
    draws = hpcmm.open_run(out).to_frame()
    for name in ("E_0", "cells_cv_E_0"):
        assert abs(draws[name].mean() - TRUTH[name]) < 3 * draws[name].std() < 0.7 * TRUTH[name]
    fit = hpcmm.analysis.predict_data(out, draws=100)["fret"]
    widths = (fit["upper"] - fit["lower"]).values
    assert np.abs(fit["median"] - fit["observed"])[6:].std() < 0.02
    assert widths[2] > 3 * widths[6:].mean()  # The cell that is held out could be any.
    assert len(set(fit["series"].values)) == 25
    hpcmm.report(out, tmp_path / "report.html")
    assert "25 of 25 traces" in (tmp_path / "report.html").read_text()


def test_what_cannot_be_integrated_is_refused():
    table = traces.traces(3, 0)
    with pytest.raises(hpcmm.InputError, match="depend on each other"):
        hpcmm.build(traces.scenario(table, kind="monotone"))
    content = traces.scenario(table)
    content["populations"]["cells"] = {"file": table[::12], "cell": "cell", "vary": ["k_on"], "cv": 0.3}
    with pytest.raises(hpcmm.InputError, match="draws k_on at random beside"):
        hpcmm.build(content)
