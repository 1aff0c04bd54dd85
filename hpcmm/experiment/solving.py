"""Solving a problem's experiments, here or on a pool."""

from typing import Any

import numpy as np

from hpcmm.experiment.experiment import Experiment
from hpcmm.pool import Pool, split

# For sizing a pool's blocks only: a usual cell takes this many steps, and a core does this much a second.
_TYPICAL_STEPS, _FLOPS = 150, 3e10


def solve_all(
    experiments: list[Experiment], values: np.ndarray, pool: Pool | None
) -> tuple[list[np.ndarray], np.ndarray]:
    """Each experiment's (..., any) readings, and (...) status, of (n, any) or (variant, n, any) values.

    One failed cell fails its whole row.
    """
    readings, status = [], np.zeros(values.shape[:-1], np.int64)
    for index, experiment in enumerate(experiments):
        pairs, units = values.shape[-2] * experiment.units, experiment.units
        flops = _TYPICAL_STEPS * experiment.trajectories.simulator.flops_per_step
        if pool is None or (blocks := pool.blocks(status.size * units * flops / _FLOPS)) == 1:
            flat, by_cell = experiment.read(values, 0, pairs)
        else:
            calls = [
                (index, values[..., a // units : -(-b // units), :], a % units, a % units + b - a)
                for a, b in split(pairs, blocks)
            ]
            flat, by_cell = (np.concatenate(x, -1) for x in zip(*pool.map(_read, experiments, calls), strict=True))
        readings.append(flat.reshape(*status.shape, experiment.width))
        if np.count_nonzero(by_cell):
            np.maximum(status, by_cell.reshape(*status.shape, units).max(axis=-1), out=status)
    return readings, status


def side_by_side(readings: list[np.ndarray], status: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return readings[0] if len(readings) == 1 else np.concatenate([np.empty((*status.shape, 0)), *readings], -1), status


def _read(experiments: list[Experiment], index: int, *block: Any) -> tuple[np.ndarray, np.ndarray]:
    return experiments[index].read(*block)
