"""Shows how work is going: one live line on a terminal, and plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from hpcmm.text import number

_LIVE_SECONDS, _PLAIN_SECONDS, _PLAIN_SHARE, _LONGEST_SILENCE_SECONDS = 0.1, 5.0, 0.1, 300.0


class StatusLine(ExitStack):
    """A context in which any command can `show` its state on standard error, as often as it likes."""

    def __init__(self, wanted: bool = True) -> None:
        super().__init__()
        self._wanted, self._phase, self._live = wanted, "", None
        self._began = self._due = time.monotonic()
        if wanted and sys.stderr.isatty():
            from rich.console import Console
            from rich.live import Live

            console = Console(stderr=True, markup=False, highlight=False)
            self._live = self.enter_context(Live(console=console, auto_refresh=False, redirect_stdout=False))

    def show(self, phase: str, text: str) -> bool:
        """Whether it was written. The first line of a phase always is."""
        now = time.monotonic()
        if not self._wanted or (phase == self._phase and now < self._due):
            return False
        line = f"{phase:<8} {now - self._began:4.0f} s  {text}"
        if self._live:
            self._live.update(line, refresh=True)
        else:
            print(line, file=sys.stderr, flush=True)
        # A log gets lines ever more seldom, so that it stays short in a week's run.
        pause = min(max(_PLAIN_SECONDS, _PLAIN_SHARE * (now - self._began)), _LONGEST_SILENCE_SECONDS)
        self._phase, self._due = phase, now + (_LIVE_SECONDS if self._live else pause)
        return True


@dataclass(frozen=True)
class Progress:
    """Of a calibration. Counts are for the whole run.

    Attributes:
        phase: "warm-up", "search", "sampling", "audit" or "stopped".
        seconds_left: a rough guess, for warm-up while in it and then for the run; NaN if there is none.
    """

    phase: str
    step: int
    evaluations: int
    acceptance: float
    rhat: float
    failures: int
    seconds_left: float = math.nan


Listener = Callable[[Progress], None]


@contextmanager
def display() -> Iterator[Listener]:
    """A listener that writes to standard error, with the rate of evaluations since the line before."""
    shown: Progress | None = None
    shown_at, rate = 0.0, None

    def write(progress: Progress) -> None:
        nonlocal shown, shown_at, rate
        if shown and progress.evaluations > shown.evaluations:
            rate = (progress.evaluations - shown.evaluations) / (time.monotonic() - shown_at)
        text = (
            f"step {progress.step:,}  {number(rate, ',.0f')} evaluations/s  acceptance {progress.acceptance:.0%}  "
            f"R-hat {number(progress.rhat, '.3f')}  failed solves {progress.failures:,}"
        )
        if math.isfinite(progress.seconds_left):
            text += f"  about {_roughly(progress.seconds_left)} {'of warm-up ' * (progress.phase == 'warm-up')}left"
        if line.show(progress.phase, text):
            shown, shown_at = progress, time.monotonic()

    with StatusLine() as line:
        yield write


def _roughly(seconds: float) -> str:
    size, unit = (1, "s") if seconds < 95 else (60, "min") if seconds < 5700 else (3600, "h")
    return f"{max(float(f'{seconds / size:.1g}'), 1):,.0f} {unit}"
