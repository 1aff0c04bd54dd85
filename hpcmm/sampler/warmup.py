"""How long warm-up lasts."""

from typing import NamedTuple, Self

import numpy as np

_MOVES_PER_PARAMETER = 100
_LEAST_ROUNDS = 40
_MOST_QUARTERS = 40


class Warmup(NamedTuple):
    """Unless its length is given, warm-up goes on, a quarter at a time, while the log posterior still rises.

    Attributes:
        planned: the least length in steps, a whole number of rounds. The ladder cools in its first quarter.
        end: the step at which warm-up ends, as far as is known now.
        sums: (2, 3) count, sum and sum of squares of the log posterior, in the last quarter and this one.
        keeps_ladder: whether draws at this ladder are stored already, so that it must stay.
    """

    planned: int
    end: int
    sums: np.ndarray
    begin: int = 0
    keeps_ladder: bool = False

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

    def watched(self, step: int, log_posterior: np.ndarray) -> Self:
        """After a note of the chains' log posterior; with a later end if that still rises."""
        quarter, end, sums = self.planned // 4, self.end, self.sums.copy()
        sums[1] += len(log_posterior), log_posterior.sum(), (log_posterior**2).sum()
        if (step - self.begin) % quarter:
            return self._replace(sums=sums)
        if step == end and self.quarters(step) < _MOST_QUARTERS:
            means, squares = sums[:, 1] / sums[:, 0], sums[:, 2] / sums[:, 0]
            if means[1] - means[0] > 0.3 * np.sqrt(np.maximum(squares - means**2, 0)).min():
                end += quarter
        return self._replace(end=end, sums=np.array([sums[1], np.zeros(3)]))
