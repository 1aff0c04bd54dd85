"""From fits and resamples to probabilities, intervals, and plain sentences on what they mean."""

from collections.abc import Iterator, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import chdtrc

from hpcmm.measurement.cytometer import SPREADS
from hpcmm.measurement.moments import moment_names, worst_misses
from hpcmm.scenario.selection import CRITERIA
from hpcmm.selection.allowed import allowed_for, in_words
from hpcmm.selection.fitter import Fitted, Fitter, Outcome
from hpcmm.selection.gmm import undetermined
from hpcmm.selection.power import dropped_reactions, overturning_gain
from hpcmm.selection.result import Selection, unconverged_among, unsolved_among
from hpcmm.text import plain

DECISIVE_SHARE = 0.8
DECISIVE_BIC_GAP = 2.0
BAD_FIT_P_VALUE = 0.001
SMALL_EFFECT = 0.1

_MIN_RESAMPLES_FOR_INTERVALS = 10
_powers: WeakKeyDictionary[Fitter, Any] = WeakKeyDictionary()  # Each checkpoint concludes anew.


def conclude(fitter: Fitter, resamples: Sequence[Outcome], earlier: Selection | None = None) -> Selection:
    """`earlier` is the stored result of a resumed bootstrap, which counted the unconverged fits until then."""
    study, outcome = fitter.study, fitter.outcome()
    names, deciding = [candidate.name for candidate in study.candidates], study.settings.criterion
    wins = np.reshape([item.wins for item in resamples], (-1, *outcome.wins.shape))
    criteria = {name: _criterion(name, deciding, names, outcome, wins) for name in CRITERIA}
    candidates: dict[str, dict[str, Any]] = {
        name: _candidate(fitter, index, found, outcome, resamples) if found else {"failure": failure}
        for index, (name, found, failure) in enumerate(zip(names, fitter.fitted, fitter.failures, strict=True))
    }
    unconverged = np.zeros(len(names), int) + sum(item.unconverged for item in resamples)
    for name, count in zip(names, unconverged.tolist(), strict=True):
        if not candidates[name]["failure"]:
            before = earlier.candidates[name].get("unconverged_resamples", 0) if earlier else 0
            candidates[name]["unconverged_resamples"] = before + count
    selected, shares = criteria[deciding]["selected"], criteria[deciding]["probabilities"]
    if fitter not in _powers:
        _powers[fitter] = _power(fitter, names.index(selected))
    dropped, overturning = _powers[fitter]
    rivals = _close_rivals(selected, criteria, deciding)
    p_value = candidates[selected]["p_value"]
    fits_well = None if p_value is None else p_value >= BAD_FIT_P_VALUE

    verdict = [f"{CRITERIA[deciding]} selects '{selected}'."]
    if resamples:
        verdict[0] += f" It wins {shares[selected]:.0%} of {len(resamples):,} refitted resamples."
    if rivals:
        verdict.append(
            f"The data cannot tell '{selected}' apart from {_quoted(rivals, 'or')}. More cells, times or columns may."
        )
    if fits_well is None:
        verdict.append("It has as many parameters as there are moments, so its fit cannot be tested.")
    elif not fits_well:
        verdict.append(_bad_fit(fitter, names.index(selected), candidates))
    # While anything is in doubt, nothing is said to be supported.
    is_clear = not rivals and fits_well is not False and all(map(_is_small, dropped.values()))
    is_clear &= not (unsolved_among(candidates) or unconverged_among(candidates))
    verdict += [_limit(name, limit, is_clear) for name, limit in dropped.items()]
    if allowed := candidates[selected]["allows_for"]:
        verdict.append(f"Its fit allows for {in_words(allowed)}. Check that this is plausible.")
    if overturning:
        verdict.append(f"Gains that differ between tubes by {overturning:.0%} would overturn the choice.")
    elif is_clear and _tries_gains(fitter):
        verdict.append(f"Gains that differ between tubes by up to {SPREADS[-1]:.0%} would not overturn the choice.")
    verdict += [_agreement(selected, criteria, is_clear), *_warnings(candidates, len(resamples))]
    if study.settings.method == "paper":
        verdict.append("The paper's method often picks a wrong candidate; the default is right far more often.")
    return Selection(
        selected=selected,
        probabilities=shares,
        decisive=is_clear,
        fits_well=fits_well,
        verdict=verdict,
        method=study.settings.method,
        criterion=deciding,
        scale=study.scale.name,
        resamples=len(resamples),
        complete=len(resamples) >= study.settings.resamples,
        criteria=criteria,
        candidates=candidates,
        notes=study.notes,
        dispersion=fitter.dispersion,
        dropped=dropped,
        overturning_gain=overturning,
    )


