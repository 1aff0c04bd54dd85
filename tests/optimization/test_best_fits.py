import json
import signal
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import hpcmm
from hpcmm import InputError
from hpcmm.cluster import Exchange
from hpcmm.network import Network, Reaction, parse
from hpcmm.optimization import climber
from hpcmm.optimization.local import Searches
from hpcmm.optimization.search import GlobalSearch
from hpcmm.pool import LocalPool, limit_threads
from hpcmm.posterior.derivatives import linearise
from hpcmm.posterior.function import FunctionPosterior
from tests.support.chain import exact_b, write_scenario

T = np.linspace(0.2, 6, 30)
NOISE = np.random.default_rng(0).normal(0, 0.05, len(T))
BOX = {"prior": "log-uniform", "lower": 1e-3, "upper": 1e3}


def study(observable, values, parameters, rate="k * A", **data):
    network = Network({"A": 1.0}, {"k": 1.0, "j": 1.0}, (Reaction(parse(rate, "test"), {"A": -1.0}),))
    table = {"file": pd.DataFrame({"t": T, "value": values}), "time": "t", "observable": observable, "sd": 0.05}
    return hpcmm.build(model=network, parameters=parameters, data={"d": table | data})


def fit(problem, **options):
    return hpcmm.optimize(problem, progress=False, **options)


@pytest.fixture(scope="module")
def line():
    """Linear in a and b, so the likelihood is exactly normal."""
    normal = {"prior": "normal", "mean": 0, "sd": 0.5}
    design = np.column_stack([np.exp(-T), np.ones(len(T))])
    values = design @ [2, 0.5] + NOISE
    return study("a * A + b", values, {"a b": normal}), design, values


def test_it_maximises_the_posterior_and_reports_the_likelihood(line):
    problem, design, values = line
    expected = np.linalg.solve(design.T @ design / 0.05**2 + np.eye(2) / 0.25, design.T @ values / 0.05**2)
    found = fit(problem)
    assert list(found.parameters.values()) == pytest.approx(expected, abs=1e-4)
    assert found.log_likelihood == pytest.approx(stats.norm(design @ expected, 0.05).logpdf(values).sum(), abs=1e-3)
    assert found.log_posterior - found.log_likelihood == pytest.approx(
        stats.norm(0, 0.5).logpdf(expected).sum(), abs=1e-3
    )
    assert (found.converged, found.stopped_by, len(found.optima), found.ridge) == (True, "repeats", 1, [])


def test_it_finds_the_best_of_many_optima():
    values = np.sin(7 * T) + np.exp(-0.3 * T) + NOISE
    found = fit(study("sin(w * time) + A", values, {"w": BOX | {"upper": 20}, "k": BOX}))
    assert (found.parameters["w"], found.parameters["k"]) == pytest.approx((7, 0.3), abs=0.03)
    assert len(found.optima) > 1


def test_mirror_images_are_distinct_optima_and_a_ridge_is_one():
    mirrored = fit(study("a^2 * A", 4 * np.exp(-T) + NOISE, {"a": {"prior": "uniform", "lower": -5, "upper": 5}}))
    assert sorted(one.parameters["a"] for one in mirrored.optima[:2]) == pytest.approx([-2, 2], abs=0.05)
    ridge = fit(study("A", np.exp(-T) + NOISE, {"k j": BOX}, "k * j * A"))
    assert ridge.converged and ridge.ridge == ["k", "j"] and ridge.optima[0].found == ridge.times_found


def test_amounts_on_a_linear_scale_and_a_bound():
    priors = {"k": {"prior": "uniform", "lower": 0, "upper": 1e5}, "a": {"prior": "uniform", "lower": 0, "upper": 1.5}}
    values = 2 * np.exp(-0.4 * T) + NOISE
    found = fit(study("a * A", values, priors))
    expected = optimize.minimize_scalar(lambda k: ((1.5 * np.exp(-k * T) - values) ** 2).sum(), (0.1, 0.5)).x
    assert (found.parameters, found.at_bounds) == (pytest.approx({"k": expected, "a": 1.5}, rel=1e-3), ["a"])


