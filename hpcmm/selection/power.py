"""What the data could have hidden: a reaction that the choice leaves out, or a difference in gain between tubes."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from hpcmm.measurement.cytometer import SPREADS
from hpcmm.selection.allowances import Linearised
from hpcmm.selection.candidate import CandidateError
from hpcmm.selection.fitter import Fitter
from hpcmm.selection.gmm import Fit, minimise

_Z = 1.96
_TRIES = 10
_GAINS = np.geomspace(SPREADS[1], SPREADS[-1], 11)


def dropped_reactions(fitter: Fitter, chosen: int) -> dict[str, dict[str, Any]]:
    """For each rate that the chosen candidate lacks, its limit in the simplest candidate that fits it."""
    candidates, found = fitter.study.candidates, dict[str, dict[str, Any]]()
    for index in np.argsort(fitter.sizes, kind="stable"):
        if (fitted := fitter.fitted[index]) and set(candidates[chosen].parameters) <= set(candidates[index].parameters):
            for place, name in enumerate(candidates[index].parameters):
                if name not in found and candidates[chosen].lacks(name):
                    found[name] = {"candidate": candidates[index].name, **_limit(fitter, index, fitted.main, place)}
    return found


def overturning_gain(fitter: Fitter, chosen: int) -> float | None:
    """The least spread of gains between tubes at which GMM-BIC would choose another; None if none up to the largest."""
    linear = {
        index: Linearised(fitter.objective(index, fitter.main), fitter.weights.fitting, fitted.main)
        for index, fitted in enumerate(fitter.fitted)
        if fitted
    }
    for spread in _GAINS[linear[chosen].gain_spread < _GAINS]:
        scores = {i: own.cost_at_gain(spread) / fitter.dispersion + fitter.penalties[i] for i, own in linear.items()}
        if min(scores.values()) < scores[chosen]:
            return float(spread)
    return None


def _limit(fitter: Fitter, index: int, best: Fit, place: int) -> dict[str, Any]:
    """The upper end of a rate's 95% profile interval, and the most by which that much of it moves a column."""
    held = replace(best.allowance, free=best.allowance.free & (np.arange(len(best.point)) != place))
    objective = fitter.objective(index, fitter.main, held)
    estimate, most = np.exp([best.point[place], objective.bounds[1, place]])
    value, fit = min(max(2 * estimate, np.exp(objective.candidate.guess[place]) / 10), most), best
    for _ in range(_TRIES):
        point, z = fit.point.copy(), np.inf
        point[place] = np.log(value)
        with suppress(CandidateError):
            fit = minimise(objective, fitter.weights.fitting, point, fit.jacobian, precision=1e-2)
            z = np.sqrt(max(fit.cost - best.cost, 1e-6) / fitter.dispersion)
        if abs(z - _Z) < 0.15 or (value == most and z < _Z):
            break
        value = min(estimate + (value - estimate) * np.clip((_Z / z) ** 1.3, 0.1, 10), most)
    without = fit.point.copy()
    without[place], scale = -np.inf, fitter.study.scale
    typical = [
        scale.inverse(np.array([cloud.moments()[: len(cloud.noise)] for cloud in objective.predict(point)]))
        for point in (fit.point, without)
    ]
    sizes = np.maximum(np.abs(typical).max(axis=0), scale.unit * (scale.name == "asinh"))
    effects = np.nan_to_num(np.abs(typical[0] - typical[1]) / sizes, nan=1.0).max(axis=0)
    upper = float(np.exp(fit.point[place])) if z > _Z / 2 else None
    return {"upper": upper, "effect": float(effects.max()), "column": fitter.study.columns[effects.argmax()]}
