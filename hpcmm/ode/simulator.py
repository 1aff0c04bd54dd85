"""The batch integrator's public face."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hpcmm.errors import InputError, suggest
from hpcmm.network import Event, Formula, Network, load_network, parse, require_no_protocol
from hpcmm.network.formula import names_in
from hpcmm.ode.accuracy import CHECKS, TIGHTENS, Check, more_steps
from hpcmm.ode.integration import Effort, Equilibration
from hpcmm.ode.parts import parts_of
from hpcmm.ode.system import reduce_network

DEFAULT_RTOL = 1e-3
MAX_CELLS = 10_000_000
MAX_VALUES = 1_000_000_000

# In an autocatalytic network an amount far below one copy can set the switching time, so by default even
# tiny amounts are held to rtol. The floor is rtol times this share of a species' scale, in any units.
_SMALLEST_SHARE = 1e-15
_LOOSEST, _DEFAULT_STEPS = 0.1, 10_000
_CHECKED_PATIENCE = 100  # an answer that is wanted for itself is worth more steps than one of a sampler's millions


@dataclass(frozen=True)
class Result:
    """`values` is (cell, observable, time), and NaN for a cell whose `status` is not 0."""

    values: np.ndarray
    status: np.ndarray
    steps: np.ndarray
    times: np.ndarray
    observables: tuple[str, ...]

    def __getitem__(self, observable: str) -> np.ndarray:
        """(cell, time)"""
        return self.values[:, self.observables.index(observable)]


class Simulator:
    """Integrates many cells of one model at once, each with its own parameters.

    Args:
        model: a PySB model, the path of a model file, or a network.
        observables: names or formulas; by default all the model's observables.
        rtol: the relative tolerance of each step.
        atol: an absolute tolerance. The default follows each species' amounts, whatever their units.
        max_steps: each cell's budget of steps between two stops.
        events: timed changes, such as doses and wash-outs. At one time, they come before the model's own.
        equilibrate: run to a steady state before the start, and so before any of `events`.
        check: which cells to solve again at other tolerances, until two agree.
        patience: a factor on the budget of steps.
        looped: force or forbid the table-driven form, which large networks get by default.
    """

    def __init__(
        self,
        model: Any,
        observables: Sequence[Any] | None = None,
        *,
        rtol: float = DEFAULT_RTOL,
        atol: float | None = None,
        max_steps: int | None = None,
        events: Sequence[Event] = (),
        equilibrate: Equilibration = False,
        check: Check = "doubtful",
        patience: float = 1,
        looped: bool | None = None,
    ) -> None:
        self._set_options(rtol, atol, max_steps, check, patience)
        self.network = network = load_network(model)
        if not (events or equilibrate):
            require_no_protocol(network)
        wanted = [observables] if isinstance(observables, str) else observables
        self.observables = tuple(wanted or network.observables or network.species)
        outputs = [
            name if name in network.names or not isinstance(name, str) else parse(name, "observables")
            for name in self.observables
        ]
        network.require(("+", *outputs), "observables")
        every = [*(_expanded(event, network) for event in events), *(e.mapped(network.expand) for e in network.events)]
        whole, self._equilibrate = reduce_network(network, outputs, every), equilibrate
        self.parameters, self.species = whole.parameters, whole.species
        self.parts = parts_of(network, whole, outputs, every, looped)

    def _set_options(
        self, rtol: float, atol: float | None, max_steps: int | None, check: Check, patience: float
    ) -> None:
        if not 1e-13 <= rtol <= _LOOSEST or not (atol is None or 0 <= atol < np.inf):
            raise InputError(f"rtol is {rtol} and atol {atol}. Give rtol from 1e-13 to 0.1, and atol from 0.")
        if check not in CHECKS:
            raise InputError(f"check is {check!r}. {suggest(str(check), CHECKS)}")
        steps = round(patience * (max_steps or _DEFAULT_STEPS * more_steps(DEFAULT_RTOL, rtol)))
        budget = steps * (_CHECKED_PATIENCE if check in TIGHTENS and not max_steps else 1)
        self._effort = Effort(float(rtol), float(atol or 0), _SMALLEST_SHARE * (atol is None), budget, steps)
        self._check = check

    def with_options(self, **options: Any) -> "Simulator":
        """A copy with another `rtol`, `atol`, `max_steps`, `check` and `patience`, all of which must be given."""
        other = copy(self)
        other._set_options(**options)
        return other

    def hastened(self, patience: float, looseness: float, floor: float, shortcut: bool) -> "Simulator":
        """A copy with factors on its budget and its tolerances, which hold down to `floor` of a species' scale."""
        other, usual = copy(self), self._effort
        looseness = min(looseness, _LOOSEST / usual.rtol)
        other._effort = Effort(
            rtol=usual.rtol * looseness,
            atol=usual.atol * looseness,
            share=max(usual.share, floor),
            budget=round(patience * usual.budget),
            settling_budget=round(patience * usual.settling_budget),
            shortcut=shortcut,
        )
        other._check = "none" if floor else self._check
        return other

    @property
    def flops_per_step(self) -> int:
        """Asking compiles the model."""
        return sum(part.kernels.plain.flops_per_step for part in self.parts)

    def run(
        self, times: ArrayLike, parameters: Mapping[str, ArrayLike] | None = None, start: float | None = None
    ) -> Result:
        """Solve one cell for each entry of the arrays in `parameters`.

        Args:
            times: increasing output times. A last time of infinity reads the steady state.
            parameters: a number, or one value a cell, for any parameter or any species' initial amount.
            start: when the initial amounts hold; by default the first time.
        """
        times, start = checked_times(times, start)
        given = {name: np.asarray(value, dtype=float) for name, value in (parameters or {}).items()}
        known = {**self.network.parameters, **self.network.species}
        for name in sorted(given.keys() - known.keys()):
            raise InputError(f"The model has no parameter or species '{name}'. {suggest(name, known)}")
        shapes = {value.shape for value in given.values()} - {(), (1,)} or {(1,)}
        if len(shapes) > 1 or len(shape := shapes.pop()) > 1:
            sizes = ", ".join(f"{name} {value.shape}" for name, value in given.items() if value.ndim)
            raise InputError(f"Give each parameter one number, or one for each cell. The shapes are: {sizes}.")
        (cells,) = shape
        check_size(cells, len(self.observables), len(times))
        matrix = np.empty((cells, len(self.parameters)))
        for index, name in enumerate(self.parameters):
            matrix[:, index] = given.get(name, self.network.parameters[name])
        return self.solve(times, matrix, {s: given[s] for s in given if s in self.network.species}, start)

    def solve(
        self, times: np.ndarray, matrix: np.ndarray, amounts: Mapping[str, Any], start: float, variants: int = 1
    ) -> Result:
        """`run` without its checks of the arguments. `matrix` is (cell, `self.parameters`).

        With `variants`, the cells are (variant, any), and each takes the steps of its first variant.
        """
        given = amounts, start, variants, self._equilibrate, self._effort, self._check
        if len(self.parts) == 1:
            return Result(*self.parts[0].solve(times, matrix, *given), times, self.observables)
        values, counts = np.empty((len(matrix), len(self.observables), len(times))), []
        for part in self.parts:
            values[:, part.outputs], *own = part.solve(times, matrix.take(part.columns, axis=1), *given)
            counts.append(own)
        status, steps = (np.maximum.reduce(some) for some in zip(*counts, strict=True))
        values[status != 0] = np.nan
        return Result(values, status, steps, times, self.observables)


