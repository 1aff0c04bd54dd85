"""A symmetric move along one of the sparse directions, by a difference of archive rows in its first coordinate."""

from dataclasses import dataclass

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.moves.base import OWN, VARIANT, Move, Proposer, distinct_rows
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tallies import DIRECTION
from hpcmm.sampler.tuning import Tuning

# A ridge is long in some regions and ends at once in others, so lengths vary over this many e-folds.
_LENGTH_RANGE = 2.5


@dataclass(frozen=True, kw_only=True)
class Slide(Move):
    """The directions among the `unsolved` coordinates are those of a cheap slide, and the rest those of another."""

    unsolved: np.ndarray
    translates = True
    scaling = "relative"  # Each direction has a scale of its own.

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        directions = tuning.directions
        odds = directions.choice(directions.within(self.unsolved) == self.cheap)
        given = archive.rows, archive.window, scales, odds, directions.indices, directions.weights, directions.scales
        return lambda rows, p: _propose(rows, p.uniforms, p.candidates, p.choices, *given)

    def reserve(self, betas: np.ndarray) -> float:
        return 0.3  # Directions need many tries before their worth shows.


@brief
def _propose(
    rows: np.ndarray,
    uniforms: np.ndarray,
    candidates: np.ndarray,
    choices: np.ndarray,
    archive: np.ndarray,
    window: tuple[int, int],
    scales: np.ndarray,
    odds: np.ndarray,
    indices: np.ndarray,
    weights: np.ndarray,
    lengths: np.ndarray,
) -> None:
    for row in rows:
        u, rung = uniforms[row], row % len(scales)
        choices[row, DIRECTION] = direction = np.searchsorted(odds, u[VARIANT], side="right")
        (a, b), first = distinct_rows(window, u[OWN], u[OWN + 1]), indices[direction, 0]
        length = lengths[direction] * scales[rung] * np.exp(_LENGTH_RANGE * (0.3 - u[OWN + 2]))
        length *= archive[rung, a, first] - archive[rung, b, first]
        for place in range(indices.shape[1]):
            candidates[row, indices[direction, place]] += length * weights[direction, place]
