import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from hpcmm.sampler.chart import Chart, bend
from hpcmm.sampler.clustering import fit
from hpcmm.sampler.mixture import DEGREES, Mixture
from hpcmm.sampler.moves.base import uniforms_needed
from hpcmm.sampler.moves.fitted import _propose
from hpcmm.sampler.straightening import carried, charted

NO_WALLS = Chart.within(np.array([[-np.inf] * 3, [np.inf] * 3, [1.0] * 3]))


def fitted(rows, known=None):
    return fit(rows, np.arange(len(rows)) % 4 == 3, known or Mixture.empty(rows.shape[1]))[0]


def two_clouds(rng):
    return np.concatenate([rng.normal(0, [1, 0.1, 5], (900, 3)), rng.normal(30, 0.5, (100, 3))])


def test_a_far_minor_mode_gets_its_own_component():
    mixture = fitted(two_clouds(np.random.default_rng(0)))
    major, minor = np.argsort(-mixture.weights)
    assert mixture.weights[[major, minor]] == pytest.approx([0.9, 0.1], abs=0.01)
    assert mixture.centres[[major, minor]] == pytest.approx(np.array([[0, 0, 0], [30, 30, 30]]), abs=0.5)
    assert np.diag(mixture.factors[major]) == pytest.approx([1, 0.1, 5], rel=0.15)


def test_a_narrow_mode_inside_a_wide_one_is_told_apart_if_it_is_known():
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.normal(0, 1, (1900, 3)), rng.normal(0.5, 0.001, (100, 3))])
    known = Mixture.of(np.ones(2), np.array([[0.0] * 3, [0.5] * 3]), np.multiply.outer([1, 1e-5], np.eye(3)))
    assert sorted(fitted(rows, known).weights) == pytest.approx([0.05, 0.95], abs=0.005)


def test_draws_and_densities_match_scipy():
    rng = np.random.default_rng(0)
    weights, centres, factors, *_ = mixture = fitted(two_clouds(rng))
    parts = [stats.multivariate_t(c, f @ f.T, DEGREES) for c, f in zip(centres, factors, strict=True)]
    draws, ratios = np.ones((4000, 3)), np.zeros(4000)
    _propose(np.arange(4000), rng.random((4000, uniforms_needed(3, 1))), draws, ratios, *NO_WALLS, *mixture)

    def log_density(x):
        return special.logsumexp([np.log(w) + part.logpdf(x) for w, part in zip(weights, parts, strict=True)], axis=0)

    assert ratios == pytest.approx(log_density(np.ones(3)) - log_density(draws))
    assert mixture.log_density(draws) == pytest.approx(log_density(draws))
    marginals = [stats.t(DEGREES, part.loc[2], np.sqrt(part.shape[2, 2])) for part in parts]
    for some in (draws, mixture.draw(4000, rng)):
        assert stats.kstest(some[:, 2], lambda x: weights @ [m.cdf(x) for m in marginals]).pvalue > 1e-3


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 40), st.integers(0, 99))
def test_few_or_repeated_rows_still_give_a_density(count, dimension, distinct, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(distinct, dimension)) * 10.0 ** rng.integers(-8, 8, dimension)
    mixture = fitted(rows := rows[rng.choice(distinct, count)])
    assert mixture.weights.sum() == pytest.approx(1)
    assert np.isfinite(mixture.log_density(rows)).all()


@given(st.floats(-12, 20), st.sampled_from([(0, 8), (0, np.inf), (-np.inf, 8), (-np.inf, np.inf)]), st.booleans())
def test_a_chart_leads_back_and_knows_its_jacobian(free, bounds, stretched):
    chart, places = Chart.within(np.array([[*bounds, 1.0]]).T), np.linspace(-6, 14, 400)[None]
    chart = chart.stretched(places, np.exp(-np.exp(-((places - 3) ** 2) / 8))) if stretched else chart
    lower, point, upper = points = chart.points(free + np.array([[-1e-3], [0], [1e-3]]))
    assert bounds[0] < point[0] < bounds[1]
    back, log_jacobians = chart.free(points)
    assert back[1, 0] == pytest.approx(free, abs=1e-7)
    rate, slope, _ = bend(free, *chart, 0)
    assert [np.exp(log_jacobians[1]), rate] == pytest.approx([(upper - lower)[0] / 2e-3] * 2, rel=1e-5)
    assert slope == pytest.approx((log_jacobians[2] - log_jacobians[0]) / 2e-3, abs=3e-3)


def test_a_stretch_straightens_a_bend_and_leaves_a_normal_distribution_alone():
    """Five pairs of rates, each with a sum that is known to 2%, in their logarithms."""
    rng, held_out = np.random.default_rng(0), np.arange(2000) % 4 == 0
    plain, first = Chart.within(NO_WALLS.walls[:, [0] * 10]), rng.uniform(0.02, 0.9, (2000, 5))
    bent = np.log(np.hstack([first, 1 - first + 0.02 * rng.normal(size=first.shape)]))
    chart, _ = charted(bent, held_out, plain, Mixture.empty(10))
    assert np.corrcoef(bent.T)[0, 5] > -0.85 and np.corrcoef(chart.free(bent)[0].T)[0, 5] < -0.97
    assert charted(rng.normal(size=bent.shape), held_out, plain, Mixture.empty(10))[0] is plain

    narrow = Mixture.of(np.ones(1), bent[:1], 1e-8 * np.eye(10)[None])
    free, log_jacobians = chart.free(near := narrow.draw(50, rng))
    assert carried(narrow, chart).log_density(free) - log_jacobians == pytest.approx(narrow.log_density(near), abs=0.05)
