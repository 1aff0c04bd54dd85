"""A batch of cells followed through pre-equilibration, doses, switches and on to a steady state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from hpcmm.network import Event, Formula
from hpcmm.network.formula import TIME, evaluate
from hpcmm.ode.kernel import Kernel
from hpcmm.ode.lanes import integrate
from hpcmm.ode.status import Status
from hpcmm.ode.switches import Switches
from hpcmm.ode.system import System, readout_name

MAX_STOPS = 10_000

# A state is steady when a stretch ten times as long as all before it moves nothing. The first is long, so
# that a slow process has shown itself in any usual unit of time; steps grow sixfold, so that costs little.
_SETTLING_SPANS = 10.0 ** np.arange(6, 14)
_NEGLIGIBLE_SHARE = 1e-7  # of a species' amount when the settling began, or of rounding error


@dataclass(frozen=True)
class Plan:
    """What is the same for every batch. Events are in terms of the system's species and parameters."""

    system: System
    outputs: Sequence[Formula]
    switches: Switches
    events: Sequence[Event]
    equilibrate: bool
    rtol: float
    atol: float
    atol_share: float
    max_steps: int

    @cached_property
    def outputs_are_readouts(self) -> bool:
        return list(self.outputs) == [readout_name(index) for index in range(len(self.system.readouts))]


class Course:
    """Fills `values` (cell, output, time), `status` and `steps`. It changes `parameters` and `state`."""

    def __init__(
        self,
        plan: Plan,
        kernel: Kernel,
        times: np.ndarray,
        parameters: np.ndarray,
        state: np.ndarray,
        values: np.ndarray,
        status: np.ndarray,
        steps: np.ndarray,
    ) -> None:
        self.plan, self.kernel, self.times = plan, kernel, times
        self.parameters, self.state = parameters, state
        self.values, self.status, self.steps = values, status, steps
        self.readouts = values
        if not plan.outputs_are_readouts:
            self.readouts = np.zeros((len(status), len(plan.system.readouts), len(times)))

    def follow(self, start: float) -> None:
        plan, end = self.plan, self.times[-1]
        if plan.equilibrate:
            self._settle(np.full(len(self.status), start), clock=0.0)
        if plan.events or plan.switches or end == np.inf:
            self._follow_stops(start, end)
        else:
            self._advance(np.array([[start, end, start]]), self.times)
            self._record(True)
        if np.count_nonzero(self.status):
            self.values[self.status != Status.OK] = np.nan

    def _follow_stops(self, start: float, end: float) -> None:
        now = np.full(len(self.status), start)
        last_finite = self.times[np.isfinite(self.times)].max(initial=start)
        for _ in range(MAX_STOPS):
            self._fire(now)
            parameters = self._columns()
            stop = self.plan.switches.next_after(now, parameters)
            for event in self.plan.events:
                time = evaluate(event.time, parameters)
                stop = np.where((time > now) & (time < stop), time, stop)
            # A stop at the very end still counts: its event shows in the last output.
            final = ~np.isnan(now) & ((stop > end) | (stop == np.inf))
            stop = np.where(final, np.maximum(now, last_finite), stop)
            self._advance(np.column_stack([now, stop, (now + stop) / 2]), self.times)
            if end == np.inf and final.any():
                self._settle(np.where(final, stop, np.nan), clock=1.0)
            self._record((self.times >= now[:, None])[:, None, :])
            now = np.where(final | np.isnan(now) | (self.status != Status.OK), np.nan, stop)
            if np.isnan(now).all():
                return
        self.status[~np.isnan(now)] = Status.TOO_MANY_SWITCHES

    def _advance(self, stretches: np.ndarray, times: np.ndarray, clock: float = 1.0) -> None:
        plan, kernel = self.plan, self.kernel
        integrate(
            (kernel.setup, kernel.step, kernel.slots),
            kernel.table,
            kernel.constants,
            (plan.rtol, plan.atol, plan.atol_share, clock),
            plan.max_steps,
            stretches,
            self.parameters,
            self.state,
            times,
            self.readouts,
            self.status,
            self.steps,
        )

    def _settle(self, now: np.ndarray, clock: float) -> None:
        """Run the cells whose `now` is not NaN to a steady state, and read it out at infinite times."""
        chosen = ~np.isnan(now) & (self.status == Status.OK)
        negligible = _NEGLIGIBLE_SHARE * np.abs(self.state)
        for index, span in enumerate(_SETTLING_SPANS):
            before = self.state.copy()
            self._advance(np.column_stack([now, now + span, now + clock * span]), self.times[:0], clock)
            size = np.abs(self.state)
            floor = negligible + _NEGLIGIBLE_SHARE**2 * size.max(axis=1, keepdims=True, initial=0)
            moved = (np.abs(self.state - before) > self.plan.rtol * size + floor + self.plan.atol).any(axis=1)
            now = np.where(moved | (index == 0), now + clock * span, np.nan)
            if not (unsettled := ~np.isnan(now) & (self.status == Status.OK)).any():
                break
        self.status[unsettled | (chosen & (self.status == Status.STEP_BUDGET))] = Status.NO_STEADY_STATE
        for index, weights in enumerate(self.plan.system.readouts):
            level = sum(weight * self.state[chosen, species] for species, weight in weights)
            self.readouts[chosen, index, -1] = level

    def _fire(self, now: np.ndarray) -> None:
        """Apply, in their order, the events that are due."""
        columns = self._columns() | dict(zip(self.plan.system.species, self.state.T, strict=True))
        for event in self.plan.events:
            if (due := evaluate(event.time, columns) == now).any():
                values = {**columns, TIME: now}
                new = {name: np.where(due, evaluate(f, values), columns[name]) for name, f in event.assignments.items()}
                for name, column in new.items():
                    columns[name][:] = column

    def _columns(self) -> dict[str, Any]:
        return dict(zip(self.plan.system.parameters, self.parameters.T, strict=True))

    def _record(self, where: np.ndarray | bool) -> None:
        """Work out the outputs from the readouts, with the parameters now in force."""
        if self.readouts is self.values:
            return
        known = {name: column[:, None] for name, column in self._columns().items()}
        known |= {readout_name(i): self.readouts[:, i] for i in range(self.readouts.shape[1])}
        known[TIME] = self.times
        for index, formula in enumerate(self.plan.outputs):
            value = np.broadcast_to(evaluate(formula, known), self.values[:, index].shape)
            np.copyto(self.values[:, index : index + 1], value[:, None], where=where)
