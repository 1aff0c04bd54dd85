"""Solving a problem's experiments, here, among a team or on a pool."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from hpcmm.experiment.experiment import Experiment
from hpcmm.pool import Pool, split
from hpcmm.team import current_team

# For sizing a pool's blocks only: a usual cell takes this many steps, and a core does this much a second.
_TYPICAL_STEPS, _FLOPS = 150, 3e10
_CELLS_A_MESSAGE = 16  # Fewer are solved sooner than their results are sent.

Read = tuple[np.ndarray, np.ndarray]  # flat readings, and the status of each cell


def solve_all(
    experiments: list[Experiment], values: np.ndarray, pool: Pool | None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each experiment's (..., any) readings, and (...) status, of (n, any) or (variant, n, any) values.

    One failed cell fails its whole row.
    """
    readings, status, team = [], np.zeros(values.shape[:-1], np.int64), current_team()
    pairs = [values.shape[-2] * experiment.units for experiment in experiments]
    members = team.size > 1 and min(team.size, sum(pairs) * math.prod(values.shape[:-2]) // _CELLS_A_MESSAGE)
    if members > 1:
        found = _shared(experiments, values, pool, pairs, members)
    else:
        found = [_pooled(experiments, index, values, 0, count, pool) for index, count in enumerate(pairs)]
    for experiment, (flat, by_cell) in zip(experiments, found, strict=True):
        readings.append(flat.reshape(*status.shape, experiment.width))
        if np.count_nonzero(by_cell):
            np.maximum(status, by_cell.reshape(*status.shape, experiment.units).max(axis=-1), out=status)
    return readings, status


def side_by_side(readings: list[np.ndarray], status: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return readings[0] if len(readings) == 1 else np.concatenate([np.empty((*status.shape, 0)), *readings], -1), status


def _shared(
    experiments: list[Experiment], values: np.ndarray, pool: Pool | None, pairs: list[int], members: int
) -> list[Read]:
    """The experiments' (replica, unit) pairs are laid end to end, and each member takes a stretch."""
    firsts = np.cumsum([0, *pairs]).tolist()

    def stretch(ends: tuple[int, int]) -> dict[int, Read]:
        ranges = ((max(ends[0] - first, 0), min(ends[1] - first, n)) for first, n in zip(firsts, pairs, strict=False))
        return {i: _pooled(experiments, i, values, a, b, pool) for i, (a, b) in enumerate(ranges) if a < b}

    found = current_team().map(stretch, list(split(firsts[-1], members)), helped=False)
    return [_joined(some[index] for some in found if index in some) for index in range(len(experiments))]


def _pooled(
    experiments: list[Experiment], index: int, values: np.ndarray, start: int, stop: int, pool: Pool | None
) -> Read:
    experiment, units = experiments[index], experiments[index].units
    flops = _TYPICAL_STEPS * experiment.trajectories.simulator.flops_per_step * math.prod(values.shape[:-2])
    if pool is None or (blocks := pool.blocks((stop - start) * flops / _FLOPS)) == 1:
        return experiment.read(values, start, stop)
    ranges = ((start + a, start + b) for a, b in split(stop - start, blocks))
    calls = [(index, values[..., a // units : -(-b // units), :], a % units, a % units + b - a) for a, b in ranges]
    return _joined(pool.map(_read, experiments, calls))


def _joined(pieces: Iterable[Read]) -> Read:
    flat, by_cell = zip(*pieces, strict=True)
    return np.concatenate(flat, -1), np.concatenate(by_cell, -1)


def _read(experiments: list[Experiment], index: int, *block: Any) -> Read:
    return experiments[index].read(*block)
