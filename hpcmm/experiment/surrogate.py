"""A cheap surrogate of a population: solve a few cells, and interpolate the others' readings.

Readings vary smoothly with what differs between cells, so a Gaussian process through some well-spread cells
predicts the rest. The sampler uses this only to propose, and corrects with the full population.
"""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcmm.experiment.experiment import Experiment
from hpcmm.jit import compiled

_LEAST_SAVING, _LEAST_SAVING_IF_ROUGH = 3, 10
_CANDIDATES = 200
_SPARE_ANCHORS, _MORE_ANCHORS = 4, 1.4  # beyond one for each trait; and the factor by which more are tried
PILOT_DRAWS = 32
_LENGTH = 5.0  # standard deviations, over which readings are taken to bend
_NUGGET = 1e-4  # readings are not quite smooth: solver error and the grid leave ripples in them
_LEAST_SPREAD = 1e-3  # of a reading's logarithm over the cells; a smaller one is the solver's error
_SMALL_ERROR, _LARGE_ERROR = 0.03, 0.1  # of a reading's spread over the cells
_LOOSER = 10.0  # a factor on the solver's tolerance, whose error a large one of interpolation dwarfs
# Of the distance: for readings that are smooth, and for those with kinks, as where a peak reaches the grid's end.
_KERNELS = (lambda r: np.exp(-(r**2) / 2), lambda r: (1 + 3**0.5 * r) * np.exp(-(3**0.5) * r))


class AlikeUnits(NamedTuple):
    """Units that differ by their cell alone, and are asked the same."""

    units: np.ndarray
    anchors: np.ndarray
    weights: np.ndarray  # (feature, anchor, unit)
    features: np.ndarray  # (reading,) of one unit
    error: float = 0.0  # at the pilot values, as a share of the readings' spread


class Interpolator:
    """`anchors` is the experiment cut down to the units that are still solved. `pilot` is some rows of values."""

    def __init__(self, experiment: Experiment, pilot: np.ndarray) -> None:
        self._width = experiment.width
        blocks = [_block(experiment, units, pilot) for units in _alike(experiment)]
        kept = np.unique(np.concatenate([block.anchors for block in blocks]))
        self.anchors = experiment.subset(kept) if len(kept) < experiment.units else experiment
        if self.anchors is not experiment and min(block.error for block in blocks) > _LARGE_ERROR:
            self.anchors = self.anchors.hastened(1.0, _LOOSER, 0.0, False)
        starts, anchor_starts = experiment.reader.starts, self.anchors.reader.starts
        self._blocks = [
            (starts[units], anchor_starts[kept.searchsorted(anchors)], weights, features)
            for units, anchors, weights, features, _ in (blocks if self.anchors is not experiment else [])
        ]

    def expand(self, readings: np.ndarray) -> np.ndarray:
        """The whole experiment's readings, from the anchors'."""
        if not self._blocks:
            return readings
        expanded = np.empty((len(readings), self._width))
        for block in self._blocks:
            _interpolate(readings, expanded, *block)
        return expanded


def worthwhile(cost: int, cells: int) -> bool:
    return _LEAST_SAVING * cost <= cells


def _alike(experiment: Experiment) -> list[np.ndarray]:
    wanted, starts = experiment.reader.wanted, experiment.reader.starts
    groups = defaultdict(list)
    for unit, condition in enumerate(experiment.trajectories.conditions()):
        groups[condition, wanted[starts[unit] : starts[unit + 1], 1:].tobytes()].append(unit)
    return [np.array(units) for units in groups.values()]


