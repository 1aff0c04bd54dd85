"""Other solvers on the same network, each driven in the fastest way that we found, and compared at equal accuracy.

A peer is a function of (rtol, atol) that gives values of shape (cell, observable, time).
"""

import time

import numpy as np

from hpcmm.network.formula import evaluate
from tests.support.lsoda import errors, initial_amounts

ACCURACY = 0.005
RTOLS = (3e-3, 1e-3, 3e-4, 1e-4, 3e-5, 1e-5, 1e-6, 1e-7, 1e-8)
ATOL_SHARES = (1e-6, 1e-9, 1e-12, 1e-15)  # of the largest amount


def best_time(function, repeats=3):
    """The shortest wall time of a few calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = function()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def fastest_within(peer, tight, scale, accuracy=ACCURACY):
    """(seconds, error, rtol, atol) of the peer's quickest tolerances that are accurate enough; or None."""
    found = []
    for atol in (share * scale for share in ATOL_SHARES):
        for rtol in RTOLS:
            try:
                seconds, values = best_time(lambda rtol=rtol, atol=atol: peer(rtol, atol), 1)
            except RuntimeError:
                continue
            if found and seconds > 1.5 * min(found)[0]:
                break
            if (error := errors(values, tight).max()) <= accuracy:
                found.append((seconds, error, rtol, atol))
                break
    if not found:
        return None
    seconds, error, rtol, atol = min(found)
    return min(seconds, best_time(lambda: peer(rtol, atol), 2)[0]), error, rtol, atol


def _identifier(name):
    return name if name == "time" else f"x{name}"


def _infix(formula):
    if not isinstance(formula, tuple):
        return _identifier(formula) if isinstance(formula, str) else f"({formula!r})"
    operation, *operands = formula[0], *map(_infix, formula[1:])
    if operation == "if":
        return f"piecewise({operands[1]}, {operands[0]}, {operands[2]})"
    if operation.isalpha():
        return f"{'ln' if operation == 'log' else operation}({', '.join(operands)})"
    return f"({f' {operation} '.join(operands)})"


def to_sbml(network, observables, assign_initials=False):
    """The network as SBML, with each observable as the parameter `outN`."""
    import libsbml

    document = libsbml.SBMLDocument(3, 2)
    model = document.createModel()

    def fill(item, **settings):
        for key, value in settings.items():
            getattr(item, f"set{key}")(libsbml.parseL3Formula(_infix(value)) if key == "Math" else value)
        return item

    fill(model.createCompartment(), Id="cell", Size=1.0, Constant=True)
    for name, value in network.parameters.items():
        fill(model.createParameter(), Id=_identifier(name), Value=value, Constant=True)
    for name, initial in network.initial_values.items():
        species = fill(model.createSpecies(), Id=_identifier(name), Compartment="cell", Constant=False)
        fill(species, InitialAmount=float(evaluate(initial, network.parameters)))
        fill(species, HasOnlySubstanceUnits=True, BoundaryCondition=False)
        if assign_initials and initial != 0.0:
            fill(model.createInitialAssignment(), Symbol=_identifier(name), Math=initial)
    for number, name in enumerate(observables):
        fill(model.createParameter(), Id=f"out{number}", Constant=False)
        fill(model.createAssignmentRule(), Variable=f"out{number}", Math=network.expand(name))
    for number, reaction in enumerate(network.reactions):
        written = fill(model.createReaction(), Id=f"r{number}", Reversible=False)
        for name, change in reaction.changes.items():
            side = written.createProduct() if change > 0 else written.createReactant()
            fill(side, Species=_identifier(name), Stoichiometry=float(abs(change)), Constant=True)
        fill(written.createKineticLaw(), Math=network.expand(reaction.rate))
    return libsbml.writeSBMLToString(document)


def roadrunner_peer(network, observables, times, parameters):
    """Values are set straight through `rr.model`, which is far quicker than `reset`."""
    import roadrunner

    roadrunner.Logger.setLevel(roadrunner.Logger.LOG_FATAL)
    runner = roadrunner.RoadRunner(to_sbml(network, observables))
    runner.timeCourseSelections = [f"out{number}" for number in range(len(observables))]
    model, integrator = runner.model, runner.integrator
    integrator.maximum_num_steps = 1_000_000
    indices = np.array([model.getGlobalParameterIds().index(_identifier(name)) for name in parameters], np.int32)
    order = [list(map(_identifier, network.species)).index(name) for name in model.getFloatingSpeciesIds()]
    settings = np.column_stack(list(parameters.values())).astype(float)
    amounts = np.ascontiguousarray(initial_amounts(network, parameters)[:, order], dtype=float)

    def solve(rtol, atol):
        integrator.relative_tolerance = rtol
        values = np.empty((len(settings), len(observables), len(times)))
        for cell in range(len(settings)):
            model.setGlobalParameterValues(indices, settings[cell])
            model.setFloatingSpeciesAmounts(amounts[cell])
            if cell == 0:
                integrator.absolute_tolerance = [atol] * len(order)
            values[cell] = runner.simulate(times[0], times[-1], len(times)).T
        return values

    return solve


def bngsim_peer(network, observables, times, parameters):
    import bngsim

    simulator = bngsim.Simulator(bngsim.Model.from_sbml_string(to_sbml(network, observables, assign_initials=True)))
    rows = zip(*parameters.values(), strict=True)
    sets = [dict(zip(map(_identifier, parameters), map(float, row), strict=True)) for row in rows]

    def solve(rtol, atol):
        results = simulator.run_batch(
            (times[0], times[-1]), len(times), params=sets, rtol=rtol, atol=atol, num_processors=1
        )
        return np.array(
            [[result.expressions[f"out{number}"] for number in range(len(observables))] for result in results]
        )

    return solve


def pysb_peer(model, observables, times, parameters):
    """PySB's LSODA with Cython, the solver of Irvin et al. 2023."""
    from pysb.simulator import ScipyOdeSimulator

    simulator = ScipyOdeSimulator(model, times, integrator="lsoda", compiler="cython")

    def solve(rtol, atol):
        simulator.opts.update(rtol=rtol, atol=atol, mxstep=2**20)
        results = simulator.run(
            param_values={name: list(column) for name, column in parameters.items()}, num_processors=1
        )
        return np.array([[cell[name] for name in observables] for cell in results.observables])

    return solve
