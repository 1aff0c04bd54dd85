import numpy as np
import pytest
from scipy import stats

from hpcmm.sampler import Sampler, Settings, kernel
from hpcmm.sampler.state import ACCEPTED, FOLLOWED, JUST_OVER
from hpcmm.sampler.tuning import Tuning

PRIOR = {"prior": "normal", "mean": -1, "sd": 1}


@pytest.mark.parametrize("solves_all", [True, False])
@pytest.mark.parametrize("kind", [kernel.SNOOKER, kernel.SLIDE, kernel.FIRST_CROSSOVER + 1])
def test_corrected_moves_do_not_drift_from_exact_draws(toy, correctable, monkeypatch, kind, solves_all):
    """The prior pulls against the likelihood, so the screen of the reverse proposal matters."""
    target = toy([PRIOR] * 3, lambda x: -((x - 1) ** 2).sum(axis=1) / 2, [True, True, False])
    monkeypatch.setattr(Tuning, "kind_choice", lambda self, _: 1.0 * (np.indices(self.scales.shape)[1] >= kind))
    sampler = Sampler(correctable(target, solves_all), Settings(chains=3000, temperatures=3, warmup=0), 0)
    sampler.tuning.betas[:], sampler.tuning.tolerances[:], sampler.tuning.guide = 1, 0.04, np.array([0.5])
    chains = sampler.chains
    chains.points[:] = before = np.random.default_rng(1).normal(0, 0.5**0.5, chains.points.shape)
    chains.log_prior.flat = target.log_prior(before.reshape(-1, 3))
    chains.log_likelihood.flat = target.likelihood(before.reshape(-1, 3))
    sampler.merge(sampler.advance(range(3000), 50))

    after = sampler.chains.points.reshape(-1, 3)
    for scores in (*after.T, (after[:, 0] - after[:, 1]) / 2**0.5, after.sum(axis=1) / 3**0.5):
        assert stats.kstest(scores, stats.norm(0, 0.5**0.5).cdf).pvalue > 1e-4
    accepted = sampler.chains.corrections[:, :, [FOLLOWED, JUST_OVER], ACCEPTED].sum(axis=(0, 1))
    assert (accepted == 0).all() if kind == kernel.SNOOKER else (accepted > len(after)).all()


def test_every_solve_of_a_retimed_move_is_counted(toy, correctable, sample):
    target = correctable(toy([PRIOR] * 3, lambda x: -50 * (x[:, 0] + x[:, 1]) ** 2, [True, True, False]))
    _, sampler = sample(target, 500, temperatures=4, warmup=0)
    assert sampler.chains.corrections[:, :, JUST_OVER, ACCEPTED].sum() > 50
    # The rest are the starts' readings, solved once more.
    assert target.solves - sampler.statistics()["evaluations"] == 16


def test_retiming_that_does_not_help_is_given_up(toy, correctable, sample):
    target = correctable(toy([PRIOR] * 3, lambda x: -50 * (x[:, 0] + x[:, 1]) ** 2, [True, True, False]))
    target.clock.direction = np.array([500.0, 500.0, 0.0])
    _, sampler = sample(target, 50, temperatures=4)
    assert np.isinf(sampler.tuning.tolerances[0])
