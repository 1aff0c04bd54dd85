"""Where the solver may cut corners, and by how much."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest

import hpcmm
from hpcmm.network import Network, Reaction, parse
from hpcmm.sampler.haste import patience_for, patience_in_round, roughest
from hpcmm.sampler.target import GIVEN_UP, Haste, evaluate


def oscillator(sd):
    """Its solves take steps in proportion to k."""
    reactions = Reaction(parse("k * B", "test"), {"A": 1.0}), Reaction(parse("k * (A - 2)", "test"), {"B": -1.0})
    data = {"file": pd.DataFrame({"t": [1.0], "value": [2.5]}), "time": "t", "observable": "A", "sd": sd}
    prior = {"prior": "log-uniform", "lower": 0.1, "upper": 1000}
    model = Network({"A": 3.0, "B": 0.0}, {"k": 1.0}, reactions)
    return hpcmm.build(model=model, parameters={"k": prior}, data={"d": data}).target()


def test_patience_follows_most_points_and_changes_no_result():
    target, points = oscillator(1.0), np.log([[1.0]] * 9 + [[500.0]])
    little, much = patience_for(target, points, 0.8), patience_for(target, points, 1.0)
    assert 10 * little < much <= 1
    found, _, status = evaluate(target.hastened(Haste(little)), points)
    assert status.tolist() == [0] * 9 + [GIVEN_UP]
    assert found[:9].tolist() == evaluate(target, points)[0][:9].tolist()


def test_every_patience_costs_about_the_same_in_all():
    counts = Counter(patience_in_round(1 / 64, number) for number in range(64))
    assert counts == {1 / 64: 48, 1 / 16: 12, 1 / 4: 3, 1: 1}


@pytest.mark.parametrize(("sd", "is_rough"), [(10.0, True), (1e-3, False)])
def test_derivatives_are_rough_only_where_the_data_allow_it(sd, is_rough):
    points = np.log(np.linspace(3, 9, 8))[:, None]
    assert (roughest(oscillator(sd), points, np.full((8, 1, 1), 0.01), Haste(), 20).looseness > 1) == is_rough


@pytest.mark.parametrize(("second", "way_matters"), [({"B": -1.0}, False), ({"A": -1.0}, True)])
def test_variants_skip_the_way_to_a_steady_state_only_if_it_does_not_matter(second, way_matters):
    """In a race for A, the rates decide how much B there is, and afterwards have no effect."""
    first = Reaction(parse("k * A", "test"), {"A": -1.0, "B": 1.0})
    other = Reaction(parse(f"c * {next(iter(second))}", "test"), second | ({} if way_matters else {"A": 1.0}))
    table = pd.DataFrame({"t": [1.0], "value": [0.9]})
    target = hpcmm.build(
        model=Network({"A": "a", "B": 0.0}, {"a": 1.0, "k": 1.0, "c": 1.0}, (first, other)),
        parameters={"a k c": {"prior": "log-normal", "sd_log10": 0.3}},
        conditions={"rested": {"equilibrate": True}},
        data={"d": {"file": table, "time": "t", "observable": "B", "sd": 0.1, "condition": "rested"}},
    ).target()
    points = np.random.default_rng(0).normal(0, 0.3, (8, 3))
    assert roughest(target, points, np.tile(0.1 * np.eye(3), (8, 1, 1)), Haste(), 20).shortcut != way_matters
    if not way_matters:
        quick, usual = (target.hastened(Haste(shortcut=way)).derivatives(points)[0] for way in (True, False))
        assert quick == pytest.approx(usual, rel=1e-3)
