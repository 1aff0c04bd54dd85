"""The search for each candidate's fit to the data: its rates, and then what it allows for."""

from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np

from hpcmm.errors import InputError
from hpcmm.pool import Pool
from hpcmm.selection.allowances import with_best_allowance
from hpcmm.selection.candidate import CandidateError
from hpcmm.selection.fitter import HOPELESS, RESTARTS, STARTS, Fitted, Fitter
from hpcmm.selection.gmm import PILOT_CELLS, Fit, polish, search
from hpcmm.selection.nuisances import Allowance
from hpcmm.selection.result import TOO_MANY_PARAMETERS
from hpcmm.selection.study import Study

_CORRELATION_CELLS = 10_000


def first_fits(study: Study, pool: Pool) -> Fitter:
    """Every candidate fitted to the data. One that fails is left out, with its cause in `failures`."""
    fitter, calls = Fitter(study), [(index,) for index in range(len(study.candidates))]

    def fit_all(how: Callable[[Fitter, int], Fitted | str]) -> None:
        # A pool keeps what it has been sent, and the fitter is about to change.
        fitter.adopt(pool.map(how, copy(fitter), calls))

    fit_all(_from_many_starts)
    if any(fitter.fitted) and study.design.later[1:]:
        _reweigh(fitter)
    if any(fitter.fitted) and (study.design.later[1:] or study.settings.allow_for):
        fit_all(_again)
    if any(fitter.fitted) and study.settings.allow_for:
        fit_all(_from_the_best)
        fit_all(_held_out_alike)
    if not any(fitter.fitted):
        causes = (f"\n  {c.name}: {cause}" for c, cause in zip(study.candidates, fitter.failures, strict=True))
        raise InputError(f"No candidate can be fitted.{''.join(causes)}")
    if study.settings.resamples:
        fitter.tangents = list(pool.map(Fitter.tangents_of, copy(fitter), calls))
    return fitter


def _from_many_starts(fitter: Fitter, index: int) -> Fitted | str:
    """A candidate's first fit, or why it has none."""
    if fitter.spare[index] < 0:
        return TOO_MANY_PARAMETERS
    objective, fits = fitter.objective(index, fitter.main), []
    rates_alone = replace(objective.allowance, free=objective.nuisances.kinds == "")
    pilot = replace(objective, allowance=rates_alone, cells=PILOT_CELLS)
    try:
        starts = search(pilot, fitter.weights.fitting, fitter.settings.starts, fitter.random(STARTS))
    except CandidateError as error:
        return str(error)
    for start in starts:
        try:
            fits.append(polish(objective, fitter.weights.fitting, start.point))
        except CandidateError as error:
            failure = str(error)
    if not fits:
        return failure
    best = _restarted(fitter, index, min(fits, key=lambda fit: fit.cost), 2 * fitter.settings.starts)
    return fitter.refit(index, best, best)


def _reweigh(fitter: Fitter) -> None:
    """Two-step GMM: the best fit shows how the errors of the predictions go together."""
    index, best = _best(fitter)
    point = fitter.nuisances[index].zero.copy()
    point[: fitter.sizes[index]] = best.point[: fitter.sizes[index]]
    predicted = [cloud.values for cloud in fitter.objective(index, fitter.main).predict(point, _CORRELATION_CELLS)]
    if all(np.isfinite(values).all() for values in predicted):
        fitter.weigh(predicted)


def _again(fitter: Fitter, index: int) -> Fitted | str:
    """Under the present weights, and with the nuisances that suit it best."""
    if not (old := fitter.fitted[index]):
        return fitter.failures[index]
    found = fitter.refit(index, old.main, old.part)
    return _allowing(fitter, index, found.main) if fitter.settings.allow_for and isinstance(found, Fitted) else found


def _from_the_best(fitter: Fitter, index: int) -> Fitted | str:
    """From the rates and the nuisances of the best fit, so that no candidate loses by a poorer search."""
    (leader, best), old = _best(fitter), fitter.fitted[index]
    if not old or leader == index or (best.allowance.free == fitter.nuisances[leader].least.free).all():
        return old or fitter.failures[index]
    own, (point, allowance) = fitter.nuisances[index], _with_the_bests_nuisances(fitter, index, old.main)
    rates = dict(zip(fitter.study.candidates[leader].parameters, best.point, strict=False))
    for place, name in enumerate(fitter.study.candidates[index].parameters):
        point[place] = np.clip(rates.get(name, point[place]), *own.bounds[:, place])
    with suppress(CandidateError):
        objective = fitter.objective(index, fitter.main, allowance)
        if (start := polish(objective, fitter.weights.fitting, point, 0.005)).cost > old.main.priced + HOPELESS:
            return old
        found = _allowing(fitter, index, start)
        if isinstance(found, Fitted) and found.main.priced < old.main.priced:
            return found
    return old


def _held_out_alike(fitter: Fitter, index: int) -> Fitted | str:
    """The held-out criteria put no price on nuisances, so for them all candidates get those of the best."""
    if not (old := fitter.fitted[index]):
        return fitter.failures[index]
    point, allowance = _with_the_bests_nuisances(fitter, index, old.main)
    if np.array_equal([allowance.free, allowance.precision], [old.part.allowance.free, old.part.allowance.precision]):
        return old
    found = fitter.refit(index, old.main, replace(old.main, point=point, allowance=allowance))
    return replace(found, main=old.main) if isinstance(found, Fitted) else old


def _with_the_bests_nuisances(fitter: Fitter, index: int, fit: Fit) -> tuple[np.ndarray, Allowance]:
    leader, best = _best(fitter)
    own, theirs = fitter.nuisances[index], fitter.nuisances[leader]
    free = own.borrowed(own.least.free, theirs, best.allowance.free)
    precision = own.borrowed(own.least.precision, theirs, best.allowance.precision)
    return own.borrowed(fit.point, theirs, best.point), replace(own.least, free=free, precision=precision)


def _best(fitter: Fitter) -> tuple[int, Fit]:
    fits = ((index, found.main) for index, found in enumerate(fitter.fitted) if found)
    return min(fits, key=lambda pair: pair[1].priced)


def _allowing(fitter: Fitter, index: int, fit: Fit) -> Fitted | str:
    # Over half of the spare moments are kept to test the fit, or any misfit would find an excuse.
    most = int(fitter.spare[fitter.spare >= 0].min()) // 2 - 1
    given = fitter.objective(index, fitter.main), fitter.weights.fitting
    fit = with_best_allowance(*given, fit, most)
    if (other := _restarted(fitter, index, fit, 2)).cost < fit.cost - 1:
        fit = with_best_allowance(*given, other, most)
    found = fitter.refit(index, fit, fit)
    return replace(found, main=replace(fit, converged=found.main.converged)) if isinstance(found, Fitted) else found


def _restarted(fitter: Fitter, index: int, fit: Fit, times: int) -> Fit:
    """Near zero, a rate's logarithm has no slope to climb back by."""
    random = fitter.random(RESTARTS)
    for _ in range(times):
        fit = min(fit, fitter.restart(index, fit, fit, random), key=lambda one: one.cost)
    return fit
