"""A cheap surrogate of a population: solve a few cells, and interpolate the others' readings.

Readings vary smoothly with what differs between cells, so a Gaussian process through some well-spread cells
predicts the rest. The sampler uses this only to propose, and corrects with the full population.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hpcmm.experiment.experiment import Experiment
from hpcmm.jit import compiled

_LEAST_SAVING = 3
_CANDIDATES = 200
_SPARE_ANCHORS = 4  # beyond one for each trait
_PILOT_CELLS = 10  # for each trait
PILOT_DRAWS = 32
_LENGTH = 5.0  # standard deviations, over which readings are taken to bend
_NUGGET = 1e-4  # readings are not quite smooth: solver error and the grid leave ripples in them


class AlikeUnits(NamedTuple):
    """Units that differ by their cell alone, and are asked the same."""

    units: np.ndarray
    anchors: np.ndarray
    weights: np.ndarray  # (feature, anchor, unit)
    features: np.ndarray  # (reading,) of one unit


class Interpolator:
    """`anchors` is the experiment cut down to the units that are still solved. `pilot` is some rows of values."""

    def __init__(self, experiment: Experiment, pilot: np.ndarray) -> None:
        self._width = experiment.width
        blocks = [_block(experiment, units, pilot) for units in _alike(experiment)]
        kept = np.unique(np.concatenate([block.anchors for block in blocks]))
        self.anchors = experiment.subset(kept) if len(kept) < experiment.units else experiment
        starts, anchor_starts = experiment.reader.starts, self.anchors.reader.starts
        self._blocks = [
            (starts[units], anchor_starts[kept.searchsorted(anchors)], weights, features)
            for units, anchors, weights, features in (blocks if self.anchors is not experiment else [])
        ]

    def expand(self, readings: np.ndarray) -> np.ndarray:
        """The whole experiment's readings, from the anchors'."""
        if not self._blocks:
            return readings
        expanded = np.empty((len(readings), self._width))
        for block in self._blocks:
            _interpolate(readings, expanded, *block)
        return expanded


def worthwhile(interpolators: list[Interpolator], cells: int) -> bool:
    return _LEAST_SAVING * sum(interpolator.anchors.units for interpolator in interpolators) <= cells


def _alike(experiment: Experiment) -> list[np.ndarray]:
    wanted, starts = experiment.reader.wanted, experiment.reader.starts
    groups = defaultdict(list)
    for unit, condition in enumerate(experiment.trajectories.conditions()):
        groups[condition, wanted[starts[unit] : starts[unit + 1], 1:].tobytes()].append(unit)
    return [np.array(units) for units in groups.values()]


def _block(experiment: Experiment, units: np.ndarray, pilot: np.ndarray) -> AlikeUnits:
    traits = experiment.trajectories.traits(units)
    own = slice(*experiment.reader.starts[units[0] : units[0] + 2])
    _, features = np.unique(experiment.reader.wanted[own, 1], return_inverse=True)
    count = traits.shape[1] + _SPARE_ANCHORS if traits.shape[1] else 1
    if len(units) < 2 * count:
        return AlikeUnits(units, units, np.eye(len(units))[None], np.zeros_like(features))
    traits = (traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), 1e-300)
    places = traits * _relevance(experiment, units, traits, features, pilot)[:, None] / _LENGTH

    def kernel(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(feature, first, second)"""
        return np.array([10 + np.exp(-((at[first, None] - at[second]) ** 2).sum(axis=2) / 2) for at in places])

    # Each anchor in turn is the cell that most lowers the summed variance of all, each feature counting alike.
    candidates = np.arange(0, len(units), -(-len(units) // _CANDIDATES))
    covariance, chosen = kernel(candidates, candidates), list[int]()
    for _ in range(count):
        variances = np.diagonal(covariance, axis1=1, axis2=2) + _NUGGET
        gains = ((covariance**2).sum(axis=1) / variances / variances.sum(axis=1, keepdims=True)).sum(axis=0)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        column = covariance[:, best] / np.sqrt(variances[:, best, None])
        covariance = covariance - column[:, :, None] * column[:, None]
    anchors = np.sort(candidates[chosen])
    among = kernel(anchors, anchors) + _NUGGET * np.eye(len(anchors))
    weights = np.linalg.solve(among, kernel(anchors, np.arange(len(units))))
    return AlikeUnits(units, units[anchors], weights / weights.sum(axis=1, keepdims=True), features)


def _relevance(
    experiment: Experiment, units: np.ndarray, traits: np.ndarray, features: np.ndarray, pilot: np.ndarray
) -> np.ndarray:
    """(feature, trait) how much of a feature's spread over the cells goes with each trait, at the pilot values.

    A feature usually hangs on one or two traits, and then few anchors can show how it bends.
    """
    some = np.arange(0, len(units), max(1, len(units) // (_PILOT_CELLS * (traits.shape[1] + 1))))
    readings, _ = experiment.subset(units[some]).read(pilot, 0, len(pilot) * len(some))
    readings = readings.reshape(len(pilot), len(some), len(features)).swapaxes(1, 2)
    with np.errstate(all="ignore"):
        readings = np.where((readings > 0).all(axis=2, keepdims=True), np.log(readings), readings)
        readings = (readings - readings.mean(axis=2, keepdims=True)) / readings.std(axis=2, keepdims=True)
    centred = traits[some] - traits[some].mean(axis=0)
    slopes = np.nan_to_num(readings, posinf=0, neginf=0) @ np.linalg.pinv(centred).T
    # Readings that are mostly ripples would make every trait seem to matter.
    slopes *= (slopes @ centred.T).var(axis=2, keepdims=True) ** 4
    squares = np.array([(slopes[:, features == f] ** 2).sum(axis=(0, 1)) for f in range(features.max() + 1)]) + 1e-3
    return np.sqrt(squares / squares.sum(axis=1, keepdims=True))


@compiled
def _interpolate(
    readings: np.ndarray,
    expanded: np.ndarray,
    starts: np.ndarray,
    anchor_starts: np.ndarray,
    weights: np.ndarray,
    features: np.ndarray,
) -> None:
    known, totals = np.empty(len(anchor_starts)), np.empty(len(starts))
    for member in range(len(readings)):
        for reading, feature in enumerate(features):
            positive = True
            for anchor, start in enumerate(anchor_starts):
                known[anchor] = readings[member, start + reading]
                positive &= known[anchor] > 0
            totals[:] = 0
            for anchor in range(len(known)):
                # Amounts and times respond to log-normal differences by factors, so their logarithms are straighter.
                value, shares = np.log(known[anchor]) if positive else known[anchor], weights[feature, anchor]
                for unit in range(len(totals)):
                    totals[unit] += shares[unit] * value if shares[unit] != 0 else 0.0
            for unit, start in enumerate(starts):
                expanded[member, start + reading] = np.exp(totals[unit]) if positive else totals[unit]
