"""Roughly how long a run has left."""

import math
import time
from collections import deque

from hpcmm.sampler import Sampler

_AUDITS = 0.3  # of the time to sample
_LEAST_MORE = 0.1  # of the same: some parameter that is not watched may still fall short


class Forecast:
    """It goes by the pace in the latter half of this command's time in the present phase."""

    def __init__(self) -> None:
        self._marks: deque[tuple[float, int]] = deque()
        self._began, self._was_warming = time.monotonic(), True

    def seconds_left(self, sampler: Sampler, counted_steps: int, shortfall: float) -> float:
        """Until warm-up ends; or else until `shortfall` times the counted steps, and the audits. NaN if unknown."""
        now, marks = time.monotonic(), self._marks
        if sampler.warming != self._was_warming or not marks:
            self._began, self._was_warming = now, sampler.warming
            marks.clear()
        if sampler.wants_modes:  # The search's time is no guide to that of a step.
            marks.clear()
            return math.nan
        marks.append((now, sampler.step))
        while len(marks) > 2 and marks[1][0] < (self._began + now) / 2:
            marks.popleft()
        if sampler.step == marks[0][1]:
            return math.nan
        pace = (now - marks[0][0]) / (sampler.step - marks[0][1])
        if sampler.warming:
            return pace * (sampler.state.warmup.end - sampler.step)
        return pace * counted_steps * (max(shortfall, 1 + _LEAST_MORE) * (1 + _AUDITS) - 1)