def checked_times(given: ArrayLike, start: float | None) -> tuple[np.ndarray, float]:
    times = np.array(given, dtype=float, ndmin=1)
    if times.ndim != 1 or not times.size or not (np.diff(times, prepend=-np.inf) > 0).all():
        raise InputError("times must be a list of numbers that increase. Sort them and drop repeats.")
    start = float(start if start is not None else times[0] if times[0] < np.inf else 0)
    if not -np.inf < start <= times[0]:
        raise InputError(f"The first time, {times[0]:g}, is before the start, {start:g}. Start earlier.")
    return times, start


def check_size(cells: int, observables: int, times: int) -> None:
    if cells > MAX_CELLS or cells * observables * times > MAX_VALUES:
        raise InputError(
            f"{cells:,} cells at {times:,} times are past the limit of {MAX_CELLS:,} cells or "
            f"{MAX_VALUES:,} values in one call. Solve them in parts."
        )


def _expanded(event: Event, network: Network) -> Event:
    """The event in terms of species and parameters; its formulas may still be numbers or text."""

    def expand(formula: Formula) -> Formula:
        if not isinstance(formula, tuple) and formula not in network.names:
            formula = parse(formula, "events")
        network.require(formula, "events")
        return network.expand(formula)

    settable = {**network.parameters, **network.species}
    for name in sorted(event.assignments.keys() - settable.keys()):
        raise InputError(f"events: '{name}' is no parameter or species. {suggest(name, settable)}")
    if names_in((expanded := event.mapped(expand)).time) - network.parameters.keys():
        raise InputError("events: an event's time may depend on parameters only.")
    return expanded
