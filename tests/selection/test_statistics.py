import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, stats

from hpcmm.measurement.cytometer import Cloud, Cytometer
from hpcmm.measurement.moments import Scale, feature_covariance, moments, whitening
from hpcmm.pool import LocalPool
from hpcmm.selection import first_fits, load_study
from hpcmm.selection.criteria import dispersion_of, lowest, score_held_out
from hpcmm.selection.density import Marginal, losses
from hpcmm.selection.first_cells import true_amounts
from hpcmm.selection.sample import Sample, split

COVARIANCE = np.array([[1.0, 0.6], [0.6, 2.0]])


def normal_cells(count, seed=0):
    return np.random.default_rng(seed).multivariate_normal([1, 2], COVARIANCE, count)


@given(st.integers(0, 10**6), st.integers(1, 4))
def test_counted_moments_are_those_of_repeated_cells(seed, columns):
    random = np.random.default_rng(seed)
    cells, counts = random.normal(size=(12, columns)), random.integers(1, 4, 12)
    repeated = cells.repeat(counts, axis=0)
    expected = [*repeated.mean(axis=0), *np.atleast_2d(np.cov(repeated.T))[np.triu_indices(columns)]]
    assert_allclose(moments(cells, counts), expected, atol=1e-12)


def test_whitened_moments_have_unit_variance():
    weights = whitening(feature_covariance(normal_cells(200_000)[None]) / 500, 1e-6, 10**9)
    scores = moments(normal_cells(500 * 3000, seed=1).reshape(3000, 500, 2)) @ weights.T
    assert_allclose(np.cov(scores.T), np.eye(5), atol=0.1)


@pytest.mark.parametrize(("shift", "name"), [(20, "log"), (0, "asinh")])
def test_scale_suits_the_readings_in_any_unit(shift, name):
    cells = normal_cells(100) + shift
    scale, other = Scale.choose(cells), Scale.choose(1e6 * cells)
    assert scale.name == name
    assert_allclose(scale.inverse(scale.forward(cells)), cells)
    assert_allclose(scale.forward(cells).std(axis=0), other.forward(1e6 * cells).std(axis=0))


def test_marginal_matches_scipy():
    random = np.random.default_rng(0)
    values, counts = random.lognormal(size=1000), random.integers(1, 3, 1000)
    marginal, repeated = Marginal(values, counts, 0.0, 1.0), values.repeat(counts)
    silverman = 0.9 * min(repeated.std(), stats.iqr(repeated) / 1.34) * len(repeated) ** -0.2
    assert marginal.bandwidth == pytest.approx(silverman, rel=0.01)
    exact, points = (stats.gaussian_kde(repeated, marginal.bandwidth / repeated.std(ddof=1)), np.linspace(0, 4, 20))
    assert_allclose(marginal.density(points), exact(points), rtol=0.01)
    shares = [exact.integrate_box_1d(-np.inf, point) for point in points]
    assert_allclose(marginal.normal_scores(points), stats.norm.ppf(shares), atol=0.005)
    assert marginal.density(np.array([1e9])) == 0.01 / (len(repeated) * marginal.bandwidth)


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_cross_entropy_of_normal_cells(noise):
    truth = stats.multivariate_normal([1, 2], COVARIANCE + noise * np.eye(2))
    observed = truth.rvs(5000, random_state=1)
    marginal, joint = losses(normal_cells(20_000), np.ones(20_000), np.full(2, noise), observed)
    independent = stats.multivariate_normal([1, 2], np.diag(np.diag(truth.cov)))
    assert joint.mean() == pytest.approx(-truth.logpdf(observed).mean(), abs=0.005)
    assert marginal.mean() == pytest.approx(-independent.logpdf(observed).mean(), abs=0.005)


def test_aicc():
    predicted, seen = np.random.default_rng(0).normal(size=(2, 100, 4))
    variance = (predicted.var(axis=0, ddof=1) + seen.var(axis=0, ddof=1)) / 100
    deviance = -2 * stats.norm.logpdf(predicted.mean(axis=0), seen.mean(axis=0), np.sqrt(variance)).sum()
    scores = [
        score_held_out([Cloud(predicted, np.ones(100), np.zeros(4))], Sample.of([predicted, seen]), k).aicc
        for k in (2, 3)
    ]
    assert scores[0] == pytest.approx(deviance + 4 + 12)
    assert np.isnan(scores[1])


