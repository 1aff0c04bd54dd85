"""A rough, cheap stand-in for a population: solve a few cells, and interpolate the others' readings.

Readings vary smoothly with what differs between cells, so a Gaussian process through some well-spread cells
predicts the rest. The sampler uses this only to propose, and corrects with the full population.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hpcmm.jit import compiled
from hpcmm.problem.experiment import Experiment

_LEAST_SAVING = 3
_CANDIDATES = 400
_LENGTH = 3.0  # standard deviations, over which readings are taken to bend
_NUGGET = 1e-3  # readings are not quite smooth: solver error and the grid leave ripples in them


class Block(NamedTuple):
    """Units that differ by their cell alone, and are asked the same; `weights` is (unit, anchor)."""

    units: np.ndarray
    anchors: np.ndarray
    weights: np.ndarray


class Emulator:
    """`anchors` is the experiment cut down to the units that are still solved."""

    def __init__(self, experiment: Experiment) -> None:
        self._width = experiment.width
        blocks = [_block(experiment, units) for units in _alike(experiment)]
        kept = np.unique(np.concatenate([block.anchors for block in blocks]))
        self.anchors = experiment.subset(kept) if len(kept) < experiment.units else experiment
        starts, anchor_starts = experiment.reader.starts, self.anchors.reader.starts
        self._blocks = [
            (starts[units], anchor_starts[kept.searchsorted(anchors)], weights, int(np.diff(starts)[units[0]]))
            for units, anchors, weights in (blocks if self.anchors is not experiment else [])
        ]

    def expand(self, readings: np.ndarray) -> np.ndarray:
        """The whole experiment's readings, from the anchors'."""
        if not self._blocks:
            return readings
        expanded = np.empty((len(readings), self._width))
        for block in self._blocks:
            _interpolate(readings, expanded, *block)
        return expanded


def worthwhile(emulators: list[Emulator], cells: int) -> bool:
    return _LEAST_SAVING * sum(emulator.anchors.units for emulator in emulators) <= cells


def _alike(experiment: Experiment) -> list[np.ndarray]:
    wanted, starts = experiment.reader.wanted, experiment.reader.starts
    groups = defaultdict(list)
    for unit, condition in enumerate(experiment.trajectories.conditions()):
        groups[condition, wanted[starts[unit] : starts[unit + 1], 1:].tobytes()].append(unit)
    return [np.array(units) for units in groups.values()]


def _block(experiment: Experiment, units: np.ndarray) -> Block:
    traits = experiment.trajectories.traits(units)
    count = 4 * traits.shape[1] + 4 if traits.shape[1] else 1
    if len(units) < 2 * count:
        return Block(units, units, np.eye(len(units)))
    traits = (traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), 1e-300) / _LENGTH

    def kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return 10 + np.exp(-((traits[first, None] - traits[second]) ** 2).sum(axis=2) / 2)

    # Each anchor in turn is the cell that most lowers the summed variance of all.
    candidates = np.arange(0, len(units), -(-len(units) // _CANDIDATES))
    covariance, chosen = kernel(candidates, candidates), []
    for _ in range(count):
        variances = np.diag(covariance) + _NUGGET
        chosen.append(best := int(np.argmax((covariance**2).sum(axis=0) / variances)))
        covariance = covariance - np.outer(covariance[best], covariance[best]) / variances[best]
    anchors = np.unique(candidates[chosen])
    among = kernel(anchors, anchors) + _NUGGET * np.eye(len(anchors))
    weights = np.linalg.solve(among, kernel(anchors, np.arange(len(units)))).T
    return Block(units, units[anchors], np.ascontiguousarray(weights / weights.sum(axis=1, keepdims=True)))


@compiled
def _interpolate(
    readings: np.ndarray,
    expanded: np.ndarray,
    starts: np.ndarray,
    anchor_starts: np.ndarray,
    weights: np.ndarray,
    count: int,
) -> None:
    known = np.empty(len(anchor_starts))
    for member in range(len(readings)):
        for reading in range(count):
            positive = True
            for anchor, start in enumerate(anchor_starts):
                known[anchor] = readings[member, start + reading]
                positive &= known[anchor] > 0
            # Amounts and times respond to log-normal differences by factors, so their logarithms are straighter.
            for anchor in range(len(known) if positive else 0):
                known[anchor] = np.log(known[anchor])
            for unit, start in enumerate(starts):
                total = 0.0
                for anchor in range(len(known)):
                    if weights[unit, anchor] != 0:
                        total += weights[unit, anchor] * known[anchor]
                expanded[member, start + reading] = np.exp(total) if positive else total
