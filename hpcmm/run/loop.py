"""The loop that every rank runs, on a laptop or a cluster.

Wall time decides only where a round is cut, on how many threads it runs, when to checkpoint and when to break off,
and none of these changes a draw. Convergence is judged at steps that follow from the scenario and the seed alone.
"""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from hpcmm.cluster import StopRequest
from hpcmm.cluster.crew import Crew
from hpcmm.diagnostics import audit, evidence
from hpcmm.diagnostics.auditor import Auditor
from hpcmm.diagnostics.solver_auditor import SolverAuditor
from hpcmm.errors import warn
from hpcmm.experiment.precision import Precision
from hpcmm.ode import DEFAULT_RTOL
from hpcmm.optimization.modes import Survey
from hpcmm.pool import Interruption, allotted_threads, limit_threads
from hpcmm.posterior.problem import Problem
from hpcmm.posterior.protocol import Posterior
from hpcmm.posterior.quick import Quick
from hpcmm.run.division import Division
from hpcmm.run.progress import Listener
from hpcmm.run.recorder import Recorder
from hpcmm.run.recruiting import Recruiter
from hpcmm.run.resources import Resources
from hpcmm.run.scouting import Scout
from hpcmm.run.threads import ThreadChoice
from hpcmm.sampler import Sampler, Settings
from hpcmm.sampler.state import combined
from hpcmm.sampler.surrogate_transition import Workers
from hpcmm.sampler.target import Haste
from hpcmm.sampler.warmup import is_milestone
from hpcmm.team import working_as
from hpcmm.text import plain

_CHECK_GROWTH = 1.04  # so a run is at most 4% longer than it had to be
_ROUND_SECONDS = 2.0  # ranks synchronise at least this often, to hear of signals
_PROGRESS_SECONDS = 1.0
_WISHES = (None, "max-time", "SIGUSR1", "SIGTERM", "SIGINT")


