"""One test for every move, correction and their combinations; and a planted error in each, which it must notice.

Replicas start at exact draws and take one step. If the step is exact, no function of a point drifts. If it is also
reversible, the pairs before and after can change places, so f(x) g(x') - g(x) f(x') has a mean of 0 for any f and g.
"""

from copy import copy
from itertools import combinations, combinations_with_replacement

import numpy as np
import pandas as pd
import pytest

import hpcmm
from hpcmm.network import Network, Reaction, parse
from hpcmm.priors.densities import Priors
from hpcmm.sampler import (
    Sampler,
    Settings,
    acceptance,
    chart,
    dynamics,
    metropolis,
    particles,
    rounds,
    surrogate_transition,
    walk,
)
from hpcmm.sampler.moves import threshold_shift
from hpcmm.sampler.plan import repertoire
from hpcmm.sampler.straightening import carried
from hpcmm.sampler.target import GIVEN_UP, evaluate

PRIOR = {"prior": "normal", "mean": -0.5, "sd": 1}
MOVES = [move.name for move in repertoire(Settings(), np.array([False, False, True]), Priors({}))]
LIMIT = 4.5  # standard errors; the largest of 45 exact statistics passes it 3 times in 10,000


def exact_draws(target, beta, count, rng):
    """By rejection, with the log-likelihood's bound taken from a first large batch."""
    kept, bound = [], None
    while sum(map(len, kept)) < count:
        points = target.priors.draw(rng.random((max(count, 20_000), len(target.solved))))
        log_likelihood, _, status = evaluate(target, points)
        bound = log_likelihood[status == 0].max() + 0.05 if bound is None else bound
        kept.append(points[(status == 0) & (np.log(rng.random(len(points))) < beta * (log_likelihood - bound))])
    return np.concatenate(kept)[:count]


@pytest.fixture
def asymmetry(monkeypatch):
    def measure(target, only=None, chains=4000, copies=8, whole=False, guide=(), trajectories=None, patience=1.0):
        """The largest statistic, in standard errors. A `whole` step, with all sweeps and swaps, is irreversible."""
        rng, size = np.random.default_rng(1), len(target.solved)
        betas = np.array([*[1.0, 0.4] * copies, 0.0])
        sampler = Sampler(target, Settings(chains=chains, temperatures=len(betas), warmup=0, history_thin=5), 0)
        state, points = sampler.state, sampler.state.chains.points
        # Any archive is valid. In this one errors of second order in the step do not average out.
        state.archive.rows[..., -1] = (state.archive.rows[..., -1] + 2 * state.archive.rows[..., 0]) / 2
        for beta in set(betas):
            points[:, betas == beta] = exact_draws(target, beta, chains * sum(betas == beta), rng).reshape(
                chains, -1, size
            )
        state.chains.log_prior.flat = target.priors.log_density(before := points.reshape(-1, size).copy())
        state.chains.log_likelihood.flat = evaluate(target, before)[0]
        tuning = state.tuning._replace(betas=betas, guide=np.array(guide), patience=patience)
        places = np.tile(np.linspace(-3, 3, 20), (size, 1))
        bent = state.archive.chart.stretched(places, 1 + np.sin(places) / 2)
        state = state._replace(archive=state.archive._replace(chart=bent, mixture=carried(state.archive.mixture, bent)))
        sampler.state = state._replace(
            tuning=tuning._replace(trajectories=tuning.trajectories._replace(**trajectories or {})), step=1
        )
        if trajectories and not whole:
            monkeypatch.setattr(metropolis.Metropolis, "sweep", lambda walker, *_: np.zeros(len(walker.holders), bool))
        if not whole:
            monkeypatch.setattr(walk, "swap", lambda *_: None)
            # Cheap sweeps stay within a surrogate transition alone.
            spoil(monkeypatch, rounds.Round, "__init__", lambda f, r, *a: f(r, *a) or r.sweeps.__delitem__(np.s_[1:]))
        if only:
            odds = np.tile(np.cumsum([move.name == only for move in sampler.plan.moves]), (len(betas), 1))
            monkeypatch.setattr(rounds, "move_odds", lambda *_: odds.astype(float))
        sampler.merge(sampler.advance(range(chains), 1), 1)
        after = sampler.state.chains.points.reshape(before.shape)
        assert (after != before).any(axis=1).reshape(chains, -1)[:, 0].mean() > 0.05

        def functions(x):
            z = np.tanh((x - before.mean(axis=0)) / before.std(axis=0) / 1.5).T
            values = np.array([np.ones(len(x)), *z, *(a * b for a, b in combinations_with_replacement(z, 2))])
            return values.reshape(len(values), chains, -1)

        old, new = functions(before), functions(after)
        pairs = [(0, other) for other in range(1, len(old))] if whole else combinations(range(len(old)), 2)
        # A swap's errors cancel between its two rungs, so there only the posterior's count.
        terms = np.array([(old[f] * new[g] - old[g] * new[f])[:, betas >= whole].sum(axis=1) for f, g in pairs])
        return np.abs(terms.mean(axis=1) / (terms.std(axis=1) + 1e-300)).max() * np.sqrt(chains)

    return measure


