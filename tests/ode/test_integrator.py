import pickle
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import solve_ivp

from hpcmm import InputError, Simulator
from hpcmm.network import Event, Network, Reaction, parse
from hpcmm.network.formula import evaluate
from hpcmm.ode import Status, layout
from hpcmm.pool import limit_threads
from tests.ode.models import network


def by_scipy(model, times, **parameters):
    def slope(t, y):
        known = {**model.parameters, **parameters, "time": t, **dict(zip(model.species, y, strict=True))}
        return [evaluate(reaction.rate, known) for reaction in model.reactions]

    start = [evaluate(f, {**model.parameters, **parameters}) for f in model.species.values()]
    return solve_ivp(slope, times[[0, -1]], start, "Radau", times, rtol=1e-11, atol=1e-13).y


DECAY = network({"A": "-k * A"}, {"A": "A_0"}, k=1.0, A_0=1.0)
FORCED = network({"x": "-x * y + sin(3 * time)", "y": "x^2 - y"}, {"x": 1, "y": 0.5})


@pytest.fixture(scope="module")
def apoptosis(scenarios):
    return Simulator(scenarios / "aearm" / "model.py", ["tBID", "cPARP"])


def test_order_of_convergence():
    """Steps of fixed size: halving them divides the error by 2^4, and the dense output's local error too."""
    from numba import njit

    call = njit(lambda routine, work, table: layout.call(routine, work.ctypes.data, table.ctypes.data))
    kernel = (simulator := Simulator(FORCED)).parts[0].kernels.plain
    at = simulator.parts[0].reduction.system.layout
    memory = np.zeros((kernel.slots + 1) * layout.LANES)
    work = memory[-memory.ctypes.data % 64 // 8 :][: kernel.slots * layout.LANES].reshape(-1, layout.LANES)

    def march(count, size):
        work[:] = 0
        work[[layout.CLOCK, layout.RTOL]], work[at.floors : at.state], work[layout.SPAN] = 1, 1, 10
        work[at.state : at.peaks] = [[1], [0.5]]
        call(kernel.routines[layout.SETUP], work, kernel.table)
        for _ in range(count):
            work[layout.STEP] = size
            call(kernel.routines[layout.TRY_STEP], work, kernel.table)
        return work[:, 0].copy()

    exact = by_scipy(FORCED, np.array([0.0, 1.0]))[:, 1]
    errors = [np.abs(march(count, 1 / count)[at.state : at.peaks] - exact).max() for count in (20, 40, 80)]
    assert np.log2(np.divide(errors[:-1], errors[1:])) == pytest.approx(4, abs=0.25)

    def midpoint_error(size):
        start, end, bend, twist = march(1, size)[at.readouts :][:4]
        return abs((start + end) / 2 + (bend + twist / 2) / 4 - by_scipy(FORCED, np.array([0, size / 2]))[0, 1])

    assert np.log2(midpoint_error(0.02) / midpoint_error(0.01)) == pytest.approx(4, abs=0.3)


@pytest.mark.parametrize("rtol", [1e-3, 1e-6, 1e-9])
def test_error_follows_the_tolerance(rtol):
    times = np.linspace(0, 10, 41)
    values = Simulator(FORCED, rtol=rtol).run(times).values[0]
    assert np.abs(values - by_scipy(FORCED, times)).max() < 10 * rtol


@pytest.mark.parametrize("looped", [False, True])
@pytest.mark.parametrize(
    "rate",
    [
        "2 / (1 + x^n) - x",
        "1 - sqrt(x)",
        "exp(-x) - log(1 + x) + tanh(x) / 3",
        "atan(x) - asinh(2 * x) + cos(x)",
        "asin(x / 9) - acos(x / 9) * x + 1",
        "n^(-x) - abs(x - 1) * x",
        "min(1, 2 - x) - max(x / 2, 0.1) + if(x < 0.5, 0.5 - x, 0)",
    ],
)
def test_general_rates_match_scipy(rate, looped):
    model, times = network({"x": rate}, {"x": 0}, n=2.5), np.linspace(0, 5, 11)
    result = Simulator(model, rtol=1e-8, looped=looped).run(times)
    assert result.values[0] == pytest.approx(by_scipy(model, times), abs=1e-6)
    # A Rosenbrock method with a wrong Jacobian loses its order, and needs far more steps than this.
    assert result.steps[0] < 600


@pytest.mark.parametrize("rtol", [1e-3, 1e-6])
def test_a_species_in_fast_equilibrium_is_right_between_steps(rtol):
    model, times = network({"y": "1e8 * (a^4 / (1e5 + a^4) - y)", "a": "1"}, {"y": 0, "a": 0}), np.linspace(0, 50, 201)
    values = Simulator(model, ["y"], rtol=rtol).run(times).values[0, 0]
    assert values == pytest.approx(times**4 / (1e5 + times**4), abs=10 * rtol)


def test_a_smooth_pulse_is_not_stepped_over():
    model = network({"x": "exp(-((time - 700) / 4)^2)"}, {"x": 1})
    assert Simulator(model).run([0, 1000]).values[0, 0, 1] == pytest.approx(1 + 4 * np.sqrt(np.pi), rel=3e-3)


def test_stiff_robertson():
    model = network(
        {"a": "-0.04 * a + 1e4 * b * c", "b": "0.04 * a - 1e4 * b * c - 3e7 * b^2", "c": "3e7 * b^2"},
        {"a": 1, "b": 0, "c": 0},
    )
    times = np.append(0, np.geomspace(1e-3, 1e5, 9))
    assert Simulator(model).run(times).values[0] == pytest.approx(by_scipy(model, times), rel=3e-3, abs=1e-12)


@pytest.mark.parametrize("unit", [1e-21, 1.0, 1e9])
def test_a_tiny_seed_sets_the_switching_time_in_any_unit(unit):
    model = network({"x": "k * x * y", "y": "-k * x * y"}, {"x": 1e-15 * unit, "y": unit}, k=1 / unit)
    times = np.linspace(0, 60, 61)
    values = Simulator(model, ["x"]).run(times).values[0, 0] / unit
    assert values == pytest.approx(1 / (1 + 1e15 * np.exp(-times)), abs=0.01)


@given(st.integers(0, 2**32 - 1), st.integers(1, 70), st.integers(1, 3))
def test_a_cell_is_the_same_alone_or_in_any_batch(apoptosis, seed, cells, threads):
    rng, times = np.random.default_rng(seed), np.linspace(0, 20160, 20)
    rates = {k: v * 10 ** rng.normal(0, 1.5, cells) for k, v in apoptosis.network.parameters.items() if k[0] == "k"}
    rates["kf0"][rng.integers(cells)] = np.nan  # a failing neighbour
    with limit_threads(threads):
        batch = apoptosis.run(times, rates)
    cell = rng.integers(cells)
    alone = apoptosis.run(times, {name: values[cell] for name, values in rates.items()})
    assert alone.values.tobytes() == batch.values[cell].tobytes()
    assert (alone.status[0], alone.steps[0]) == (batch.status[cell], batch.steps[cell])


def test_failures_are_named_and_spare_the_batch():
    model = network({"x": "k * x^2"}, {"x": 1}, k=1.0)
    result = Simulator(model).run([0, 2], {"k": [0.25, 1, np.nan]})
    assert list(result.status) == [Status.OK, Status.STEP_UNDERFLOW, Status.NOT_FINITE]
    assert result.values[0, 0, 1] == pytest.approx(2, rel=1e-3)
    assert np.isnan(result.values[1:]).all()
    tired = Simulator(FORCED, max_steps=5).run([0, 100])
    assert (tired.status[0], tired.steps[0]) == (Status.STEP_BUDGET, 5)
    assert "max_steps" in Status(tired.status[0]).remedy


def test_species_that_no_observable_needs_are_dropped(apoptosis):
    assert len(apoptosis.species) == 22
    assert "kf10" not in apoptosis.parameters


def test_formulas_amounts_and_a_later_first_time():
    simulator = Simulator(DECAY, ["A", "log(A) / k + time"], rtol=1e-8)
    result = simulator.run([1, 2], {"k": [1, 2], "A": 3}, start=0)
    assert result["A"] == pytest.approx(3 * np.exp(-np.outer([1, 2], [1, 2])))
    assert result.values[:, 1] == pytest.approx(np.log(3) / np.array([[1, 1], [2, 2]]))
    assert Simulator(DECAY).run([5]).values.tolist() == [[[1.0]]]


def test_repeating_pulses_are_not_stepped_over():
    model = network({"x": "if(mod(time, period) < 0.01, 100, 0)"}, {"x": 0}, period=1.0)
    result = Simulator(model).run([0, 95], {"period": [10, 24.3, 0.001]})
    assert result.values[:2, 0, 1] == pytest.approx([10, 4])
    assert result.status[2] == Status.TOO_MANY_SWITCHES


def test_doses_equilibration_and_steady_states():
    model = network({"A": "s - k * A"}, {"A": 0}, s=2.0, k=0.5, when=1.0)
    simulator = Simulator(model, rtol=1e-8, equilibrate=True, events=[Event("when", {"A": "A + 1", "s": 1.0})])
    values = simulator.run([0, 1, 3, np.inf], {"when": [1, 3]}).values[:, 0]
    assert values == pytest.approx(np.array([[4, 5, 2 + 3 / np.e, 2], [4, 4, 5, 2]]))
    assert simulator.run([0, np.inf], {"k": 0}).status[0] == Status.NO_STEADY_STATE


@pytest.mark.parametrize(
    ("times", "parameters", "message"),
    [
        ([0, 2, 1], {}, "increase"),
        ([0, np.nan], {}, "increase"),
        ([0, 1], {"kk": 1}, "Did you mean 'k'"),
        ([0, 1], {"k": [1, 2], "A_0": [1, 2, 3]}, "shapes"),
        (np.arange(2000), {"k": np.ones(10**6)}, "limit"),
    ],
)
def test_bad_calls(times, parameters, message):
    with pytest.raises(InputError, match=message):
        Simulator(DECAY).run(times, parameters)


def test_bad_models():
    with pytest.raises(InputError, match="no observable, species or parameter 'B'"):
        Simulator(DECAY, ["B"])
    with pytest.raises(InputError, match="Did you mean 'all'"):
        Simulator(DECAY, check="al")


def test_a_simulator_travels_without_its_machine_code(apoptosis):
    expected = apoptosis.run([0, 1e4]).values
    copy = pickle.loads(pickle.dumps(apoptosis))  # noqa: S301
    assert "plain" not in vars(copy.parts[0].kernels)
    assert np.array_equal(copy.run([0, 1e4]).values, expected)


SOLVE = """
import sys, hpcmm.ode.codegen.kernel as kernel
from hpcmm import Simulator
from hpcmm.network import Network, Reaction
if sys.argv[1:]:
    kernel.host_cpu = lambda: ("generic", "")
print(round(Simulator(Network({"A": 1.0}, {}, (Reaction("A", {"A": -1.0}),))).run([0, 1]).values[0, 0, 1], 3))
"""


def test_the_cache_survives_a_crowd_damage_and_another_cpu(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCMM_CACHE", str(tmp_path))

    def solve(processes, *arguments):
        command = [sys.executable, "-c", SOLVE, *arguments]
        started = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(processes)]
        assert [process.communicate()[0] for process in started] == ["0.368\n"] * processes
        return [path for path in (tmp_path / "kernels").iterdir() if not path.suffix]

    (entry,) = solve(4)
    entry.write_bytes(entry.read_bytes()[:-50])
    assert len(solve(1)) == 1
    assert len(solve(1, "another CPU")) == 2


def test_cells_that_differ_only_by_a_later_dose_settle_alike_in_any_batch():
    reactions = Reaction(parse("s", "test"), {"A": 1.0}), Reaction(parse("k * A", "test"), {"A": -1.0})
    model = Network({"A": 0.0}, {"s": 2.0, "k": 1.0, "dose": 0.0}, reactions)
    simulator = Simulator(model, rtol=1e-7, equilibrate=True, events=[Event(0.0, {"A": "A + dose"})])
    k, dose, times = np.array([1, 1, 1, 4, 4, 1.0]), np.arange(6.0), np.array([0, 0.5, 1])
    together = simulator.run(times, {"k": k, "dose": dose})["A"]
    assert together == pytest.approx(2 / k[:, None] + dose[:, None] * np.exp(-np.outer(k, times)), rel=1e-5)
    for cell in range(6):
        assert simulator.run(times, {"k": k[cell], "dose": dose[cell]})["A"][0].tolist() == together[cell].tolist()


def test_parts_that_do_not_touch_are_solved_apart(scenarios):
    model, times = scenarios / "aearm/model.py", np.linspace(0, 20160, 30)
    names, cells = ["tBID", "USM2_active", "cPARP", "2 * kc9"], {"L_0": [600, 3000, 3000], "kf10": [1e-4, 1e-5, np.nan]}
    apart, joined = Simulator(model, names, rtol=1e-8), Simulator(model, [*names, "tBID + USM2_active"], rtol=1e-8)
    assert [part.outputs for part in apart.parts] == [[0, 2], [1, 3]]
    assert len(joined.parts) == 1
    found, expected = (simulator.run(times, cells) for simulator in (apart, joined))
    assert found.values == pytest.approx(expected.values[:, :4], rel=1e-5, nan_ok=True)
    assert found.status.tolist() == expected.status.tolist() == [0, 0, 3]
