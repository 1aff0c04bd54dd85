"""SciPy's LSODA on the apoptosis model, as a reference."""

import numpy as np
from numba import njit
from scipy.integrate import odeint

import hpcmm
from hpcmm.network.formula import evaluate, names_in
from tests.support.aearm import MODEL, OBSERVABLES, TIMES, prior_draws


def errors(values, tight):
    """Each cell's worst error over observables and times, relative to the trajectory's peak."""
    return (np.abs(values - tight).max(axis=2) / np.maximum(np.abs(tight).max(axis=2), 1e-300)).max(axis=1)


def initial_amounts(network, parameters):
    """(cell, species)"""
    known = {**network.parameters, **parameters}
    cells = len(next(iter(parameters.values())))
    return np.column_stack([np.broadcast_to(evaluate(f, known), cells) for f in network.initial_values.values()])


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
