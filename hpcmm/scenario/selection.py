"""The keys of a selection scenario."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, FiniteFloat, model_validator

from hpcmm.errors import InputError
from hpcmm.measurement.filters import Filter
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


Allowed = Literal[
    "dropouts",
    "tube gain",
    "replicates",
    "stain",
    "background",
    "counting",
    "doublets",
    "variation",
    "non-responders",
    "molecules",
]


class Channel(Strict):
    """A reading is `background` + `gain` times the model's amount."""

    gain: Positive = 1.0
    background: FiniteFloat = 0.0


class SelectionSettings(Strict):
    method: Literal["default", "paper"] = "default"
    scale: ScaleName = "auto"
    cofactor: Positive | None = None
    negatives: Literal["keep", "drop"] = "keep"
    weights: Literal["identity", "diagonal", "full"] = "full"
    centre_weights: bool = True
    shrinkage: float = Field(SHRINKAGE, gt=0, le=1)
    noise: Literal["estimate", "none"] = "estimate"
    allow_for: list[Allowed] = Field(default_factory=list)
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
        if self.allow_for and not self.efficient:
            raise InputError("`allow_for` needs full, centred weights. Leave out `weights` and `centre_weights`.")
        if "allow_for" not in self.model_fields_set and self.method == "default" and self.noise == "estimate":
            self.allow_for = list(get_args(Allowed)) if self.efficient else []
        return self

    @property
    def efficient(self) -> bool:
        """Whether the cost is a chi-square."""
        return self.weights == "full" and self.centre_weights


class SnapshotSpec(TableSource):
    time: FiniteFloat
    header: bool | None = None
    where: Filter = Field(default_factory=dict)
    set: Formulas = Field(default_factory=dict)
    replicate: str | int = ""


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
    channels: dict[str, Channel] = Field(default_factory=dict)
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
