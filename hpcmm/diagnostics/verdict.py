"""A run's diagnostics in words, and what to do next."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from hpcmm.diagnostics.convergence import LEAST_DRAWS, RULES, Rule
from hpcmm.diagnostics.findings import Findings
from hpcmm.ode import Status
from hpcmm.posterior.function import UNDEFINED
from hpcmm.store.reader import COPIED
from hpcmm.text import listed, number

_LITTLE_CONTRACTION = 0.1
_FAR_SHIFT = 3.0
_MANY_FAILURES = 0.05
_RARE_SWAPS = 0.05
_REMEDIES = {cause.name.lower(): cause.remedy for cause in Status}
_REMEDIES[UNDEFINED] = "Have the function return -inf, not NaN, where the data are impossible."
_OBSTACLES = {
    "modes": "The draws fall into separate modes in {}, which the chains seldom cross. Run longer; or rule the "
    "implausible mode out by the priors.",
    "ridge": "The chains move slowly along a ridge, on which {} trade off. Run longer; or fix one of them, or narrow "
    "its prior.",
    "slow": "The chains seldom enter or leave a part of the range of {}. Run longer; or narrow its prior to what is "
    "plausible.",
}
_QUEUED = ("PENDING", "RUNNING", "REQUEUED", "CONFIGURING", "COMPLETING", "SUSPENDED")


@dataclass(frozen=True)
class Verdict:
    headline: str
    findings: list[str]
    next_step: str

    def __str__(self) -> str:
        return "\n".join([self.headline, *(f"- {line}" for line in self.findings), f"Next: {self.next_step}"])


def judge(run: Findings, in_report: bool = False) -> Verdict:
    """A report is passed on to others, so it names the store without its folders."""
    misfits = [] if in_report else run.misfits  # A report judges the fit itself.
    return Verdict(_headline(run), [*misfits, *_sampling(run), *_learning(run)], _next_step(run, in_report))


def _headline(run: Findings) -> str:
    status = run.status
    if status.converged:
        doubt = ", but the stored scenario does not bear the draws out" if run.discrepancy else ""
        return f"Converged by the {status.rule} rule ({_limits(RULES[status.rule])}){doubt}."
    if status.stopped_by == COPIED:
        return "Not judged: this copy was taken during a checkpoint, and lacks the run's last draws."
    if run.live:
        phase = "sampling" if run.draws else "without posterior draws yet"
        return f"Still running, at step {status.steps:,}, {phase}. Not converged so far."
    if run.imported:
        return f"Not converged: the chains from {run.imported} do not meet the {status.rule} rule."
    if status.stopped_by == "audit":
        return "Not converged: numerical error moves the posterior even at the tightest tolerance and finest grid."
    if status.stopped_by == "failures" and status.audit:
        cause = status.audit["cut_by"].replace("_", " ")
        return f"Not converged: failures ({cause}) cut off about {status.audit['cut']:.0%} of the posterior, or more."
    cause = f"stopped by {status.stopped_by}" if status.stopped_by else "interrupted"
    rest = "Do not rely on the estimates." if run.draws else "There are no posterior draws yet."
    return f"Not converged: {cause} at step {status.steps:,}. {rest}"


def _limits(rule: Rule) -> str:
    forms = ("Gelman-Rubin at most {:g}", "R-hat at most {:g}", "ESS at least {:g}")
    limits = (rule.max_gelman_rubin, rule.max_rhat, rule.min_ess)
    return ", ".join(form.format(limit) for form, limit in zip(forms, limits, strict=True) if limit)


def _sampling(run: Findings) -> Iterator[str]:
    status, rule = run.status, RULES[run.status.rule]
    if run.discrepancy:
        yield run.discrepancy
    if run.load_error:
        yield f"The stored scenario does not load, so the draws cannot be checked or predicted from: {run.load_error}"
    if run.imported and run.chains == 1:
        yield "The run was tempered, so only its coldest chain is kept. Import a second run with it, as a check."
    if 0 < run.draws < LEAST_DRAWS * run.chains:
        yield f"Each chain has fewer than {LEAST_DRAWS} judged draws, too few to judge."
    elif short := run.short_of(rule):
        yield f"Short of the rule ({_limits(rule)}): {listed(short)}."
        if run.obstacle:
            yield _OBSTACLES[run.obstacle.kind].format(listed(run.obstacle.parameters))
    elif status.converged and run.short_of(RULES["default"]):
        yield (
            f"That rule is lax: R-hat reaches {number(run.max_rhat, '.2f')} and the least ESS is "
            f"{number(run.min_ess, '.0f')}, so the intervals are rough."
        )
    for apart in run.apart[:5]:
        yield (
            f"Chain {apart.chain} is stuck apart from the best chain, {apart.deficit:.1f} nats lower, "
            f"in {listed(apart.variables)}."
        )
    # Where modes are searched for and jumped between, the ladder need not carry the chains.
    if run.draws and "accepted_jumps" not in status.sampler and (swaps := status.sampler.get("swap_rates")):
        if min(swaps) < _RARE_SWAPS:
            yield f"Two rungs swap only {min(swaps):.1%} of the time. Raise `temperatures` or `warmup`."
        elif not status.sampler["round_trips"]:
            yield "No replica has travelled the whole ladder and back, so a far mode may have been missed."
    for cause, count in status.failures.items():
        if (share := count / max(status.evaluations, 1)) > _MANY_FAILURES:
            yield (
                f"{share:.0%} of evaluations, over all temperatures, failed ({cause.replace('_', ' ')}) "
                f"and were rejected. {_REMEDIES.get(cause, 'Check that the priors keep to plausible values.')}"
            )
    if status.converged and status.audit and "cut" in status.audit:
        yield (
            f"The posterior borders on parameters that cannot be solved ({status.audit['cut_by'].replace('_', ' ')}). "
            f"They count as impossible, though they might add {status.audit['cut']:.0%} to it."
        )
    if run.evidence and not run.evidence.error >= 0:
        yield f"There is no log evidence, since {run.evidence.doubt}. A run to --stop strict spends more on it."
    if status.converged and not (status.audit or run.imported or run.function):
        yield "The solver audit was not run, so the effect of solver error is unknown."
    if run.untrusted_code:
        yield "The run holds Python code of its own. Pass --trust-code to check it and see its derived quantities."


def _learning(run: Findings) -> Iterator[str]:
    if not run.converged:
        return
    if vague := [name for name, found in run.parameters.items() if found.contraction < _LITTLE_CONTRACTION]:
        yield f"The data barely narrow {len(vague)} of {len(run.parameters)} parameters: {listed(vague)}."
    if far := [name for name, found in run.parameters.items() if abs(found.shift) > _FAR_SHIFT]:
        yield f"The data pull {listed(far)} over {_FAR_SHIFT:g} SD from the prior. Check the units."


def _next_step(run: Findings, in_report: bool) -> str:
    status, path = run.status, shlex.quote(run.path.absolute().name if in_report else str(run.path))
    if run.discrepancy:
        return "calibrate again, with `hpcmm run` and another --out."
    if status.stopped_by == COPIED:
        return "copy the whole folder again."
    if status.converged:
        advice = "." if run.function else "; `hpcmm advise` ranks what to measure next."
        step = f"confirm with a second --seed and `hpcmm compare`{advice}"
        if run.short_of(RULES["default"]) and not run.imported:
            step = "for firmer intervals, resume with --stop default."
        return step if in_report else f"see the fit with `hpcmm report {path} --out report.html`. Then {step}"
    if run.live or run.job_state in _QUEUED:
        return "wait; the run goes on by itself."
    if run.imported:
        return "sample for longer and import again, or calibrate the scenario with `hpcmm run`."
    if status.stopped_by == "audit":
        return "look for a reading that jumps with the parameters, or noise far below the solver's accuracy."
    if status.stopped_by == "failures" and status.audit:
        remedy = _REMEDIES.get(status.audit["cut_by"], "Give the feature an `otherwise`.")
        return f"mend the failures, or rule them out by the priors, and run anew. {remedy}"
    more = " and a larger --max-steps" if run.max_steps and status.steps >= run.max_steps else ""
    command = "`hpcmm.sample` and the same `out`" if run.function else f"`hpcmm run SCENARIO --out {path}`"
    step = f"resume with {command}{more}."
    if run.apart and not status.sampler.get("swap_rates"):
        step += " Chains that stay apart need `tempered = true`, in a new run."
    return step
