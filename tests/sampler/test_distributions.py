import numpy as np
import pytest
from scipy import stats

from hpcmm import InputError
from hpcmm.diagnostics.convergence import ess_mean
from hpcmm.pool import limit_threads

WIDE = {"prior": "normal", "mean": 0, "sd": 5}
PAPER = {"tempered": False, "nCR": 25, "gamma_levels": 8, "p_gamma_unity": 0.1, "DEpairs": 2}


@pytest.fixture(autouse=True)
def one_thread():
    with limit_threads(1):
        yield


def correlated(toy, size, **more):
    """A target whose posterior is a known, strongly correlated normal; and its marginals."""
    scales = np.geomspace(0.05, 1, size)
    covariance = 0.9 ** np.abs(np.subtract.outer(range(size), range(size))) * np.outer(scales, scales)
    precision, centre = np.linalg.inv(covariance), np.linspace(-2, 2, size)
    target = toy([WIDE] * size, lambda x: -(((x - centre) @ precision) * (x - centre)).sum(axis=1) / 2, **more)
    posterior = np.linalg.inv(precision + np.eye(size) / 25)
    return target, list(map(stats.norm, posterior @ precision @ centre, np.sqrt(np.diag(posterior))))


@pytest.mark.parametrize(("settings", "steps"), [({}, 20_000), ({"tempered": False, "warmup": 10_000}, 30_000)])
def test_correlated_normal_in_20_dimensions(toy, sample, agrees, settings, steps):
    target, marginals = correlated(toy, 20)
    draws, _ = sample(target, steps, **settings)
    for index, truth in enumerate(marginals):
        agrees(draws[..., index], truth)


@pytest.mark.parametrize("settings", [{}, {"tempered": False}, PAPER])
def test_mass_at_a_bound(toy, sample, agrees, settings):
    target = toy([{"prior": "uniform", "lower": 0, "upper": 1}] * 2, lambda x: -20 * x[:, 0] + 5 * x[:, 1])
    draws, _ = sample(target, 10_000, **settings)
    agrees(draws[..., 0], stats.truncexpon(20, scale=1 / 20))
    agrees(1 - draws[..., 1], stats.truncexpon(5, scale=1 / 5))


def test_two_unequal_far_modes(toy, sample, agrees):
    def likelihood(x):
        narrow, wide = stats.norm.logpdf(x, -6, 0.1).sum(axis=1), stats.norm.logpdf(x, 6, 0.3).sum(axis=1)
        return np.logaddexp(np.log(0.2) + narrow, np.log(0.8) + wide)

    draws, sampler = sample(toy([{"prior": "uniform", "lower": -10, "upper": 10}] * 3, likelihood), 9000)

    class Mixture:
        def mean(self):
            return 0.6 * 6

        def var(self):
            return 36 + 0.2 * 0.1**2 + 0.8 * 0.3**2 - self.mean() ** 2

        def std(self):
            return np.sqrt(self.var())

        def ppf(self, q):
            return stats.norm.ppf(q / 0.2, -6, 0.1) if q < 0.2 else stats.norm.ppf((q - 0.2) / 0.8, 6, 0.3)

    agrees(draws[..., 0], Mixture(), least_ess=50)
    assert sampler.statistics()["round_trips"] > 50


FAMILIES = [
    ({"prior": "normal", "mean": 2, "sd": 3}, stats.norm(2, 3)),
    ({"prior": "normal", "mean": 0, "sd": 1.5, "upper": 0}, stats.truncnorm(-np.inf, 0, 0, 1.5)),
    ({"prior": "log-normal", "median": 1e-6, "sd_log10": 0.2}, stats.lognorm(0.2 * np.log(10), scale=1e-6)),
    ({"prior": "uniform", "lower": -1, "upper": 3}, stats.uniform(-1, 4)),
    ({"prior": "log-uniform", "lower": 0.1, "upper": 100}, stats.loguniform(0.1, 100)),
    ({"prior": "exponential", "scale": 100}, stats.expon(scale=100)),
    ({"prior": "laplace", "location": 1, "scale": 0.1}, stats.laplace(1, 0.1)),
    ({"prior": "cauchy", "location": 50, "scale": 10}, stats.cauchy(50, 10)),
    ({"prior": "cauchy", "location": 0, "scale": 2, "lower": 0}, stats.halfcauchy(0, 2)),
    ({"prior": "gamma", "shape": 0.7, "scale": 2}, stats.gamma(0.7, scale=2)),
    ({"prior": "inverse-gamma", "shape": 9, "scale": 2}, stats.invgamma(9, scale=2)),
    ({"prior": "log-laplace", "median": 3, "scale": 0.1}, stats.loglaplace(10, scale=3)),
    ({"prior": "rayleigh", "scale": 4}, stats.rayleigh(scale=4)),
]