def _block(experiment: Experiment, units: np.ndarray, pilot: np.ndarray) -> AlikeUnits:
    """With the kernel and the fewest anchors that predict the other cells well at the pilot values."""
    traits = experiment.trajectories.traits(units)
    own = slice(*experiment.reader.starts[units[0] : units[0] + 2])
    _, features = np.unique(experiment.reader.wanted[own, 1], return_inverse=True)
    least = traits.shape[1] + _SPARE_ANCHORS if traits.shape[1] else 1
    if len(units) < 2 * least:
        return AlikeUnits(units, units, np.eye(len(units))[None], np.zeros_like(features))
    traits = (traits - traits.mean(axis=0)) / np.maximum(traits.std(axis=0), 1e-300)
    tried = np.arange(0, len(units), -(-len(units) // _CANDIDATES))
    seen = _pilot_readings(experiment.subset(units[tried]), pilot, len(features))
    places = traits * _relevance(seen, traits[tried], features)[:, None] / _LENGTH
    most = max(least, min(len(units) // _LEAST_SAVING_IF_ROUGH, len(tried) // 4))

    def covariance(kernel: Callable, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """(feature, first, second)"""
        pairs = ((at[first], at[second]) for at in places)
        return np.array([10 + a @ b.T + kernel(np.linalg.norm(a[:, None] - b, axis=2)) for a, b in pairs])

    def weights(kernel: Callable, anchors: np.ndarray, others: np.ndarray) -> np.ndarray:
        among = covariance(kernel, anchors, anchors) + _NUGGET * np.eye(len(anchors))
        found = np.linalg.solve(among, covariance(kernel, anchors, others))
        return found / found.sum(axis=1, keepdims=True)

    def error(kernel: Callable, chosen: np.ndarray) -> float:
        shares = weights(kernel, tried[chosen], tried)
        misses = [
            (seen[:, features == f][..., chosen] @ own - seen[:, features == f]) ** 2 for f, own in enumerate(shares)
        ]
        return float(np.sqrt(np.hstack(misses).mean(axis=(1, 2))).clip(max=1).mean())

    orders, count = [(kernel, _most_telling(covariance(kernel, tried, tried), most)) for kernel in _KERNELS], least
    while True:
        trials = [(kernel, np.sort(order[:count])) for kernel, order in orders]
        errors = [error(*trial) for trial in trials]
        if count == most or min(errors) <= _SMALL_ERROR:
            break
        count = min(math.ceil(_MORE_ANCHORS * count), most)
    kernel, chosen = trials[int(np.argmin(errors))]
    return AlikeUnits(
        units, units[tried[chosen]], weights(kernel, tried[chosen], np.arange(len(units))), features, min(errors)
    )


def _most_telling(covariance: np.ndarray, count: int) -> list[int]:
    """Each in turn is the cell that most lowers the summed variance of all, each feature counting alike."""
    chosen: list[int] = []
    for _ in range(count):
        variances = np.diagonal(covariance, axis1=1, axis2=2) + _NUGGET
        gains = ((covariance**2).sum(axis=1) / variances / variances.sum(axis=1, keepdims=True)).sum(axis=0)
        gains[chosen] = -1
        chosen.append(best := int(gains.argmax()))
        column = covariance[:, best] / np.sqrt(variances[:, best, None])
        covariance = covariance - column[:, :, None] * column[:, None]
    return chosen


def _pilot_readings(experiment: Experiment, pilot: np.ndarray, count: int) -> np.ndarray:
    """(draw, reading, cell) as they are interpolated, and standardised over the cells; 0 where that is undefined."""
    readings = experiment.read(pilot, 0, len(pilot) * experiment.units)[0].reshape(len(pilot), -1, count).swapaxes(1, 2)
    with np.errstate(all="ignore"):
        positive = (readings > 0).all(axis=2, keepdims=True)
        readings = np.where(positive, np.log(readings), readings)
        spread = np.maximum(readings.std(axis=2, keepdims=True), positive * _LEAST_SPREAD)
        readings = (readings - readings.mean(axis=2, keepdims=True)) / spread
    return np.nan_to_num(readings, posinf=0, neginf=0)


def _relevance(readings: np.ndarray, traits: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(feature, trait) how much of a feature's spread over the cells goes with each trait, at the pilot values.

    A feature usually hangs on one or two traits, and then few anchors can show how it bends.
    """
    centred = traits - traits.mean(axis=0)
    slopes = readings @ np.linalg.pinv(centred).T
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
            # What two anchors share as their extreme is a bound, such as the grid's end.
            low = known.min() if (known == known.min()).sum() > 1 else -np.inf
            high = known.max() if (known == known.max()).sum() > 1 else np.inf
            for unit, start in enumerate(starts):
                value = np.exp(totals[unit]) if positive else totals[unit]
                expanded[member, start + reading] = low if value < low else high if value > high else value
