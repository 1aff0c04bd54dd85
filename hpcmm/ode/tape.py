"""Lets cells take the very steps that another cell took.

Separately adapted solves differ by their errors, which swamp a small change of a parameter. On the same steps, the
difference is the derivative of one smooth calculation (Bock's internal numerical differentiation).
"""

from typing import NamedTuple

import numpy as np

NONE = -1
_MOST_STEPS = 1 << 24
ANY_ERROR = 1e30  # an rtol that accepts every step
ALIKE = 1e-3  # the share by which a stretch may differ from the leader's


class Tape(NamedTuple):
    """The leaders' accepted steps in one stretch, each with the place of the same cell's next."""

    leaders: np.ndarray  # (cell,) whose steps each takes: its own, or an earlier cell's. Empty if all take their own.
    steps: np.ndarray
    following: np.ndarray
    firsts: np.ndarray  # (cell,) the place of each one's first step
    spans: np.ndarray  # (cell,) the length of its stretch

    @classmethod
    def blank(cls, leaders: np.ndarray, budget: int) -> "Tape":
        size = min(int((leaders == np.arange(len(leaders))).sum()) * budget, _MOST_STEPS)
        firsts = np.full(len(leaders), NONE)
        return cls(leaders, np.empty(size), np.empty(size, np.int64), firsts, np.zeros(len(leaders)))


NO_TAPE = Tape.blank(np.empty(0, np.int64), 0)