def _power(fitter: Fitter, chosen: int) -> tuple[dict[str, dict[str, Any]], float | None]:
    dropped = dropped_reactions(fitter, chosen) if fitter.settings.method != "paper" else {}
    return dropped, overturning_gain(fitter, chosen) if _tries_gains(fitter) else None


def _tries_gains(fitter: Fitter) -> bool:
    settings, has_rival = fitter.settings, sum(map(bool, fitter.fitted)) > 1
    return has_rival and "tube gain" in settings.allow_for and settings.criterion == "bic"


def _is_small(limit: dict[str, Any]) -> bool:
    return limit["upper"] is not None and limit["effect"] <= SMALL_EFFECT


def _limit(name: str, limit: dict[str, Any], is_clear: bool) -> str:
    which = f"'{name}' of '{limit['candidate']}'"
    size = f"{limit['column']} by {limit['effect']:.{1 + (limit['effect'] < 0.01)}%}"
    if limit["upper"] is None:
        return f"These data have no power to exclude {which}: they allow any value within its bounds."
    if not _is_small(limit):
        return f"These data have no power to exclude {which}: it may be {limit['upper']:.2g}, and move {size}."
    opening = f"The data support leaving out {which}: it" if is_clear else f"The rate {which}"
    return f"{opening} is at most {limit['upper']:.2g}, which moves {size} and no column by more."


def _criterion(name: str, deciding: str, names: list[str], outcome: Outcome, wins: np.ndarray) -> dict[str, Any]:
    row = list(CRITERIA).index(name)
    total = wins[:, row].sum()
    shares = wins[:, row].sum(axis=0) / total if total else np.full(len(names), np.nan)
    common = np.minimum(wins[:, row], wins[:, list(CRITERIA).index(deciding)]).sum()
    return {
        "selected": names[outcome.wins[row].argmax()] if outcome.wins[row].any() else None,
        "scores": dict(zip(names, plain(outcome.scores[row].tolist()), strict=True)),
        "probabilities": dict(zip(names, plain(shares.tolist()), strict=True)),
        "agreement": float(common / total) if total else None,
    }


def _candidate(fitter: Fitter, index: int, found: Fitted, outcome: Outcome, resamples: Sequence[Outcome]) -> dict:
    candidate, fit = fitter.study.candidates[index], found.main
    refits = np.array([item.estimates[index] for item in resamples if np.isfinite(item.chi_squares[index])])
    loose = undetermined(fit, fitter.weights.testing)
    estimates = {}
    for place, name in enumerate(candidate.parameters):
        lower = upper = None
        if len(refits) >= _MIN_RESAMPLES_FOR_INTERVALS:
            lower, upper = np.quantile(refits[:, fitter.parameters.index(name)], [0.025, 0.975]).tolist()
        estimates[name] = {
            "estimate": float(np.exp(fit.point[place])),
            "lower": lower,
            "upper": upper,
            "determined": not loose[place],
            "at_bound": bool(np.isclose(fit.point[place], candidate.bounds[:, place], atol=1e-6).any()),
        }
    noise = np.sqrt(np.abs(fitter.nuisances[index].effects(fit.point).cytometers[-1].noise))
    freedom, chi_square = int(fitter.freedom[index]), float(outcome.chi_squares[index])
    return {
        "failure": None,
        "estimates": estimates,
        "noise_sd": dict(zip(fitter.study.columns, noise.tolist(), strict=True)),
        "allows_for": allowed_for(fitter.nuisances[index], fit),
        "cost": fit.cost * fitter.weights.cost_unit,
        "chi_square": chi_square,
        "degrees_of_freedom": freedom,
        "p_value": float(chdtrc(freedom, chi_square)) if freedom else None,
        "converged": found.converged,
        "failed_resamples": len(resamples) - len(refits),
    }


