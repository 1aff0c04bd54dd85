"""SBML's rules for triggered events, for a batch of cells at once."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from hpcmm.network.formula import Formula, evaluate
from hpcmm.network.model import TriggeredEvent
from hpcmm.ode.switches import just_after

MAX_CASCADE = 10_000  # events at one time


class _Pending(NamedTuple):
    """One event that is waiting in some cells. `due` is infinite in the others."""

    number: int
    due: np.ndarray
    remembered: dict[str, np.ndarray]


def assign(known: Mapping[str, Any], assignments: Mapping[str, Formula], cells: np.ndarray, **more: Any) -> None:
    """Write into the arrays of `known`, all at once."""
    values = {**known, **more}
    new = {name: np.where(cells, evaluate(formula, values), known[name]) for name, formula in assignments.items()}
    for name, column in new.items():
        known[name][:] = column


class Agenda:
    """Which triggers are true in each cell, and which events are still to come."""

    def __init__(self, events: Sequence[TriggeredEvent], cells: int) -> None:
        self._events = events
        self._true = [np.full(cells, event.initially) for event in events]
        self._pending: list[list[_Pending]] = [[] for _ in events]
        self._fired = np.zeros(cells)

    @property
    def next_due(self) -> Any:
        return np.min([waiting.due for some in self._pending for waiting in some], axis=0, initial=np.inf)

    def note_false(self, known: Mapping[str, Any], cells: np.ndarray) -> None:
        """Look at the triggers just before something else changes them."""
        for true, event in zip(self._true, self._events, strict=True):
            true &= ~cells | (evaluate(event.trigger, known) != 0)

    def run(self, known: Mapping[str, Any], now: np.ndarray, cells: np.ndarray, changed: Callable[[], None]) -> Any:
        """Fire all that is due, one event at a time in each cell. Gives the cells in which that never ends."""
        for _ in range(MAX_CASCADE):
            self._look(known, now, cells)
            waiting = [one for some in self._pending for one in some]
            ready = [(one, due) for one in waiting if (due := cells & (one.due <= just_after(now))).any()]
            if not ready:
                return False
            chosen = self._first(known, ready) if len(ready) > 1 else 0
            cells = np.any([due for _, due in ready], axis=0)
            for place, (one, due) in enumerate(ready):
                if (fires := due & (chosen == place)).any():
                    assign(known, self._events[one.number].assignments, fires, **one.remembered)
                    one.due[fires] = np.inf
            self._fired += cells
            changed()
        return cells

    def _look(self, known: Mapping[str, Any], now: np.ndarray, cells: np.ndarray) -> None:
        for number, (event, before, pending) in enumerate(zip(self._events, self._true, self._pending, strict=True)):
            true = np.where(cells, evaluate(event.trigger, known) != 0, before)
            for one in () if event.persistent else pending:
                one.due[~true] = np.inf
            turned, before[:], place = true & ~before, true, 0
            while turned.any():  # A delayed event can be triggered again while it waits.
                if place == len(pending):
                    remembered = {name: np.zeros(len(now)) for name in event.remembered}
                    pending.append(_Pending(number, np.full(len(now), np.inf), remembered))
                one, place = pending[place], place + 1
                if (taking := turned & (one.due == np.inf)).any():
                    np.copyto(one.due, now + evaluate(event.delay, known), where=taking)
                    for name, formula in event.remembered.items():
                        np.copyto(one.remembered[name], evaluate(formula, known), where=taking)
                    turned &= ~taking

    def _first(self, known: Mapping[str, Any], ready: list[tuple[_Pending, np.ndarray]]) -> np.ndarray:
        """(cell,) an index into `ready`. Lots decide among equal priorities; they follow from the cell's past alone."""
        due = np.array([mask for _, mask in ready])
        priorities = np.array(
            [np.where(m, evaluate(self._events[one.number].priority, known), -np.inf) for one, m in ready]
        )
        highest = np.fmax.reduce(priorities)
        tied = due & ~(priorities < highest)
        lots = np.where(highest > -np.inf, _lot(self._fired), 0.0)
        return (tied.cumsum(axis=0) > np.floor(lots * tied.sum(axis=0))).argmax(axis=0)


def _lot(count: np.ndarray) -> np.ndarray:
    """A number from 0 to 1 that looks random, by the SplitMix64 generator."""
    bits = (count.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits >> np.uint64(11)) / 2.0**53
