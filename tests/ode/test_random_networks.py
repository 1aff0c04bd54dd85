"""Random networks with switches, events, Hill terms and mixed scales, against libRoadRunner.

The peer gets each network in sensible units and with tight tolerances. We get every species in a unit of its own, up
to forty decades from the others', and our defaults.
"""

import antimony
import numpy as np
import roadrunner
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcmm import Simulator

TIMES = np.linspace(0, 20, 41) + 0.01234 * (np.arange(41) > 0)


def random_model(seed, decades):
    """Antimony text, and each species' unit. Only `decades` changes the units."""
    rng, count = np.random.default_rng(seed), 5
    units = 10 ** (decades * np.random.default_rng(seed + 1).uniform(-1, 1, count))
    x = [f"(x{i} / {unit!r})" for i, unit in enumerate(units.tolist())]
    lines = ["clock = 0; clock' = 1"]
    lines += [f"x{i} = {unit * rng.choice([0, 0, rng.uniform(0.2, 2)]):.17g}" for i, unit in enumerate(units)]
    terms = [[f"-{rng.uniform(0.1, 1):.3f} * {x[i]}"] for i in range(count)]
    for i in range(count):
        for _ in range(2):
            # What feeds back is smooth, since the peer cannot slide along a switch.
            other, earlier = x[rng.integers(count)], x[rng.integers(i)] if i else "(clock / 10)"
            k, level, power, on = (round(value, 3) for value in rng.uniform([0.2, 0.2, 1, 1], [2, 1.5, 4, 12]).tolist())
            laws = [
                f"abs({other})^{power} / ({level}^{power} + abs({other})^{power})",
                f"1 / (1 + (abs({other}) / {level})^{power})",
                f"piecewise(1, {earlier} > {level}, 0)",
                f"piecewise(1, clock > {on} && clock < {on + 2}, 0)",
                f"max(0, {earlier} - {level})",
            ]
            terms[i].append(f"{k} * {laws[rng.integers(len(laws))]}")
    lines += [f"x{i}' = {unit!r} * ({' + '.join(terms[i])})" for i, unit in enumerate(units.tolist())]
    watched, target = rng.integers(count, size=2)
    delay = rng.choice(["", f"{rng.uniform(0.1, 2):.3f} after"])
    lines.append(f"at {delay} ({x[watched]} > {rng.uniform(0.3, 1.5):.3f}): x{target} = x{target} / 3")
    return ";\n".join(lines) + ";", units


def to_sbml(text):
    antimony.clearPreviousLoads()
    assert antimony.loadAntimonyString(text) >= 0, antimony.getLastError()
    return antimony.getSBMLString(antimony.getMainModuleName())


def compare(seed, folder):
    names = [f"x{i}" for i in range(5)]
    peer = roadrunner.RoadRunner(to_sbml(random_model(seed, 0)[0]))
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-10, 1e-12
    peer.integrator.maximum_time_step, peer.integrator.maximum_num_steps = 0.01, 10**6
    expected = np.array(peer.simulate(times=TIMES, selections=names)).T
    text, units = random_model(seed, 20)
    (path := folder / f"{seed}.xml").write_text(to_sbml(text))
    simulator = Simulator(path, names, check="all")
    found = simulator.run(TIMES).values[0] / units[:, None]
    return simulator, units, (np.abs(found - expected).max(axis=1) / (np.abs(expected).max(axis=1) + 1e-6)).max()


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_agrees_with_libroadrunner_alone_and_in_a_batch(tmp_path_factory, seed):
    simulator, units, error = compare(seed, tmp_path_factory.mktemp("random"))
    assert error < 0.01
    starts = units[0] * np.random.default_rng(seed).uniform(0, 2, 19)
    batch = simulator.run(TIMES, {"x0": starts})
    for cell in (0, 9, 18):
        alone = simulator.run(TIMES, {"x0": starts[cell]})
        assert (alone.values.tobytes(), alone.steps[0]) == (batch.values[cell].tobytes(), batch.steps[cell])
