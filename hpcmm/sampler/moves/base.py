"""What every move is: a way to make a candidate, and the log factor that keeps the target exact."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np

from hpcmm.jit import inlined
from hpcmm.sampler.archive import Archive
from hpcmm.sampler.mixture import DEGREES
from hpcmm.sampler.settings import Settings
from hpcmm.sampler.tuning import Tuning

# Where each use finds its number in a replica's row of uniforms. A move has VARIANT, SPARE and those from OWN on.
CHOICE, VARIANT, SPARE, ACCEPT, SWAP, FOR_SHIFT, OWN = range(7)


def uniforms_needed(dimension: int, pairs: int) -> int:
    """A row ends in three numbers for each coordinate."""
    return OWN + max(2 * pairs, DEGREES // 2) + 3 * dimension


class Proposal(NamedTuple):
    """One move of every replica. Each array has a row for each replica, with the rung running fastest."""

    uniforms: np.ndarray
    candidates: np.ndarray  # at first, where the replicas are
    log_factors: np.ndarray  # of the reverse proposal's density over this one's; at first 0
    choices: np.ndarray  # for the tallies
    log_prior: np.ndarray  # where the replicas are
    prior_draws: np.ndarray  # (chain, d + 1) fresh for this step, each with its log density


# Fills in some rows of a proposal.
Proposer: TypeAlias = Callable[[np.ndarray, Proposal], None]


@dataclass(frozen=True)
class Move:
    """Tuning and tallies are stored under the `name`.

    Attributes:
        share: of the proposals that the moves before it leave; None for one that adaptation chooses.
        cheap: whether it moves only coordinates that need no solve, in a sweep of such moves.
        translates: it adds a step that does not depend on the point and is as likely as its opposite, so it may be
            corrected by the threshold shift.
        independent: its candidate does not depend on the point.
        scaling: whether its scale at each rung is tuned, stays 1, or is tuned relative to the other rungs'.
    """

    name: str
    share: float | None = None
    cheap: bool = False
    translates: ClassVar[bool] = False
    independent: ClassVar[bool] = False
    scaling: ClassVar[Literal["tuned", "fixed", "relative"]] = "tuned"

    def prepare(self, scales: np.ndarray, tuning: Tuning, archive: Archive, settings: Settings) -> Proposer:
        """For one round. `scales` are its own, by rung."""
        raise NotImplementedError

    def reserve(self, betas: np.ndarray) -> np.ndarray | float:
        """By rung, a share that it gets whatever it has earned."""
        return 0.0


@inlined
def pick(cumulative: np.ndarray, uniform: float) -> int:
    """An index drawn from cumulative probabilities."""
    index = 0
    while index < len(cumulative) - 1 and uniform >= cumulative[index]:
        index += 1
    return index


@inlined
def distinct_rows(window: tuple[int, int], first: float, second: float) -> tuple[int, int]:
    count = window[1] - window[0]
    a = int(first * count)
    return window[0] + a, window[0] + (a + 1 + int(second * (count - 1))) % count
