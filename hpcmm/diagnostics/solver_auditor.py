"""Looks at a run's draws with more precision, and says what precision the run needs."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from hpcmm.diagnostics import audit, cuts
from hpcmm.diagnostics.auditor import BATCH, Auditor
from hpcmm.diagnostics.convergence import RESOLVED_SHARE
from hpcmm.experiment.precision import TIGHTEST_RTOL, Precision
from hpcmm.ode import Status
from hpcmm.posterior.problem import Problem

_START_DRAWS = 8
_REFERENCE_FINENESS = 8


class SolverAuditor(Auditor):
    """For a reaction model, whose solver and grid can be made more precise."""

    def __init__(self, problem: Problem, *others: Any) -> None:
        super().__init__(problem, *others)
        self._problem, self._simulation, self._precision = problem, problem.scenario.simulation, problem.precision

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

    def for_fits(self, fits: np.ndarray, wanted: np.ndarray, nats: float) -> Precision:
        """A precision whose grid errs by less than `nats` at the `fits`, and that solves more of those `wanted`."""
        precision = self._precision
        status = self._score(precision, wanted)[1]
        if (failing := np.isin(status, self._problem.unknown_causes)).any():
            precision = self._mended(precision, wanted[failing], int(np.bincount(status[failing]).argmax()))
        while (finer := self._finer(precision)) != precision:
            coarse, fine = (self._score(one, fits)[0] for one in (precision, finer))
            if np.isclose(coarse, fine, rtol=0, atol=nats)[np.isfinite(fine)].all():
                break
            precision = finer
        return precision

    def preview(self, points: np.ndarray, has_failures: bool, margin: float) -> Precision:
        """A precision that should pass the audit, judged from a few points near the posterior."""
        precision = self._precision
        usual, status = self._score(precision, points)
        points, usual = points[status == 0], usual[status == 0]
        if has_failures and len(points) and (cut := self._find_cut(points, usual, cuts.PROBES // 4, 0)):
            precision = self._mended(precision, cut.points, cut.status)
        if not audit.is_safe((scaled := self._accurate(precision, points)) - usual):
            precision, usual = precision._replace(check="scales"), scaled
        accurate = self._accurate(precision.tighter(100), points)
        rtol = audit.sufficient_rtol(margin * (accurate - usual), precision.rtol)
        while (finer := self._finer(precision)) != precision:
            coarse, accurate = accurate, self._accurate(finer.tighter(100), points)
            if audit.is_safe(accurate - coarse):
                break
            precision = finer
        return precision._replace(rtol=rtol)

    def judge(
        self, points: np.ndarray, stored: np.ndarray, step: int, has_failures: bool
    ) -> tuple[dict[str, Any], Precision]:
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
            record |= self._cut_record(cut)
            precision = self._mended(precision, cut.points, cut.status)
            # An amount that no tolerance can follow has exploded. The model then predicts nothing, and so not the data.
            is_bearable = cut.status == Status.STEP_UNDERFLOW or cut.share < RESOLVED_SHARE
            record["passed"] = is_bearable and precision == self._precision
        return record | {"tightened": precision != self._precision}, precision

    def _finer(self, precision: Precision, factor: int = 4) -> Precision:
        if any(dataset.is_integrated for dataset in self._problem.datasets.values()):
            precision = precision.denser()
        return precision.finer(self._simulation, factor) if self._problem.grid_is_approximate else precision

    def _mended(self, precision: Precision, points: np.ndarray, cause: int) -> Precision:
        """The last precision that solves a fair part of the points that still fail. Each step makes a run dearer."""
        remedy: Callable[[Precision], Precision] = partial(Precision.further, simulation=self._simulation)
        if cause in (Status.STEP_BUDGET, Status.NO_STEADY_STATE):
            remedy = Precision.more_patient
        elif cause < len(Status):
            remedy = lambda tried: tried.tighter(100) if tried.rtol > 1e-8 else tried  # noqa: E731
        elif not self._problem.looks_further:
            return precision
        best, points = precision, points[:BATCH]
        while len(points) and remedy(precision) != precision:
            failing = np.isin(self._score(precision := remedy(precision), points)[1], self._problem.unknown_causes)
            best, points = best if failing.mean() > 0.75 else precision, points[failing]
        return best

    def _accurate(self, precision: Precision, points: np.ndarray) -> np.ndarray:
        """Log-likelihoods, NaN where there is none."""
        log_likelihood, status = self._score(precision.more_patient()._replace(check="scales"), points)
        return np.where(status, np.nan, log_likelihood)
