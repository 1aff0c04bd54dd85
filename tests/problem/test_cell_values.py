"""Conditions, variation, derived values and doses, in that order."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import hpcmm
from hpcmm.network import parse
from tests.ode.models import reactions

# A ligand, given in nM, turns into P. R is an amount that starts at its steady state.
LIGAND = replace(
    reactions(
        {"L": 0, "P": 0, "R": 0},
        ("L", "P", "k * L"),
        (None, "R", "make"),
        ("R", None, "loss * R"),
        k=0.01,
        dose=0.0,
        make=2.0,
        loss=1.0,
    ),
    species={"L": "L0", "P": 0.0, "R": parse("make / loss"), "F": parse("2 * make")},
    expressions={"L0": parse("10 * dose")},
)
RESPONSE = reactions({"P": 0}, (None, "P", "0.05 + EGF"), ("P", None, "k * P"), k=0.5, EGF=1.0)


def at(model, times, condition, names, **more):
    problem = hpcmm.build(model=model, conditions={"c": condition}, **more)
    population = next(iter(more.get("populations", [None])))
    return hpcmm.simulate(problem, times=times, observables=names, population=population)


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ({"set": {"dose": 1}}, 10 * np.exp(-1)),
        ({"changes": [{"time": 50, "set": {"dose": 1}}]}, 10 * np.exp(-0.5)),
        ({"set": {"dose": 1}, "changes": [{"time": 50, "add": {"dose": 2}}]}, 10 * np.exp(-1) + 20 * np.exp(-0.5)),
        ({"set": {"dose": 1}, "changes": [{"time": 50, "set": {"dose": 0}}]}, 0),
        ({"equilibrate": True, "changes": [{"time": 0, "set": {"dose": 1}}]}, 10 * np.exp(-1)),
        ({"changes": [{"time": 50, "set": {"dose": 1}, "derived": False}]}, 0),
        ({"set": {"dose": 2}, "scale": {"L": 0.25}}, 5 * np.exp(-1)),
    ],
)
def test_a_dose_reaches_what_is_derived_from_it(condition, expected):
    assert at(LIGAND, [0, 100], condition, ["L"])["L"].iloc[-1] == pytest.approx(expected, rel=2e-3)


def test_a_rate_constant_is_no_dose_but_a_constant_follows_it():
    found = at(LIGAND, [0, 1, 2], {"changes": [{"time": 1, "set": {"make": 0}}]}, ["R", "F"])
    assert found["R"].tolist() == pytest.approx([2, 2, 2 / np.e], rel=2e-3)
    assert found["F"].tolist() == [4, 0, 0]


def readings(model, condition, settings, observable, times, **more):
    frame = pd.DataFrame({"time": times, "value": 0.0, "given": 3.0})
    data = {"file": frame, "time": "time", "condition": "c", "set": settings, "observable": observable, "sd": 1}
    problem = hpcmm.build(model=model, conditions={"c": condition}, data={"a": data}, **more)
    return problem.datasets["a"].x(problem.solve(problem.values())[0]).ravel()


@pytest.mark.parametrize(
    ("condition", "before"),
    [
        ({"set": {"EGF": 0}}, 0),
        ({"set": {"EGF": 0.2}}, 0.2),
        ({"set": {"EGF": 0}, "changes": [{"time": 0, "set": {"EGF": 100}}]}, 0),
        ({}, 3),
        ({"set": {"EGF": 0.2}, "changes": [{"time": 9, "set": {"k": 1}}]}, 3),
    ],
)
def test_a_rows_dose_comes_after_starving(condition, before):
    times = np.array([0.0, 1, 4])
    found = readings(RESPONSE, {"equilibrate": True, **condition}, {"EGF": "given"}, "P", times)
    assert found == pytest.approx(6.1 + 2 * (before - 3) * np.exp(-times / 2), rel=2e-3)


def test_starving_and_dosing_may_use_different_names():
    found = readings(LIGAND, {"equilibrate": True, "set": {"L": 0}}, {"dose": "given"}, "L", [0.0, 100])
    assert found == pytest.approx([30, 30 / np.e], rel=2e-3)


def test_a_rows_dose_reaches_what_the_condition_derives_from_it():
    condition = {"set": {"dose": "ng / 2"}, "scale": {"L": 0.1}}
    assert readings(LIGAND, condition, {"ng": "given"}, "L", [0.0], parameters={"ng": 0}) == pytest.approx(1.5)


def test_predict_sets_a_dose_after_starving(tmp_path):
    data = {"file": pd.DataFrame({"time": [1], "value": [0.1]}), "time": "time", "condition": "c", "observable": "P"}
    problem = hpcmm.build(
        model=RESPONSE,
        parameters={"k": {"prior": "log-normal", "sd_log10": 1e-5}},
        conditions={"c": {"equilibrate": True, "set": {"EGF": 0}}},
        data={"a": data | {"sd": 1}},
    )
    run = hpcmm.calibrate(problem, tmp_path / "run.zarr", stop="paper", progress=False)
    found = hpcmm.predict(run, "P", set={"EGF": 3}, times=[0, 2], prior=False, draws=10)["median"].values.ravel()
    assert found == pytest.approx([0.1, 6.1 - 6 / np.e], rel=2e-3)


CELLS = reactions({"A": "2 * A_0", "B": 0}, ("A", "B", "(k + k2) * A"), A_0=5.0, k=1.0, k2=1.0)


@pytest.mark.parametrize(
    ("vary", "condition", "name", "ratio"),
    [
        ("A_0", {"scale": {"A": 0.5}}, "A", 0.5),
        ("A_0", {"scale": {"A_0": 0.5}}, "A", 0.5),
        ("A_0", {"set": {"A": 30}}, "A", 3),
        ("A_0", {"set": {"A": "4 * A_0"}}, "A", 2),
        ("A_0", {"set": {"A_0": 10}, "scale": {"A": 3}}, "A", 6),
        ("A", {"set": {"A_0": 10}}, "A", 2),
        ("A", {"set": {"A": "A + 10"}}, "A", 2),
        ("A", {"set": {"B": "A / 2"}}, "B", 0.5),
        ("k", {"set": {"k2": "2 * k"}}, "k2", 2),
        ("k", {"set": {"k": "k + 1"}}, "k", 2),
    ],
)
@pytest.mark.parametrize("from_table", [False, True])
def test_variation_survives(vary, condition, name, ratio, from_table):
    population = {"vary": [vary], "cells": 4, "cv": 0.3}
    if from_table:
        own = {"A_0": 5, "A": 10, "k": 1}[vary] * np.array([0.5, 0.7, 1.2, 1.6])
        population = {"file": pd.DataFrame({"own": own}), "absolute": {vary: "own"}}
        ratio = 1 if (vary, condition) == ("A", {"set": {"A_0": 10}}) else ratio  # measured amounts stand
    source = {"B": "A", "k2": "k"}.get(name, name)
    plain = at(CELLS, [0], {}, [source], populations={"cells": population})[source]
    assert plain.std() > 0.05 * plain.mean()
    found = at(CELLS, [0], condition, [name], populations={"cells": population})[name]
    assert found.tolist() == pytest.approx((ratio * plain).tolist())


def test_rows_are_not_tied_to_drawn_cells():
    data = {"file": pd.DataFrame({"time": 1, "value": [1, 2, 3]}), "time": "time", "observable": "B", "population": "p"}
    scenario = {"model": CELLS, "populations": {"p": {"vary": ["k"], "cells": 3, "cv": 0.3}}}
    reversed_rows = data | {"file": data["file"][::-1]}
    scores = [hpcmm.evaluate(hpcmm.build(scenario, data={"a": one})).log_likelihood[0] for one in (data, reversed_rows)]
    assert scores[0] == pytest.approx(scores[1])
    assert hpcmm.build(scenario, data={"a": data | {"average": True}}).cells == 3


def test_hours_and_minutes_meet():
    frame = pd.DataFrame({"time": [4.1], "value": [10]})
    data = {"file": frame, "time": "time", "time_unit": "h", "condition": "c", "observable": "L", "sd": 1}
    for condition in ({"changes": [{"time": 246, "add": {"L": 10}}]}, {"start": 246, "set": {"L": 10}}):
        problem = hpcmm.build(
            model=LIGAND, simulation={"time_unit": "min"}, conditions={"c": condition}, data={"a": data}
        )
        assert hpcmm.evaluate(problem).log_likelihood[0] == pytest.approx(norm.logpdf(0))


@pytest.mark.parametrize(
    "keys",
    [
        {"observable": "A + B", "steps": ["min-max"]},
        {"observable": "(A + B) / 10", "steps": ["log10", "standardize"]},
        {"observable": "10 - A - B", "steps": ["max"]},
        {"observable": "A + B", "normalize": "min-max"},
        {"features": [{"observable": "A + B", "read": "rate"}], "steps": ["max"]},
        {"features": [{"observable": "(A + B) / 10", "log10": True}], "steps": ["min-max"]},
        {"features": [{"observable": "A + B", "at": "peak", "read": "time"}]},
    ],
)
def test_rounding_error_is_no_signal(keys):
    data = {"file": pd.DataFrame({"time": [0.3, 1, 2, 3], "value": [0, 1, 0, 1]}), "time": "time", "sd": 0.3, **keys}
    scores = hpcmm.evaluate(hpcmm.build(model=CELLS, data={"a": data}), {"k": np.linspace(0, 4, 20)}).log_likelihood
    assert scores.nunique() == 1


def test_names_that_are_written_out_override_a_pattern_in_either_order():
    entries = [("k A_0", 0.1), ("*", {"prior": "log-normal", "sd_log10": 1})]
    for order in (entries, entries[::-1]):
        assert list(hpcmm.build(model=CELLS, parameters=dict(order)).names) == ["k2"]


def test_an_amount_that_only_gives_another_its_start_can_be_set():
    model = replace(LIGAND, species=LIGAND.species | {"L": parse("2 * stock"), "stock": 7.0})
    assert at(model, [100], {"set": {"stock": 3}}, ["L"]).L[0] == pytest.approx(6 * np.exp(-1), rel=1e-2)
