"""`summary`: did the run converge, and what did the data teach?"""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hpcmm.analysis.estimates import derived_draws, estimate, estimate_parameters
from hpcmm.analysis.marginal_likelihood import stored_evidence
from hpcmm.analysis.missed_moments import DRAWS, missed_moments
from hpcmm.analysis.predictive import judge_censored
from hpcmm.analysis.stored import RunLike, open_run
from hpcmm.diagnostics.convergence import LEAST_DRAWS, RULES
from hpcmm.diagnostics.findings import Estimate, Findings
from hpcmm.diagnostics.obstacles import obstacle
from hpcmm.diagnostics.verdict import Verdict, judge
from hpcmm.errors import InputError
from hpcmm.posterior.trimming import row_counts
from hpcmm.scenario.sources import stored_counts
from hpcmm.store import RunStatus
from hpcmm.store.tree import BUNDLE
from hpcmm.text import aligned, number, plain

if TYPE_CHECKING:
    from pandas import DataFrame

_OBSTACLE_DRAWS = 2000
_COLUMNS = {
    "median": ("median", ".4g"),
    "lower": ("2.5%", ".4g"),
    "upper": ("97.5%", ".4g"),
    "rhat": ("R-hat", ".3f"),
    "ess_bulk": ("ESS bulk", ",.0f"),
    "ess_tail": ("ESS tail", ",.0f"),
    "contraction": ("contraction", "z.2f"),
}


class Summary(Findings):
    """Prints as a table and a verdict."""

    @property
    def verdict(self) -> Verdict:
        return judge(self)

    def to_frame(self) -> "DataFrame":
        """A row for each parameter and derived quantity."""
        from pandas import DataFrame

        rows = {name: asdict(found) for name, found in (self.parameters | self.derived).items()}
        return DataFrame.from_dict(rows, orient="index")

    def to_dict(self) -> dict[str, Any]:
        """Plain values for JSON; an undefined number is None."""
        fields: dict[str, Any] = asdict(self) | {"path": str(self.path), "verdict": asdict(self.verdict)}
        names = "max_gelman_rubin", "max_rhat", "min_ess", "log_evidence", "log_evidence_error"
        return plain(fields.pop("status") | {name: getattr(self, name) for name in names} | fields)

    def facts(self) -> list[tuple[str, str]]:
        """Labelled lines on the run as a whole."""
        status, sampler = self.status, self.status.sampler
        work = f"{status.steps:,} steps, {status.evaluations:,} evaluations"
        if status.seconds:
            work += f" in {status.seconds:,.0f} s ({status.evaluations / status.seconds:,.0f} a second)"
        chains = f"{self.chains} chains" if self.chains > 1 else "one chain"
        facts = [("Work", work), ("Draws", f"{self.draws:,} from the latter half of {chains}")]
        if best := self.best:
            where = ", in warm-up" * best.in_warmup
            facts.append(
                (
                    "Best draw",
                    f"log-likelihood {best.log_likelihood:.2f}, log posterior {best.log_posterior:.2f}{where}",
                )
            )
        if self.censored:
            facts.append(("Censored rows", ", ".join(f"{count:,} in {name}" for name, count in self.censored.items())))
        if status.slurm_job:
            facts.append(("Slurm job", f"{status.slurm_job}, {self.job_state or 'not in a queue here'}"))
        if self.parameters:
            worst = f"R-hat {number(self.max_rhat, '.3f')}, Gelman-Rubin {number(self.max_gelman_rubin, '.3f')}"
            facts.append(("Worst", f"{worst}, ESS {number(self.min_ess, ',.0f')}"))
        if self.evidence and self.evidence.error >= 0:
            halves = " and ".join(f"{value:.2f}" for value in self.evidence.estimates)
            facts.append(("Log evidence", f"{self.log_evidence:.2f} ± {self.log_evidence_error:.2f}, from {halves}"))
        if acceptance := sampler.get("acceptance"):
            facts.append(("Acceptance", f"{acceptance[0]:.0%}"))
        if swaps := sampler.get("swap_rates"):
            rates = f"swap rates {min(swaps):.0%} to {max(swaps):.0%}"
            facts.append(("Ladder", f"{len(swaps) + 1} rungs, {rates}, {sampler['round_trips']:,} round trips"))
        if status.mode_audits:
            facts.append(("Mode audit", _mode_audit_line(status)))
        if self.function:
            facts.append(("Function", f"{self.function}, undefined in {sum(status.failures.values()):,} evaluations"))
        elif not self.imported:
            failed = "; ".join(f"{n:,} {cause.replace('_', ' ')}" for cause, n in status.failures.items())
            facts += [("Failed solves", failed or "none"), ("Solver audit", _audit_line(status))]
        return facts + [("Table", f"{key}: {counts}") for key, counts in self.tables.items()]

    def __str__(self) -> str:
        parts = [aligned(table(self.parameters, "parameter"))] if self.parameters else []
        if self.best and not self.parameters:
            parts.append(aligned([("parameter", "best draw so far"), *self.best.parameters.items()]))
        if self.derived:
            parts.append(aligned(row[:-1] for row in table(self.derived, "derived")))
        parts.append("\n".join(f"{label + ':':<15}{line}" for label, line in self.facts()))
        return "\n\n".join([*parts, str(self.verdict)])

    __repr__ = __str__


