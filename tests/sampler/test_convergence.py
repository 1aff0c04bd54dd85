import arviz
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from hpcmm.diagnostics.convergence import RULES, Monitor, ess_bulk, ess_tail, gelman_rubin, rhat


def chains(seed, length, memory=0.0, apart=0.0):
    rng = np.random.default_rng(seed)
    return lfilter([1], [1, -memory], rng.standard_normal((4, length))) + apart * np.arange(4)[:, None]


@given(st.integers(0, 10**6), st.integers(30, 700), st.floats(-0.5, 0.99), st.floats(0, 1), st.booleans())
def test_diagnostics_agree_with_arviz(seed, length, memory, apart, ties):
    draws = np.exp(chains(seed, length, memory, apart) / 3)
    draws = draws.repeat(2, axis=1) if ties else draws
    assert gelman_rubin(draws) == pytest.approx(arviz.rhat(draws, method="identity"))
    assert rhat(draws) == pytest.approx(arviz.rhat(draws, method="rank"))
    assert ess_bulk(draws) == pytest.approx(arviz.ess(draws, method="bulk"))
    if not ties:  # on a tie, ArviZ's interpolated quantile can round to either side of the tied draws
        assert ess_tail(draws) == pytest.approx(arviz.ess(draws, method="tail", prob=(0.05, 0.95)))


def test_the_rules_are_ordered_and_never_met_by_stuck_or_few_draws():
    def met(draws):
        return [rule.met(draws) for rule in RULES.values()]

    assert met(chains(0, 2000)) == [True, True, True]
    assert met(chains(0, 2000, 0.94)) == [True, True, False]
    assert met(chains(0, 2000, 0.995)) == [True, False, False]
    assert met(chains(0, 2000, apart=1)) == met(np.ones((4, 2000))) == met(chains(0, 20)) == [False] * 3


def test_chains_decades_apart_do_not_meet_the_paper_rule():
    rates = 10 ** (1.5 * chains(0, 2000, apart=0.8))
    assert gelman_rubin(rates) < 1.05
    assert not RULES["paper"].met(rates)


@given(st.lists(st.integers(0, 90), min_size=1, max_size=12))
def test_the_monitor_is_bounded_and_blind_to_pieces(sizes):
    draws = np.arange(2.0 * (sum(sizes) + 1)).reshape(2, -1, 1)
    whole, pieces = Monitor(capacity=16), Monitor(capacity=16)
    whole.add(draws)
    for piece in np.split(draws, np.cumsum(sizes), axis=1):
        pieces.add(piece)
    assert np.array_equal(whole.latter_half(), pieces.latter_half())
    assert whole.latter_half().shape[1] <= 9
    assert (whole.latter_half()[0] >= draws.shape[1] // 2).all()