def test_a_shared_misfit_is_no_evidence_for_a_parameter():
    freedom = np.array([20, 19])
    assert dispersion_of(np.array([49.0, 25.0]), freedom) == 1
    assert dispersion_of(np.array([2030.0, 2000.0]), freedom) == 101.5
    assert lowest(np.array([1, np.nan, 1, 2])).tolist() == [0.5, 0, 0.5, 0]


def test_removing_noise_takes_it_from_the_variances():
    cells = normal_cells(1000)
    cytometer = Cytometer(np.ones(2), *np.zeros((3, 2)), np.array([0.1, 0.2]), np.zeros(1))
    cleaned = true_amounts(cells, np.ones(1000), cytometer, Scale("raw", np.ones(2)), 1000)
    assert_allclose(moments(cleaned), moments(cells) - [0, 0, 0.1, 0, 0.2], atol=1e-8)


def test_no_fitted_cell_is_scored_in_a_resample():
    random = np.random.default_rng(0)
    part, held_out = (half.resample(random) for half in split([np.arange(100.0)[:, None]], 0.2, random))
    assert (part.sizes[0], held_out.sizes[0]) == (20, 80)
    assert not set(part.cells[0].ravel()) & set(held_out.cells[0].ravel())


@pytest.mark.parametrize("weights", ["identity", "diagonal", "full"])
def test_fits_and_refits_match_scipy_on_the_closed_form(scenario, weights):
    options = {"scale": "raw", "noise": "none", "weights": weights, "candidates": {"free": {"fit": ["k1", "k2"]}}}
    fitter = first_fits(load_study(scenario(**options)), LocalPool())
    seen = fitter.main.cells[1]
    a, b = (seen - seen.mean(axis=0)).T
    spread = np.cov([a, b, a * a, a * b, b * b])
    shrunk = 0.99 * spread + 0.01 * np.diag(np.diag(spread))
    root = np.linalg.cholesky(
        np.linalg.inv({"identity": np.eye(5), "diagonal": np.diag(np.diag(spread)), "full": shrunk}[weights])
    ).T

    def exact(sample):
        (a, b), later = (sample.cells[0].repeat(sample.counts[0].astype(int), axis=0).T, sample.observed_moments)

        def residual(rates):
            first, second = np.exp(-rates)
            made = a * rates[0] * (second - first) / (rates[0] - rates[1])
            return root @ (moments(np.column_stack([a * first, b * second + made])) - later)

        return optimize.least_squares(residual, [0.5, 0.1])

    best = exact(fitter.main)
    assert_allclose(fitter.outcome().estimates[0], best.x, atol=0.002)
    assert fitter.fitted[0].main.cost * fitter.weights.cost_unit == pytest.approx(2 * best.cost, rel=0.02)
    refits = np.array([fitter.resample(number).estimates[0] for number in range(12)])
    expected = np.array([exact(part + held_out).x for part, held_out, _ in map(fitter.draw, range(12))])
    # The search stops when it can gain less than 0.02 in chi-square, which is 0.14 standard errors.
    assert (np.sqrt(np.mean((refits - expected) ** 2, axis=0)) < 0.14 * expected.std(axis=0)).all()


def test_refits_on_the_tangents_are_those_on_solves(scenario, cells):
    content = scenario((0, 1, 3), [cells(time, noise=0.1) for time in (0, 1, 3)], resamples=1)
    fitter = first_fits(load_study(content), LocalPool())
    assert all(fitter.tangents[2])
    quick = [fitter.resample(number) for number in range(20)]
    fitter.tangents = []
    solved = [fitter.resample(number) for number in range(20)]
    ours, theirs = (np.array([one.estimates[2] for one in some]) for some in (quick, solved))
    assert ((ours - theirs).std(axis=0) < 0.1 * theirs.std(axis=0)).all()
    assert_allclose(*([one.scores[0, 1:] for one in some] for some in (quick, solved)), atol=0.3)