def summary(
    path: RunLike, *, trust_code: bool = False, job_state: Callable[[str | None], str | None] | None = None
) -> Summary:
    """Estimates, diagnostics and a verdict for a finished, live or killed run.

    Args:
        trust_code: run a measurement class that the store holds, for its derived quantities.
        job_state: gives a Slurm job's state, as `hpcmm.cluster.slurm.job_state` does.
    """
    run = open_run(path, trust_code)
    store = run.store
    result = Summary(
        run.path,
        store.status,
        store.chains,
        run.length * store.chains,
        store.is_live,
        max_steps=store.settings.get("max_steps"),
        function=run.function,
        best=run.best_draw(),
        evidence=stored_evidence(run),
        imported=store.attributes.get("imported"),
        job_state=job_state(store.status.slurm_job) if job_state else None,
    )
    with store.reading(BUNDLE):
        result.tables = stored_counts(run.bundle) or {}
    if run.length:
        result.parameters, result.apart = estimate_parameters(run)
        if run.length >= LEAST_DRAWS and (short := result.short_of(RULES[store.status.rule])):
            points = run.priors.marginals.from_natural(run.sample(_OBSTACLE_DRAWS))
            result.obstacle = obstacle(points, run.names, run.names.index(short[0]))
    if run.length and not run.function:
        result.untrusted_code = bool(json.loads(run.bundle["index.json"])["code"]) and not run.trust_code
        if not result.untrusted_code:
            try:
                result.tables = result.tables or row_counts(run.problem)
                result.derived = {name: estimate(draws) for name, draws in derived_draws(run).items()}
                result.censored, result.misfits = judge_censored(run)
                result.misfits += missed_moments(run.problem, run.sample(DRAWS))
                result.discrepancy = run.discrepancy
            except InputError as error:
                result.load_error = str(error)
    return result


def table(estimates: Mapping[str, Estimate], heading: str) -> list[list[str]]:
    """Formatted cells, the header first."""
    rows = [
        [name, *(number(getattr(found, key), form) for key, (_, form) in _COLUMNS.items())]
        for name, found in estimates.items()
    ]
    return [[heading, *(title for title, _ in _COLUMNS.values())], *rows]


def _mode_audit_line(status: RunStatus) -> str:
    *earlier, last = status.mode_audits
    line = f"{last['searches']:,} new searches found {last['unseen']:.1%} of the mass unseen"
    line = f"passed: {line}" if last["passed"] else f"{line}, and the run went on with it"
    return line + "; an earlier one found a missed mode" * any(not past["passed"] for past in earlier)


def _audit_line(status: RunStatus) -> str:
    if not (audit := status.audit):
        return "not run"
    line = (
        f"{'passed' if audit['passed'] else 'failed'} at rtol {audit['rtol']:g} against "
        f"{audit['reference_rtol']:g}: weights {audit['efficiency']:.1%} efficient, "
        f"largest shift {number(audit['shift'], '.2g')} SD"
    )
    if "cut" in audit:
        line += f"; failures cut off {audit['cut']:.0%}"
    if any(past.get("tightened") for past in status.audits):
        line += f"; went on with {status.describe_precision()}, so the first {status.first_draw:,} draws do not count"
    return line
