"""SBML against libRoadRunner. The models are written in Antimony."""

import antimony
import libsbml
import numpy as np
import pytest
import roadrunner

from hpcmm import InputError, Simulator
from hpcmm.network import load_network

TIMES = np.linspace(0, 6, 13)
BASE = "compartment c = 2; species A in c = 3, B in c = 0.5; k = 0.4; J: A -> 2 B; c * k * A;"
MODELS = {
    "reactions": BASE,
    "two compartments and amounts": BASE
    + "compartment n = 0.25; species N in n = 0; substanceOnly species M in n = 1; B -> N + M; k * B * M;",
    "boundary species": BASE + "species $X in c = 4; X + A -> ; 0.1 * X * A;",
    "rules": BASE + "y := A / (1 + B); z' = y - z + J; z = 1; -> A; z * exp(-time);",
    "initial assignments": BASE + "f = A * k; B = f + c; k = 2 * h; h = 0.3; B -> ; f;",
    "functions": "function hill(x, k) x^2 / (k^2 + x^2) end function two(k) 2 * hill(k, 1) end "
    + BASE
    + "B -> A; hill(B, two(k));",
    "mathematics": BASE
    + "-> B; root(3, A) + log(2, 1 + B) + sqrt(A) + log10(A) + ln(pi) + arctan(B) + sech(A) + ceil(k)"
    + " + abs(-A) + piecewise(1, xor(k > 1, time > 2.2), 2, 0 < k < 1, 3) + min(A, B) + rem(-7, 3)"
    + " + quotient(7, 2) + exponentiale;",
    "compartment under a rate rule": BASE + "c' = 0.3 * c;",
    "compartment under an assignment rule": BASE.replace("c = 2", "c := 2 + time^2"),
    "stoichiometry that varies": BASE + "n := 1 + time; K: B -> n A; 0.1 * B;",
    "event": BASE + "at time >= 2.2: A = A + 5, k = B / 10;",
    "event on a volume": BASE + "at time >= 2.2: c = 3 * c;",
    "event on a volume's parameter": BASE.replace("c = 2", "c := r^3") + "r = 1; at time > 2.2: r = 2;",
    "event in a growing compartment": BASE + "c' = 1; at time >= 2.2: A = A + 5;",
    "delayed events": BASE + "at 1.1 after time >= 1.1: A = B; at 1 after time >= 3.1, fromTrigger = false: B = A;",
    "simultaneous events": BASE + "at time >= 2.2: A = B; at time >= 2.2: B = A;",
    "priorities": BASE
    + "at time >= 2.2, priority = 1, fromTrigger = false: A = A + 1;"
    + "at time >= 2.2, priority = 2, fromTrigger = false: A = A * 3;",
    "triggers at the outset": BASE + "at time >= 0: A = 9; at time >= 0, t0 = false: B = 7;",
    "guarded triggers": BASE + "at time >= 1.2 && time < 4 && k > 0: A = 9; at time > 2 && k < 0: B = 7;",
    "repeated doses": BASE + "due = 1.1; at time >= due: A = A + 1, due = due + 1.1001;",
}


@pytest.fixture
def write(tmp_path):
    def write(text, edit=None):
        antimony.clearPreviousLoads()
        assert antimony.loadAntimonyString(text) >= 0, antimony.getLastError()
        document = libsbml.readSBMLFromString(antimony.getSBMLString(antimony.getMainModuleName()))
        if edit:
            edit(document)
        libsbml.writeSBMLToFile(document, str(tmp_path / "model.xml"))
        return tmp_path / "model.xml"

    return write


def compare(path):
    peer = roadrunner.RoadRunner(str(path))
    peer.integrator.relative_tolerance, peer.integrator.absolute_tolerance = 1e-11, 1e-13
    expected = peer.simulate(times=TIMES, selections=["[A]", "[B]", "c"])
    found = Simulator(path, ["A", "B", "c"], rtol=1e-9).run(TIMES)
    np.testing.assert_allclose(found.values[0].T, expected, rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_matches_libroadrunner(write, name):
    compare(write(MODELS[name]))


def test_local_parameters_conversion_factors_and_initial_amounts(write):
    def edit(document):
        model = document.getModel()
        local = model.getReaction("J").getKineticLaw().createLocalParameter()
        local.setId("k")
        local.setValue(0.9)
        model.getSpecies("B").setConversionFactor("k")
        model.getSpecies("A").setInitialAmount(5)

    compare(path := write(BASE, edit))
    assert load_network(path).parameters == {"c": 2, "k": 0.4, "J_k": 0.9}


def test_level_two(write):
    compare(write(MODELS["event"], lambda document: document.setLevelAndVersion(2, 4, False)))


def test_sampled_event_time_and_volume(write):
    path = write("compartment c = 1; species A in c = 0; t = 1; -> A; 1; at time >= t: A = 0;")
    found = Simulator(path).run([0, 4], {"t": [1, 3, 5], "c": [1, 2, 8]})
    np.testing.assert_allclose(found.values[:, 0, 1], [3, 0.5, 0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("at A < 1: A = 3;", "trigger that depends on the state"),
        ("at sin(time) > 0.5: A = 3;", "does not compare time"),
        ("at A after time > 1: A = 3;", "delay that varies"),
        ("-> A; delay(B, 1);", "'delay'"),
        ("-> A; rateOf(B);", "'rateOf'"),
        ("-> A; factorial(k);", "'factorial'"),
        ("x = 1; 0 = x - A;", "algebraic rule"),
        ("constraint positive: A > 0;", "constraint"),
        ("k = normal(0, 1);", "'distrib' package"),
        ("B -> A; unset * B;", "'unset' has no value"),
        ("K: B -> A; ;", "kinetic law of K has no formula"),
    ],
)
def test_refused_by_name(write, text, message):
    with pytest.raises(InputError, match=message):
        load_network(write(BASE + text))
