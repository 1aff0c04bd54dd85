"""Scales, rounding error, signs, limits and errors that pile up, all at the default settings."""

import numpy as np
import pytest
from scipy.integrate import quad, solve_ivp
from scipy.special import gammainc

from hpcmm import Simulator
from hpcmm.ode import Status
from tests.ode.models import network, reactions


def courses(model, times, names=None, **parameters):
    result = Simulator(model, names).run(times, parameters)
    assert not result.status.any(), result.status
    return result.values[0]


@pytest.mark.parametrize("unit", [1e-30, 1, 1e30])
def test_a_cascade_from_nothing_in_any_unit_beside_a_large_amount(unit):
    rates = {"G": "-1e-3 * G", "x1": "unit * G / G - x1"} | {f"x{i}": f"x{i - 1} - x{i}" for i in range(2, 9)}
    times = np.linspace(0, 100, 51)
    (found,) = courses(network(rates, dict.fromkeys(rates, 0) | {"G": 25}, unit=unit), times, ["x8"])
    assert found / unit == pytest.approx(gammainc(8, times), abs=3e-3)


def test_a_tiny_intermediate_between_large_amounts():
    rates = {"A": "-A", "B": "1e-25 * A - 3 * B", "C": "1e25 * B - 0.2 * C"}
    times = np.linspace(0, 30, 31)
    (found,) = courses(network(rates, {"A": 1, "B": 0, "C": 0}), times, ["C"])
    expected = np.exp(-times) / -1.6 + np.exp(-3 * times) / 5.6 + np.exp(-0.2 * times) / 2.24
    assert found == pytest.approx(expected, abs=1e-3)


def test_a_power_of_time_from_nothing():
    assert courses(network({"y": "time^5.5"}, {"y": 0}), [0, 2])[0, 1] == pytest.approx(2**6.5 / 6.5, rel=1e-3)


@pytest.mark.parametrize("rtol", [1e-3, 1e-9])
def test_a_species_that_is_only_rounding_error_does_not_stall_the_rest(rtol):
    rates = {"A": "1 + sin(time) - A", "B": "(3 + 3 * sin(time) - 3 * B) / 3", "D": "1e4 * (A - B)", "E": "D"}
    simulator = Simulator(network(rates, {"A": 0.1, "B": 0.1, "D": 0, "E": 0}), rtol=rtol, check="scales")
    result = simulator.run([0, 100])
    assert result.values[0, :, 1] == pytest.approx(
        [*[1 + (np.sin(100) - np.cos(100)) / 2] * 2, 0, 0], abs=5 * rtol + 1e-6
    )


def test_an_amount_is_never_negative_but_a_signed_quantity_may_be():
    model, times = reactions({"A": 100, "B": 0}, ("A", "B", "k * A"), k=1.0), np.linspace(0, 72, 500)
    values = Simulator(model, ["A", "100 - B"]).run(times, {"k": np.geomspace(0.01, 1e4, 200)}).values
    assert values[:, 0].min() == 0 and np.abs(values[:, 1, -1][100:]).max() < 1e-9
    assert Simulator(model).run([0, 1], {"A": -1})["A"][0, 1] == pytest.approx(-1 / np.e, rel=1e-3)
    source = reactions({"A": 1}, (None, "A", "u"), u=1.0)
    assert Simulator(source).run([0, 2], {"u": [1, -1]})["A"][:, 1] == pytest.approx([3, -1])


@pytest.mark.parametrize("rate", ["S / (1e-9 + S)", "S^4 / (1e-20 + S^4)", "sqrt(S)", "1 / (1 + (1e-6 / S)^2.5)"])
def test_a_saturated_decay_stops_at_zero(rate):
    found = courses(reactions({"S": 10, "P": 0}, ("S", "P", rate)), np.linspace(0, 50, 11))
    assert found[:, -1] == pytest.approx([0, 10], abs=2e-3) and found.min() >= 0


