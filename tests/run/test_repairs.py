"""A run mends a grid, a budget, a horizon or a scale that would cut or move its posterior, or is not converged."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import hpcmm
from hpcmm.diagnostics.cuts import find_cut
from hpcmm.priors.densities import Priors
from hpcmm.priors.shapes import LINEAR, UNIFORM, Prior
from tests.ode.models import network, reactions

PRIOR = {"prior": "log-normal", "sd_log10": 0.3}
Z = np.linspace(-5, 5, 2001)


def calibrate(problem, tmp_path, **options):
    run = hpcmm.calibrate(problem, tmp_path / "run.zarr", max_steps=40_000, progress=False, **options)
    return run, hpcmm.open_run(run).to_frame()


def table(**columns):
    return {"file": pd.DataFrame(columns), **({"time": "time"} if "time" in columns else {})}


@pytest.fixture
def early_peak():
    """It peaks after two minutes, and is followed for a day."""
    times = np.array([1, 2, 4, 8, 15, 1440])

    def scaled(on):
        course = lambda t: np.exp(-0.2 * t) - np.exp(-on * t)  # noqa: E731
        return course(times) / course(np.log(on / 0.2) / (on - 0.2))

    model = reactions({"A": 100, "B": 0}, ("A", "B", "k * A"), ("B", None, "0.2 * B"), k=1.0)
    data = table(time=times, value=scaled(1.0)) | {"observable": "B", "normalize": "max", "sd": 0.05}
    return hpcmm.build(model=model, parameters={"k": PRIOR}, data={"a": data}), scaled


def test_a_peak_between_the_grid_points(early_peak, tmp_path):
    problem, scaled = early_peak
    assert hpcmm.evaluate(problem).log_likelihood[0] == pytest.approx(6 * norm.logpdf(0, 0, 0.05), abs=0.05)
    k = 10 ** (0.3 * Z)
    mass = norm.pdf(Z) * norm.pdf(scaled(1.0), scaled(k[:, None]), 0.05).prod(axis=1)
    run, draws = calibrate(problem, tmp_path)
    assert run.converged and run.status.fineness > 1
    assert draws["k"].median() == pytest.approx(np.interp(0.5, mass.cumsum() / mass.sum(), k), rel=0.05)
    assert hpcmm.open_run(run).problem.precision.fineness == run.status.fineness


def test_the_last_audit_alone_also_mends_the_grid(early_peak, tmp_path, monkeypatch):
    monkeypatch.setattr("hpcmm.diagnostics.solver_auditor.SolverAuditor.preview", lambda self, *_: self._precision)
    run, draws = calibrate(early_peak[0], tmp_path)
    assert run.converged and run.status.first_draw and draws["k"].median() == pytest.approx(1, rel=0.08)


def test_a_budget_that_runs_out(tmp_path):
    """The data say nothing of the speed, but a fast oscillator takes more steps."""
    model = network({"x": "s * y", "y": "-s * x"}, {"x": 1, "y": 0}, s=1.0)
    data = table(time=[40], value=[0]) | {"observable": "x", "sd": 100}
    problem = hpcmm.build(model=model, simulation={"max_steps": 100}, parameters={"s": PRIOR}, data={"a": data})
    run, draws = calibrate(problem, tmp_path)
    assert run.converged and run.status.patience > 1
    assert np.log10(draws["s"]).quantile([0.1, 0.9]).tolist() == pytest.approx([-0.384, 0.384], abs=0.08)


def half_time(level, observed=9.5, **more):
    model = reactions({"A": "A_0", "B": 0}, ("A", "B", "k * A"), k=0.1, A_0=100.0)
    feature = {"observable": "B", "at": "rises_to", "level": level, "read": "time"}
    data = table(value=[observed]) | {"features": [feature], "sd": 3}
    return hpcmm.build(model=model, simulation={"duration": 10}, data={"half": data}, **more)


def test_a_landmark_beyond_the_grid(tmp_path):
    problem = half_time(50, parameters={"k": PRIOR})
    assert hpcmm.evaluate(problem, {"k": 0.05}).log_likelihood[0] == pytest.approx(
        norm.logpdf(9.5, 13.863, 3), abs=0.01
    )
    k = 0.1 * 10 ** (0.3 * Z)
    expected = np.average(k < np.log(2) / 10, weights=norm.pdf(Z) * norm.pdf(9.5, np.log(2) / k, 3))
    run, draws = calibrate(problem, tmp_path, stop="strict")
    assert run.converged and (draws["k"] < np.log(2) / 10).mean() == pytest.approx(expected, abs=0.06)


def test_a_best_fit_and_its_profile_get_the_grid_that_they_need(early_peak):
    problem, scaled = early_peak
    found = hpcmm.profile(problem, progress=False)
    one = found.parameters["k"]
    assert found.converged and one.estimate == pytest.approx(1, rel=0.02)
    falls = [(((scaled(end) - scaled(1.0)) / 0.05) ** 2).sum() / 2 for end in (one.lower, one.upper)]
    assert falls == pytest.approx([1.92, 1.92], abs=0.1)


@pytest.mark.parametrize("observed", [9.5, 25])
def test_a_best_fit_or_its_interval_beyond_the_grid(observed):
    problem = half_time(50, observed, parameters={"k": {"prior": "log-uniform", "lower": 0.005, "upper": 1}})
    one = hpcmm.profile(problem, progress=False).parameters["k"]
    expected = np.log(2) / (observed + 3 * np.array([1.96, 0, -1.96]))
    assert [one.lower, one.estimate, one.upper] == pytest.approx(expected, rel=0.01)


def test_a_cut_that_cannot_be_mended_is_not_called_converged(tmp_path):
    model = network({"x": "sqrt(1.2 - k) - x"}, {"x": 0}, k=1.0)
    data = table(time=[1], value=[0]) | {"observable": "x", "sd": 100}
    run, _ = calibrate(hpcmm.build(model=model, parameters={"k": PRIOR}, data={"a": data}), tmp_path)
    assert (run.converged, run.status.stopped_by, run.status.audit["cut_by"]) == (False, "failures", "not_finite")
    assert "cut off about" in str(run.summary())


def test_failures_where_the_likelihood_has_fallen_away_are_harmless(tmp_path):
    model = network({"x": "k * x^2"}, {"x": 1}, k=0.5)  # it explodes before time 1 if k > 1
    data = table(time=[1], value=[3]) | {"observable": "x", "sd": 2}
    run, _ = calibrate(hpcmm.build(model=model, parameters={"k": PRIOR}, data={"a": data}), tmp_path)
    assert run.converged and run.status.failures["step_underflow"] > 100


def test_a_species_in_tiny_units_that_starts_at_zero(tmp_path):
    model = network({"G": "-1e-9 * G", "X": "1e-30 * G / 25 - k * X"}, {"G": 25, "X": 0}, k=1.0)
    times = np.array([0.5, 1, 2, 4, 100])
    data = table(time=times, value=1 - np.exp(-times)) | {"observable": "1e30 * X", "sd": 0.002}
    run, draws = calibrate(hpcmm.build(model=model, parameters={"k": PRIOR}, data={"a": data}), tmp_path)
    assert run.converged and run.status.check == "scales"
    assert draws["k"].mean() == pytest.approx(1, abs=0.5 * draws["k"].std())


@pytest.mark.parametrize("dimension", [1, 20])
@pytest.mark.parametrize("missing", [0, 0.1, 0.3])
def test_the_share_that_is_cut_off_a_normal_distribution(dimension, missing):
    rng, edge = np.random.default_rng(0), norm.isf(missing or 1e-5)
    draws = rng.standard_normal((400, dimension))
    draws = draws[draws[:, 0] < edge]

    def score(points):
        fails = points[:, 0] > edge
        return np.where(fails, -np.inf, -(points**2).sum(axis=1) / 2), fails.astype(int)

    flat = Priors({str(i): Prior("flat", LINEAR, UNIFORM, -50, 100, lower=-50, upper=50) for i in range(dimension)})
    cut = find_cut(score, flat, np.ones(dimension, bool), np.array([1]), draws, score(draws)[0], 2048, rng)
    assert missing / 2.5 < cut.share < 2.5 * missing if missing else cut is None
