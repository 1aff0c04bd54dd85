"""The threshold shift: after a proposal's solve, thresholds move as the readings that they are tied to did."""

import numpy as np

from hpcmm.jit import brief
from hpcmm.sampler.moves.base import FOR_SHIFT, Proposal
from hpcmm.sampler.tallies import MOVE, SHIFT, SHIFTED, UNSHIFTED
from hpcmm.sampler.target import Thresholds


def shift(
    thresholds: Thresholds,
    guide: np.ndarray,
    points: np.ndarray,
    steps: np.ndarray,
    readings: tuple[np.ndarray, np.ndarray],
    rows: np.ndarray,
    proposal: Proposal,
    translates: np.ndarray,
    shares: np.ndarray,
) -> None:
    """Shift, in place, a share of the `points` of a proposal's `rows`. `readings` are before and after its `steps`."""
    places = thresholds.coordinates
    # To shift between two halves of the step makes the whole read the same in both directions.
    halfway = points.take(places, axis=1) - steps.take(places, axis=1) / 2
    moves, log_jacobians = thresholds.shift(guide, halfway, *readings)
    given = proposal.log_factors, proposal.choices, proposal.uniforms, translates, shares
    _apply(points, places, moves, log_jacobians, rows, *given)


@brief
def _apply(
    points: np.ndarray,
    coordinates: np.ndarray,
    moves: np.ndarray,
    log_jacobians: np.ndarray,
    rows: np.ndarray,
    log_factors: np.ndarray,
    choices: np.ndarray,
    uniforms: np.ndarray,
    translates: np.ndarray,
    shares: np.ndarray,
) -> None:
    for place, row in enumerate(rows):
        if translates[choices[row, MOVE]]:
            choices[row, SHIFT] = SHIFTED if uniforms[row, FOR_SHIFT] < shares[row % len(shares)] else UNSHIFTED
            if choices[row, SHIFT] == SHIFTED:
                log_factors[row] += log_jacobians[place]
                for i, coordinate in enumerate(coordinates):
                    points[place, coordinate] += moves[place, i]
