"""What happens to a batch of cells when the solver stops: switches change sides, and events fire."""

from typing import Any

import numpy as np

from hpcmm.network.formula import TIME, evaluate
from hpcmm.ode.events import Agenda, assign
from hpcmm.ode.lanes import Cells
from hpcmm.ode.status import Status
from hpcmm.ode.switches import CLOCK, PHASE, SAME_TIME, just_after
from hpcmm.ode.system import LOWEST, Reduction


class Stops:
    """It writes into the cells' parameters and state."""

    def __init__(self, reduction: Reduction, cells: Cells) -> None:
        system, count = reduction.system, len(cells.status)
        self._reduction, self._cells, self._watches = reduction, cells, reduction.switches.watches
        self.known: dict[str, Any] = dict(zip(system.parameters, cells.parameters.T, strict=True))
        self.known |= dict(zip(system.species, cells.state.T, strict=True)) | {LOWEST: -np.inf}
        self._agenda = Agenda(reduction.triggered_events, count) if reduction.triggered_events else None
        self._arguments = np.full((len(self._watches), count), np.nan)
        self._last: np.ndarray | None = None  # the phase of the stretch that has just ended
        self._last_fired = np.full((len(reduction.timed_events), count), -np.inf)
        self.depend_on_state = bool(self._watches or self._agenda)

    def restart(self) -> None:
        """For when the model's time is set back."""
        self._last = None

    def next_after(self, now: np.ndarray, clock: float, timed: bool) -> Any:
        """Each cell's next stop that is known in advance, or infinity."""
        after = just_after(now)
        stop = self._reduction.switches.next_after(after, self.known) if clock else np.inf
        for event in self._reduction.timed_events if timed else ():
            time = evaluate(event.time, self.known)
            stop = np.minimum(stop, np.where(time > after, time, np.inf))
        return np.minimum(stop, self._agenda.next_due) if self._agenda else stop

    def arrive(self, now: np.ndarray, time: np.ndarray, clock: float, end: Any, timed: bool) -> None:
        """`now` is NaN in the cells to pass over, and `time` is the model's."""
        known = self.known
        known[TIME], known[CLOCK] = time, clock
        if not self.depend_on_state:
            self._fire_timed(now, timed)
            return
        here = ~np.isnan(now)
        crossed = np.where(here, self._cells.crossed.T, 0)
        self._cells.crossed[:] = 0
        if self._last is not None:
            # Rounding may put an argument on either side of its root, so only a jump overrules the solver.
            known[PHASE] = self._last
            for argument, watch in zip(self._arguments, self._watches, strict=True):
                argument[:] = evaluate(watch.argument, known)

        # First the very instant, at which a trigger such as `x == 1` holds; then just after it.
        for way, watch in zip(crossed, self._watches, strict=True):
            side = known[watch.side]
            side[:] = side + way if watch.counts else np.where(way, 0.0, side)
        known[PHASE] = time
        if self._agenda:
            self._take_sides(here, crossed)
            self._agenda.note_false(known, here)
        self._fire_timed(now, timed)
        self._fire_triggered(now, here, crossed)

        for way, watch in zip(crossed, self._watches, strict=True):
            if not watch.counts:
                np.copyto(known[watch.side], way, where=way != 0)
        self._last = known[PHASE] = just_after(time)
        self._take_sides(here, crossed)
        self._fire_triggered(now, here, crossed)

        ways = dict(zip((watch.side for watch in self._watches), crossed, strict=True))
        for slide in self._reduction.slides:
            if (on := here & ((ways[slide.side] != 0) | (known[slide.gain] > 0))).any():
                slide.decide(known, on, np.where(end > now, end - now, 1.0))

    def _fire_timed(self, now: np.ndarray, timed: bool) -> None:
        if not (timed and self._reduction.timed_events):
            return
        slack = SAME_TIME * np.abs(now)
        for event, last in zip(self._reduction.timed_events, self._last_fired, strict=True):
            due = np.abs(now - evaluate(event.time, self.known)) <= slack
            if due.any() and (due := due & (now - last > slack)).any():  # a root can stop a cell twice at one time
                assign(self.known, event.assignments, due)
                np.copyto(last, now, where=due)

    def _fire_triggered(self, now: np.ndarray, here: np.ndarray, crossed: np.ndarray) -> None:
        if self._agenda:
            self._take_sides(here, crossed)
            endless = self._agenda.run(self.known, now, here, lambda: self._take_sides(here, crossed))
            self._cells.status[endless] = Status.TOO_MANY_SWITCHES

    def _take_sides(self, here: np.ndarray, crossed: np.ndarray) -> None:
        """Put each switch whose argument has jumped on the side where that now is."""
        gains = {slide.side: slide.gain for slide in self._reduction.slides}
        for argument, way, watch in zip(self._arguments, crossed, self._watches, strict=True):
            value = evaluate(watch.argument, self.known)
            if (jumped := here & (value != argument)).any():
                side = np.floor(value) if watch.counts else np.sign(value)
                if watch.side not in self._reduction.switches.jumping:  # at a kink, either side is right
                    side = np.where(side, side, 1.0)
                for column, new in ((self.known[watch.side], side), (argument, value), (way, 0)):
                    np.copyto(column, new, where=jumped)
                if watch.side in gains:
                    self.known[gains[watch.side]][jumped] = 0.0
