"""The numbers on which a run is judged."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpcmm.diagnostics.convergence import Rule
from hpcmm.diagnostics.evidence import Evidence
from hpcmm.diagnostics.obstacles import Obstacle
from hpcmm.scenario.sources import RowCounts
from hpcmm.store import RunStatus


@dataclass(frozen=True)
class Estimate:
    """In natural units; `lower` and `upper` bound the central 95%.

    Attributes:
        contraction: 1 - posterior variance / prior variance, in the prior's own coordinate (the logarithm for
            a log-normal prior). Near 0 the data taught nothing; near 1 they decided.
        shift: the posterior mean's distance from the prior's, in prior standard deviations.
    """

    mean: float
    sd: float
    median: float
    lower: float
    upper: float
    gelman_rubin: float
    rhat: float
    ess_bulk: float
    ess_tail: float
    contraction: float = np.nan
    shift: float = np.nan


@dataclass(frozen=True)
class Apart:
    """A chain whose central 80% misses that of the chain with the highest density, in each of `variables`.

    `deficit` is how far its median log posterior density lies below that chain's.
    """

    chain: int
    variables: list[str]
    deficit: float


@dataclass(frozen=True)
class BestDraw:
    """The stored draw with the highest log posterior, in natural units."""

    parameters: dict[str, float]
    log_likelihood: float
    log_posterior: float
    chain: int
    draw: int
    in_warmup: bool


@dataclass
class Findings:
    """`draws` counts the judged draws of all chains.

    Attributes:
        function: the name of the Python function that was sampled, if the run has no model.
        tables: the rows and the reader's notes, by `data.NAME` or `populations.NAME`.
        obstacle: what keeps the slowest parameter short of the rule, if any is.
        evidence: of a converged run.
        discrepancy: a sentence, if the stored scenario no longer gives the stored log-likelihoods.
        load_error: why the stored scenario cannot be loaded here, if it cannot.
    """

    path: Path
    status: RunStatus
    chains: int
    draws: int
    live: bool
    max_steps: int | None = None
    function: str | None = None
    imported: str | None = None
    job_state: str | None = None
    parameters: dict[str, Estimate] = field(default_factory=dict)
    best: BestDraw | None = None
    derived: dict[str, Estimate] = field(default_factory=dict)
    censored: dict[str, int] = field(default_factory=dict)
    misfits: list[str] = field(default_factory=list)
    apart: list[Apart] = field(default_factory=list)
    obstacle: Obstacle | None = None
    evidence: Evidence | None = None
    untrusted_code: bool = False
    tables: dict[str, RowCounts] = field(default_factory=dict)
    discrepancy: str | None = None
    load_error: str | None = None

    @property
    def converged(self) -> bool:
        return self.status.converged

    @property
    def max_gelman_rubin(self) -> float:
        return self._worst(np.max, "gelman_rubin")

    @property
    def max_rhat(self) -> float:
        return self._worst(np.max, "rhat")

    @property
    def min_ess(self) -> float:
        """The least bulk or tail effective sample size."""
        return self._worst(np.min, "ess_bulk", "ess_tail")

    @property
    def log_evidence(self) -> float:
        return self.evidence.log_evidence if self.evidence else np.nan

    @property
    def log_evidence_error(self) -> float:
        return self.evidence.error if self.evidence else np.nan

    def short_of(self, rule: Rule) -> list[str]:
        """The parameters that miss a rule, the worst first."""
        short = [
            name
            for name, found in self.parameters.items()
            if (rule.max_gelman_rubin and not found.gelman_rubin <= rule.max_gelman_rubin)
            or (rule.max_rhat and not found.rhat <= rule.max_rhat)
            or (rule.min_ess and not min(found.ess_bulk, found.ess_tail) >= rule.min_ess)
        ]
        return sorted(short, key=lambda name: -self.parameters[name].rhat)

    def _worst(self, pick: Callable, *names: str) -> float:
        values = [getattr(found, name) for found in self.parameters.values() for name in names]
        return float(pick(values)) if values else np.nan
