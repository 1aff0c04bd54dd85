"""The sampler's records, as arrays whose first axis is the chain. Rung 0 is the posterior itself."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

import numpy as np

TRIED, ACCEPTED, REWARD = range(3)
# Proposals whose measurement parameters stayed or followed; and those just under or over the delay that is retimed.
UNFOLLOWED, FOLLOWED, JUST_UNDER, JUST_OVER = range(4)


class Chains(NamedTuple):
    """Where each chain's replicas are, and what has happened to them.

    The tallies end in an axis of (TRIED, ACCEPTED, REWARD): moves tried, moves accepted, and the summed
    worth of their jumps. They restart whenever warm-up has used them.
    """

    points: np.ndarray  # (chain, rung, d)
    log_prior: np.ndarray  # (chain, rung)
    log_likelihood: np.ndarray  # (chain, rung)
    heading: np.ndarray  # (chain, rung) 1 if last at the prior, -1 if at the posterior since, else 0
    moves: np.ndarray  # (chain, rung, kind of move, 3)
    levels: np.ndarray  # (chain, rung, gamma level, 3)
    corrections: np.ndarray  # (chain, rung, 4, 3)
    directions: np.ndarray  # (chain, direction, 3); empty after warm-up
    travel: np.ndarray  # (chain, rung, d, d) summed outer products of jumps; empty after warm-up
    swaps: np.ndarray  # (chain, rung - 1, 2) tries, and summed acceptance probabilities
    detours: np.ndarray  # (chain, rung, 1, 3) walks on the rough target, and those that the true one accepted
    round_trips: np.ndarray  # (chain,) arrivals at the prior from the posterior from the prior
    recent: np.ndarray  # (chain,) moves that rung 0 accepted since the last stored draw
    rough_solves: np.ndarray  # (chain,) over the whole run
    outcomes: np.ndarray  # (chain, cause) solves by status, over the whole run; column 0 is success


class Draws(NamedTuple):
    """Every `thin`-th state of rung 0, in the sampler's coordinates."""

    points: np.ndarray  # (chain, draw, d)
    log_prior: np.ndarray  # (chain, draw)
    log_likelihood: np.ndarray  # (chain, draw, rung)
    acceptance: np.ndarray  # (chain, draw) the share of moves accepted since the draw before
    step: np.ndarray  # (chain, draw)


class Report(NamedTuple):
    """What some neighbouring chains did on their way to `step`."""

    step: int
    chains: Chains
    draws: Draws


Record = TypeVar("Record", Chains, Draws)


def join(records: Sequence[Record]) -> Record:
    """One record of all the records' chains."""
    return type(records[0])(*map(np.concatenate, zip(*records, strict=True)))
