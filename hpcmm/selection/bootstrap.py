"""The work of a selection, spread over a pool."""

from collections.abc import Callable, Generator
from copy import copy

from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.selection.fitter import Fitted, Fitter, Outcome
from hpcmm.selection.study import Study

_BLOCK_CELLS = 50_000
_MAX_BLOCK = 5


def first_fits(study: Study, pool: Pool) -> Fitter:
    """Every candidate fitted to the data. One that fails is left out, with its cause in `failures`."""
    fitter, calls = Fitter(study), [(index,) for index in range(len(study.candidates))]

    def fit_all(how: Callable[[Fitter, int], Fitted | str]) -> None:
        # A pool keeps what it has been sent, and the fitter is about to change.
        fitter.adopt(pool.map(how, copy(fitter), calls))

    fit_all(Fitter.fit_from_many_starts)
    if any(fitter.fitted) and study.design.later[1:]:
        fitter.reweigh()
    if any(fitter.fitted) and (study.design.later[1:] or study.settings.allow_for):
        fit_all(Fitter.fit_again)
    if any(fitter.fitted) and study.settings.allow_for:
        fit_all(Fitter.fit_from_the_best)
    if not any(fitter.fitted):
        causes = (f"\n  {c.name}: {cause}" for c, cause in zip(study.candidates, fitter.failures, strict=True))
        raise InputError(f"No candidate can be fitted.{''.join(causes)}")
    if study.settings.resamples:
        fitter.tangents = list(pool.map(Fitter.tangents_of, copy(fitter), calls))
    return fitter


def bootstrap(fitter: Fitter, pool: Pool, numbers: range) -> Generator[Outcome, None, None]:
    """The resamples with those numbers, in order. Each depends on the seed and its number alone."""
    size = max(1, min(_MAX_BLOCK, _BLOCK_CELLS // len(fitter.study.cells[0])))
    calls = [(numbers[start : start + size],) for start in range(0, len(numbers), size)]
    for block in pool.map(_resamples, fitter, calls):
        yield from block


def _resamples(fitter: Fitter, numbers: range) -> list[Outcome]:
    return [fitter.resample(number) for number in numbers]
