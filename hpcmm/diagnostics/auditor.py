"""Looks at a run's draws before it is called converged, and says what precision the run needs."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hpcmm.cluster import Exchange
from hpcmm.cluster.crew import Crew
from hpcmm.diagnostics import cuts
from hpcmm.experiment.precision import Precision
from hpcmm.pool import Interruption, Pool
from hpcmm.posterior.protocol import Posterior
from hpcmm.sampler.target import evaluate
from hpcmm.team import by_rows, working_as

BATCH = 16


class Auditor:
    """For any posterior. Every rank makes the same calls and gets the same answers; they share the solves out."""

    def __init__(self, posterior: Posterior, pool: Pool, exchange: Exchange, interrupted: Callable[[], bool]) -> None:
        self._posterior, self._pool, self._exchange, self._interrupted = posterior, pool, exchange, interrupted

    def for_start(self) -> Precision | None:
        return self._posterior.precision

    def preview(self, points: np.ndarray, has_failures: bool, margin: float) -> Precision | None:
        return self._posterior.precision

    def judge(
        self, points: np.ndarray, stored: np.ndarray, step: int, has_failures: bool
    ) -> tuple[dict[str, Any], Precision | None]:
        """The audit's record; and the precision to go on with, which is the present one if there is no better."""
        cut = self._find_cut(points, stored, cuts.PROBES, step) if has_failures else None
        record = {"step": step, "passed": True, "tightened": False} | (self._cut_record(cut) if cut else {})
        return record, self._posterior.precision

    def _cut_record(self, cut: cuts.Cut) -> dict[str, Any]:
        return {"passed": False, "cut": cut.share, "cut_by": self._posterior.target().causes[cut.status]}

    def _find_cut(self, points: np.ndarray, log_likelihood: np.ndarray, probes: int, step: int) -> cuts.Cut | None:
        posterior, score = self._posterior, partial(self._score, self._posterior.precision)
        given = posterior.priors, posterior.target().solved, posterior.unknown_causes, points, log_likelihood
        return cuts.find_cut(score, *given, probes, np.random.default_rng(step))

    def _score(self, precision: Precision | None, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log-likelihoods, which are -inf where the status is not 0; and the status."""
        target, at_once = self._posterior.with_precision(precision).target(self._pool), BATCH * self._exchange.size

        def score(batch: np.ndarray, rows: slice) -> tuple[np.ndarray, np.ndarray]:
            log_likelihood, _, status = evaluate(target, batch[rows])
            return np.where(status, -np.inf, log_likelihood), status

        parts = [(np.empty(0), np.empty(0, np.int64))]
        for batch in (points[start : start + at_once] for start in range(0, len(points), at_once)):
            with working_as(Crew(self._exchange)):
                parts.append(by_rows(partial(score, batch), len(batch)))
            if any(self._exchange.gather(self._interrupted())):
                raise Interruption
        scores, statuses = zip(*parts, strict=True)
        return np.concatenate(scores), np.concatenate(statuses)
