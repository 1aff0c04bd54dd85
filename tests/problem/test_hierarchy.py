"""Priors whose arguments are other parameters."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import hpcmm
from hpcmm.diagnostics.convergence import ess_mean
from hpcmm.errors import InputError
from hpcmm.posterior.function import FunctionPosterior
from hpcmm.priors.densities import Priors

PARENTS = {"a": {"prior": "uniform", "lower": 1, "upper": 2}, "b": {"prior": "uniform", "lower": 2, "upper": 3}}
CHILDREN = [
    ({"prior": "normal", "mean": "a", "sd": "b"}, lambda a, b: stats.norm(a, b)),
    ({"prior": "normal", "mean": "a", "sd": "b", "lower": 0}, lambda a, b: stats.truncnorm(-a / b, np.inf, a, b)),
    ({"prior": "log-normal", "median": "a", "sd_log": "b"}, lambda a, b: stats.lognorm(b, scale=a)),
    ({"prior": "uniform", "lower": "a", "upper": "b"}, lambda a, b: stats.uniform(a, b - a)),
    ({"prior": "log-uniform", "lower": 0.5, "upper": "b"}, lambda a, b: stats.loguniform(0.5, b)),
    ({"prior": "gamma", "shape": "a", "scale": "b"}, lambda a, b: stats.gamma(a, scale=b)),
    ({"prior": "inverse-gamma", "shape": "a", "scale": "b"}, lambda a, b: stats.invgamma(a, scale=b)),
    ({"prior": "cauchy", "location": "a", "scale": "b"}, lambda a, b: stats.cauchy(a, b)),
    ({"prior": "laplace", "location": "a", "scale": 1}, lambda a, b: stats.laplace(a)),
]


def priors_of(specs):
    return FunctionPosterior(lambda values: 0.0, specs, False, {}).priors


@pytest.mark.parametrize(("child", "frozen"), CHILDREN)
def test_densities_and_draws_are_scipys(child, frozen):
    priors = Priors.from_json(priors_of({"x": child} | PARENTS).to_json())
    points = priors.draw(np.random.default_rng(0).random((2000, 3)))
    values = dict(zip(priors.names, (natural := priors.to_natural(points)).T, strict=True))
    truth = frozen(values["a"], values["b"])
    assert priors.log_density_of_values(natural) == pytest.approx(truth.logpdf(values["x"]))
    assert stats.kstest(truth.cdf(values["x"]), "uniform").pvalue > 0.001
    assert priors.from_natural(natural) == pytest.approx(points, abs=1e-7)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 2), st.floats(-0.3, 0.3), st.integers(0, 100))
def test_recentring_keeps_other_values_and_knows_its_jacobian(which, step, seed):
    specs = {"top": {"prior": "normal", "mean": 0, "sd": 1}, "s": {"prior": "log-normal", "median": 1, "sd_log": 0.3}}
    specs |= {
        "mid": {"prior": "normal", "mean": "top", "sd": "s"},
        "x y": {"prior": "laplace", "location": "mid", "scale": "s"},
    }
    priors = priors_of(specs)
    nearby = priors.draw(np.random.default_rng(seed).uniform(0.1, 0.9, (1, 5))) + 1e-6 * np.eye(6)[:, 1:]
    moved, log_jacobians = priors.recentred(nearby, np.full(6, parent := priors.parents[which]), np.full(6, step))
    before, after = (np.delete(priors.to_natural(some), parent, axis=1) for some in (nearby, moved))
    assert after == pytest.approx(before)
    assert log_jacobians[0] == pytest.approx(np.linalg.slogdet((moved[1:] - moved[0]) / 1e-6)[1], abs=1e-4)


@pytest.mark.parametrize("noise", [3.0, 0.02])
def test_the_funnel_mixes_whether_the_data_are_weak_or_strong(noise, tmp_path):
    seen, groups = np.array([1.2, -0.4, 0.3, 2.0, 0.9, -1.1, 0.5, 1.4]), [f"g{i}" for i in range(8)]
    priors = {"mu": {"prior": "normal", "mean": 0, "sd": 5}, "tau": {"prior": "log-normal", "median": 1, "sd_log": 2}}
    priors[" ".join(groups)] = {"prior": "normal", "mean": "mu", "sd": "tau"}

    def log_likelihood(p):
        return stats.norm(seen, noise).logpdf(np.column_stack([p[name] for name in groups])).sum(axis=1)

    run = hpcmm.sample(log_likelihood, priors, out=tmp_path / "run.zarr", batched=True, progress=False, stop="strict")
    grid = np.linspace(-9, 6, 600)
    marginal = [stats.multivariate_normal(cov=(np.exp(2 * t) + noise**2) * np.eye(8) + 25).pdf(seen) for t in grid]
    weights = marginal * stats.norm(0, 2).pdf(grid) * (grid[1] - grid[0])
    logs, found = np.log(run.posterior["tau"].values), run.summary()
    assert run.converged
    assert found.log_evidence == pytest.approx(np.log(weights.sum()), abs=0.5)
    for level in (0.05, 0.5, 0.95):
        below = 1.0 * (logs < np.interp(level, weights.cumsum() / weights.sum(), grid + (grid[1] - grid[0]) / 2))
        assert abs(below.mean() - level) < 4 * np.sqrt(level * (1 - level) / ess_mean(below))


@pytest.mark.parametrize(
    ("specs", "words"),
    [
        ({"x": {"prior": "normal", "mean": "nu", "sd": 1}}, "x.mean: there is no parameter 'nu'"),
        ({"x": {"prior": "normal", "mean": "x", "sd": 1}}, "x -> x depend on each other"),
        ({"s": {"prior": "normal", "mean": 1, "sd": 1}, "x": {"prior": "exponential", "scale": "s"}}, "lower = 0"),
        (PARENTS | {"x": {"prior": "uniform", "lower": "b", "upper": "a"}}, "whatever values"),
    ],
)
def test_a_hierarchy_that_makes_no_sense_is_refused(specs, words):
    with pytest.raises(InputError, match=words):
        priors_of(specs)


def test_a_fixed_argument_is_its_number():
    assert (
        priors_of({"x": {"prior": "exponential", "scale": "s"}, "s": 2}).by_name["x"].description
        == "exponential(scale=2)"
    )
