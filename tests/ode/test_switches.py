"""Switches and events on the state, against closed forms."""

import numpy as np
import pytest

from hpcmm import Simulator
from hpcmm.network import Event
from hpcmm.ode import Status
from tests.ode.models import network, reactions, when


def last(model, end, name, **parameters):
    result = Simulator(model, [name]).run([0, end], parameters)
    assert not result.status.any(), result.status
    return result[name][:, -1]


@pytest.mark.parametrize(
    ("rate", "area"),
    [
        ("if(t > 1000 && t < 1060, 1, 0)", 60),
        ("abs(t - 1030) < 30", 60),
        ("(t - 1030)^2 < 900", 60),
        ("(time - 1030)^2 < 4", 4),
        ("max(0, 1 - abs(t - 1030) / 30)", 30),
        ("mod(t, 1000) > 990", 30),
        ("floor(t / 1000)", 1000 + 2000 + 3 * 600),
        ("sin(t / 100) > 0.999", 6 * 200 * np.arccos(0.999)),
        ("sin(time / 10) > 0.99", 58 * 20 * np.arccos(0.99)),
        ("if(t > 3500, sqrt(t - 3500), 0)", 2000 / 3),
        ("if(t < 100, sqrt(100 - t), 0)", 2000 / 3),
        ("sqrt(max(0, 100 - t))", 2000 / 3),
    ],
)
@pytest.mark.parametrize("looped", [False, True])
def test_no_pulse_is_missed(rate, area, looped):
    simulator = Simulator(network({"t": "1", "P": rate}, {"t": 0, "P": 0}), ["P"], looped=looped)
    assert simulator.run([0, 3600])["P"][0, -1] == pytest.approx(area, rel=3e-3)


def test_a_peak_that_barely_passes_a_threshold():
    """B = t exp(-t) peaks at 1 / e."""
    from scipy.special import lambertw

    model = network({"A": "-A", "B": "A - B", "P": "B > level"}, {"A": 1, "B": 0, "P": 0}, level=0.3)
    levels = np.array([0.2, 0.36, 0.367])
    widths = (lambertw(-levels, 0) - lambertw(-levels, -1)).real
    found = Simulator(model, ["P"], rtol=1e-6).run([0, 1000], {"level": [*levels, 0.368]})["P"][:, -1]
    assert found == pytest.approx([*widths, 0], rel=1e-2)


@pytest.mark.parametrize("test", ["S > 0", "S >= 0", "!(S <= 0)", "S > 1e-12"])
def test_a_used_up_substrate_passes_on_what_flows_in(test):
    model = reactions({"S": 10, "P": 0}, (None, "S", "u"), ("S", "P", f"if({test}, 3, 0)"), u=0.0)
    times, inflow = np.linspace(0, 50, 26), np.array([[0], [1], [2.9], [4]])
    result = Simulator(model).run(times, {"u": inflow[:, 0]})
    left = np.maximum(10 + (inflow - 3) * times, 0)
    assert result["S"] == pytest.approx(left, abs=1e-6) and result["S"].min() >= 0
    assert result["P"] == pytest.approx(10 + inflow * times - left, abs=1e-6)
    assert result.steps.max() < 200


def test_sliding_ends_when_the_inflow_is_enough_and_begins_again():
    model = reactions({"S": 0, "P": 0}, (None, "S", "1 + sin(time)"), ("S", "P", "if(S > 0, 1.5, 0)"))
    times = np.linspace(0, 20, 201)
    fine = np.linspace(0, 20, 200_001)
    surplus = 1 - np.cos(fine) - fine / 2
    expected = (surplus - np.minimum.accumulate(surplus))[::1000]  # a queue, by Lindley's formula
    assert Simulator(model).run(times)["S"][0] == pytest.approx(expected, abs=2e-3)


def test_a_chain_of_used_up_substrates_and_two_for_one_reaction():
    chain = reactions(
        {"A": 1, "B": 1, "C": 0}, (None, "A", "0.5"), ("A", "B", "if(A > 0, 2, 0)"), ("B", "C", "if(B > 0, 3, 0)")
    )
    assert last(chain, 20, "C") == pytest.approx(12)
    both = "if(A > 0 && B > 0, 5, 0)"
    pair = network({"A": f"1 - {both}", "B": f"0.5 - {both}", "C": both}, {"A": 1, "B": 3, "C": 0})
    assert Simulator(pair).run([0, 2, 20])["C"][0] == pytest.approx([0, 3, 13], rel=1e-5)


