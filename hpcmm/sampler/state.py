"""The sampler's records. In those of chains, the first axis is the chain, and rung 0 is the posterior itself."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from hpcmm.sampler.archive import Archive
from hpcmm.sampler.tallies import Counts, Tallies
from hpcmm.sampler.tuning import Tuning
from hpcmm.sampler.warmup import Warmup

Record = TypeVar("Record", bound=tuple)


class Chains(NamedTuple):
    """Where each chain's replicas are."""

    points: np.ndarray  # (chain, rung, d)
    log_prior: np.ndarray  # (chain, rung)
    log_likelihood: np.ndarray  # (chain, rung); NaN before a replica has started
    heading: np.ndarray  # (chain, rung) 1 if last at the prior, -1 if at the posterior since, else 0


class Draws(NamedTuple):
    """Every `thin`-th state of rung 0, in the sampler's coordinates."""

    points: np.ndarray  # (chain, draw, d)
    log_prior: np.ndarray  # (chain, draw)
    log_likelihood: np.ndarray  # (chain, draw, rung)
    acceptance: np.ndarray  # (chain, draw) the share of moves accepted since the draw before
    step: np.ndarray  # (chain, draw)


class Outcome(NamedTuple):
    chains: Chains
    counts: Counts
    draws: Draws


class Report(NamedTuple):
    """What some neighbouring chains did in some steps."""

    outcome: Outcome
    tallies: Tallies


class State(NamedTuple):
    """All that a run needs to go on."""

    step: int
    chains: Chains
    tallies: Tallies
    counts: Counts
    archive: Archive
    tuning: Tuning
    warmup: Warmup


def blank_tallies(tuning: Tuning, warming: bool) -> Tallies:
    memory, (rungs, dimension, _) = tuning.memory, tuning.worth.shape
    return Tallies(
        moves=np.zeros(memory.moves.shape),
        levels=np.zeros(memory.levels.shape),
        shifts=np.zeros(memory.shifts.shape),
        directions=np.zeros((len(tuning.directions.scales) * warming, 3)),
        travel=np.zeros((rungs, dimension * warming, dimension)),
        swaps=np.zeros((rungs - 1, 2)),
        transitions=np.zeros((rungs, 2)),
        trajectories=np.zeros(2),
        jumps=np.zeros(2),
        round_trips=np.zeros(1),
    )


def leaves(record: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The arrays and numbers in nested records, with dotted names."""
    for name, value in zip(record._fields, record, strict=True):
        yield from leaves(value, f"{prefix}{name}.") if isinstance(value, tuple) else [(prefix + name, value)]


def refilled(record: Record, values: Iterator[Any]) -> Record:
    """The same nested records, with other leaves."""
    return type(record)(*(refilled(part, values) if isinstance(part, tuple) else next(values) for part in record))


def join(records: Sequence[Record]) -> Record:
    """One record of all the records' chains."""
    if len(records) == 1:
        return records[0]
    columns = zip(*([array for _, array in leaves(record)] for record in records), strict=True)
    return refilled(records[0], map(np.concatenate, columns))


def combined(reports: Sequence[Report]) -> Report:
    tallies = reports[0].tallies.blank()
    for report in reports:
        tallies.add(report.tallies)
    return Report(join([report.outcome for report in reports]), tallies)
