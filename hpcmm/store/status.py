"""Where a calibration stands, in few enough numbers to keep in the store's metadata."""

import json
from dataclasses import asdict, dataclass, field, fields
from typing import Any


@dataclass
class RunStatus:
    """The state at a commit. A number that is not finite is stored, and read back, as None.

    Attributes:
        converged: the stored draws meet `rule`, and the audit, if it is on, has passed.
        stopped_by: "converged", "max-steps", "max-time", "audit", "failures" or a signal; None if running or killed.
        evaluations: of the likelihood, at every temperature; not those that reuse a solve, unless all do.
        seconds: wall time of all the commands that wrote the store.
        failures: rejected evaluations by cause.
        first_draw: the posterior counts from this draw on; earlier ones had too loose a solver, or missed a mode.
        rtol: the solver's tolerance for the draws that count.
        patience, fineness, horizon, nodes: their factors on the budget of steps, the grid's points and its length, and
            the cells over which unmeasured values are integrated.
        check: which of their cells were solved again; see the solver.
        previewed: whether warm-up has had its look at all those.
        audits: the record of each solver audit, the latest last.
        mode_audits: the same of each mode audit.
        evidence: the two estimates of the log evidence, once the draws have met the rule.
        sampler: the sampler's own counters, such as acceptance and swap rates.
    """

    rule: str = "default"
    converged: bool = False
    stopped_by: str | None = None
    steps: int = 0
    evaluations: int = 0
    seconds: float = 0.0
    failures: dict[str, int] = field(default_factory=dict)
    first_draw: int = 0
    rtol: float | None = None
    audits: list[dict[str, Any]] = field(default_factory=list)
    sampler: dict[str, Any] = field(default_factory=dict)
    slurm_job: str | None = None
    patience: int = 1
    fineness: int = 1
    horizon: int = 1
    check: str = "none"
    nodes: int = 1
    previewed: bool = False
    mode_audits: list[dict[str, Any]] = field(default_factory=list)
    evidence: dict[str, Any] | None = None

    @property
    def precision(self) -> dict[str, Any]:
        """What a problem's `with_precision` takes, to score as the draws that count were scored."""
        return {
            name: value
            for name in ("rtol", "patience", "fineness", "horizon", "check", "nodes")
            if (value := getattr(self, name))
        }

    def describe_precision(self) -> str:
        factors = {"steps": self.patience, "grid points": self.fineness, "time to find landmarks": self.horizon}
        factors["cells to integrate over"] = self.nodes
        return ", ".join([f"rtol {self.rtol:g}", *(f"{n} times the {what}" for what, n in factors.items() if n > 1)])

    @property
    def audit(self) -> dict[str, Any] | None:
        return self.audits[-1] if self.audits else None

    def to_attributes(self) -> dict[str, Any]:
        text = json.dumps(asdict(self), default=lambda array: array.tolist())
        return json.loads(text, parse_constant=lambda _: None)

    @classmethod
    def from_attributes(cls, stored: dict[str, Any]) -> "RunStatus":
        return cls(**{item.name: stored[item.name] for item in fields(cls) if item.name in stored})
