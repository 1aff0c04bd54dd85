"""The keys of a calibration scenario, and those that a selection shares with it."""

from contextlib import suppress
from typing import Any, Literal, TypeAlias

from pydantic import ConfigDict, Field, FiniteFloat, field_validator, model_validator

from hpcmm.errors import InputError, suggest
from hpcmm.measurement.features.reader import LANDMARKS, READS
from hpcmm.measurement.filters import Filter
from hpcmm.scenario.toml import Strict

MAX_POPULATION = 1_000_000
MAX_POINTS = 100_000

Expression: TypeAlias = FiniteFloat | str
Normalization: TypeAlias = Literal["min-max", "max"] | None
Moment: TypeAlias = float | str  # a time, of which infinity is the steady state; or a landmark


class ParameterSpec(Strict):
    """A number alone fixes a parameter. Which of the other keys apply depends on the prior; each may name another."""

    value: FiniteFloat | None = None
    prior: str | None = None
    mean: Expression | None = None
    median: Expression | None = None
    location: Expression | None = None
    sd: Expression | None = None
    sd_log10: Expression | None = None
    sd_log: Expression | None = None
    scale: Expression | None = None
    shape: Expression | None = None
    lower: float | str | None = None
    upper: float | str | None = None

    @property
    def parents(self) -> dict[str, str]:
        """The parameters that are arguments, by their keys."""
        return {key: name for key, name in self if key != "prior" and isinstance(name, str)}

    @field_validator("*", mode="before")
    @classmethod
    def _from_digits(cls, given: Any) -> Any:
        with suppress(ValueError):
            return float(given) if isinstance(given, str) else given
        return given

    @field_validator("sd", "sd_log10", "sd_log", "scale", "shape")
    @classmethod
    def _above_zero(cls, given: Any) -> Any:
        if isinstance(given, float) and given <= 0:
            raise InputError(f"this should be greater than 0, not {given:g}.")
        return given

    @model_validator(mode="before")
    @classmethod
    def _from_number(cls, data: Any) -> Any:
        return data if isinstance(data, dict | cls) else {"value": data}


class Simulation(Strict):
    time_unit: str | None = None
    duration: FiniteFloat | None = Field(default=None, gt=0)
    grid_start: FiniteFloat | None = None
    use_protocol: bool = True
    points: int = Field(default=200, ge=3, le=MAX_POINTS)
    interpolate: bool = False
    rtol: float | None = Field(default=None, ge=1e-13, le=0.1)
    atol: FiniteFloat | None = Field(default=None, ge=0)
    max_steps: int | None = Field(default=None, ge=1)

    def grid_from(self, start: float) -> float:
        """Where the grid of a condition with this start begins."""
        return start if self.grid_start is None else max(start, self.grid_start)


class Change(Strict):
    time: Expression
    set: dict[str, Expression] = Field(default_factory=dict)
    add: dict[str, Expression] = Field(default_factory=dict)
    derived: bool = True


class Condition(Strict):
    set: dict[str, Expression] = Field(default_factory=dict)
    scale: dict[str, Expression] = Field(default_factory=dict)
    start: FiniteFloat = 0.0
    equilibrate: bool | Literal["with time"] = False
    changes: list[Change] = Field(default_factory=list)


class TableSource(Strict):
    """`file` is a path, or in Python a DataFrame."""

    file: Any = None
    url: str | None = None
    sha256: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = True
    compensate: bool = True


class Correlation(Strict):
    between: tuple[str, str]
    value: float = Field(gt=-1, lt=1)


class PopulationSpec(TableSource):
    vary: list[str] = Field(default_factory=list)
    cells: int | None = Field(default=None, ge=2, le=MAX_POPULATION)
    seed: int = Field(default=0, ge=0)
    synthetic: bool = False
    correlations: list[Correlation] = Field(default_factory=list)
    cv: Any = None
    cv_of: dict[str, Any] = Field(default_factory=dict)
    relative: dict[str, str] = Field(default_factory=dict)
    absolute: dict[str, str] = Field(default_factory=dict)
    table_cv: FiniteFloat | None = Field(default=None, gt=0)
    where: Filter = Field(default_factory=dict)
    cell: str | None = None


