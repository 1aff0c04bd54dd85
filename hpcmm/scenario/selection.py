"""The keys of a selection scenario."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from hpcmm.errors import InputError
from hpcmm.measurement.moments import SHRINKAGE, ScaleName
from hpcmm.scenario.schema import Expression, ScenarioBase, TableSource
from hpcmm.scenario.toml import Strict

MAX_CELLS = 2_000_000
MAX_RESAMPLES = 100_000

Positive = Annotated[FiniteFloat, Field(gt=0)]
Formulas = dict[str, Expression]

# Each criterion's title, in the order of a store's arrays.
CRITERIA = {"bic": "GMM-BIC", "ace": "ACE", "ace_copula": "copula ACE", "aicc": "AICc"}
# What the paper's method means by the settings that a scenario leaves out.
_PAPER = {"scale": "raw", "weights": "diagonal", "noise": "none", "criterion": "ace_copula"}


class SelectionSettings(Strict):
    method: Literal["default", "paper"] = "default"
    scale: ScaleName = "auto"
    cofactor: Positive | None = None
    negatives: Literal["keep", "drop"] = "keep"
    weights: Literal["identity", "diagonal", "full"] = "full"
    centre_weights: bool = True
    shrinkage: float = Field(SHRINKAGE, gt=0, le=1)
    noise: Literal["estimate", "none"] = "estimate"
    criterion: Literal["bic", "ace", "ace_copula", "aicc"] = "bic"
    fit_share: float = Field(0.2, ge=0.1, le=0.9)
    starts: int = Field(4, ge=1, le=1000)
    rtol: float = Field(1e-4, ge=1e-10, le=1e-2)
    resamples: int = Field(1000, ge=0, le=MAX_RESAMPLES)
    seed: int = Field(0, ge=0)

    @model_validator(mode="after")
    def _follow_method(self) -> Self:
        for name, value in _PAPER.items():
            if self.method == "paper" and name not in self.model_fields_set:
                setattr(self, name, value)
        return self


class SnapshotSpec(TableSource):
    time: FiniteFloat
    header: bool | None = None


class Generate(Strict):
    """Synthetic snapshots: independent log-normal cells, each followed to one of the times."""

    times: list[FiniteFloat] = Field(min_length=2)
    cells: int = Field(ge=1, le=MAX_CELLS)
    log_mean: list[FiniteFloat]
    log_variance: list[Positive]
    parameters: Formulas = Field(default_factory=dict)
    noise: float = Field(0.0, ge=0, le=10)
    seed: int = Field(0, ge=0)


class CandidateSpec(Strict):
    model: Any = None
    fit: list[str] | dict[str, tuple[Positive, Positive]] = Field(default_factory=list)
    set: Formulas = Field(default_factory=dict)
    start: Formulas = Field(default_factory=dict)


class SelectionScenario(ScenarioBase, SelectionSettings):
    columns: list[str] | dict[str, str] | None = None
    start: Formulas = Field(default_factory=dict)
    snapshots: list[SnapshotSpec] = Field(default_factory=list)
    generate: Generate | None = None
    candidates: dict[str, CandidateSpec] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_times(self) -> Self:
        if self.generate and self.snapshots:
            raise InputError("there are both [[snapshots]] and [generate]. Keep one of the two.")
        if len(set(self.generate.times if self.generate else [item.time for item in self.snapshots])) < 2:
            raise InputError("snapshots at two or more different times are needed. Add [[snapshots]] tables.")
        return self
