import pytest

from hpcmm.measurement.kinds.continuous import Continuous
from tests.support.ranks import CASES, least_p_value, ranks_by_sampling, ranks_by_weighting


@pytest.mark.parametrize("case", CASES)
def test_ranks_are_uniform(case):
    assert least_p_value(ranks_by_weighting(case, 120)) > 0.002


def test_ranks_among_the_samplers_draws_are_uniform():
    assert least_p_value(ranks_by_sampling("cumulative", 40)) > 0.002


def test_a_wrong_likelihood_is_caught(monkeypatch):
    right = Continuous.pointwise
    monkeypatch.setattr(Continuous, "pointwise", lambda self, x, p: 3 * right(self, x, p))
    assert least_p_value(ranks_by_weighting("gaussian", 120)) < 0.002
