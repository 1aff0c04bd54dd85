"""The resamples of a selection, spread over a pool."""

from collections.abc import Generator

from hpcmm.pool import Pool
from hpcmm.selection.fitter import Fitter, Outcome

_BLOCK_CELLS = 50_000
_MAX_BLOCK = 5


def bootstrap(fitter: Fitter, pool: Pool, numbers: range) -> Generator[Outcome, None, None]:
    """The resamples with those numbers, in order. Each depends on the seed and its number alone."""
    size = max(1, min(_MAX_BLOCK, _BLOCK_CELLS // len(fitter.study.cells[0])))
    calls = [(numbers[start : start + size],) for start in range(0, len(numbers), size)]
    for block in pool.map(_resamples, fitter, calls):
        yield from block


def _resamples(fitter: Fitter, numbers: range) -> list[Outcome]:
    return [fitter.resample(number) for number in numbers]
