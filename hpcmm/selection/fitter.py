"""Fits and scores every candidate: once on the data, and again on each bootstrap resample."""

from collections.abc import Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass

import numpy as np

from hpcmm.selection.candidate import Candidate, CandidateError
from hpcmm.selection.criteria import HeldOut, gmm_bic, lowest, score_held_out, simplest_adequate
from hpcmm.selection.gmm import PILOT_CELLS, Fit, chi_square, minimise, polish, search, undetermined
from hpcmm.selection.noise import Noise
from hpcmm.selection.objective import Objective
from hpcmm.selection.result import TOO_MANY_PARAMETERS
from hpcmm.selection.sample import Sample, split
from hpcmm.selection.study import Study
from hpcmm.selection.weights import Weights

# Each use of chance has a stream of its own, so that no result depends on the order of the work.
_SPLIT, _STARTS, _RESAMPLE, _RESTARTS = range(4)
_CORRELATION_CELLS = 10_000
_SAME_COST = 0.1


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
    """The split, the noise model and the weights that all candidates share, and the first fits."""

    def __init__(self, study: Study) -> None:
        self.study, self.settings = study, study.settings
        self._take(*split(study.cells, self.settings.fit_share, self._random(_SPLIT)))
        self.noise = Noise.of(study.cells, study.inputs) if self.settings.noise == "estimate" else None
        self.parameters = list(dict.fromkeys(name for item in study.candidates for name in item.parameters))
        self.sizes = np.array([len(candidate.parameters) for candidate in study.candidates])
        self.freedom = len(self.main.observed_moments) - self.sizes - (len(study.columns) if self.noise else 0)
        self._weigh()
        self._keep([])

    def fit_from_many_starts(self, index: int) -> Fitted | str:
        """A candidate's first fit, or why it has none."""
        candidate, settings = self.study.candidates[index], self.settings
        if self.freedom[index] < 0:
            return TOO_MANY_PARAMETERS
        pilot = Objective(candidate, self.main, self.study.scale, None, PILOT_CELLS)
        objective, fits = self.objective(candidate, self.main), []
        try:
            starts = search(pilot, self.weights.fitting, settings.starts, settings.rtol, self._random(_STARTS))
        except CandidateError as error:
            return str(error)
        for start in starts:
            point = np.append(start.point, self.noise.guess if self.noise else [])
            try:
                fits.append(polish(objective, self.weights.fitting, point, settings.rtol))
            except CandidateError as error:
                failure = str(error)
        if not fits:
            return failure
        best, random = min(fits, key=lambda fit: fit.cost), self._random(_RESTARTS)
        for _ in range(2 * settings.starts):
            # Near zero, a rate's logarithm has no slope to climb back by.
            best = min(best, self._restart(objective, best, best, random), key=lambda fit: fit.cost)
        return self._refit(candidate, best, best)

    def adopt(self, first_fits: Iterable[Fitted | str]) -> None:
        """Take each candidate's first fit, or why it has none."""
        self._keep(list(first_fits))
        if any(self.fitted) and len(self.study.times) > 2:
            # Two-step GMM: the best fit shows how the errors at several times go together.
            _, index, best = min((found.main.cost, i, found) for i, found in enumerate(self.fitted) if found)
            objective = self.objective(self.study.candidates[index], self.main)
            self._weigh(objective.predict(best.main.point[None], _CORRELATION_CELLS)[0])
            self._refit_all()

    def outcome(self) -> Outcome:
        count = len(self.fitted)
        scores, chi_squares = np.full((4, count), np.nan), np.full(count, np.nan)
        estimates = np.full((count, len(self.parameters)), np.nan)
        for index, (candidate, found) in enumerate(zip(self.study.candidates, self.fitted, strict=True)):
            if found:
                bounds = self.objective(candidate, self.main).bounds
                chi_squares[index] = chi_square(found.main, self.weights.testing, bounds, self.weights.efficient)
                scores[1:, index] = found.held_out.ace, found.held_out.ace_copula, found.held_out.aicc
                places = [self.parameters.index(name) for name in candidate.parameters]
                estimates[index, places] = np.exp(found.main.point[: len(places)])
        scores[0] = gmm_bic(chi_squares, self.freedom, self.sizes, self.main.sizes[1:].sum())
        wins = np.array([lowest(row) for row in scores])
        scored = [found.held_out if found else None for found in self.fitted]
        wins[1] = simplest_adequate(scored, self.sizes, np.concatenate(self.held_out.counts[1:]))
        unconverged = np.array([found is not None and not found.converged for found in self.fitted])
        return Outcome(scores, wins, estimates, chi_squares, unconverged)

    def draw(self, number: int) -> tuple[Sample, Sample, np.random.Generator]:
        """A resample's two parts, and its stream. Parts are resampled apart, so no fitted cell is scored."""
        random = self._random(_RESAMPLE, number)
        return self.part.resample(random), self.held_out.resample(random), random

    def resample(self, number: int) -> Outcome:
        """Refit and score every candidate on one resample, under the weights of the data."""
        part, held_out, random = self.draw(number)
        other = copy(self)
        other._take(part, held_out)
        other._refit_all(random)
        return other.outcome()

    def objective(self, candidate: Candidate, sample: Sample) -> Objective:
        return Objective(candidate, sample, self.study.scale, self.noise)

    def _random(self, *stream: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self.settings.seed, spawn_key=stream))

    def _take(self, part: Sample, held_out: Sample) -> None:
        """BIC needs no held-out cells, so the default estimates from all."""
        self.part, self.held_out = part, held_out
        self.main = part if self.settings.method == "paper" else part + held_out

    def _weigh(self, predicted: np.ndarray | None = None) -> None:
        self.weights = Weights(self.main, self.settings, predicted)
        self._part_weights = self.weights if self.main is self.part else Weights(self.part, self.settings, predicted)

    def _keep(self, fits: list[Fitted | str]) -> None:
        self.fitted: list[Fitted | None] = [found if isinstance(found, Fitted) else None for found in fits]
        self.failures: list[str] = [found if isinstance(found, str) else "" for found in fits]

    def _refit_all(self, random: np.random.Generator | None = None) -> None:
        each = zip(self.study.candidates, self.fitted, self.failures, strict=True)
        self._keep([self._refit(one, old.main, old.part, random) if old else cause for one, old, cause in each])

    def _refit(
        self, candidate: Candidate, old_main: Fit, old_part: Fit, random: np.random.Generator | None = None
    ) -> Fitted | str:
        def fit(sample: Sample, weights: Weights, old: Fit) -> Fit:
            objective = self.objective(candidate, sample)
            return minimise(objective, weights.fitting, old.point, self.settings.rtol, old.jacobian)

        try:
            main_fit = fit(self.main, self.weights, old_main)
            if random:
                main_fit = self._restart(self.objective(candidate, self.main), old_main, main_fit, random)
            part_fit = main_fit if self.main is self.part else fit(self.part, self._part_weights, old_part)
        except CandidateError as error:
            return str(error)
        scoring, point = self.objective(candidate, self.held_out), part_fit.point[None]
        predicted = scoring.predict(point)[0]
        if not np.isfinite(predicted).all():
            return f"it cannot be solved for the held-out cells: {scoring.failure}"
        scores = score_held_out(predicted, scoring.noise_variances(point)[0], self.held_out, scoring.rates)
        return Fitted(main_fit, part_fit, scores)

    def _restart(self, objective: Objective, old: Fit, fit: Fit, random: np.random.Generator) -> Fit:
        """Fit again with undetermined parameters drawn anew. Left in place, they would look certain."""
        loose = np.flatnonzero(undetermined(old, self.weights.testing)[: objective.rates])
        if len(loose):
            point = fit.point.copy()
            point[loose] = random.uniform(*objective.candidate.start_box[:, loose])
            with suppress(CandidateError):
                other = minimise(objective, self.weights.fitting, point, self.settings.rtol)
                if other.cost < fit.cost + _SAME_COST:
                    return other
        return fit