@pytest.fixture
def bowl(toy):
    """The prior pulls against the likelihood, so both stages of delayed acceptance matter."""
    return toy([PRIOR] * 3, lambda x: -((x - 0.5) ** 2).sum(axis=1) / 2, [True, True, False], cells=99)


def conversion(rate, **parameters):
    return Network({"A": 1.0, "B": 0.01}, parameters, (Reaction(parse(rate, "test"), {"A": -1.0, "B": 1.0}),))


@pytest.fixture(scope="module")
def population():
    """A readout that bends sharply between cells, so that the real surrogate is off by about a nat."""
    data = {"file": pd.DataFrame({"t": [1.0], "value": [0.1]}), "time": "t", "population": "p", "average": True}
    return hpcmm.build(
        model=conversion("k * A", k=1.0),
        parameters={"k": {"prior": "log-normal", "sd_log10": 0.3}},
        populations={"p": {"vary": ["k"], "cells": 20, "cv": 1.0}},
        data={"d": data | {"observable": "sin(25 * B)", "sd": {"prior": "log-uniform", "lower": 0.1, "upper": 0.3}}},
    ).target()


@pytest.fixture(scope="module")
def blot():
    table = pd.DataFrame({"t": [1.0, 3, 5, 7, 9], "value": [0, 0, 1, 1, 1]})
    data = {"kind": "ordinal", "file": table, "time": "t", "observable": "B", "categories": 2, "slope": 4}
    return hpcmm.build(
        model=conversion("k * A * B + leak * A", k=1.0, leak=0.01),
        parameters={"k leak": {"prior": "log-normal", "sd_log10": 0.3}},
        data={"d": data | {"gaps": {"prior": "exponential", "scale": 0.4}}},
    ).target()


def spoil(monkeypatch, owner, name, change):
    """Replace `owner.name` by `change(original, *arguments)`."""
    original = getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *arguments: change(original, *arguments))


@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.parametrize("move", MOVES)
def test_each_move(asymmetry, bowl, monkeypatch, move, planted):
    def wrong(proposer):
        def propose(rows, proposal):
            before = proposal.candidates.copy()
            proposer(rows, proposal)
            if proposal.log_factors.any():
                proposal.log_factors[:] *= 0.5
            else:  # Steps up are a little longer than steps down.
                proposal.candidates[:] += 0.4 * np.maximum(proposal.candidates - before, 0)

        return propose

    if planted:
        (kind,) = {type(one) for one in repertoire(Settings(), ~bowl.solved, bowl.priors) if one.name == move}
        spoil(monkeypatch, kind, "prepare", lambda prepare, *given: wrong(prepare(*given)))
    assert (asymmetry(bowl, move) > LIMIT) == planted


@pytest.mark.parametrize("move", ["slide", "differential 3/3", None])
def test_corrected_moves(asymmetry, bowl, correctable, move):
    assert asymmetry(correctable(bowl), move, copies=40, guide=[1.5]) < LIMIT


PLANTED = {
    "no half-step": (threshold_shift, "shift", lambda f, a, b, c, steps, *rest: f(a, b, c, 0 * steps, *rest)),
    "no Jacobian": (threshold_shift, "_apply", lambda f, a, b, c, logs, *rest: f(a, b, c, 0 * logs, *rest)),
    "no screen of the reverse correction": (metropolis, "_replace", lambda f, *given: f(*given[:-1], given[-2])),
    "no reverse screen": (acceptance, "decide", lambda f, a, b, c, reverse, *rest: f(a, b, c, 0 * reverse, *rest)),
}


