"""How long warm-up lasts."""

from dataclasses import dataclass

import numpy as np

_MOVES_PER_PARAMETER = 100
_LEAST_MEETINGS = 40
_MOST_WINDOWS = 40


@dataclass
class Warmup:
    """Unless its length is given, warm-up goes on, a window at a time, while the log posterior still rises.

    Attributes:
        planned: the least length in steps, a whole number of windows. The ladder cools in its first quarter.
        end: the step at which warm-up ends, as far as is known now.
        sums: (2, 3) count, sum and sum of squares of the log posterior, in the last window and this one.
    """

    planned: int
    end: int
    sums: np.ndarray

    @classmethod
    def plan(cls, given: int | None, dimension: int, meeting_steps: int, moves_per_step: int) -> "Warmup":
        if given is None:
            meetings = max(_LEAST_MEETINGS, _MOVES_PER_PARAMETER * dimension // (meeting_steps * moves_per_step))
            steps = 4 * (meetings // 4) * meeting_steps
        else:
            steps = -(-given // meeting_steps) * meeting_steps
        return cls(steps, steps, np.zeros((2, 3)))

    def cooling(self, step: int) -> float:
        """From 0 at the start to 1 and more once the ladder is in place."""
        return 4 * step / self.planned if self.planned else 1.0

    def watch(self, step: int, log_posterior: np.ndarray) -> None:
        """At a meeting, note the chains' log posterior, and put off the end if it still rises."""
        window = self.planned // 4
        self.sums[1] += len(log_posterior), log_posterior.sum(), (log_posterior**2).sum()
        if step % window:
            return
        if step == self.end and step < _MOST_WINDOWS * window:
            means, squares = self.sums[:, 1] / self.sums[:, 0], self.sums[:, 2] / self.sums[:, 0]
            deviation = np.sqrt(np.maximum(squares - means**2, 0)).min()
            if means[1] - means[0] > 0.3 * deviation:
                self.end += window
        self.sums = np.array([self.sums[1], np.zeros(3)])
