import numpy as np
import pytest
from scipy import stats
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel

from hpcmm import InputError

X, Y = np.array([[[1.0], [2.0], [3.0], [0.5]]]), np.array([2.9, 4.0, 9.0, 1.0])
CENTRE = 2 * X[0, :, 0] + 0.3
NOISES = {
    "normal": stats.norm(CENTRE, 0.4),
    "laplace": stats.laplace(CENTRE, 0.4),
    "student-t": stats.t(5, CENTRE, 0.4),
    "log-normal": stats.lognorm(0.4, scale=CENTRE),
    "log-laplace": stats.loglaplace(1 / 0.4, scale=CENTRE),
}


def test_known_variances_give_the_full_normal_density(measurement):
    model = measurement("gaussian", {"value": Y, "v": [1, 2, 3, 4]}, variance_column="v")
    assert model.log_likelihood(X, {})[0] == pytest.approx(
        stats.norm(X[0, :, 0], np.sqrt([1, 2, 3, 4])).logpdf(Y).sum()
    )
    with pytest.raises(InputError, match=r"row 2, column 'v': found '0'. A variance must be above zero"):
        measurement("gaussian", {"value": Y, "v": [1, 0, 3, 4]}, variance_column="v")


@pytest.mark.parametrize("noise", NOISES)
def test_noise_and_censoring_match_scipy(measurement, values, noise):
    truth, p = NOISES[noise], values(scale=2, offset=0.3, sd=0.4, degrees=5)
    columns = {"value": [2.9, None, 9.0, 1.0], "low": [None, 3.5, None, None], "high": [None, 5, None, None]}
    limits = {"lower_limit": 1.1, "upper_limit": 8, "lower_column": "low", "upper_column": "high"}
    model = measurement("relative", columns, noise=noise, **limits)
    expected = [truth.logpdf(Y)[0], np.log(truth.cdf(5) - truth.cdf(3.5))[1], truth.logsf(8)[2], truth.logcdf(1.1)[3]]
    with np.errstate(all="ignore"):
        assert model.pointwise(X, p)[0] == pytest.approx(expected)
    made = measurement("relative", {"value": Y}, noise=noise).simulate(X.repeat(2000, 0), p, np.random.default_rng(0))
    assert stats.kstest(truth.cdf(made).ravel(), "uniform").pvalue > 1e-3


def test_logarithmic_noise_refuses_values_at_zero(measurement):
    with pytest.raises(InputError, match=r"row 2.*above zero"):
        measurement("relative", {"value": [1, 0]}, noise="log-normal")


def test_gaussian_process_agrees_with_scikit_learn(measurement, values):
    rng = np.random.default_rng(2)
    x, sd = rng.normal(size=(1, 25, 2)), rng.uniform(1, 5, 25)
    y = 50 + 30 * np.sin(x[0, :, 0]) + sd * rng.normal(size=25)
    known, p = np.arange(25) < 20, values(amplitude=1.3, inverse_lengths=[0.8, 0.2])
    kernel = ConstantKernel(1.3**2) * RBF([1 / 0.8, 1 / 0.2])
    oracle = GaussianProcessRegressor(kernel, alpha=(sd[known] / y[known].std()) ** 2, optimizer=None, normalize_y=True)
    oracle.fit(x[0, known], y[known])

    model = measurement("gaussian-process", {"value": y[known], "sd": sd[known]}, 2, sd_column="sd")
    assert model.log_likelihood(x[:, known], p)[0] == pytest.approx(oracle.log_marginal_likelihood_value_)
    assert model.log_likelihood(x[:, known], values(**model.fit(x[0, known]))) > model.log_likelihood(x[:, known], p)

    everything = measurement("gaussian-process", {"value": y, "sd": sd}, 2, known, sd_column="sd")
    mean, covariance = oracle.predict(x[0], return_cov=True)
    assert everything.predict(x, p)[0][0] == pytest.approx(mean)
    assert everything.predict(x, p)[1][0] == pytest.approx(covariance, abs=1e-7)
    made = everything.simulate(x.repeat(1500, 0), {k: v.repeat(1500, 0) for k, v in p.items()}, rng)
    assert made.var(axis=0) == pytest.approx(np.diag(covariance) + sd**2, rel=0.15)


def test_a_singular_kernel_spares_the_batch(measurement):
    model = measurement("gaussian-process", {"value": [1, 2, 4]})
    p = {"amplitude": np.ones((2, 1)), "inverse_lengths": np.ones((2, 1)), "sd": np.array([[1e-12], [1]])}
    assert np.isnan(model.log_likelihood(np.zeros((2, 3, 1)), p)).tolist() == [True, False]


def test_fractions_approach_the_true_share(measurement, values):
    cells = stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    x, p = np.array([cells, np.where(cells > 1, np.inf, cells + 1)])[None, :, :, None], values(threshold=0.5)
    shares = stats.norm.sf([0.5, -0.5, 0.5])
    common = {"group": [0, 1, 0], "declared": ["threshold"]}
    counts = measurement("fraction", {"value": [3, 8, 0], "n": [10, 10, 4]}, fate="above", total_column="n", **common)
    assert counts.pointwise(x, p)[0] == pytest.approx(stats.binom([10, 10, 4], shares).logpmf([3, 8, 0]), abs=0.01)
    percent = measurement("fraction", {"value": [70, 30, 65], "sd": [5] * 3}, fate="below", sd_column="sd", **common)
    assert percent.pointwise(x, p)[0] == pytest.approx(stats.norm(100 - 100 * shares, 5).logpdf([70, 30, 65]), abs=0.02)
    assert np.isfinite(counts.pointwise(x, values(threshold=-99))).all()
    with pytest.raises(InputError, match="Give percentages"):
        measurement("fraction", {"value": [0.3, 1, 0]}, fate="above", **common)
    with pytest.raises(InputError, match="from 0 to the row's total"):
        measurement("fraction", {"value": [3, 11, 0], "n": [10, 10, 4]}, fate="above", total_column="n", **common)


def test_event_times_are_a_mixture_with_censoring(measurement, values):
    cells = np.array([3.0, 5.0, 9.5, np.inf])
    model = measurement("event-times", {"value": [4, -300, 10, 12]}, group=[0] * 4, end=10)
    each = stats.norm(cells[:3], 0.5)
    expected = [
        np.log(each.pdf(4).sum() / 4),
        each.logpdf(-300)[0] - np.log(4),
        *[np.log((each.sf(10).sum() + 1) / 4)] * 2,
    ]
    x = cells[None, None, :, None]
    assert model.pointwise(x, values(sd=0.5))[0] == pytest.approx(expected)
    made = model.simulate(x.repeat(3000, 0), values(sd=0.5), np.random.default_rng(0))
    assert (made == 10).mean() == pytest.approx(np.exp(expected[2]), abs=0.015)
