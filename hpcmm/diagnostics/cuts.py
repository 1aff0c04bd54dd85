"""Do failed solves or undefined features cut off a part of the posterior?

The sampler rejects what it cannot score, as if its likelihood were zero. That is harmless if the likelihood has fallen
away by the edge of the failing region, and otherwise it is not. So draws are moved at random, and each move that
fails is traced back to that edge. The moves that the likelihood there would have accepted, over all accepted moves,
estimate the share of the posterior that is missing.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hpcmm.priors.densities import Priors

PROBES = 2048
_MOST_TRACED, _HALVINGS = 128, 10
_LARGEST_SHARE, _LEAST_MOVES = 0.01, 2.0

# (n, d) points to their log-likelihoods and their status.
Scorer = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Cut(NamedTuple):
    """`points` are some that fail although they would matter, and `status` is why most of them do."""

    share: float
    points: np.ndarray
    status: int


def find_cut(
    score: Scorer,
    priors: Priors,
    solved: np.ndarray,
    unknown: np.ndarray,
    draws: np.ndarray,
    log_likelihood: np.ndarray,
    probes: int,
    rng: np.random.Generator,
) -> Cut | None:
    """`unknown` lists the statuses that say nothing of the likelihood. Only the `solved` coordinates move."""
    origin, first, second = rng.integers(len(draws), size=(3, probes))
    solved = solved | ~solved.any()
    lengths = 2.38 / np.sqrt(solved.sum()) * 2 ** rng.uniform(-3, 1, probes)  # in standard deviations
    moved = draws[origin] + solved * (draws[first] - draws[second]) * lengths[:, None] / np.sqrt(2)
    moved = priors.reflected(moved)  # or in a box of many dimensions only the shortest moves would count
    gains = priors.log_density(moved) - priors.log_density(draws)[origin] - log_likelihood[origin]
    moved, origin, lengths, gains = (some[np.isfinite(gains)] for some in (moved, origin, lengths, gains))
    scores, status = score(moved)
    if not len(failed := np.flatnonzero(np.isin(status, unknown))):
        return None
    traced = failed[:_MOST_TRACED]
    inside, outside, edge = draws[origin[traced]], moved[traced], log_likelihood[origin[traced]]
    for _ in range(_HALVINGS):
        found, lost = score(middle := (inside + outside) / 2)
        is_lost = np.isin(lost, unknown)
        outside[is_lost], inside[~is_lost], edge[~is_lost] = middle[is_lost], middle[~is_lost], found[~is_lost]
    missed = np.exp(np.minimum(edge + gains[traced], 0))
    # A short move crosses an edge less often, in proportion to its length.
    accepted = np.exp(np.minimum(scores + gains, 0)) @ np.minimum(0.8 * lengths, 1)
    moves = missed.sum() * len(failed) / len(traced)
    if moves < _LEAST_MOVES or (share := moves / (moves + accepted)) <= _LARGEST_SHARE:
        return None
    cause = int(np.bincount(status[traced], missed).argmax())
    return Cut(float(share), moved[traced[(missed > 0.01 * missed.max()) & (status[traced] == cause)]], cause)
