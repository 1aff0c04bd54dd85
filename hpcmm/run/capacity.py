"""How many cores a calibration can use well, and roughly how long it takes on them.

The first steps are timed here as each number of ranks would share them, on one thread.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hpcmm.pool import limit_threads, split
from hpcmm.sampler import Sampler
from hpcmm.team import working_as

_WELL = 0.5  # the efficiency from which cores count as well used
_TIMING_SECONDS, _MOST_TIMED_SOLVES = 0.1, 200_000
_TIMED_RANKS, _MESSAGE_SECONDS = 4, 1e-4
_TRAJECTORY_SHARE = 0.6  # of a run's time, where it may have them
# Evaluations to converge, over the square of the number of sampled parameters: the range of published problems.
_EVALUATIONS = {"paper": (100, 5_000), "default": (300, 30_000), "strict": (1_500, 150_000)}


@dataclass(frozen=True)
class Capacity:
    """`speed_ups` go by the number of ranks, and `seconds` is a range for one."""

    speed_ups: dict[int, float]
    seconds: tuple[float, float]

    @property
    def cores(self) -> int:
        return max(ranks for ranks, gain in self.speed_ups.items() if gain >= _WELL * ranks)

    def seconds_on(self, cores: int) -> tuple[float, float]:
        gain = max(gain for ranks, gain in self.speed_ups.items() if ranks <= cores)
        return self.seconds[0] / gain, self.seconds[1] / gain


class _Understudy:
    """Does the work of a whole team, and counts the time that the team would have `saved`."""

    def __init__(self, size: int) -> None:
        self.size, self.saved = size, 0.0

    def map(self, function: Callable[[Any], Any], items: Sequence[Any], *, helped: bool = True) -> list[Any]:
        began, mates = time.process_time(), max(1, helped * self.size // len(items))
        results, seconds = zip(*(_timed(mates, function, item) for item in items), strict=True)
        self.saved += time.process_time() - began - max(seconds) - _MESSAGE_SECONDS
        return list(results)


def capacity(sampler: Sampler) -> Capacity:
    """The sampler must be new, and is of no further use."""
    plan, chains = sampler.plan, sampler.settings.chains
    with limit_threads(1):
        sampler.merge(sampler.advance(range(chains), 1), 1)  # This one compiles, and finds the starts.
        steps = 1
        while 2 * steps <= sampler.steps_left_in_round and _step_seconds(sampler, 1, steps) < _TIMING_SECONDS / 2:
            steps *= 2
        usual, gradient, speed_ups = _step_seconds(sampler, 1, steps), _gradient_seconds(sampler, 1), {1: 1.0}
        counts = [2**power for power in range(1, (chains - 1).bit_length())]
        for ranks in (*counts, *(chains * 2**power for power in range(plan.team_size.bit_length()))):
            share = _step_seconds(sampler, ranks, steps) / usual
            if gradient:
                share += _TRAJECTORY_SHARE * (_gradient_seconds(sampler, ranks) / gradient - share)
            speed_ups[ranks] = min(1 / share, ranks)
            if speed_ups[ranks] < _WELL * ranks:
                break
        before = _evaluations(sampler)
        reports, seconds = _timed(1, sampler.advance, range(chains), steps)
        sampler.merge(reports, steps)
    each = seconds / max(_evaluations(sampler) - before, 1)
    least, size = sampler.state.warmup.end * usual / steps, len(sampler.target.solved)
    low, high = (max(factor * size**2 * each, least) for factor in _EVALUATIONS[sampler.settings.stop])
    return Capacity(speed_ups, (low, max(high, 2 * low)))


def _timed(members: int, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """For a team of so many. It is CPU time, since a login node may be busy."""
    began = time.process_time()
    with working_as(team := _Understudy(members)):
        return function(*arguments), time.process_time() - began - team.saved


def _evaluations(sampler: Sampler) -> int:
    return int(sampler.state.counts.outcomes.sum() + sampler.state.counts.surrogate_solves.sum())


def _step_seconds(sampler: Sampler, ranks: int, steps: int) -> float:
    """Of the slowest of the first ranks, for so many steps. Quick ones are tried again."""
    chains, found = sampler.settings.chains, list[float]()

    def seconds(part: tuple[int, int]) -> float:
        return _timed(max(1, ranks // chains), sampler.advance, range(*part), steps)[1]

    while len(found) < 3 and sum(found) < _TIMING_SECONDS / 2:
        found.append(max(map(seconds, list(split(chains, ranks))[:_TIMED_RANKS])))
    return min(found)


def _gradient_seconds(sampler: Sampler, ranks: int) -> float:
    """Of the first rank's replicas at the posterior; 0 if a run makes no trajectories."""
    plan, chains = sampler.plan, sampler.settings.chains
    count, members = -(-chains // ranks) * plan.twins, max(1, ranks // chains)
    if not plan.has_trajectories or chains * plan.twins * plan.solves_a_gradient * plan.cells > _MOST_TIMED_SOLVES:
        return count / members * plan.has_trajectories
    points = np.repeat(sampler.state.chains.points[:1, 0], count, axis=0)
    return min(_timed(members, sampler.target.derivatives, points)[1] for _ in range(2))