def test_failed_starts_are_normal_and_only_failures_are_refused():
    values = np.exp(-T) + NOISE
    assert fit(study("A + 0 * sqrt(k - 0.9)", values, {"k": BOX | {"upper": 1.2}})).parameters["k"] == pytest.approx(
        1, abs=0.1
    )
    with pytest.raises(InputError, match=r"none of .* searches"):
        fit(study("A + sqrt(-k)", values, {"k": BOX}))


def test_a_function_without_a_fisher_matrix_is_climbed_too():
    priors = {"x y": {"prior": "uniform", "lower": -5, "upper": 5}}
    posterior = FunctionPosterior(lambda p: -optimize.rosen(np.array([p["x"], p["y"]])) * 100, priors, True, {})
    search = GlobalSearch(climber.Climber(posterior.target, LocalPool(), Exchange(), str), posterior.target(), 0, 24)
    while not search.is_done:
        search.advance()
    assert search.ends.points[search.ends.values.argmax()] == pytest.approx([1, 1], abs=0.02)


def test_threads_and_workers_change_nothing(tmp_path, monkeypatch):
    problem, results = hpcmm.load(write_scenario(tmp_path)), []
    monkeypatch.setattr(climber.Climber, "_blocks", lambda self, count: min(count, blocks))
    for blocks, workers in ((1, 0), (3, 0), (4, 2)):
        with limit_threads(blocks):
            results.append(fit(problem, seed=5, starts=40, workers=workers).to_dict() | {"seconds": 0})
    assert results[0] == results[1] == results[2] and results[0]["starts"] == 40
    assert fit(problem, seed=6, starts=40).values != results[0]["values"]


def test_the_command_writes_what_other_commands_take(tmp_path, cli):
    scenario, out, page = write_scenario(tmp_path), tmp_path / "best.csv", tmp_path / "fit.html"
    out.write_text(pd.DataFrame({"k1": [1], "log_likelihood": 0, "log_posterior": 0}).to_csv(index=False))
    done = cli("optimize", scenario, "--out", out, "--report", page, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["parameters"]) == (0, pytest.approx({"k1": 1, "k2": 0.3}, rel=0.01))
    assert hpcmm.evaluate(scenario, out, rtol=1e-7).log_likelihood[0] == pytest.approx(
        found["log_likelihood"], abs=1e-4
    )
    assert all(text in page.read_text() for text in ("Data against fit", "Searches", "8 of 8 fitted rows"))
    for bad in ({"out": tmp_path / "B.csv"}, {"starts": 0}, {"max_time": 0}, {"out": tmp_path / "best.txt"}):
        with pytest.raises(InputError):
            fit(scenario, **bad)


