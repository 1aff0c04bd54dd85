"""How often the default settings are wrong on draws from the paper's prior, against SciPy's LSODA."""

import argparse

import numpy as np
from numba import njit
from scipy.integrate import odeint

import hpcmm
from benchmarks.aearm import MODEL, OBSERVABLES, TIMES, prior_draws
from benchmarks.peers import errors, initial_amounts
from hpcmm.network.formula import evaluate, names_in


@njit
def _mass_action(amounts, _, constants, reactants, changes):
    slopes = np.zeros(len(amounts))
    for reaction, rate in enumerate(constants):
        for species in reactants[reaction]:
            rate *= amounts[species] if species >= 0 else 1.0
        slopes += rate * changes[reaction]
    return slopes


def by_lsoda(network, parameters):
    """(cell, observable, time) at rtol 1e-9 and atol 1e-30. Every aEARM reaction is of mass action."""
    species = list(network.species)
    rates = [network.expand(reaction.rate) for reaction in network.reactions]
    reactants = np.array([[*map(species.index, names_in(rate) & set(species)), -1][:2] for rate in rates])
    changes = np.array([[reaction.changes.get(name, 0.0) for name in species] for reaction in network.reactions])
    values = []
    for cell, start in enumerate(initial_amounts(network, parameters)):
        known = network.parameters | {name: column[cell] for name, column in parameters.items()}
        constants = np.array([evaluate(rate, known | dict.fromkeys(species, 1.0)) for rate in rates])
        amounts = odeint(
            _mass_action, start, TIMES, (constants, reactants, changes), rtol=1e-9, atol=1e-30, mxstep=10**6
        )
        values.append(
            [evaluate(network.expand(name), dict(zip(species, amounts.T, strict=True))) for name in OBSERVABLES]
        )
    return np.array(values)


def compare_on_prior_draws(count, seed=0):
    """How many draws failed, and the error of each of the others."""
    simulator, parameters = hpcmm.Simulator(MODEL, OBSERVABLES), prior_draws(count, seed)
    result = simulator.run(TIMES, parameters)
    solved = result.status == 0
    return int((~solved).sum()), errors(result.values, by_lsoda(simulator.network, parameters))[solved]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    count = 20 if parser.parse_args().quick else 300
    print("| seed | draws | failed | over 2% off | over 20% off | median error |\n|---|---|---|---|---|---|")
    for seed in range(3):
        failed, found = compare_on_prior_draws(count, seed)
        print(
            f"| {seed} | {count} | {failed} | {(found > 0.02).sum()} | {(found > 0.2).sum()} | {np.median(found):.1e} |"
        )


if __name__ == "__main__":
    main()