@pytest.mark.parametrize("error", PLANTED)
def test_an_error_in_a_correction_is_noticed(asymmetry, bowl, correctable, monkeypatch, error):
    spoil(monkeypatch, *PLANTED[error])
    assert asymmetry(correctable(bowl), "differential 3/3", copies=40, guide=[1.5]) > LIMIT


def test_corrections_of_a_real_model(asymmetry, blot):
    guide = blot.thresholds.guide(np.log([1.0, 0.01, 0.3]))
    assert guide.any()
    assert asymmetry(blot, guide=guide, copies=3) < LIMIT


TRAJECTORY = {"length": 3, "spacing": 1}
JUMP = TRAJECTORY | {"next_jump": 1, "rungs": 2, "power": 2.0}


@pytest.fixture
def crescent(toy):
    """Bounded on one side, on both and on none, with a part that fails, and with derivatives that are wrong."""
    priors = [PRIOR | {"lower": -0.8}, {"prior": "uniform", "lower": -1, "upper": 1}, PRIOR]
    target = toy(priors, lambda x: np.where(x[:, 2] > 1, np.nan, -((x[:, 1] - x[:, 0] ** 2) ** 2) + x[:, 2]))
    true = target.derivatives

    def derivatives(points):
        return 0.7 * true(points)[0] + 0.3, np.einsum("ni,nj->nij", points, points)

    target.derivatives = derivatives
    return target


PLANTED_FAR = {
    "no Jacobian": (chart.Chart, "free", lambda f, *given: (f(*given)[0], 0 * f(*given)[1])),
    "a kick that knows the velocity": (dynamics, "_kick", lambda f, rows, g, *rest: f(rows, g - rest[5][rows], *rest)),
    "weights that are too even": (particles.Particles, "anneal", lambda f, *given: f(*given) / 2),
}


@pytest.mark.parametrize(
    ("kind", "error"),
    [
        (TRAJECTORY, None),
        (JUMP, None),
        (TRAJECTORY, "no Jacobian"),
        (TRAJECTORY, "a kick that knows the velocity"),
        (JUMP, "no Jacobian"),
        (JUMP, "weights that are too even"),
    ],
)
def test_trajectories_and_jumps(asymmetry, crescent, monkeypatch, kind, error):
    if error:
        spoil(monkeypatch, *PLANTED_FAR[error])
    assert (asymmetry(crescent, chains=1000, copies=20, trajectories=kind) > LIMIT) == bool(error)


@pytest.mark.parametrize("planted", [False, True])
@pytest.mark.parametrize("kind", [None, TRAJECTORY | {"length": 1}])
def test_rounds_with_little_patience(asymmetry, crescent, monkeypatch, kind, planted):
    impatient = copy(crescent)
    impatient.solve = lambda points: (crescent.solve(points)[0], np.where(points[:, 1] > 0.5, GIVEN_UP, 0))
    impatient.hastened = crescent.hastened = lambda haste: impatient
    if planted:
        monkeypatch.setattr(metropolis.Metropolis, "_hold_back", lambda *_: None)
    assert (asymmetry(crescent, chains=1000, copies=20, trajectories=kind, patience=0.1) > LIMIT) == planted


def test_trajectories_on_a_real_model(asymmetry, blot):
    assert asymmetry(blot, chains=1000, copies=6, trajectories=TRAJECTORY) < LIMIT


@pytest.mark.parametrize("planted", [False, True])
def test_transitions_on_the_real_surrogate(asymmetry, population, monkeypatch, planted):
    if planted:
        spoil(monkeypatch, surrogate_transition, "Walked", lambda f, a, b, factors, *rest: f(a, b, 0 * factors, *rest))
    assert (asymmetry(population, copies=1) > LIMIT) == planted


@pytest.mark.parametrize("planted", [False, True])
def test_a_whole_step_with_everything(asymmetry, toy, bowl, correctable, monkeypatch, planted):
    wrong = toy([PRIOR] * 3, lambda x: 0.7 * bowl.likelihood(x - 0.3), [True, True, False], cells=50)
    bowl.surrogate = correctable(wrong)
    if planted:
        spoil(monkeypatch, walk, "swap", lambda f, *given: f(*given[:7], given[7] / 2, *given[8:]))
    assert (asymmetry(correctable(bowl), whole=True, guide=[0.5], copies=4) > LIMIT) == planted
