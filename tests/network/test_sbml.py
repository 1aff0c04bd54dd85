"""SBML against libRoadRunner. The models are written in Antimony."""

import antimony
import libsbml
import numpy as np
import pytest
import roadrunner

from hpcmm import InputError, Simulator
from hpcmm.network import Network, load_network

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
    "a trigger on the state": BASE + "at A < 1: A = 3;",
    "a trigger that is not linear in time": BASE + "at sin(2 * time) > 0.5: A = A + 1;",
    "a delay that varies": BASE + "at A after time > 1: A = 3;",
    "an event that triggers another": BASE + "at time > 1.2: B = 9; at B > 8: A = 0, k = 1;",
    "events that are cancelled": BASE
    + "at 1 after B > 2 && B < 3, persistent = false: A = 9; at 0.1 after B > 3, persistent = false: k = 1;",
    "priorities that vary": BASE
    + "at B > 2, priority = A, fromTrigger = false: A = A + 1; at B > 2, priority = B, fromTrigger = false: A = 3 * A;",
    "factorial": BASE + "-> A; factorial(ceil(B)) / 1000;",
    "submodels": "model part() species X = 2; r = 0.3; X -> ; r * X; end model *whole() "
    + BASE
    + "p: part(); p.X is B; end",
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


def test_rate_of_a_concentration_in_a_growing_compartment(write):
    """The integral of a rate is the change."""
    path = write(BASE + "c' = 0.3 * c; z = 0; z' = rateOf(B) + rateOf(k) + rateOf(c);")
    found = Simulator(path, ["z", "B + c"], rtol=1e-8).run(TIMES).values[0]
    np.testing.assert_allclose(found[0], found[1] - 2.5, atol=1e-6)


def test_empty_formulas_unused_packages_and_faulty_annotations_change_nothing(write):
    def edit(document):
        model = document.getModel()
        model.createInitialAssignment().setSymbol("k")
        model.createRateRule().setVariable("k")
        model.createConstraint()
        document.enablePackage(libsbml.CompExtension.getXmlnsL3V1V1(), "comp", True)
        document.setPackageRequired("comp", True)

    expected = Simulator(write(BASE)).run(TIMES).values
    path = write(BASE, edit)
    notes = "<annotation><a/></annotation><annotation><b/></annotation><listOfCompartments>"
    path.write_text(path.read_text().replace("<listOfCompartments>", notes))
    assert libsbml.readSBMLFromFile(str(path)).getNumErrors(libsbml.LIBSBML_SEV_ERROR)
    np.testing.assert_array_equal(Simulator(path).run(TIMES).values, expected)


def test_equal_priorities_take_turns_by_lot(write):
    text = "a = 0; b = 0; due = 0;" + "".join(
        f"at time >= due + 0.01, priority = 1, persistent = false: {n} = {n} + 1, due = time;" for n in "ab"
    )
    a, b = Simulator(write(text), ["a", "b"]).run([0, 4.005]).values[0, :, 1]
    assert a + b == 400 and abs(a - b) < 60


def test_a_network_with_events_survives_storage(write):
    network = load_network(write(MODELS["events that are cancelled"] + "at A < 1: A = B;"))
    assert Network.from_json(network.to_json()) == network


def test_level_two(write):
    compare(write(MODELS["event"], lambda document: document.setLevelAndVersion(2, 4, False)))


def test_sampled_event_time_and_volume(write):
    path = write("compartment c = 1; species A in c = 0; t = 1; -> A; 1; at time >= t: A = 0;")
    found = Simulator(path).run([0, 4], {"t": [1, 3, 5], "c": [1, 2, 8]})
    np.testing.assert_allclose(found.values[:, 0, 1], [3, 0.5, 0.5])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("-> A; delay(B, 1);", "'delay'"),
        ("x = 1; 0 = x - A;", "algebraic rule"),
        ("constraint positive: A > 0;", "constraint"),
        ("k = normal(0, 1);", "function 'normal'"),
        ("B -> A; unset * B;", "'unset' has no value"),
        ("K: B -> A; ;", "kinetic law of K has no formula"),
    ],
)
def test_refused_by_name(write, text, message):
    with pytest.raises(InputError, match=message):
        load_network(write(BASE + text))
