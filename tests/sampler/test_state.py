import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hpcmm.pool import limit_threads
from hpcmm.sampler import Sampler, Settings, plan
from hpcmm.sampler.moves.snooker import Snooker
from hpcmm.sampler.tallies import ACCEPTED
from hpcmm.team import ALONE, working_as

WIDE = {"prior": "normal", "mean": 0, "sd": 5}


def bowl(x):
    return -(x[:, 0] ** 2) - 9 * (x[:, 1] - x[:, 2]) ** 2


def draws_of(target, options, steps, seed=3, rng=None):
    """With `rng`, rounds are cut, chains shared out and the sampler rebuilt from its checkpoint, at random."""
    sampler, pieces = Sampler(target, options, seed), []
    while sampler.step < steps:
        count, parts = min(sampler.steps_left_in_round, steps - sampler.step), [range(4)]
        if rng:
            count, cut = int(rng.integers(1, count + 1)), int(rng.integers(5))
            parts = [range(cut), range(cut, 4)]
            if rng.random() < 0.3:
                checkpoint, sampler = sampler.checkpoint(), Sampler(target, options, seed)
                sampler.restore(checkpoint)
        team = Several() if rng and rng.random() < 0.5 else ALONE
        with limit_threads(int(rng.integers(1, 4)) if rng else 1), working_as(team):
            pieces.append(sampler.merge([one for part in parts for one in sampler.advance(part, count)], count))
    pieces = [piece._replace(log_likelihood=piece.log_likelihood[..., :4]) for piece in pieces]  # rungs come and go
    return [np.concatenate(field, axis=1) for field in zip(*pieces, strict=True)]


@pytest.mark.parametrize("way", ["tempered", "plain", "costly", "surrogate", "corrected"])
@settings(max_examples=4, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 1000))
def test_draws_depend_on_the_seed_alone(toy, correctable, way, seed):
    target = toy([WIDE] * 3, bowl, [True, True, False], cells=1 if way in ("tempered", "plain") else 99)
    if way == "surrogate":
        target.surrogate = toy([WIDE] * 3, lambda x: 0.9 * bowl(x), [True, True, False], cells=50)
    if way == "corrected":
        target = correctable(toy([WIDE] * 3, bowl, [True, True, False]))
    options = Settings(tempered=way != "plain", warmup=40, history_thin=5, thin=3)
    undisturbed = draws_of(target, options, 63)
    for expected, found in zip(
        undisturbed, draws_of(target, options, 63, rng=np.random.default_rng(seed)), strict=True
    ):
        assert np.array_equal(expected, found)


class Several:
    """A team whose one process does each member's share in turn."""

    size = 3

    def map(self, function, items, helped=True):
        with working_as(ALONE):
            return list(map(function, items))


def test_warm_up_counts_the_moves_of_all_chains(toy):
    four, sixteen = (plan.Plan(toy([WIDE] * 100), Settings(chains=n)).warmup.planned for n in (4, 16))
    assert (four, sixteen) == (10_000, 2400)


def test_chains_and_seeds_have_their_own_streams(toy):
    first, second = (draws_of(toy([WIDE] * 3, bowl), Settings(), 100, seed)[0] for seed in (1, 2))
    assert len({chain.tobytes() for chain in (*first, *second)}) == 8


def test_only_the_mixture_and_the_trajectories_adapt_after_warm_up_and_memory_is_bounded(toy, sample):
    _, sampler = sample(toy([WIDE] * 3, bowl), 10, warmup=100, history_thin=1, temperatures=3)
    before, capacity = sampler.checkpoint(), sampler.state.archive.rows.shape
    for _ in range(2500):
        sampler.run_round()
    after = sampler.checkpoint()
    assert all(
        np.array_equal(before[name], after[name])
        for name in before
        if name.startswith("tuning") and "trajectories" not in name
    )
    assert sampler.state.archive.stride > 1
    assert sampler.state.archive.rows.shape == capacity
    assert {name for name in before if before[name].shape != after[name].shape} <= {
        name for name in before if name.startswith(("archive.rows", "archive.mixture"))
    }


def test_a_checkpoint_serves_a_sampler_with_a_new_move(toy, sample, monkeypatch):
    target, usual = toy([WIDE] * 3, bowl), plan.repertoire
    _, before = sample(target, 50, warmup=200, temperatures=4)
    monkeypatch.setattr(plan, "repertoire", lambda *given: [*(old := usual(*given))[:2], Snooker("new"), *old[2:]])
    after = Sampler(target, before.settings, 0)
    after.restore(before.checkpoint())
    assert np.array_equal(np.delete(after.state.tuning.scales, 2, axis=1), before.state.tuning.scales)
    for _ in range(10):
        after.run_round()
    assert after.state.tallies.moves[:, 2, ACCEPTED].sum() > 0


def test_options_go_by_pydream_names_too():
    options = Settings(nchains=6, nCR=25, DEpairs=2, crossover_burnin=50, lamb=0.1, zeta=1e-9)
    assert (options.chains, options.crossovers, options.pairs, options.warmup) == (6, 25, 2, 50)
