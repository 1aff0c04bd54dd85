"""Whether a run's steps are quicker on its threads or on one. The draws are the same either way.

A tiny model's step is mostly Python, and threads then lose more by waiting for each other than they gain.
"""

_SHORT_STEP_SECONDS = 3e-3
_CLEAR_GAIN = 0.9


class ThreadChoice:
    """Tries the other way after 2, 4, 8, ... rounds since the last change, and changes if it is clearly quicker."""

    def __init__(self, allotted: int) -> None:
        self._allotted, self._alone = allotted, False
        self._rounds, self._step_seconds = 0, float("inf")

    @property
    def threads(self) -> int:
        """For the next round."""
        return 1 if self._alone != self._is_trial() else self._allotted

    def record(self, step_seconds: float) -> None:
        """Note what each step of that round took."""
        if not self._is_trial():
            self._step_seconds = step_seconds
        elif step_seconds < _CLEAR_GAIN * self._step_seconds:
            self._alone, self._rounds, self._step_seconds = not self._alone, 0, step_seconds
        self._rounds += 1

    def _is_trial(self) -> bool:
        due = self._rounds > 1 and self._rounds.bit_count() == 1
        return due and (self._alone or self._step_seconds < _SHORT_STEP_SECONDS)
