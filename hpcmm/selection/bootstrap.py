"""The work of a selection, spread over a pool."""

from collections.abc import Generator
from copy import copy

from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.selection.contest import Contest, Round
from hpcmm.selection.study import Study

_BLOCK_CELLS = 50_000
_MAX_BLOCK = 5


def first_fits(study: Study, pool: Pool) -> Contest:
    """Every candidate fitted to the data. One that fails is left out, with its cause in `failures`."""
    contest = Contest(study)
    calls = [(index,) for index in range(len(study.candidates))]
    # A pool keeps what it has been sent, and the contest is about to change.
    contest.enter(list(pool.map(Contest.fit_from_many_starts, copy(contest), calls)))
    if not any(contest.entries):
        causes = (f"\n  {c.name}: {cause}" for c, cause in zip(study.candidates, contest.failures, strict=True))
        raise InputError(f"No candidate can be fitted.{''.join(causes)}")
    return contest


def bootstrap(contest: Contest, pool: Pool, numbers: range) -> Generator[Round, None, None]:
    """The resamples with those numbers, in order. Each depends on the seed and its number alone."""
    size = max(1, min(_MAX_BLOCK, _BLOCK_CELLS // len(contest.study.cells[0])))
    calls = [(numbers[start : start + size],) for start in range(0, len(numbers), size)]
    for block in pool.map(_resamples, contest, calls):
        yield from block


def _resamples(contest: Contest, numbers: range) -> list[Round]:
    return [contest.resample(number) for number in numbers]
