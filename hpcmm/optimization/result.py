"""What `optimize` and `profile` found, as plain values and as text."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

from hpcmm.posterior.problem import Problem
from hpcmm.text import aligned, listed, number, plain

if TYPE_CHECKING:
    from pandas import DataFrame

AGREEMENT = 0.1  # nats


@dataclass(frozen=True)
class Optimum:
    """In natural units. `log_posterior` is a density in the sampler's coordinates, as a run's `lp` is.

    Attributes:
        found: how many searches ended here.
        ridge: the parameters in which those differ, though they fit equally well.
    """

    parameters: dict[str, float]
    log_likelihood: float
    log_posterior: float
    found: int
    ridge: list[str]


@dataclass(frozen=True)
class BestFit(Optimum):
    """Prints as tables and a verdict.

    Attributes:
        times_found, from_elsewhere: the searches that reached this value; and those of them that did not start from it.
        stopped_by: "repeats", "starts", "patience", "max-time" or a signal.
        values: the log posterior at the end of each search that did not fail, the best first.
        rtol, check: the tolerance of the last search, and the change in the log-likelihood at a tighter one.
    """

    times_found: int
    from_elsewhere: int
    starts: int
    failed: int
    stopped_by: str
    seconds: float
    at_bounds: list[str]
    rtol: float
    check: float
    optima: list[Optimum]
    values: list[float] = field(repr=False)
    problem: Problem = field(repr=False, compare=False)

    @property
    def converged(self) -> bool:
        return self.stopped_by in ("repeats", "starts") and self.times_found > 1 and abs(self.check) <= AGREEMENT

    def to_frame(self) -> "DataFrame":
        """One row, which `evaluate` and `simulate` take as parameters."""
        from pandas import DataFrame

        return DataFrame(
            [self.parameters | {"log_likelihood": self.log_likelihood, "log_posterior": self.log_posterior}]
        )

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "problem"}
        return plain(fields | {"optima": list(map(asdict, self.optima)), "converged": self.converged})

    def tables(self) -> dict[str, list[list[str]]]:
        def note(name: str) -> str:
            return "at a bound" if name in self.at_bounds else "on a ridge" * (name in self.ridge)

        optima = [
            [str(rank), f"{one.log_posterior:.2f}", f"{one.log_likelihood:.2f}", str(one.found)]
            for rank, one in enumerate(self.optima, 1)
        ]
        return {
            "The best fit": [
                ["parameter", "value", ""],
                *([n, f"{v:.5g}", note(n)] for n, v in self.parameters.items()),
            ],
            "Distinct optima": [["optimum", "log posterior", "log-likelihood", "times found"], *optima],
        }

    def verdict(self) -> list[str]:
        """A headline, and then findings."""
        times = "once" if self.times_found == 1 else f"{self.times_found:,} times"
        lines = [
            f"The best fit has a log-likelihood of {self.log_likelihood:.3f} and a log posterior of "
            f"{self.log_posterior:.3f}. It was found {times} in {self.starts:,} searches, in {self.seconds:.1f} s."
        ]
        if self.stopped_by not in ("repeats", "starts", "patience"):
            lines.append(f"Stopped by {self.stopped_by}, so this is only the best so far.")
        elif self.from_elsewhere < 3:
            lines.append("Few searches reached it from elsewhere, so a better fit may exist. Try another --seed.")
        if abs(self.check) > AGREEMENT:
            lines.append(f"A more exact solve changes it by {number(self.check, '.2g')}, so it may be no optimum.")
        if self.failed > self.starts / 4:
            lines.append(f"{self.failed:,} searches had no likelihood to start from. `hpcmm check` says why.")
        if self.at_bounds:
            lines.append(f"At a bound of the prior: {listed(self.at_bounds)}.")
        if self.ridge:
            lines.append(f"Equally good fits differ in {listed(self.ridge)}.")
        return lines

    @property
    def next_step(self) -> str:
        return "`hpcmm profile` shows which parameters the data bound, and `hpcmm run` gives the posterior."

    def __str__(self) -> str:
        headline, *findings = self.verdict()
        verdict = "\n".join([headline, *(f"- {line}" for line in findings), f"Next: {self.next_step}"])
        return "\n\n".join([*map(aligned, self.tables().values()), verdict])


@dataclass(frozen=True)
class Profile:
    """The highest log-likelihood at each of some increasing `values` of one parameter.

    `lower` and `upper` bound its interval; None where the data allow all of that side of the prior's range.
    If it is not `complete`, a None only says that the profile could not be followed to its end.
    """

    estimate: float
    lower: float | None
    upper: float | None
    complete: bool
    values: list[float] = field(repr=False)
    log_likelihood: list[float] = field(repr=False)

    @property
    def bounded(self) -> str:
        if not self.complete:
            return "not known"
        return ("neither side", "above only", "below only", "both sides")[
            2 * (self.lower is not None) + (self.upper is not None)
        ]


@dataclass(frozen=True)
class Profiles:
    """Prints as a table and a verdict. An interval ends where its profile has fallen by `threshold`.

    Attributes:
        parameters: the profile of each that was asked for.
        log_likelihood: the highest that was seen.
        stopped_by: "max-time" or a signal, if some profiles are unfinished and so left out.
    """

    parameters: dict[str, Profile]
    log_likelihood: float
    level: float
    threshold: float
    stopped_by: str | None
    best_fit: BestFit = field(repr=False)

    @property
    def converged(self) -> bool:
        return not self.stopped_by and self.best_fit.converged and all(p.complete for p in self.parameters.values())

    def to_frame(self) -> "DataFrame":
        """A row for each point of each profile."""
        from pandas import DataFrame

        rows = [(n, *pair) for n, p in self.parameters.items() for pair in zip(p.values, p.log_likelihood, strict=True)]
        return DataFrame(rows, columns=["parameter", "value", "log_likelihood"])

    def to_dict(self) -> dict[str, Any]:
        profiles = {name: asdict(one) | {"bounded": one.bounded} for name, one in self.parameters.items()}
        return plain(
            vars(self) | {"parameters": profiles, "best_fit": self.best_fit.to_dict(), "converged": self.converged}
        )

    def table(self) -> list[list[str]]:
        rows = [
            [n, *(number(x) for x in (p.estimate, p.lower, p.upper)), p.bounded] for n, p in self.parameters.items()
        ]
        return [["parameter", "estimate", "lower", "upper", "the data bound it"], *rows]

    def verdict(self) -> list[str]:
        """A headline, and then findings."""
        sides = {side: [n for n, p in self.parameters.items() if p.bounded == side] for side in _OPEN_SIDES}
        bounded = len(self.parameters) - sum(map(len, sides.values()))
        lines = [
            f"At {100 * self.level:g}%, the data bound {bounded} of {len(self.parameters)} parameters on both sides. "
            f"The highest log-likelihood is {self.log_likelihood:.3f}."
        ]
        lines += [f"{_OPEN_SIDES[side]}: {listed(names, 20)}." for side, names in sides.items() if names]
        if self.stopped_by:
            lines.append(f"Stopped by {self.stopped_by}. The profiles that were not finished are left out.")
        elif not self.best_fit.converged:
            lines.append("The best fit was not found repeatedly, so the intervals are in doubt. Try another --seed.")
        return lines

    def __str__(self) -> str:
        headline, *findings = self.verdict()
        return "\n".join([aligned(self.table()), "", headline, *(f"- {line}" for line in findings)])


_OPEN_SIDES = {
    "below only": "Bounded from below only",
    "above only": "Bounded from above only",
    "neither side": "Bounded on neither side",
    "not known": "Not followed to their ends, since solves fail or the ridge is too narrow",
}
