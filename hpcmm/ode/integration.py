"""A batch of cells followed through pre-equilibration, doses, switches and on to a steady state."""

from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from hpcmm.network.formula import TIME, evaluate
from hpcmm.ode.codegen.kernel import Kernel
from hpcmm.ode.floors import raise_scales
from hpcmm.ode.lanes import Cells, integrate
from hpcmm.ode.status import Status
from hpcmm.ode.stops import Stops
from hpcmm.ode.switches import SAME_TIME, just_after
from hpcmm.ode.system import Reduction, readout_name
from hpcmm.ode.tape import NO_TAPE, Tape
from hpcmm.pool import heed_interruption

MAX_STOPS = 30_000
_FIRST_STEP, _RESUMED_STEP = 1e-6, 0.1  # as shares of a stretch: after a change, and where a settling only goes on
_FLOPS_AT_ONCE = 1_000_000_000  # in a lane: about a second

# A state is steady when a stretch ten times as long as all before it moves nothing. The first is long, so
# that a slow process has shown itself in any usual unit of time; steps grow sixfold, so that costs little.
_SETTLING_SPANS = 10.0 ** np.arange(6, 14)
_NEGLIGIBLE_START, _NEGLIGIBLE_PEAK = 1e-7, 1e-10  # of a species' amount when the settling began, and of its largest
_UNRESOLVED_FLOORS = 100

# Whether to run to a steady state first: with the model's time held still, or with it running.
Equilibration: TypeAlias = bool | Literal["with time"]


class Effort(NamedTuple):
    """`rtol` holds down to `share` of a species' scale. The budgets are of steps between two stops."""

    rtol: float
    atol: float
    share: float
    budget: int
    settling_budget: int
    shortcut: bool = False  # whether variants may skip the way to their steady state


class Batch(NamedTuple):
    """`parameters` and `state` are (cell, any), at the time `start`.

    `peaks` are those of an earlier attempt, from which the species take their scales. `leaders` are as in a `Tape`.
    """

    times: np.ndarray
    start: float
    equilibrate: Equilibration
    parameters: np.ndarray
    state: np.ndarray
    peaks: np.ndarray | None = None
    leaders: np.ndarray | None = None

    def only(self, cells: np.ndarray | slice) -> "Batch":
        peaks = None if self.peaks is None else self.peaks[cells]
        if (leaders := self.leaders) is not None:  # A cell whose leader is left out takes its own steps.
            places, own = np.full(len(leaders), -1), np.arange(len(leaders[cells]))
            places[cells] = own
            leaders = np.where(places[leaders[cells]] < 0, own, places[leaders[cells]])
        return self._replace(parameters=self.parameters[cells], state=self.state[cells], peaks=peaks, leaders=leaders)


