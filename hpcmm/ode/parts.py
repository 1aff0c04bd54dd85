"""The parts of a network that do not touch each other. Solved apart, each takes only the steps that it needs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hpcmm.network import Formula, Network
from hpcmm.network.formula import names_in
from hpcmm.network.model import Event, TriggeredEvent
from hpcmm.ode.accuracy import CHECKS, Check, solve_accurately
from hpcmm.ode.codegen.kernel import Kernels
from hpcmm.ode.integration import Batch, Effort, Equilibration
from hpcmm.ode.layout import LANES
from hpcmm.ode.start import Start
from hpcmm.ode.system import Reduction, reduce_network
from hpcmm.pool import in_blocks

_LEAST_SPECIES, _MOST_PARTS = 8, 3  # A further part costs as much Python as a whole solve.
_BLOCK_CELLS = 4096
_LEAST_CELLS_FOR_A_THREAD = 2 * LANES


class Part:
    """What gives some `outputs`, by their places among all. `columns` are its parameters' places."""

    def __init__(
        self, network: Network, reduction: Reduction, outputs: list[int], parameters: Sequence[str], looped: bool | None
    ) -> None:
        self._network, self.reduction, self.outputs = network, reduction, outputs
        self.columns = np.array([parameters.index(name) for name in reduction.parameters], np.intp)
        self.kernels, self._starts = Kernels(reduction.system, looped), dict[tuple[str, ...], Start]()

    def solve(
        self,
        times: np.ndarray,
        matrix: np.ndarray,
        amounts: Mapping[str, Any],
        start: float,
        variants: int,
        equilibrate: Equilibration,
        effort: Effort,
        check: Check,
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values, status and steps of a `Result`, from its own columns of the matrix."""
        reduction, cells = self.reduction, len(matrix)
        values = np.empty((cells, len(self.outputs), len(times)))
        if (given := tuple(amounts)) not in self._starts:
            self._starts[given] = Start(self._network, reduction.species, reduction.parameters, given)
        batch = Batch(times, start, equilibrate, matrix, state := self._starts[given].state(matrix, amounts, start))

        if variants > 1:
            leaders, own = np.tile(np.arange(cells // variants), variants), np.arange(cells)
            # A variant that changes nothing in this cell needs no solve.
            differs = (matrix != matrix[leaders]).any(axis=1) | (state != state[leaders]).any(axis=1) | (leaders == own)
            batch, check = batch._replace(leaders=leaders).only(differs), min(check, "scales", key=CHECKS.index)
            found = solve_accurately(reduction, self.kernels, effort, batch, values[: len(batch.state)], check).cells
            source = (differs.cumsum() - 1)[np.where(differs, own, leaders)]
            return values[source], found.status[source], found.steps[source]

        status, steps = np.zeros(cells, np.int8), np.zeros(cells, np.int64)

        def follow(first: int, last: int) -> None:
            block = slice(first, last)
            found = solve_accurately(reduction, self.kernels, effort, batch.only(block), values[block], check).cells
            status[block], steps[block] = found.status, found.steps

        in_blocks(follow, cells, _LEAST_CELLS_FOR_A_THREAD, _BLOCK_CELLS)
        return values, status, steps


def parts_of(
    network: Network,
    whole: Reduction,
    outputs: Sequence[Formula],
    events: Sequence[Event | TriggeredEvent],
    looped: bool | None,
) -> list[Part]:
    """Each is reduced anew from its own outputs, so no grouping of those can make a result wrong."""
    groups = _groups(whole, [names_in(network.expand(output)) for output in outputs]) if len(outputs) > 1 else []
    if len(groups) < 2 or whole.triggered_events:
        return [Part(network, whole, list(range(len(outputs))), whole.parameters, looped)]
    reductions = (reduce_network(network, [outputs[index] for index in group], events) for group in groups)
    return [Part(network, *own, whole.parameters, looped) for own in zip(reductions, groups, strict=True)]


def _groups(whole: Reduction, read: list[set[str]]) -> list[list[int]]:
    """Outputs that share no species. Those of small parts join the last group."""
    species = whole.system.species
    places, labels = {name: index for index, name in enumerate(species)}, np.arange(len(species))
    links = [names_in(rate) | {species[index] for index, _ in changes} for rate, changes in whole.system.reactions]
    for names in (*links, *read):
        if len(joined := {labels[places[name]] for name in names & places.keys()}) > 1:
            labels[np.isin(labels, list(joined))] = min(joined)
    sizes = np.bincount(labels)
    if len(large := [k for k in np.argsort(-sizes, kind="stable")[:_MOST_PARTS] if sizes[k] >= _LEAST_SPECIES]) < 2:
        return []
    own = [{labels[places[name]] for name in names & places.keys()} for names in read]
    chosen = [next((label for label in large if label in some), large[-1]) for some in own]
    return list(filter(None, ([index for index, label in enumerate(chosen) if label == k] for k in large)))
