import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats

from hpcmm.sampler.mixture import fit
from hpcmm.sampler.moves.base import uniforms_needed
from hpcmm.sampler.moves.fitted import DEGREES, _propose


def two_clouds(rng):
    return np.concatenate([rng.normal(0, [1, 0.1, 5], (900, 3)), rng.normal(30, 0.5, (100, 3))])


def test_a_far_minor_mode_gets_its_own_component():
    weights, centres, factors = fit(two_clouds(np.random.default_rng(0)))
    assert weights[:2] == pytest.approx([0.9, 0.1], abs=0.1)
    assert centres[:2] == pytest.approx(np.array([[0, 0, 0], [30, 30, 30]]), abs=0.5)
    assert np.diag(factors[0]) == pytest.approx([1, 0.1, 5], rel=0.1)


def test_draws_and_densities_match_scipy():
    rng = np.random.default_rng(0)
    weights, centres, factors = mixture = fit(two_clouds(rng))
    parts = [stats.multivariate_t(c, f @ f.T, DEGREES) for c, f in zip(centres, factors, strict=True)]
    draws, ratios = np.ones((4000, 3)), np.zeros(4000)
    _propose(np.arange(4000), rng.random((4000, uniforms_needed(3, 1))), draws, ratios, *mixture)

    def log_density(x):
        return special.logsumexp([np.log(w) + part.logpdf(x) for w, part in zip(weights, parts, strict=True)], axis=0)

    assert ratios == pytest.approx(log_density(np.ones(3)) - log_density(draws))
    marginals = [stats.t(DEGREES, part.loc[2], np.sqrt(part.shape[2, 2])) for part in parts]
    assert stats.kstest(draws[:, 2], lambda x: weights @ [m.cdf(x) for m in marginals]).pvalue > 1e-3


@given(st.integers(1, 40), st.integers(1, 12), st.integers(1, 40), st.integers(0, 99))
def test_few_or_repeated_rows_still_give_a_density(count, dimension, distinct, seed):
    rng = np.random.default_rng(seed)
    rows = (rng.normal(size=(distinct, dimension)) * 10.0 ** rng.integers(-8, 8, dimension))[
        rng.choice(distinct, count)
    ]
    weights, centres, factors = fit(rows)
    assert weights.sum() == pytest.approx(1)
    assert np.isfinite(centres).all()
    assert (np.diagonal(factors, axis1=1, axis2=2) > 0).all()
