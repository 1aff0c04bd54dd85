"""What happens to a batch of cells when the solver stops: switches change sides, and events fire."""

from typing import Any

import numpy as np

from hpcmm.network.formula import TIME, evaluate
from hpcmm.ode.events import Agenda, assign
from hpcmm.ode.lanes import Cells
from hpcmm.ode.status import Status
from hpcmm.ode.switches import CLOCK, PHASE, is_same_time, just_after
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
        self._last_fired = np.full((len(reduction.timed_events), count), np.nan)

    def restart(self) -> None:
        """For when the model's time is set back."""
        self._last = None

    def next_after(self, now: np.ndarray, clock: float, timed: bool) -> Any:
        """Each cell's next stop that is known in advance, or infinity."""
        stop = self._reduction.switches.next_after(now, self.known) if clock else np.inf
        for event in self._reduction.timed_events if timed else ():
            time = evaluate(event.time, self.known)
            stop = np.where((time > just_after(now)) & (time < stop), time, stop)
        return np.minimum(stop, self._agenda.next_due) if self._agenda else stop

    def arrive(self, now: np.ndarray, time: np.ndarray, clock: float, span: np.ndarray, timed: bool) -> None:
        """`now` is NaN in the cells to pass over. `time` is the model's, and `span` how far the cells have to go."""
        known, here = self.known, ~np.isnan(now)
        crossed = np.where(here, self._cells.crossed.T, 0)
        self._cells.crossed[:] = 0
        known[TIME], known[CLOCK] = time, clock
        if self._last is not None and self._watches:
            # Rounding may put an argument on either side of its root, so only a jump overrules the solver.
            known[PHASE] = self._last
            for argument, watch in zip(self._arguments, self._watches, strict=True):
                argument[:] = evaluate(watch.argument, known)
        # A cell passes through zero on its way across, which a trigger such as `x == 1` must see.
        for way, watch in zip(crossed, self._watches, strict=True):
            side = known[watch.side]
            side[:] = side + way if watch.counts else np.where(way, 0.0, side)
        known[PHASE] = time
        self._take_sides(here, crossed)
        if timed and self._reduction.timed_events:
            self._fire_timed(now, here, crossed)
        self._fire_triggered(now, here, crossed)

        for way, watch in zip(crossed, self._watches, strict=True):
            if not watch.counts:
                np.copyto(known[watch.side], way, where=way != 0)
        known[PHASE] = just_after(time)
        self._take_sides(here, crossed)
        self._fire_triggered(now, here, crossed)
        self._last = known[PHASE]

        ways = dict(zip((watch.side for watch in self._watches), crossed, strict=True))
        for slide in self._reduction.slides:
            if (on := here & ((ways[slide.side] != 0) | (known[slide.gain] > 0))).any():
                slide.decide(known, on, span)

    def _fire_timed(self, now: np.ndarray, here: np.ndarray, crossed: np.ndarray) -> None:
        if self._agenda:
            self._agenda.note_false(self.known, here)
        for event, last in zip(self._reduction.timed_events, self._last_fired, strict=True):
            # A root can stop a cell twice at one time.
            if (due := is_same_time(evaluate(event.time, self.known), now) & ~is_same_time(last, now)).any():
                assign(self.known, event.assignments, due)
                last[due] = now[due]
        self._take_sides(here, crossed)

    def _fire_triggered(self, now: np.ndarray, here: np.ndarray, crossed: np.ndarray) -> None:
        if self._agenda:
            endless = self._agenda.run(self.known, now, here, lambda: self._take_sides(here, crossed))
            self._cells.status[endless] = Status.TOO_MANY_SWITCHES

    def _take_sides(self, here: np.ndarray, crossed: np.ndarray) -> None:
        """Put each switch whose argument has jumped on the side where that now is."""
        gains = {slide.side: slide.gain for slide in self._reduction.slides}
        for argument, way, watch in zip(self._arguments, crossed, self._watches, strict=True):
            value = evaluate(watch.argument, self.known)
            if (jumped := here & (value != argument)).any():
                side = np.floor(value) if watch.counts else np.sign(value)
                for column, new in ((self.known[watch.side], side), (argument, value), (way, 0)):
                    np.copyto(column, new, where=jumped)
                if watch.side in gains:
                    self.known[gains[watch.side]][jumped] = 0.0