class FeatureSpec(Strict):
    observable: str | None = None
    observable_column: str | None = None
    name: str | None = None
    at: Moment | None = None
    of: str | None = None
    read: str = "value"
    level: FiniteFloat | None = None
    number: int = Field(default=1, ge=1)
    normalize: Normalization = None
    log10: bool = False
    otherwise: FiniteFloat | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, data: Any) -> Any:
        return {"observable": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check(self) -> "FeatureSpec":
        if (self.observable is None) == (self.observable_column is None):
            raise InputError("give either `observable` or `observable_column`.")
        if isinstance(self.at, str) and self.at not in LANDMARKS[1:]:
            raise InputError(f"there is no landmark '{self.at}'. {suggest(self.at, LANDMARKS[1:])}")
        if self.read not in READS:
            raise InputError(f"'{self.read}' cannot be read. {suggest(self.read, READS)}")
        if (self.level is None) == (self.at in ("rises_to", "falls_to")):
            raise InputError('`level` and at = "rises_to" or "falls_to" go together. Give both or neither.')
        return self


class DataSpec(TableSource):
    """Further keys are the options and parameters of its kind, and are checked against that."""

    model_config = ConfigDict(extra="allow")

    kind: Any = "gaussian"
    where: Filter = Field(default_factory=dict)
    hold_out: Filter = Field(default_factory=dict)
    units: dict[str, str] = Field(default_factory=dict)
    time: str | None = None
    time_unit: str | None = None
    at: Moment | None = None
    condition: str | None = None
    condition_column: str | None = None
    set: dict[str, Expression] = Field(default_factory=dict)
    varies_by: dict[str, str] = Field(default_factory=dict)
    population: str | None = None
    cell: str | None = None
    average: bool = False
    observable: str | None = None
    observable_column: str | None = None
    features: list[FeatureSpec] = Field(default_factory=list)
    normalize: Normalization = None
    steps: list[str] | None = None
    components: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check(self) -> "DataSpec":
        if self.at is not None and (self.features or self.time):
            raise InputError("`at` is the one time at which all rows are read. Drop it, or `time` and `features`.")
        if self.compares:
            if self.features or self.steps or self.cell or self.time or self.condition_column or self.observable_column:
                raise InputError(
                    "a table of comparisons says what is read, in columns with set names such as `left`, `time` and "
                    "`condition`. Drop `features`, `steps`, `cell`, `time` and each key that names a column."
                )
        elif sum(map(bool, (self.observable, self.observable_column, self.features))) != 1:
            hints = [suggest(key, ["observable", "features"]) for key in self.model_extra or {}]
            hint = next((f" {text}" for text in hints if text.startswith("Did")), "")
            raise InputError(f"give exactly one of `observable`, `observable_column` and `features`.{hint}")
        if self.time_unit and not (self.time or self.compares):
            raise InputError("`time_unit` is the unit of the `time` column. Name one; all else is in the model's unit.")
        if self.condition and self.condition_column:
            raise InputError("give `condition` or `condition_column`, not both.")
        if (self.cell or self.average) and not self.population:
            raise InputError("`cell` and `average` need a `population`. Name one.")
        return self

    @property
    def all_features(self) -> list[FeatureSpec]:
        if self.features or self.compares:
            return self.features
        return [FeatureSpec(observable=self.observable, observable_column=self.observable_column, at=self.at)]

    @property
    def compares(self) -> bool:
        """Whether each row sets two readings against each other, and says itself what they are."""
        return isinstance(self.kind, str) and self.kind.lower() == "comparison"


class ScenarioBase(Strict):
    """`model` is a path, or in Python a model object."""

    model: Any = None


class Scenario(ScenarioBase):
    """The sampler checks its own table."""

    title: str = ""
    simulation: Simulation = Field(default_factory=Simulation)
    parameters: dict[str, ParameterSpec] = Field(default_factory=dict)
    conditions: dict[str, Condition] = Field(default_factory=dict)
    populations: dict[str, PopulationSpec] = Field(default_factory=dict)
    data: dict[str, DataSpec] = Field(default_factory=dict)
    sampler: dict[str, Any] = Field(default_factory=dict)
