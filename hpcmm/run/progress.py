"""Shows how a calibration is going: one live line on a terminal, and plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

_PLAIN_SECONDS, _PLAIN_SHARE, _LONGEST_SILENCE_SECONDS = 5.0, 0.1, 300.0


@dataclass(frozen=True)
class Progress:
    """Counts are for the whole run. `phase` is "warm-up", "sampling", "audit" or "stopped"."""

    phase: str
    step: int
    evaluations: int
    acceptance: float
    rhat: float
    failures: int


Listener = Callable[[Progress], None]


class _Lines:
    """Words each report, with the rate of evaluations since the one before."""

    def __init__(self) -> None:
        self.last: Progress | None = None
        self.began = self.last_time = time.monotonic()
        self._rate = math.nan

    def describe(self, progress: Progress) -> str:
        now = time.monotonic()
        if self.last and progress.evaluations > self.last.evaluations:
            self._rate = (progress.evaluations - self.last.evaluations) / (now - self.last_time)
        self.last, self.last_time = progress, now
        rate, rhat = (
            "-" if math.isnan(number) else format(number, style)
            for number, style in ((self._rate, ",.0f"), (progress.rhat, ".3f"))
        )
        return (
            f"{progress.phase:<8} {now - self.began:4.0f} s  step {progress.step:,}  {rate} evaluations/s  "
            f"acceptance {progress.acceptance:.0%}  R-hat {rhat}  failed solves {progress.failures:,}"
        )


@contextmanager
def display() -> Iterator[Listener]:
    """A listener that writes to standard error."""
    lines = _Lines()
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.live import Live
        from rich.text import Text

        with Live(console=Console(stderr=True), auto_refresh=False, redirect_stdout=False) as live:
            yield lambda progress: live.update(Text(lines.describe(progress)), refresh=True)
        return

    def write(progress: Progress) -> None:
        # Ever more seldom, so that the log of a week's run stays short.
        pause = min(max(_PLAIN_SECONDS, _PLAIN_SHARE * (lines.last_time - lines.began)), _LONGEST_SILENCE_SECONDS)
        if not lines.last or progress.phase != lines.last.phase or time.monotonic() > lines.last_time + pause:
            print(lines.describe(progress), file=sys.stderr, flush=True)

    yield write
