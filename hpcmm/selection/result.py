"""What a selection found, as plain values and as text."""

from dataclasses import asdict, dataclass, field
from math import log10
from typing import Any

from hpcmm.scenario.selection import CRITERIA
from hpcmm.text import aligned, number

KEY = "Smaller is better. * marks a criterion's choice; in brackets, the share of resamples won."
TOO_MANY_PARAMETERS = "it has more parameters than there are moments. Fit fewer, or add columns or times."


@dataclass(frozen=True)
class Selection:
    """Its fields are the keys of `hpcmm select --json`. A number that is undefined is None.

    Attributes:
        selected: the choice of `criterion` on the data themselves.
        probabilities: each candidate's share of the resamples' wins under that criterion.
        criteria: for each criterion, its `selected`, `scores`, `probabilities`, and `agreement`: the share of
            resamples in which it picks as the deciding criterion does.
        candidates: for each, `estimates` with 95% bootstrap intervals, `noise_sd`, `allows_for`, `cost`, `chi_square`,
            `degrees_of_freedom`, `p_value`, `converged`, `unconverged_resamples` and `failed_resamples`; or only
            its `failure`.
        dropped: for each rate that the choice lacks, its `upper` limit in a `candidate` that has it, and the largest
            relative `effect` of that much, which is on a `column`.
    """

    selected: str
    probabilities: dict[str, float | None]
    decisive: bool
    fits_well: bool | None
    verdict: list[str]
    method: str
    criterion: str
    scale: str
    resamples: int
    complete: bool
    criteria: dict[str, dict[str, Any]]
    candidates: dict[str, dict[str, Any]]
    notes: list[str]
    dispersion: float | None = None
    dropped: dict[str, dict[str, Any]] = field(default_factory=dict)
    overturning_gain: float | None = None

    @property
    def unsolved(self) -> list[str]:
        """The candidates that lost, on the data or in a resample, because their cells could not be solved."""
        return unsolved_among(self.candidates)

    @property
    def unconverged(self) -> list[str]:
        """The candidates with a fit that did not converge, on the data or in a resample."""
        return unconverged_among(self.candidates)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def tables(self) -> tuple[list[list[str]], list[list[str]]]:
        """The ranking and the estimates, each under a row of headings."""
        ranking = [["candidate", "cost", "chi-square", "df", *(CRITERIA[name] for name in self.criteria)]]
        estimates = [["candidate", "parameter", "estimate", "95% interval"]]
        for name, fit in self.candidates.items():
            if fit["failure"]:
                ranking.append([name, "failed", *[""] * len(ranking[0][2:])])
                continue
            row = [name, f"{fit['cost']:.4g}", f"{fit['chi_square']:.1f}", str(fit["degrees_of_freedom"])]
            ranking.append(row + [_standing(name, criterion) for criterion in self.criteria.values()])
            for parameter, value in fit["estimates"].items():
                estimates.append([name, parameter, *_estimate(value["estimate"], value["lower"], value["upper"])])
        if self.resamples:
            ranking.append(["agreement", "", "", "", *(number(c["agreement"], ".0%") for c in self.criteria.values())])
        return ranking, estimates

    def __str__(self) -> str:
        ranking, estimates = (aligned(rows, left=True) if rows[1:] else "" for rows in self.tables())
        parts = ["\n".join(self.verdict), f"{ranking}\n{KEY}", estimates, "\n".join(self.notes)]
        return "\n\n".join(filter(None, parts))


def unsolved_among(candidates: dict[str, dict[str, Any]]) -> list[str]:
    lost = {name: fit["failure"] or fit["failed_resamples"] for name, fit in candidates.items()}
    return [name for name, cause in lost.items() if cause and cause != TOO_MANY_PARAMETERS]


def unconverged_among(candidates: dict[str, dict[str, Any]]) -> list[str]:
    fitted = ((name, fit) for name, fit in candidates.items() if not fit["failure"])
    return [name for name, fit in fitted if not fit["converged"] or fit.get("unconverged_resamples")]


def _estimate(value: float, lower: float | None, upper: float | None) -> tuple[str, str]:
    """With digits enough to show the interval's width."""
    if lower is None or upper is None:
        return f"{value:.4g}", "-"
    digits = min(8, max(3, 2 + round(log10(upper / (upper - lower))))) if upper > lower else 4
    return f"{value:.{digits}g}", f"{lower:.{digits}g} to {upper:.{digits}g}"


def _standing(name: str, criterion: dict[str, Any]) -> str:
    if (score := criterion["scores"][name]) is None:
        return "-"
    share = criterion["probabilities"][name]
    return f"{score:.6g}{'*' * (criterion['selected'] == name)}" + ("" if share is None else f" ({share:.0%})")
