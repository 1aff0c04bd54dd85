"""Readings for a user's eyes: on a grid that is fine and long enough for each parameter set."""

import numpy as np

from hpcmm.posterior.problem import Problem

_AGREEMENT = 0.01  # of the largest reading of a feature


def accurate_readings(problem: Problem, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `problem.solve`, with every solve checked. The scenario's own grid stands unless a finer one disagrees."""
    problem, simulation = problem.with_precision(check="all"), problem.scenario.simulation
    readings, status = problem.solve(values)
    everything = np.flatnonzero(status == 0)

    def refine(problem: Problem, rows: np.ndarray) -> None:
        while (
            len(rows)
            and problem.grid_is_approximate
            and (finer := problem.precision.finer(simulation)) != problem.precision
        ):
            problem = problem.with_precision(finer)
            found, failed = problem.solve(values[rows])
            differs = ~_agree(problem, readings[rows], found) & (failed == 0)
            readings[rows := rows[differs]] = found[differs]

    refine(problem, everything)
    rows = everything[~np.isfinite(readings[everything]).all(axis=1)] if problem.looks_further else everything[:0]
    while len(rows) and (further := problem.precision.further(simulation)) != problem.precision:
        problem = problem.with_precision(further)
        found, failed = problem.solve(values[rows])
        gained = (np.isfinite(found) & ~np.isfinite(readings[rows])).any(axis=1) & (failed == 0)
        readings[rows[gained]] = found[gained]
        refine(problem, rows[gained])
        rows = rows[~np.isfinite(readings[rows]).all(axis=1)]
    return readings, status


def _agree(problem: Problem, coarse: np.ndarray, fine: np.ndarray) -> np.ndarray:
    agree, first = np.ones(len(fine), bool), 0
    for experiment in problem.experiments:
        features = experiment.reader.wanted[:, 1]
        for feature in np.unique(features):
            ours, theirs = (x[:, first + np.flatnonzero(features == feature)] for x in (coarse, fine))
            scale = np.where(np.isfinite(theirs), np.abs(theirs), 0).max(axis=1, keepdims=True)
            agree &= np.isclose(ours, theirs, 0, _AGREEMENT * scale, equal_nan=True).all(axis=1)
        first += experiment.width
    return agree
