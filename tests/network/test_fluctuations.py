"""The noise of few molecules, against closed forms and the master equation."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.linalg import expm

from hpcmm import Simulator
from hpcmm.network import Event, Network, Reaction
from hpcmm.network.fluctuations import MOST_SPECIES, can_fluctuate, with_fluctuations

TIMES = np.array([0, 0.3, 2.0])


def solved(network, outputs):
    larger, formulas = with_fluctuations(network, outputs)
    return Simulator(larger, [*outputs, *formulas], rtol=1e-8).run(TIMES).values[0]


def test_birth_and_death_from_nothing_is_poisson():
    reactions = Reaction("make", {"A": 1.0}), Reaction(("*", "lose", "A"), {"A": -1.0})
    mean, shift, variance = solved(Network({"A": 0.0}, {"make": 9.0, "lose": 2.0}, reactions), ["A"])
    assert mean == pytest.approx(4.5 * (1 - np.exp(-2 * TIMES)), rel=1e-5)
    assert variance == pytest.approx(mean, rel=1e-5)
    assert not shift.any()


def test_both_ways_of_a_net_rate_add_noise():
    net = ("*", 2.0, ("+", ("*", "on", "A"), ("*", -1.0, "off", "B")))
    network = Network({"A": 40.0, "B": 0.0}, {"on": 1.0, "off": 0.5}, (Reaction(net, {"A": -1.0, "B": 1.0}),))
    *_, of_b, between, of_sum = solved(network, ["B", ("+", ("*", 3.0, "A"), "B")])
    share = (1 - np.exp(-3 * TIMES)) * 2 / 3
    assert [of_b, between, of_sum] == pytest.approx(np.outer([1, -2, 4], 40 * share * (1 - share)), rel=1e-5)


def test_binding_agrees_with_the_master_equation():
    binds, parts = {"L": -1.0, "R": -1.0, "C": 1.0}, {"L": 1.0, "R": 1.0, "C": -1.0}
    reactions = Reaction(("*", "on", "L", "R"), binds), Reaction(("*", "off", "C"), parts)
    mean, shift, variance = solved(Network({"L": 30.0, "R": 20.0, "C": 0.0}, {"on": 0.1, "off": 1.0}, reactions), ["C"])
    counts = np.arange(21.0)
    jumps = np.diag((0.1 * (30 - counts) * (20 - counts))[:-1], 1) + np.diag(counts[1:], -1)
    chances = np.array([expm((jumps - np.diag(jumps.sum(axis=1))) * time)[0] for time in TIMES])
    assert shift == pytest.approx(chances @ counts - mean, rel=0.05)
    assert variance == pytest.approx(chances @ counts**2 - (chances @ counts) ** 2, rel=0.03)


def test_a_hill_term_may_start_from_nothing():
    """Much of A is there at once, so B is made at nearly the top rate, and is Poisson."""
    hill = ("/", ("*", 5.0, ("^", "A", "n")), ("+", 1.0, ("^", "A", "n")))
    network = Network({"A": 0.0, "B": 0.0}, {"n": 1.5}, (Reaction(1e4, {"A": 1.0}), Reaction(hill, {"B": 1.0})))
    mean, _, variance = solved(network, ["B"])
    assert [mean, variance] == pytest.approx(np.array([5 * TIMES] * 2), rel=0.01)


def test_it_is_not_offered_with_events_or_many_species():
    names = [f"S{index}" for index in range(MOST_SPECIES + 1)]
    chain = tuple(Reaction(a, {a: -1.0, b: 1.0}) for a, b in pairwise(names))
    network = Network(dict.fromkeys(names, 1.0), {}, chain)
    assert [can_fluctuate(network, [name]) for name in names[-2:]] == [True, False]
    assert not can_fluctuate(Network(network.species, {}, chain, events=(Event(1.0, {"S0": 2.0}),)), ["S0"])