@pytest.mark.parametrize(
    ("rate", "integrand"),
    [
        ("1 / (1 + (1 / x)^2.5)", lambda x: x**2.5 / (1 + x**2.5)),
        ("1 / (1 + 1 / x)", lambda x: x / (1 + x)),
        ("1 / (1 + exp(-1000 * (x - 2)))", lambda x: x > 2),
        ("exp(1000 * (x - 2)) / (1 + exp(1000 * (x - 2)))", lambda x: x > 2),
        ("(exp(2000 * x) - 1) / (exp(2000 * x) + 1)", lambda x: np.tanh(1000 * x)),
        ("(1e3 * x)^200 / (2e3^200 + (1e3 * x)^200)", lambda x: x**200 / (2.0**200 + x**200)),
        ("(1e-9 * x)^50 / (2e-9^50 + (1e-9 * x)^50)", lambda x: x**50 / (2.0**50 + x**50)),
        ("x * log(4 / x)", lambda x: x * np.log(4 / x)),
        ("x * (x / (x + z))", lambda x: x / 3),
        ("x / (exp(x) - 1)", lambda x: x / np.expm1(x)),
        ("exp(-1 / x)", lambda x: np.exp(-1 / x)),
    ],
)
def test_limits_are_taken(rate, integrand):
    model = network({"x": "1", "z": "2", "y": rate}, {"x": 0, "z": 0, "y": 0})
    assert courses(model, [0, 3], ["y"])[0, 1] == pytest.approx(quad(integrand, 0, 3, points=[2])[0], rel=3e-3)


def test_a_limit_holds_for_ever_and_in_outputs_but_none_is_made_up():
    model = network({"x": "x * log(10 / x)", "y": "(exp(-a) - exp(-b)) / (b - a)"}, {"x": 0, "y": 0}, a=1.0, b=1.0)
    assert courses(model, [0, 1e3], ["x", "y", "sin(x) / x"])[:, 1] == pytest.approx([0, 1e3 / np.e, 1])
    undefined = network({"x": "0", "z": "0", "y": "x / (x + z)"}, {"x": 0, "z": 0, "y": 0})
    assert Simulator(undefined).run([0, 1]).status[0] == Status.NOT_FINITE


OSCILLATORS = {
    "predator and prey": ({"x": "x - 0.1 * x * y", "y": "0.1 * x * y - 1.5 * y"}, [10, 3], 550),
    "Brusselator": ({"x": "1 + x^2 * y - 4 * x", "y": "3 * x - x^2 * y"}, [1, 1], 720),
    "a ripple on a high level": ({"x": "y", "y": "1000 - x"}, [1001, 0], 630),
}


@pytest.mark.parametrize("name", OSCILLATORS)
def test_the_hundredth_period(name):
    from hpcmm.network.formula import evaluate

    rates, start, end = OSCILLATORS[name]
    model, times = network(rates, dict(zip(rates, start, strict=True))), np.append(0, np.linspace(0.99, 1, 50) * end)

    def slope(_, y):
        return [evaluate(reaction.rate, dict(zip(rates, y, strict=True))) for reaction in model.reactions]

    expected = solve_ivp(slope, (0, end), start, "DOP853", times, rtol=1e-9, atol=1e-10).y[0]
    assert np.abs(courses(model, times, ["x"])[0] - expected).max() < 0.01 * np.ptp(expected)


def test_only_the_cells_that_need_it_are_solved_again():
    model = network({"x": "y", "y": "-x - damping * y"}, {"x": 1, "y": 0}, damping=0.0)
    checked, plain = (Simulator(model, check=c).run([0, 300], {"damping": [0, 50]}) for c in ("doubtful", "none"))
    assert checked.steps[0] > 2 * plain.steps[0] and checked.steps[1] == plain.steps[1]


def test_chaos_is_not_passed_off_as_an_answer():
    lorenz = network({"x": "10 * (y - x)", "y": "x * (28 - z) - y", "z": "x * y - 8 * z / 3"}, {"x": 1, "y": 1, "z": 1})
    assert Simulator(lorenz).run(np.linspace(0, 60, 20)).status[0] == Status.INACCURATE
    assert Simulator(lorenz, rtol=1e-9).run(np.linspace(0, 60, 20)).status[0] == Status.OK