def test_a_thermostat_holds_its_level_through_equilibration():
    model = network({"X": "if(X < 1, k, 0) - X"}, {"X": 0}, k=3.0)
    simulator = Simulator(model, equilibrate=True, events=[Event(1.0, {"k": 0.5})])
    expected = [1, 1, 0.5 + 0.5 / np.e, 0.5]
    assert simulator.run([0, 1, 2, np.inf])["X"][0] == pytest.approx(expected, rel=1e-3)


def test_a_switch_at_the_steady_state_or_on_rounding_error_does_not_chatter():
    model = network(
        {"A": "1 - A", "B": "3 * (1 / 3 - B / 3)", "P": "abs(A - 1) + max(A - B, 0)"}, {"A": 0, "B": 0, "P": 0}
    )
    assert last(model, 1e5, "P") == pytest.approx(1, rel=1e-3)


def test_each_cell_has_its_own_events():
    model = network({"x": "k", "n": "0"}, {"x": 0, "n": 0}, [when("x > 1", x=0, n="n + 1")], k=1.0)
    result = Simulator(model).run([0, 10.25], {"k": [0, 1, 2.5]})
    assert result["n"][:, 1].tolist() == [0, 10, 25]
    assert result["x"][:, 1] == pytest.approx([0, 0.25, 0.625])


def test_a_delayed_event_is_triggered_again_while_it_waits_and_may_be_cancelled():
    events = [when("sin(time) > 0.5", 20, n="n + 1"), when("sin(time) > 0.5", "wait", persistent=False, m="m + 1")]
    model = network({"n": "0", "m": "0"}, {"n": 0, "m": 0}, events, wait=1.0)
    result = Simulator(model).run([0, 20, 21, 40], {"wait": [2, 2.2]})  # the trigger holds for 2.09
    assert result["n"].tolist() == [[0, 0, 1, 4]] * 2
    assert result["m"][:, -1].tolist() == [6, 0]


def test_a_trigger_sees_a_level_being_passed_and_a_dose():
    model = network({"x": "1", "y": "0"}, {"x": 0, "y": 0}, [when("x == 2", y="time"), when("x > 50", y=-1)])
    assert last(model, 5, "y") == pytest.approx(2)
    assert Simulator(model, events=[Event(1.0, {"x": 99.0})]).run([0, 0.5, 1])["y"].tolist() == [[0, 0, -1]]


def test_events_in_equilibration():
    events = [when("A > 1", u=4), when("time >= 5", k=2)]
    model = network({"A": "u - k * A"}, {"A": 0}, events, u=2.0, k=1.0)
    for equilibrate, start in ((True, 4), ("with time", 2)):
        assert Simulator(model, equilibrate=equilibrate).run([0, np.inf])["A"][0] == pytest.approx([start, 2], rel=1e-3)


def test_an_output_follows_a_parameter_that_an_event_sets():
    model = network({"x": "1"}, {"x": 0}, [when("x > level", gain=10)], gain=1.0, level=1.0)
    found = Simulator(model, ["gain * x"]).run([0, 1, 2, 3], {"level": [0.5, 2.5]}).values[:, 0]
    assert found == pytest.approx(np.array([[0, 10, 20, 30], [0, 1, 2, 30]]))


def test_events_without_end_fail_by_name(monkeypatch):
    monkeypatch.setattr("hpcmm.ode.events.MAX_CASCADE", 50)
    events = [when("x > 1 && y < 1", y=2), when("y > 1", y=0)]
    model = network({"x": "k", "y": "0"}, {"x": 0, "y": 0}, events, k=1.0)
    assert Simulator(model).run([0, 2], {"k": [0.1, 1]}).status.tolist() == [Status.OK, Status.TOO_MANY_SWITCHES]


def test_times_that_differ_by_rounding_are_the_same():
    simulator = Simulator(network({"A": "0"}, {"A": 0}), events=[Event(246.0, {"A": 10.0})])
    assert 4.1 * 60 < 246
    assert simulator.run([0, 4.1 * 60])["A"].tolist() == [[0, 10]]
    assert simulator.run([0, 4.1 * 60, 300])["A"].tolist() == [[0, 10, 10]]