class Integration:
    """Follows a batch, which stays as it is, and fills `values` (cell, output, time)."""

    def __init__(
        self, reduction: Reduction, kernel: Kernel, effort: Effort, batch: Batch, values: np.ndarray | None = None
    ) -> None:
        times, start, equilibrate, parameters, state, peaks, self._leaders = batch
        self.reduction, self.kernel, self.effort, self.times, self.start = reduction, kernel, effort, times, start
        system, count = reduction.system, len(state)
        values = np.empty((count, len(reduction.outputs), len(times))) if values is None else values
        amounts, counts = np.zeros((4, count, len(system.species))), np.zeros((3, count), np.int64)
        amounts[0, :, : state.shape[1]] = state
        if reduction.has_stops:
            parameters = np.hstack([parameters, np.zeros((count, len(system.parameters) - parameters.shape[1]))])
        self.values = readouts = values
        if not reduction.outputs_are_readouts:
            readouts = np.zeros((count, len(system.readouts), len(times)))
        crossed = np.zeros((count, len(system.watches)))
        self.cells = Cells._make((parameters, *amounts, readouts, crossed, *counts))
        for earlier, scales in zip(() if peaks is None else peaks, self.cells.scales, strict=False):
            raise_scales(earlier, scales, False)
        self._stops = Stops(reduction, self.cells) if reduction.has_stops else None
        self._recorded = np.zeros(count, np.intp)  # how many of each cell's outputs are final

        end, last = times[-1], times[-2] if len(times) > 1 else start
        if equilibrate:
            self._equilibrate(clock=float(equilibrate == "with time"))
            if self._stops:
                self._stops.restart()
        self._follow(start, end if end < np.inf else last, times)
        if end == np.inf:
            self._record(len(times) - 1)
            self._settle(np.full(count, last), clock=1.0, timed=True)
            readouts[:, :, -1] = self.sums(self.cells.state)
        self._record(len(times))
        if np.count_nonzero(status := self.cells.status):
            values[status != Status.OK] = np.nan

    def take(self, cells: np.ndarray, other: "Integration") -> None:
        """Replace these cells' results by those of another solve. Their steps add up."""
        other.cells.steps[:] += self.cells.steps[cells]
        for mine, theirs in zip((self.values, *self.cells[1:]), (other.values, *other.cells[1:]), strict=True):
            mine[cells] = theirs

    def sums(self, amounts: np.ndarray) -> np.ndarray:
        """(cell, readout), from (cell, species)."""
        sums = np.zeros((len(amounts), len(self.reduction.system.readouts)))
        for index, weights in enumerate(self.reduction.system.readouts):
            sums[:, index] = sum(w * amounts[:, species] for species, w in weights)
        return sums

    def unresolved(self) -> np.ndarray:
        """(cell, species) amounts too small to be told from error."""
        cells, effort = self.cells, self.effort
        floors = effort.atol + effort.rtol * effort.share * cells.scales + cells.noise
        return _NEGLIGIBLE_PEAK * cells.peaks + _UNRESOLVED_FLOORS * floors

    def _follow(
        self,
        now: np.ndarray | float,
        end: np.ndarray | float,
        times: np.ndarray,
        clock: float = 1.0,
        timed: bool = True,
        first_step: float = _FIRST_STEP,
    ) -> np.ndarray | bool:
        """Take the cells whose `now` is not NaN to `end`. Gives those that have a stop still ahead.

        With `clock` 0, the model's time stays at the start. `timed` says whether timed events happen.
        """
        stops, cells = self._stops, self.cells
        if stops is None or not (clock or stops.depend_on_state):
            self._advance(now, end, times, clock, first_step)
            return False
        ahead, beyond = np.zeros(len(cells.status), bool), just_after(end)
        now = now + np.zeros(len(ahead))
        for _ in range(MAX_STOPS):
            time = now if clock else now * 0 + self.start
            if self.reduction.events_change_outputs and len(times):
                self._record(np.where(np.isnan(now), 0, times.searchsorted(now - SAME_TIME * np.abs(now))))
            stops.arrive(now, time, clock, end, timed)
            stop = stops.next_after(now, clock, timed)
            # A stop at the very end still counts: its event shows in the last output.
            final = stop > beyond
            ahead, stop = ahead | (final & (stop < np.inf)), np.where(final, np.maximum(now, end), stop)
            stretches = self._advance(now, stop, times, clock, first_step)
            if cells.crossed.size:
                rooted = cells.crossed.any(axis=1)
                cells.turns[:] += rooted
                stop = np.where(rooted, stretches[:, 1] if clock else now + (stretches[:, 1] - time), stop)
                final = final & ~rooted
            now = np.where(final | np.isnan(now) | (cells.status != 0), np.nan, stop)
            if np.isnan(now).all():
                return ahead
        cells.status[~np.isnan(now)] = Status.TOO_MANY_SWITCHES
        return ahead

    def _advance(self, now: Any, stop: Any, times: np.ndarray, clock: float, first_step: float) -> np.ndarray:
        """Gives the stretches, each with the end that it reached."""
        stretches = np.empty((np.size(now), 3))
        stretches[:, 0], stretches[:, 1] = (now, stop) if clock else (now * 0 + self.start, self.start + (stop - now))
        stretches[:, 2] = (now + stop) / 2 if clock else self.start
        kernel, effort, leaders = self.kernel, self.effort, self._leaders
        budget = effort.budget if len(times) else effort.settling_budget
        tape, place = NO_TAPE if leaders is None else Tape.blank(leaders, budget), (0, 0)
        while place[0] < len(self.cells.status):
            heed_interruption()
            place = integrate(
                kernel.routines,
                kernel.table,
                kernel.constants,
                kernel.slots,
                self.reduction.system.layout,
                self.reduction.system.positive_slots,
                (effort.rtol, effort.atol, effort.share),
                budget,
                clock,
                first_step,
                stretches,
                times,
                self.cells,
                tape,
                1 + _FLOPS_AT_ONCE // (1 + kernel.flops_per_step),
                *place,
            )
        if leaders is not None:  # Only they look at rounding errors.
            self.cells.noise[:] = self.cells.noise[leaders]
        return stretches

    def _equilibrate(self, clock: float) -> None:
        """Neighbours that differ only by what comes later share one solve."""
        cells, leaders, repeats = self.cells, self._leaders, np.zeros(len(self.cells.status), bool)
        is_plain = not (self._stops and self._stops.depend_on_state)
        if self._stops and is_plain:
            given = np.hstack([cells.parameters[:, self.reduction.before_events], cells.state, cells.scales])
            repeats[1:] = (given[1:] == given[:-1]).all(axis=1)
            if leaders is not None:
                repeats[1:] &= np.diff(_sources(repeats)[leaders]) == 0
        sources, now = _sources(repeats), np.where(repeats, np.nan, self.start)
        self._leaders = None if leaders is None else sources[leaders]
        if self._leaders is not None and self.effort.shortcut and is_plain:
            self._settle_near(self._leaders, now, clock)
        else:
            self._settle(now, clock, timed=False)
        self._leaders = leaders
        if repeats.any():
            for array in (cells.state, cells.peaks, cells.scales, cells.noise, cells.status, cells.steps, cells.turns):
                array[:] = array[sources]

    def _settle_near(self, leaders: np.ndarray, now: np.ndarray, clock: float) -> None:
        """Slight variants go on from their leaders' steady states. That is wrong if the way there matters."""
        cells, offsets = self.cells, self.cells.state - self.cells.state[leaders]
        ends = self._settle(np.where(leaders == np.arange(len(now)), now, np.nan), clock, timed=False)[leaders]
        for array in (cells.state, cells.peaks, cells.scales, cells.status):
            array[:] = array[leaders]
        cells.state[:] += offsets
        starts = np.where(np.isnan(now), np.nan, ends)
        self._follow(starts, 2 * ends - now, self.times[:0], clock, timed=False, first_step=_RESUMED_STEP)

    def _settle(self, now: np.ndarray, clock: float, timed: bool) -> np.ndarray:
        """Gives the times by which the cells had settled."""
        state, status, ends = self.cells.state, self.cells.status, now
        chosen, negligible = status == Status.OK, _NEGLIGIBLE_START * np.abs(state)
        # A stop may change anything, so only a stretch that has none begins with a long step.
        may_stop = self._stops and (timed or self._stops.depend_on_state or (clock and self.reduction.switches))
        for index, span in enumerate(_SETTLING_SPANS):
            before, ends = state.copy(), np.fmax(ends, now + span)
            first_step = _FIRST_STEP if may_stop or index == 0 else _RESUMED_STEP
            waiting = self._follow(now, now + span, self.times[:0], clock, timed, first_step)
            moved = np.abs(state - before) > self.effort.rtol * np.abs(state) + negligible + self.unresolved()
            now = np.where(moved.any(axis=1) | waiting | (index == 0), now + span, np.nan)
            if not (unsettled := ~np.isnan(now) & (status == Status.OK)).any():
                break
        restless = (status == Status.STEP_BUDGET) | (status == Status.TOO_MANY_SWITCHES)
        status[unsettled | (chosen & restless)] = Status.NO_STEADY_STATE
        return ends

    def _record(self, ends: np.ndarray | int) -> None:
        """Work out each cell's outputs before these indices that are still open, with the parameters now in force."""
        reduction, cells, firsts = self.reduction, self.cells, self._recorded
        if reduction.outputs_are_readouts or not (behind := firsts < ends).any():
            return
        self._recorded = np.maximum(firsts, ends)
        shown = slice(firsts[behind].min(), self._recorded[behind].max())
        places = np.arange(shown.start, shown.stop)
        where = (firsts[:, None] <= places) & (places < self._recorded[:, None]) if self._stops else True
        known = {name: column[:, None] for name, column in zip(reduction.parameters, cells.parameters.T, strict=False)}
        known |= {readout_name(i): cells.readouts[:, i, shown] for i in range(cells.readouts.shape[1])}
        known[TIME] = self.times[shown]
        for index, formula in enumerate(reduction.outputs):
            if np.isnan(value := evaluate(formula, known)).any():
                value = evaluate(reduction.outputs_with_limits[index], known)
            np.copyto(self.values[:, index, shown], value, where=where)


def _sources(repeats: np.ndarray) -> np.ndarray:
    """For each cell, the last one up to it that is no repeat."""
    return np.flatnonzero(~repeats)[(~repeats).cumsum() - 1]
