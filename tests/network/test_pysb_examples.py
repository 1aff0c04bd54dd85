"""Every example that PySB ships, against SciPy on PySB's own equations."""

import pkgutil
from importlib import import_module

import numpy as np
import pysb.examples
import pytest
import sympy
from pysb.bng import generate_equations
from scipy.integrate import solve_ivp

from hpcmm import InputError, Simulator
from hpcmm.network import load_network

EXAMPLES = [m.name for m in pkgutil.iter_modules(pysb.examples.__path__) if not m.name.startswith("run_")]
WITHOUT_REACTIONS = ["tutorial_b", "tutorial_c"]
SPANS = {"earm_1_0": 20_000, "earm_1_3": 20_000, "fricker_2010_apoptosis": 5_000, "kinase_cascade": 300}


@pytest.fixture(autouse=True)
def exporting(monkeypatch):
    """One example turns PySB's exporting off for good."""
    monkeypatch.setattr(pysb.core.SelfExporter, "do_export", True)


def scipy_solution(model, times):
    """(species, time)"""
    generate_equations(model)
    states = sympy.symbols(f"__s:{len(model.species)}")
    known = {p: p.value for p in model.parameters_all()} | {o: o.expand_obs() for o in model.observables}

    def plain(formula):
        while parts := formula.atoms(pysb.Expression):
            formula = formula.xreplace({part: part.expr for part in parts})
        return sympy.sympify(formula.xreplace(known))

    rates = sympy.lambdify([states], [plain(reaction["rate"]) for reaction in model.reactions])
    start = np.zeros(len(states))
    for initial in model.initials:
        start[model.get_species_index(initial.pattern)] = plain(initial.value)
    changes = model.stoichiometry_matrix.toarray()
    solution = solve_ivp(lambda _, y: changes @ rates(y), times[[0, -1]], start, "LSODA", times, rtol=1e-10, atol=1e-14)
    assert solution.success
    return solution.y


@pytest.mark.parametrize("name", sorted(set(EXAMPLES) - set(WITHOUT_REACTIONS)))
def test_example_matches_scipy(name):
    model = import_module(f"pysb.examples.{name}").model
    network = load_network(model)
    assert not model.reactions, "loading must leave the model as it was"
    times = np.linspace(0, SPANS.get(name, 40), 21)
    species = scipy_solution(model, times)
    observables = [np.dot(o.coefficients, species[o.species]) + 0 * times for o in model.observables]
    expected = np.vstack([species, *observables])
    result = Simulator(network, [*network.species, *model.observables.keys()], rtol=1e-7).run(times)
    assert result.status[0] == 0
    peaks = np.abs(expected).max(axis=1, keepdims=True)
    assert (np.abs(result.values[0] - expected) <= 1e-4 * peaks + 1e-12).all()


@pytest.mark.parametrize("name", WITHOUT_REACTIONS)
def test_example_without_reactions_is_refused(name):
    with pytest.raises(InputError, match=r"no (rules|reactions)"):
        load_network(import_module(f"pysb.examples.{name}").model)
