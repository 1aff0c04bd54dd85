import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mord import LogisticAT
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from hpcmm import InputError, ordinal_categories

X = np.linspace(0, 1, 200)[None, :, None]
GAPS = [0.2, 0.3, 0.25]


def test_cumulative_probabilities_and_fit_agree_with_mord(measurement, values):
    blank = measurement("ordinal", {"value": [0] * 200}, categories=4, misclassification=0)
    codes = blank.simulate(X, values(slope=15, gaps=GAPS), np.random.default_rng(0))[0].astype(int)
    model = measurement("ordinal", {"value": codes}, categories=4, misclassification=0)
    oracle = LogisticAT(alpha=1e-6).fit(X[0], codes)
    p = values(**model.fit(X[0]))
    assert np.exp(model.log_probabilities(X, p)[0]) == pytest.approx(oracle.predict_proba(X[0]), abs=1e-9)
    assert model.log_likelihood(X, p)[0] == pytest.approx(np.log(oracle.predict_proba(X[0])[range(200), codes]).sum())
    assert p["gaps"][0] == pytest.approx(GAPS, abs=0.06)


def test_misclassification_goes_to_neighbours(measurement, values):
    model = measurement("ordinal", {"value": [0, 1]}, categories=4)
    recorded = np.exp(model.log_probabilities(np.array([[[0.0], [0.35]]]), values(slope=1e4, gaps=GAPS)))[0]
    assert recorded == pytest.approx(np.array([[0.95, 0.05, 0, 0], [0.025, 0.95, 0.025, 0]]))


@given(st.integers(0, 10**6), st.integers(2, 7), st.floats(-3, 5), st.sampled_from([0, 0.05, 0.3]))
def test_the_fast_sum_equals_the_plain_one_far_into_the_tails(measurement, seed, size, log_slope, mistakes):
    rng = np.random.default_rng(seed)
    model = measurement("ordinal", {"value": rng.integers(size, size=37)}, categories=size, misclassification=mistakes)
    x = rng.uniform(-0.5, 1.5, (3, 37, 1))
    p = {"slope": np.full((3, 1), 10**log_slope), "gaps": rng.exponential(0.3, (3, size - 1))}
    assert np.isfinite(model.log_likelihood(x, p)).all()
    assert model.log_likelihood(x, p) == pytest.approx(model.pointwise(x, p).sum(axis=1), rel=1e-11)


def test_sequential_and_adjacent_links_meet_their_definitions(measurement, values):
    z, p = 6 * (X[0] - np.cumsum(GAPS)), values(slope=6, gaps=GAPS)

    def probabilities(link):
        model = measurement("ordinal", {"value": [0] * 200}, categories=4, link=link, misclassification=0)
        return np.exp(model.log_probabilities(X, p)[0])

    at_least = probabilities("sequential")[:, ::-1].cumsum(axis=1)[:, ::-1]
    assert at_least[:, 0] == pytest.approx(1)
    assert at_least[:, 1:] / at_least[:, :-1] == pytest.approx(expit(z))
    assert probabilities("adjacent").sum(axis=1) == pytest.approx(1)
    assert np.diff(np.log(probabilities("adjacent"))) == pytest.approx(z)


@pytest.mark.parametrize("classes", [["live", "dead"], ["live", "apoptosis", "necrosis"]])
def test_nominal_agrees_with_scikit_learn(measurement, values, classes):
    rng = np.random.default_rng(1)
    x = rng.normal(size=(1, 300, 2))
    codes = (x[0] @ rng.normal(size=(2, len(classes))) + rng.gumbel(size=(300, len(classes)))).argmax(axis=1)
    model = measurement("nominal", {"value": np.array(classes)[codes]}, features=2, categories=classes)
    expected = LogisticRegression(C=1e6, tol=1e-8).fit(x[0], codes).predict_log_proba(x[0])
    fitted = model.fit(x[0])
    p = values(slope=4, intercept=fitted["intercept"] / 4, weights=fitted["weights"] / 4)
    assert model.log_probabilities(x, p)[0] == pytest.approx(expected, abs=1e-6)
    assert model.log_likelihood(x, p)[0] == pytest.approx(expected[range(300), codes].sum())
    assert list(model.derived(p).values())[-1] == pytest.approx(fitted["weights"][-1])


def test_categories_are_declared_not_guessed(measurement):
    words = ["none", "faint", "strong"]
    assert measurement("ordinal", {"value": [" Strong", "NONE"]}, categories=words).codes.tolist() == [2, 0]
    assert measurement("ordinal", {"value": ["2.0", "0"]}, categories=5).codes.tolist() == [2, 0]
    with pytest.raises(InputError, match=r"row 2, column 'value': found 'medium'.*none, faint, strong"):
        measurement("ordinal", {"value": ["none", "medium"]}, categories=words)
    with pytest.raises(InputError, match="faint never does"):
        measurement("ordinal", {"value": ["none", "strong"]}, categories=words).fit(X[0, :2])


def test_number_of_categories():
    # The three equations collapse to 0.7 range / (1.645 noise sqrt(1.5)), but for their rounded constants.
    assert ordinal_categories([0, 0.3, 1], [0.06]) == 5
    assert ordinal_categories([0, 10], [0.7, 0.9]) == 4
    with pytest.raises(InputError, match="noise"):
        ordinal_categories([0, 1], [0])
