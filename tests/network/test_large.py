from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp
from scipy.sparse import csr_array

from hpcmm import Simulator
from hpcmm.network import load_network
from hpcmm.network.formula import evaluate


def test_356_species_match_scipy():
    network = load_network(Path(__file__).parents[1] / "support" / "receptor.bngl")
    index = {name: i for i, name in enumerate(network.species)}
    assert len(index) == 356
    # Mass action of at most two reactants; a missing second one is the 1 at the end of the state.
    constants = [evaluate(r.rate, dict.fromkeys(index, 1.0) | network.parameters) for r in network.reactions]
    pairs = np.array([([index[f] for f in r.rate if f in index] + [-1])[:2] for r in network.reactions])
    changes = csr_array([[r.changes.get(name, 0) for r in network.reactions] for name in index]) * constants
    changes = changes.tocsr()
    times = np.linspace(0, 20, 5)
    start = [evaluate(formula, network.parameters) for formula in network.species.values()]
    expected = solve_ivp(
        lambda _, y: changes @ np.append(y, 1)[pairs].prod(axis=1), (0, 20), start, "LSODA", times, rtol=1e-8
    ).y
    found = Simulator(network, list(index), rtol=1e-5).run(times).values[0]
    np.testing.assert_allclose(found, expected, rtol=1e-3, atol=1e-4)
