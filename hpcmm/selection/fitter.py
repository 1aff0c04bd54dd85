"""Fits and scores every candidate: once on the data, and again on each bootstrap resample."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from hpcmm.selection.allowances import drawn
from hpcmm.selection.candidate import CandidateError
from hpcmm.selection.criteria import HeldOut, dispersion_of, lowest, score_held_out, simplest_adequate
from hpcmm.selection.gmm import Fit, chi_square, minimise, stepped, undetermined
from hpcmm.selection.nuisances import Allowance, Nuisances
from hpcmm.selection.objective import Objective
from hpcmm.selection.sample import Sample, split
from hpcmm.selection.study import Study
from hpcmm.selection.tangent import Tangent
from hpcmm.selection.weights import Weights

# Each use of chance has a stream of its own, so that no result depends on the order of the work.
_SPLIT, STARTS, _RESAMPLE, RESTARTS, _TUBES = range(5)
_SAME_COST = 0.1
HOPELESS = 60.0  # in BIC. No resample makes that up, so such a candidate is refitted by one linear step.

Tangents = list[list[Tangent] | None]


@dataclass(frozen=True)
class Fitted:
    """A fitted candidate. `main` gives its estimates and BIC; `part` is the fit that held-out cells score."""

    main: Fit
    part: Fit
    held_out: HeldOut

    @property
    def converged(self) -> bool:
        return bool(self.main.converged and self.part.converged)


@dataclass(frozen=True)
class Outcome:
    """The outcome on one set of cells. Values are NaN for a candidate that failed.

    Attributes:
        scores, wins: (criterion, candidate).
        estimates: (candidate, parameter), over `Fitter.parameters`; tied ones are NaN.
        chi_squares: (candidate,).
        unconverged: (candidate,) whether a fit ran out of steps. A store keeps only the total; see `conclude`.
    """

    scores: np.ndarray
    wins: np.ndarray
    estimates: np.ndarray
    chi_squares: np.ndarray
    unconverged: np.ndarray | bool = False


class Fitter:
    """The split and the weights that all candidates share, and their fits. Candidates go by their index.

    Attributes:
        spare: (candidate,) the moments beyond its rates and noise levels.
        dispersion: that of the data. A resample's own misfit has its sampling error twice.
        tangents: each candidate's `tangents_of`, if resamples are to use them.
    """

    def __init__(self, study: Study) -> None:
        self.study, self.settings = study, study.settings
        self._take(*split(study.cells, self.settings.fit_share, self.random(_SPLIT), study.design.firsts))
        self.nuisances = [Nuisances(study, candidate) for candidate in study.candidates]
        self.parameters = list(dict.fromkeys(name for item in study.candidates for name in item.parameters))
        self.sizes = np.array([len(candidate.parameters) for candidate in study.candidates])
        noises = len(study.columns) * (self.settings.noise == "estimate")
        self.spare, self.dispersion = len(self.main.observed_moments) - self.sizes - noises, 1.0
        self._beaten, self._is_resample, self.tangents = np.empty(0, np.intp), False, list[Tangents]()
        self.weigh()
        self._keep([])

    @property
    def freedom(self) -> np.ndarray:
        """(candidate,) the degrees of freedom of each misfit."""
        each = zip(self.fitted, self.nuisances, strict=True)
        return self.spare - [(own.prices[found.main.allowance.free] > 0).sum() if found else 0 for found, own in each]

    @property
    def penalties(self) -> np.ndarray:
        """(candidate,) k log N."""
        return self.sizes * np.log(self.main.sizes[self.main.firsts :].sum())

    def adopt(self, fits: Iterable[Fitted | str]) -> None:
        """Take each candidate's fit, or why it has none."""
        self._keep(list(fits))
        self.dispersion = dispersion_of(self._chi_squares(), self.freedom) if any(self.fitted) else 1.0
        scores = (
            self.outcome().scores[0] if self.settings.allow_for and self.settings.criterion == "bic" else np.zeros(1)
        )
        self._beaten = np.flatnonzero(scores > np.fmin.reduce(scores) + HOPELESS)

    def tangents_of(self, index: int) -> Tangents:
        """For the main cells, the part and the held-out cells."""
        if not (found := self.fitted[index]):
            return [None] * 3
        each = (
            (self.main, found.main, self.main),
            (self.part, found.part, self.part),
            (self.held_out, found.part, self.part),
        )
        return [self.objective(index, own).tangents_at(fit.point, fitted.sizes.min()) for own, fit, fitted in each]

    def outcome(self) -> Outcome:
        count, chi_squares = len(self.fitted), self._chi_squares()
        scores, estimates = np.full((4, count), np.nan), np.full((count, len(self.parameters)), np.nan)
        for index, (candidate, found) in enumerate(zip(self.study.candidates, self.fitted, strict=True)):
            if found:
                bic = (chi_squares[index] + found.main.allowance.price) / self.dispersion + self.penalties[index]
                scores[:, index] = bic, found.held_out.ace, found.held_out.ace_copula, found.held_out.aicc
                places = [self.parameters.index(name) for name in candidate.parameters]
                estimates[index, places] = np.exp(found.main.point[: len(places)])
        wins = np.array([lowest(row) for row in scores])
        scored = [found.held_out if found else None for found in self.fitted]
        wins[1] = simplest_adequate(scored, self.sizes, np.concatenate([counts for _, counts in self.held_out.later]))
        unconverged = np.array([found is not None and not found.converged for found in self.fitted])
        return Outcome(scores, wins, estimates, chi_squares, unconverged)

    def draw(self, number: int) -> tuple[Sample, Sample, np.random.Generator]:
        """A resample's two parts, and its stream. Parts are resampled apart, so no fitted cell is scored."""
        random = self.random(_RESAMPLE, number)
        return self.part.resample(random), self.held_out.resample(random), random

    def resample(self, number: int) -> Outcome:
        """Refit and score every candidate on one resample, under the weights of the data."""
        part, held_out, random = self.draw(number)
        other, fits = copy(self), list[Fitted | str]()
        other._take(part, held_out)
        other._is_resample = True
        if self.dispersion > 1 and self.settings.method != "paper":
            error = np.linalg.lstsq(self.weights.testing, random.standard_normal(len(self.weights.errors)))[0]
            other.main = replace(other.main, error=np.sqrt(self.dispersion - 1) * error)
        for index, old in enumerate(self.fitted):
            if old:
                allowance = drawn(old.main.allowance, self.nuisances[index], self.random(_TUBES, number))
                main = replace(old.main, allowance=allowance, point=old.main.point * allowance.free)
            fits.append(other.refit(index, main, old.part, random) if old else self.failures[index])
        other._keep(fits)
        return other.outcome()

    def objective(self, index: int, sample: Sample, allowance: Allowance | None = None) -> Objective:
        nuisances = self.nuisances[index]
        given = self.study, self.study.candidates[index], nuisances, sample, allowance or nuisances.least
        place = [sample is own for own in (self.main, self.part, self.held_out)].index(True)
        return Objective(*given, tangents=self.tangents[index][place] if self._is_resample and self.tangents else None)

    def random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=stream))

    def _take(self, part: Sample, held_out: Sample) -> None:
        """BIC needs no held-out cells, so the default estimates from all."""
        self.part, self.held_out = part, held_out
        self.main = part if self.settings.method == "paper" else part + held_out

    def weigh(self, predicted: list[np.ndarray] | None = None) -> None:
        self.weights = Weights(self.main, self.study, predicted)
        self._part_weights = self.weights if self.main is self.part else Weights(self.part, self.study, predicted)

    def _keep(self, fits: list[Fitted | str]) -> None:
        self.fitted: list[Fitted | None] = [found if isinstance(found, Fitted) else None for found in fits]
        self.failures: list[str] = [found if isinstance(found, str) else "" for found in fits]

    def _chi_squares(self) -> np.ndarray:
        given, each = (self.weights.testing, self.weights.efficient), zip(self.fitted, self.nuisances, strict=True)
        return np.array([chi_square(found.main, own.bounds, *given) if found else np.nan for found, own in each])

    def refit(
        self, index: int, old_main: Fit, old_part: Fit, random: np.random.Generator | None = None
    ) -> Fitted | str:
        is_beaten = self._is_resample and index in self._beaten

        def fit(sample: Sample, weights: Weights, old: Fit) -> Fit:
            objective = self.objective(index, sample, old.allowance)
            if is_beaten:
                return stepped(objective, weights.fitting, old)
            return minimise(objective, weights.fitting, old.point, old.jacobian)

        try:
            main_fit = fit(self.main, self.weights, old_main)
            if random and not is_beaten:
                main_fit = self.restart(index, old_main, main_fit, random)
            part_fit = main_fit if self.main is self.part else fit(self.part, self._part_weights, old_part)
        except CandidateError as error:
            return str(error)
        scoring = self.objective(index, self.held_out)
        predicted = scoring.predict(part_fit.point)
        if not all(np.isfinite(cloud.values).all() for cloud in predicted):
            return f"it cannot be solved for the held-out cells: {scoring.failure}"
        return Fitted(main_fit, part_fit, score_held_out(predicted, self.held_out, scoring.rates))

    def restart(self, index: int, old: Fit, fit: Fit, random: np.random.Generator) -> Fit:
        """Fit again with undetermined parameters drawn anew. Left in place, they would look certain."""
        objective = self.objective(index, self.main, fit.allowance)
        loose = np.flatnonzero(undetermined(old, self.weights.testing)[: objective.rates])
        if len(loose):
            point, mask = fit.point.copy(), np.isin(np.arange(len(fit.point)), loose)
            point[loose] = random.uniform(*objective.candidate.start_box[:, loose])
            with suppress(CandidateError):
                other = minimise(objective, self.weights.fitting, point, fit.jacobian, loose=mask)
                if other.cost < fit.cost + _SAME_COST:
                    return other
        return fit