def _close_rivals(selected: str, criteria: dict[str, dict[str, Any]], deciding: str) -> list[str]:
    """Those that win many resamples, or else are within a small gap of the choice."""
    shares, scores = criteria[deciding]["probabilities"], criteria[deciding]["scores"]
    others = [name for name, score in scores.items() if name != selected and score is not None]
    gap = DECISIVE_BIC_GAP if deciding in ("bic", "aicc") else 0.0
    rivals = [name for name in others if abs(scores[name] - scores[selected]) <= gap]
    if others and shares[selected] is not None and shares[selected] < DECISIVE_SHARE:
        most = max(shares[name] for name in others)
        rivals += [name for name in others if shares[name] >= most / 2]
    return list(dict.fromkeys(rivals))


def _bad_fit(fitter: Fitter, index: int, candidates: dict[str, dict[str, Any]]) -> str:
    study, found = fitter.study, fitter.fitted[index]
    assert found
    fit = candidates[study.candidates[index].name]
    errors = np.abs(found.main.difference) / np.maximum(fitter.weights.errors, np.finfo(float).tiny)
    names = [f"{moment} at {tube.name}" for tube in study.design.later for moment in moment_names(study.columns)]
    widened = fitter.dispersion > 1 and study.settings.method != "paper"
    adequate = [name for name, other in candidates.items() if (other.get("p_value") or 0) >= BAD_FIT_P_VALUE]
    return (
        f"{'The selected' if adequate else 'Even the best'} candidate fits badly: chi-square "
        f"{fit['chi_square']:,.1f} on {fit['degrees_of_freedom']} degrees of freedom. In standard errors, it misses "
        f"{worst_misses(errors, names)}. "
        + f"Intervals are {np.sqrt(fitter.dispersion):.1f} times as wide for that. " * widened
        + (f"Look also at {_quoted(adequate, 'and')}." if adequate else "Do not take it for the mechanism.")
    )


def _agreement(selected: str, criteria: dict[str, dict[str, Any]], is_clear: bool) -> str:
    choices = {CRITERIA[name]: item["selected"] for name, item in criteria.items() if item["selected"]}
    others = [f"{title} prefers '{choice}'" for title, choice in choices.items() if choice != selected]
    if not others:
        return f"All {len(choices)} criteria {'agree' if is_clear else 'lean the same way, which does not settle it'}."
    return f"{len(choices) - len(others)} of {len(choices)} criteria pick '{selected}'; {', and '.join(others)}."


def _warnings(candidates: dict[str, dict[str, Any]], resamples: int) -> Iterator[str]:
    for name, fit in candidates.items():
        if fit["failure"]:
            yield f"'{name}' is left out, because {fit['failure']}"
            continue
        if not fit["converged"]:
            yield f"The fit of '{name}' did not converge. Give tighter bounds, or more `starts`."
        if loose := [key for key, value in fit["estimates"].items() if not value["determined"]]:
            yield f"The data do not determine {_quoted(loose, 'or')} of '{name}'."
        if edge := [key for key, value in fit["estimates"].items() if value["at_bound"] and key not in loose]:
            yield f"In '{name}', the fit stops at a bound of {_quoted(edge, 'and')}. Widen it under `fit`."
        if count := fit["unconverged_resamples"]:
            yield f"The fit of '{name}' did not converge in {count:,} of {resamples:,} resamples. Give tighter bounds."
        if count := fit["failed_resamples"]:
            yield f"'{name}' could not be solved in {count:,} of {resamples:,} resamples, and lost those."


def _quoted(names: list[str], word: str) -> str:
    *first, last = (f"'{name}'" for name in names)
    return f"{', '.join(first)} {word} {last}" if first else last