def test_a_signal_or_the_time_limit_gives_the_best_so_far(tmp_path):
    command = [sys.executable, "-m", "hpcmm", "optimize", write_scenario(tmp_path), "--starts", "100000", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("search")
        process.send_signal(signal.SIGTERM)
        found = json.loads(process.communicate()[0])
    assert (process.returncode, found["stopped_by"], found["converged"]) == (3, "SIGTERM", False)
    assert np.isfinite(found["log_likelihood"])
    assert "only the best so far" in str(fit(tmp_path / "chain.toml", max_time=1e-6))


def test_long_solves_go_in_pieces_that_change_nothing_and_can_be_interrupted(tmp_path, monkeypatch):
    problem, asked = hpcmm.load(write_scenario(tmp_path)), []
    points = problem.priors.draw(np.random.default_rng(0).random((50, 2)))
    whole = linearise(problem.target(), points)
    monkeypatch.setattr("hpcmm.ode.integration._FLOPS_AT_ONCE", 0)
    assert np.array_equal(linearise(problem.target(), points).gradient, whole.gradient)

    def wish():
        asked.append(True)
        return "SIGTERM" * (len(asked) > 1)

    stopping = climber.Climber(problem.target, LocalPool(), Exchange(), wish)
    stopping.advance(searches := Searches.starting(points), 0)
    assert (stopping.stopped_by, searches.iterations.max()) == ("SIGTERM", 0)


def test_profiles_match_the_closed_form_whatever_the_prior(line):
    problem, design, values = line
    covariance = np.linalg.inv(design.T @ design) * 0.05**2
    centres, errors = np.linalg.lstsq(design, values)[0], np.diag(covariance) ** 0.5
    found = hpcmm.profile(problem, level=0.9, progress=False)
    for one, centre, error in zip(found.parameters.values(), centres, errors, strict=True):
        assert (one.lower, one.estimate, one.upper) == pytest.approx(
            stats.norm(centre, error).ppf([0.05, 0.5, 0.95]), abs=0.005 * error
        )
        expected = found.log_likelihood - ((one.values - centre) / error) ** 2 / 2
        assert one.log_likelihood == pytest.approx(expected, abs=2e-3)


def test_profiles_say_on_which_sides_the_data_bound(tmp_path):
    """All is over before the first reading, j does nothing, and no c is there."""
    problem = study("a * (1 - A) + c * time + 0 * j", 2 + NOISE - 0.002 * T, {"k j a c": BOX | {"lower": 1e-6}})
    found = hpcmm.profile(problem, out=tmp_path / "p.csv", report=tmp_path / "p.html", progress=False)
    sides = {"k": "below only", "j": "neither side", "a": "both sides", "c": "above only"}
    assert {name: one.bounded for name, one in found.parameters.items()} == sides
    assert "Bounded on neither side: j." in str(found) and "Profiles" in (tmp_path / "p.html").read_text()
    assert set(pd.read_csv(tmp_path / "p.csv").parameter) == set(sides)


def test_a_side_that_cannot_be_solved_is_not_called_open():
    found = hpcmm.profile(study("A + 0 * sqrt(j - 0.5)", np.exp(-T) + NOISE, {"k j": BOX}), progress=False)
    assert [one.bounded for one in found.parameters.values()] == ["both sides", "not known"]
    assert not found.converged and "Not followed to their ends" in str(found)


def test_a_profile_spans_optima_that_fit_alike():
    problem = study("a^2 * A", 4 * np.exp(-T) + NOISE, {"a": {"prior": "uniform", "lower": -5, "upper": 5}})
    (one,) = hpcmm.profile(problem, "a", progress=False).parameters.values()
    assert (one.lower, one.upper) == pytest.approx((-2, 2), abs=0.06)
    with pytest.raises(InputError, match="Did you mean 'a'"):
        hpcmm.profile(problem, "A", progress=False)


def test_the_profile_command_agrees_with_scipy(tmp_path, cli):
    done = cli("profile", write_scenario(tmp_path), "--parameter", "k2", "--json")
    found = json.loads(done.stdout)["parameters"]
    assert (done.returncode, list(found)) == (0, ["k2"])
    for end in (found["k2"]["lower"], found["k2"]["upper"]):
        least = optimize.minimize_scalar(
            lambda k, end=end: ((exact_b(k, end) - exact_b(1, 0.3)) ** 2).sum() / 0.18, (0.9, 1.1)
        )
        assert least.fun == pytest.approx(1.9207, abs=0.02)


def test_a_run_gives_its_best_draw_in_warm_up_too(tmp_path, cli):
    scenario = write_scenario(tmp_path)
    for steps in (200, 100_000):
        run = hpcmm.calibrate(scenario, tmp_path / "run.zarr", max_steps=steps, progress=False)
        best, out = run.summary().to_dict()["best"], tmp_path / "best.csv"
        assert cli("export", run.path, "--out", out, *["--best"] * run.converged).returncode == 0
        assert hpcmm.evaluate(scenario, out).log_likelihood.tolist() == pytest.approx(
            [best["log_likelihood"]], abs=0.05
        )
        assert ("best draw so far" in str(run.summary())) != run.converged
    assert best["log_posterior"] == pytest.approx(fit(scenario).log_posterior, abs=0.1)
