"""Looks at a run's draws with more precision, and says what precision the run needs."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from hpcmm.cluster import Exchange
from hpcmm.diagnostics import audit, cuts
from hpcmm.experiment.precision import TIGHTEST_RTOL, Precision
from hpcmm.ode import Status
from hpcmm.pool import Pool
from hpcmm.posterior.problem import Problem
from hpcmm.sampler.walk import evaluate

_BATCH = 16
_START_DRAWS = 8
_REFERENCE_FINENESS = 8


class InterruptedAuditError(Exception):
    """A rank was asked to stop."""


class Auditor:
    """Every rank makes the same calls and gets the same answers; they share the solves out."""

    def __init__(
        self, problem: Problem, pool: Pool, exchange: Exchange, interrupted: Callable[[], bool] = bool
    ) -> None:
        self._problem, self._pool, self._exchange, self._interrupted = problem, pool, exchange, interrupted
        self._simulation, self._precision = problem.scenario.simulation, problem.precision

    def for_start(self) -> Precision:
        """A precision at which the chains can find a start, and the model's units do no harm."""
        uniforms = np.random.default_rng(0).random((_START_DRAWS, len(self._problem.names)))
        points, precision = self._problem.priors.draw(uniforms), self._precision
        (usual, _), (scaled, status) = (self._score(p, points) for p in (precision, precision._replace(check="scales")))
        if np.isclose(usual, scaled, rtol=0, atol=1).mean() < 0.5:
            precision = precision._replace(check="scales")
        if np.isin(status, self._problem.unknown_causes).all():
            return self._mended(precision, points, int(np.bincount(status).argmax()))
        return precision

    def preview(self, points: np.ndarray, has_failures: bool) -> Precision:
        """A precision that should pass the audit, judged from a few points near the posterior."""
        precision = self._precision
        usual, status = self._score(precision, points)
        points, usual = points[status == 0], usual[status == 0]
        if has_failures and len(points) and (cut := self._find_cut(points, usual, cuts.PROBES // 4, 0)):
            precision = self._mended(precision, cut.points, cut.status)
        if not audit.is_safe((scaled := self._accurate(precision, points)) - usual):
            precision, usual = precision._replace(check="scales"), scaled
        accurate = self._accurate(precision.tighter(100), points)
        rtol = audit.sufficient_rtol(accurate - usual, precision.rtol)
        while (finer := self._finer(precision)) != precision:
            coarse, accurate = accurate, self._accurate(finer.tighter(100), points)
            if audit.is_safe(accurate - coarse):
                break
            precision = finer
        return precision._replace(rtol=rtol)

    def judge(
        self, points: np.ndarray, stored: np.ndarray, step: int, has_failures: bool
    ) -> tuple[dict[str, Any], Precision]:
        """The audit's record; and the precision to go on with, which is the present one if there is no better."""
        precision, tight = self._precision, self._precision.tighter(1000)
        accurate = self._accurate(reference := self._finer(tight, _REFERENCE_FINENESS), points)
        result = self._exchange.broadcast(audit.weigh(points, accurate - stored))
        if not result.passed:
            same_grid = accurate if reference == tight else self._accurate(tight, points)
            by_solver, by_grid = (audit.weigh(points, w) for w in (same_grid - stored, accurate - same_grid))
            if reference != tight and by_grid.spread > by_solver.spread:
                precision = self._finer(precision, _REFERENCE_FINENESS)
            elif (
                not audit.weigh(points, self._accurate(precision, points) - stored).passed and precision.check == "none"
            ):
                precision = precision._replace(check="scales")
            elif (rtol := precision.rtol / by_solver.tightening) > TIGHTEST_RTOL:
                precision = precision._replace(rtol=rtol)
        record = {"step": step, "rtol": self._precision.rtol, "reference_rtol": tight.rtol, **asdict(result)}
        if result.passed and has_failures and (cut := self._find_cut(points, stored, cuts.PROBES, step)):
            record |= {"passed": False, "cut": cut.share, "cut_by": self._problem.causes[cut.status]}
            precision = self._mended(precision, cut.points, cut.status)
        return record | {"tightened": precision != self._precision}, precision

    def _finer(self, precision: Precision, factor: int = 4) -> Precision:
        return precision.finer(self._simulation, factor) if self._problem.grid_is_approximate else precision

    def _find_cut(self, points: np.ndarray, log_likelihood: np.ndarray, probes: int, step: int) -> cuts.Cut | None:
        problem, score = self._problem, partial(self._score, self._precision)
        rng = np.random.default_rng(step)
        return cuts.find_cut(
            score, problem.priors.log_density, problem.unknown_causes, points, log_likelihood, probes, rng
        )

    def _mended(self, precision: Precision, points: np.ndarray, cause: int) -> Precision:
        """The last precision that solves a fair part of the points that still fail. Each step makes a run dearer."""
        remedy: Callable[[Precision], Precision] = partial(Precision.further, simulation=self._simulation)
        if cause in (Status.STEP_BUDGET, Status.NO_STEADY_STATE):
            remedy = Precision.more_patient
        elif cause < len(Status):
            remedy = lambda tried: tried.tighter(100) if tried.rtol > 1e-8 else tried  # noqa: E731
        elif not self._problem.looks_further:
            return precision
        best, points = precision, points[:_BATCH]
        while len(points) and remedy(precision) != precision:
            failing = np.isin(self._score(precision := remedy(precision), points)[1], self._problem.unknown_causes)
            best, points = best if failing.mean() > 0.75 else precision, points[failing]
        return best

    def _accurate(self, precision: Precision, points: np.ndarray) -> np.ndarray:
        """Log-likelihoods, NaN where there is none."""
        log_likelihood, status = self._score(precision.more_patient()._replace(check="scales"), points)
        return np.where(status, np.nan, log_likelihood)

    def _score(self, precision: Precision, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods, which are -inf where the status is not 0; and the status."""
        exchange, target = self._exchange, self._problem.with_precision(precision).target(self._pool)
        parts = [(np.empty(0), np.empty(0, np.int64))]
        for start in range(0, len(points), _BATCH * exchange.size):
            part = parts[0]
            if len(mine := points[start + _BATCH * exchange.rank :][:_BATCH]):
                log_likelihood, _, status = evaluate(target, mine)
                part = np.where(status, -np.inf, log_likelihood), status
            gathered = exchange.gather((part, self._interrupted()))
            if any(stop for _, stop in gathered):
                raise InterruptedAuditError
            parts += [part for part, _ in gathered]
        scores, statuses = zip(*parts, strict=True)
        return np.concatenate(scores), np.concatenate(statuses)
