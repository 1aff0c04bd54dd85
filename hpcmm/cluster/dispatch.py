"""Decides how much of the pool a piece of work is worth."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

HERE = "here"
# Threads of one process take turns at Python's lock, so each further one adds less than a whole core.
_THREAD_YIELD = 0.85


@dataclass(frozen=True)
class Runner:
    """Somewhere to run calls: a worker's address, or `HERE`. `sharers` ranks send work to it."""

    address: str
    threads: int
    sharers: int = 1

    @property
    def speed(self) -> float:
        """Cores' worth of work that one rank gets from it."""
        return (1 + _THREAD_YIELD * (self.threads - 1)) / self.sharers


@dataclass
class Costs:
    """Seconds that a message takes there and back, and that each further one in flight adds."""

    round_trip: float
    each: float


def runners_of_rank(workers: Mapping[str, int], rank: int, ranks: int) -> list[Runner]:
    """Deal the workers, given with their threads, to the ranks; with too few, ranks share them."""
    addresses = sorted(workers)
    if len(addresses) >= ranks or not addresses:
        return [Runner(address, workers[address]) for address in addresses[rank::ranks]]
    index = rank % len(addresses)
    return [Runner(addresses[index], workers[addresses[index]], len(range(index, ranks, len(addresses))))]


def shares(runners: Sequence[Runner]) -> list[int]:
    """The fewest equal blocks for each runner with which all runners finish together."""
    common = math.lcm(*(runner.sharers for runner in runners))
    weights = [runner.threads * common // runner.sharers for runner in runners]
    divisor = math.gcd(*weights)
    return [weight // divisor for weight in weights]


def plan(
    seconds: float, here: Runner, workers: Sequence[Runner], costs: Costs, cores: float | None = None
) -> tuple[int, float]:
    """The number of blocks that does `seconds` of one core's work soonest, and the time that it would take.

    With k workers, time = seconds / (sum of speeds) + round trip + k * each. The caller works beside them,
    unless they were started on its own `cores`.
    """
    best, best_time = 0, seconds / here.speed
    speed = here.speed if cores is None else 0.0
    for count, worker in enumerate(workers, 1):
        speed += worker.speed
        if (time := seconds / min(speed, cores or speed) + costs.round_trip + count * costs.each) < best_time:
            best, best_time = count, time
    used = [here, *workers[:best]] if cores is None else workers[:best]
    return sum(shares(used)) if best else 1, best_time
