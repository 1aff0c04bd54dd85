"""How long warm-up lasts, and when it begins again."""

import math
from typing import NamedTuple, Self

import numpy as np

_MOVES_PER_PARAMETER = 400  # of all chains together, on each rung
_LEAST_ROUNDS = 40
_MOST_QUARTERS = 40
_DRIFT, _UPHEAVAL = 0.4, 2.0  # in standard deviations of the log posterior


def is_milestone(count: int, growth: float) -> bool:
    """Whether a count has just passed a power of `growth`."""
    return count == 1 or (count > 1 and int(math.log(count, growth)) > int(math.log(count - 1, growth)))


class Warmup(NamedTuple):
    """Unless its length is given, warm-up goes on, a quarter at a time, while the log posterior still drifts.

    It may fall as well as rise: chains that start at optima spread to where the mass is.

    Attributes:
        planned: the least length in steps, a whole number of rounds. The ladder cools in its first quarter.
        end: the step at which warm-up ends, as far as is known now.
        sums: (2, 3) count, sum and sum of squares of the log posterior, in warm-up's last quarter and in this one.
        keeps_ladder: whether draws at this ladder are stored already, so that it must stay.
        has_modes: whether the chains have been given the modes that a search found.
        highest_start: the log posterior of the highest point in those at which a replica was put.
    """

    planned: int
    end: int
    sums: np.ndarray
    begin: int = 0
    keeps_ladder: bool = False
    has_modes: bool = False
    highest_start: float = -np.inf

    @classmethod
    def plan(cls, given: int | None, dimension: int, round_steps: int, moves_per_step: int) -> Self:
        if given is None:
            rounds = max(_LEAST_ROUNDS, _MOVES_PER_PARAMETER * dimension // (round_steps * moves_per_step))
            steps = 4 * (rounds // 4) * round_steps
        else:
            steps = -(-given // round_steps) * round_steps
        return cls(steps, steps, np.zeros((2, 3)))

    def quarters(self, step: int) -> float:
        """How many of the planned quarters have passed."""
        return 4 * (step - self.begin) / self.planned if self.planned else 1.0

    def step_at(self, quarters: int, round_steps: int) -> int:
        """The last synchronisation within so many quarters."""
        return self.begin + quarters * self.planned // (4 * round_steps) * round_steps

    def halfway_at(self, step: int, round_steps: int) -> Self:
        """With its second half still to come."""
        begin = self.begin + step - self.step_at(2, round_steps)
        keeps_ladder = self.keeps_ladder or step > self.end
        return self._replace(begin=begin, end=begin + self.planned, sums=np.zeros((2, 3)), keeps_ladder=keeps_ladder)

    def watched(self, step: int, log_posterior: np.ndarray, round_steps: int) -> Self:
        """After a note of the chains' log posterior. If that has drifted, the end is later, or it begins again."""
        quarter, sums = self.planned // 4, self.sums.copy()
        sums[1] += log_posterior.size, log_posterior.sum(), (log_posterior**2).sum()
        if (step - self.begin) % quarter:
            return self._replace(sums=sums)
        result = self._replace(sums=np.array([sums[int(step <= self.end)], np.zeros(3)]))
        if step < self.end:
            return result
        means, squares = sums[:, 1] / sums[:, 0], sums[:, 2] / sums[:, 0]
        drift, spreads = abs(means[1] - means[0]), np.sqrt(np.maximum(squares - means**2, 0))
        if step > self.end:
            return self.halfway_at(step, round_steps) if drift > _UPHEAVAL * max(spreads[0], 1) else result
        goes_on = drift > _DRIFT * spreads.min() and self.quarters(step) < _MOST_QUARTERS
        return result._replace(end=self.end + quarter * goes_on)