@pytest.mark.parametrize(("tempered", "steps"), [(True, 4000), (False, 25_000)])
def test_every_prior_under_a_flat_likelihood(toy, sample, agrees, tempered, steps):
    draws, _ = sample(toy([spec for spec, _ in FAMILIES]), steps, tempered=tempered)
    for index, (spec, truth) in enumerate(FAMILIES):
        agrees(draws[..., index], truth, moments=spec["prior"] != "cauchy")


@pytest.mark.parametrize(("spec", "truth"), FAMILIES)
def test_prior_densities_match_scipy(toy, spec, truth):
    values = truth.ppf([0.001, 0.3, 0.9, 0.999])
    assert toy([spec]).priors.log_density_of_values(values[:, None]) == pytest.approx(truth.logpdf(values))


def test_a_wrong_surrogate_leaves_the_posterior_exact(toy, sample, agrees):
    solved = [True, True, False]
    target, marginals = correlated(toy, 3, solved=solved, cells=400)

    def wrong(x):
        return np.where(x[:, 2] > 2.5, np.nan, 0.7 * target.likelihood(x - [0.02, 0, 0.3]))

    target.surrogate = toy([WIDE] * 3, wrong, solved, cells=200)
    draws, sampler = sample(target, 2400)
    for index, truth in enumerate(marginals):
        agrees(draws[..., index], truth)
    assert sampler.statistics()["surrogate_evaluations"] > 2 * sampler.statistics()["evaluations"]


def test_moves_of_cheap_coordinates_solve_nothing(toy, sample, agrees):
    target, marginals = correlated(toy, 3, solved=[True, False, False], cells=400)
    draws, sampler = sample(target, 3000)
    for index, truth in enumerate(marginals):
        agrees(draws[..., index], truth)
    # Four moves a step, of which at most the first needs a solve.
    assert target.solves < sampler.step * 4 * max(8, len(sampler.state.tuning.betas))


def test_a_failure_is_a_counted_rejection(toy, sample, agrees):
    draws, sampler = sample(toy([WIDE], lambda x: np.where(x[:, 0] < 0, np.nan, 0)), 3000)
    agrees(draws[..., 0], stats.halfnorm(0, 5))
    assert sampler.statistics()["failures"]["fell over"] > 1000
    assert sampler.statistics()["acceptance"][-1] == pytest.approx(0.5, abs=0.03)
    with pytest.raises(InputError, match=r"no start with a finite likelihood: fell over"):
        sample(toy([WIDE], lambda x: np.full(len(x), np.nan)), 10)


def test_a_simple_posterior_gets_nearly_independent_draws_from_a_short_ladder(toy, sample):
    draws, sampler = sample(correlated(toy, 4)[0], 600, thin=1)
    assert list(sampler.state.tuning.betas[:5] == 1) == [True] * 4 + [False]
    assert min(ess_mean(draws[..., index]) for index in range(4)) > 0.4 * draws[..., 0].size


def test_a_ridge_of_constant_ratio_is_learned(toy, sample):
    _, sampler = sample(toy([WIDE] * 8, lambda x: -(((x[:, 2] - x[:, 5]) / 0.01) ** 2) / 2), 50, warmup=3000)
    directions = sampler.state.tuning.directions
    shares = np.diff(directions.choice(np.ones(len(directions.scales), bool)), prepend=0)
    along = [(directions.weights * (directions.indices == i)).sum(axis=1) for i in (2, 5)]
    assert shares[(along[0] == along[1]) & (along[0] != 0)].sum() > 5 / len(shares)