class Loop:
    """One rank's view of a calibration. Only the first rank has a `recorder` and a `listener`.

    The `deadline` is a monotonic time.
    """

    def __init__(
        self,
        posterior: Posterior,
        settings: Settings,
        given: Resources,
        recorder: Recorder | None,
        listener: Listener | None,
        signals: StopRequest,
        deadline: float,
        recruiter: Recruiter | None = None,
    ) -> None:
        self._recruiter, self._limits = recruiter, ExitStack()
        self._exchange, self._pool = given.exchange, given.pool
        self._recorder, self._listener, self._signals, self._deadline = recorder, listener, signals, deadline
        recalled = (recorder.recall(), recorder.status) if recorder else None
        (arrays, earlier), self.status = self._exchange.broadcast(recalled)  # type: ignore[misc]
        self._posterior = posterior.with_precision(**self.status.precision)
        if not self.status.steps:
            self._posterior = self._posterior.loosened(DEFAULT_RTOL)
            self._adopt(self._auditor().for_start())
        self._sampler = Sampler(self._posterior.target(self._pool), settings, settings.seed, earlier, self._workers())
        if arrays:
            self._sampler.restore(arrays)
        else:  # A run that goes on from its chains alone keeps its counts.
            failures = [self.status.failures.get(cause, 0) for cause in self._sampler.target.causes[1:]]
            self._sampler.state.counts.outcomes[0] = self.status.evaluations - sum(failures), *failures
        self._divide()

    def _divide(self) -> None:
        self._division = Division(self._exchange, self._sampler.settings.chains)
        self._round_steps, self._next_report = 1, 0.0
        self._thread_choice = ThreadChoice(allotted_threads())

    def run(self, audited: bool) -> None:
        """Sample until there is a reason to stop, and commit that reason."""
        with self._limits:
            reason = self._sample(audited)
        self.status.stopped_by, self.status.converged = reason, reason == "converged"
        if self._recorder:
            self._recorder.checkpoint(self._sampler)
        self._report("stopped")

    def _sample(self, audited: bool) -> str:
        reason = wish = None
        while not reason:
            self._recruit()
            try:
                # These come first, so that a run which was killed during one repeats it.
                if audited and self._is_preview_due():
                    self._preview_audit()
                reason = self._check(audited) if self._is_check_due() else None
                if not reason and self._sampler.step >= self._sampler.settings.max_steps:
                    reason = "max-steps"
                if not (reason := reason or wish):
                    wish = self._round()
            except Interruption:
                reason = next(name for name in self._exchange.gather(self._wish()) if name)
        return reason

    def _recruit(self) -> None:
        """Siblings take up the run as it is now, like ranks that resume it."""
        is_alone = self._exchange.size == 1 and self._sampler.step > 0
        if is_alone and self._recruiter and (exchange := self._recruiter.exchange()):
            exchange.broadcast(((self._sampler.checkpoint(), None), replace(self.status, steps=self._sampler.step)))
            self._exchange = exchange
            self._limits.enter_context(limit_threads(self._recruiter.threads))
            self._divide()

    def _wish(self) -> str | None:
        wish = self._signals.received or ("max-time" if time.monotonic() >= self._deadline else None)
        if wish and self._recruiter:
            self._recruiter.ask_to_stop(wish)
        return wish

    def _round(self) -> str | None:
        """Advance all chains. Gives the reason, if any rank has one, to break off."""
        if (sampler := self._sampler).wants_modes:
            self._report("search")
            self._arrive(self._scout().first_survey())
        steps = min(self._round_steps, sampler.steps_left_in_round, sampler.settings.max_steps - sampler.step)
        warming, started = sampler.warming, time.monotonic()
        advance, mates = partial(sampler.advance, self._division.chains), self._division.team
        if sampler.is_about_to_jump:  # It may take too long to wait for.
            reports = Crew(self._exchange, self._wish).in_teams(partial(advance, 1), mates)
            steps, seconds = 1, _ROUND_SECONDS / self._round_steps
        elif sampler.has_trajectory(steps):  # Threads pay here, however short the other steps are.
            with working_as(Crew(mates)):
                reports, seconds = advance(steps), time.monotonic() - started
        else:
            with working_as(Crew(mates)), limit_threads(self._thread_choice.threads):
                reports = advance(steps)
            self._thread_choice.record((seconds := time.monotonic() - started) / steps)
        note = [_WISHES.index(self._wish()), seconds]
        report, (strongest_wish, seconds) = self._division.synchronised(combined(reports), note)
        with self._together():
            draws = sampler.merge([report], steps)
        self._round_steps = max(1, int(steps * _ROUND_SECONDS / seconds))
        if self._recorder:
            self._recorder.add(draws, warming, sampler)
        if time.monotonic() >= self._next_report:
            self._report("warm-up" if sampler.warming else "sampling")
        return _WISHES[int(strongest_wish)]

    def _together(self) -> AbstractContextManager:
        """For what every rank works out from the same state."""
        return working_as(Crew(self._exchange))

    def _workers(self) -> Workers:
        return Workers(self._pool, Quick(self._posterior, Haste()))

    def _scout(self) -> Scout:
        return Scout(self._posterior, self._pool, Crew(self._exchange, self._wish), self._sampler)

    def _arrive(self, found: Survey) -> None:
        with self._together():
            self._sampler.arrive(found.modes())
        self._sampler.state.counts.outcomes[0, 0] += found.solves

    def _is_preview_due(self) -> bool:
        """Late in warm-up: the chains have arrived, and their draws do not count yet."""
        step = self._sampler.state.warmup.step_at(3, self._sampler.plan.round_steps)
        return 0 < step == self._sampler.step and not self.status.previewed

    def _preview_audit(self) -> None:
        """Choose the precision now, since failing the audit at the end would cost a second run."""
        points, self.status.previewed = self._sampler.state.archive.latest(audit.PREVIEW_DRAWS), True
        margin = audit.SURROGATE_MARGIN if self._sampler.plan.longest_transition else 1
        self._sharpen(self._auditor().preview(points, self._has_failures(), margin))

    def _auditor(self, interrupted: Callable[[], bool] = bool) -> Auditor:
        posterior, given = self._posterior, (self._pool, self._exchange, interrupted)
        return SolverAuditor(posterior, *given) if isinstance(posterior, Problem) else Auditor(posterior, *given)

    def _has_failures(self) -> bool:
        """Or may have had: most rounds give a slow solve up before it fails."""
        state = self._sampler.state
        return bool(state.tuning.patience < 1 or state.counts.outcomes[:, self._posterior.unknown_causes].any())

    def _adopt(self, precision: Precision | None) -> None:
        self._posterior = self._posterior.with_precision(precision)
        vars(self.status).update(precision._asdict() if precision else {})

    def _sharpen(self, precision: Precision | None) -> None:
        if precision != self._posterior.precision:
            self._adopt(precision)
            with self._together():
                self._sampler.retarget(self._posterior.target(self._pool), self._workers())
            if self._recorder:
                self._recorder.discount_draws(self._sampler)

    def _is_check_due(self) -> bool:
        sampler = self._sampler
        restarts = [past["step"] for past in self.status.audits if past.get("tightened")]
        rounds, rest = divmod(sampler.step - max([sampler.state.warmup.end, *restarts]), sampler.plan.round_steps)
        return rest == 0 and is_milestone(rounds, _CHECK_GROWTH)

    def _check(self, audited: bool) -> str | None:
        if not self._exchange.broadcast(bool(self._recorder and self._recorder.meets_rule(self._sampler))):
            return None
        self._report("audit")
        reason = self._audit_solver() if audited else "converged"
        return self._audit_modes(audited and self._sampler.settings.tempered) if reason == "converged" else reason

    def _draws(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """(chain, n, d) judged draws in the sampler's coordinates, and their stored log-likelihoods."""
        natural, stored = self._exchange.broadcast(self._recorder and self._recorder.sample(count))  # type: ignore[misc]
        return self._posterior.priors.from_natural(natural).clip(*self._posterior.priors.bounds), stored

    def _audit_modes(self, searching: bool) -> str | None:
        points, stored = self._draws(evidence.DRAWS)
        heights = stored.ravel() + self._posterior.priors.log_density(points.reshape(stored.size, -1))
        has_failed = not all(past["passed"] for past in self.status.mode_audits)
        weighed, record, found = self._scout().audit(points, heights, searching, has_failed)
        self.status.mode_audits += [record] if record else []
        if not (record and found) or record["passed"]:
            self.status.evidence = plain(asdict(weighed))
            return "converged"
        self._arrive(found)
        if self._recorder:
            warn("A search found mass that the chains had not seen. Going on with it; earlier draws no longer count.")
            self._recorder.discount_draws(self._sampler)
            self._recorder.checkpoint(self._sampler)
        return None

    def _audit_solver(self) -> str | None:
        (points, stored), sampler, recorder = self._draws(audit.DRAWS), self._sampler, self._recorder
        auditor = self._auditor(lambda: bool(self._signals.received))
        record, precision = auditor.judge(
            points.reshape(stored.size, -1), stored.ravel(), sampler.step, self._has_failures()
        )
        # One at this very step was of a command that was stopped in the mode audit.
        self.status.audits = [*(past for past in self.status.audits if past["step"] != sampler.step), record]
        if not record["tightened"]:
            return "converged" if record["passed"] else "failures" if "cut" in record else "audit"
        self._sharpen(precision)
        if recorder:
            cause = f"Failures ({record['cut_by']}) cut" if "cut" in record else "Numerical error moved"
            precise = self.status.describe_precision()
            warn(f"{cause} the posterior. Going on with {precise}; earlier draws no longer count.")
            recorder.checkpoint(sampler)
        return None

    def _report(self, phase: str) -> None:
        self._next_report = time.monotonic() + _PROGRESS_SECONDS
        if self._recorder and self._listener:
            self._listener(self._recorder.progress(self._sampler, phase))
