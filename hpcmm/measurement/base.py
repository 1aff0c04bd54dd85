"""What every measurement model is: parameters, a log-likelihood, and how its data are predicted and plotted."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, Protocol, TypeAlias

import numpy as np
from pydantic import BaseModel, ConfigDict

from hpcmm.errors import InputError

# Each parameter's values in natural units: (batch, 1), or (batch, length) for a vector.
Values: TypeAlias = Mapping[str, np.ndarray]
# Pairs of (batch, ...) terms t and their weights w, such that the Fisher matrix is the sum of w grad(t) grad(t)'.
Terms: TypeAlias = list[tuple[np.ndarray, Any]]
# What a report can draw of a measurement model: each category's probability along the one feature; the
# `feature_weights`; and where the first category has even odds, in the plane of the weightiest features; and the
# `readout` along the feature.
Panel: TypeAlias = Literal["categories", "weights", "boundary", "readout"]


class Rows(Protocol):
    """A table's rows. Missing cells are NaN or empty."""

    @property
    def from_old_store(self) -> bool: ...
    def __len__(self) -> int: ...
    def has(self, column: str) -> bool: ...
    def numbers(self, column: str, unit: str | None = None) -> np.ndarray: ...
    def times(self, column: str, unit: str | None, to_unit: str | None) -> np.ndarray: ...
    def time_scale(self, column: str, to_unit: str | None) -> float: ...
    def texts(self, column: str) -> np.ndarray: ...
    def where(self, row: int, column: str | None = None) -> str: ...


@dataclass(frozen=True)
class Data:
    """One data set, as its measurement model sees it.

    Attributes:
        place: where the scenario declares it, for messages.
        fitted: (row,) which rows count as known. While sampling, all do; in predictions, some may not.
        features: the names along the readings' last axis.
        group: (row,) for a population's measurement, each row's index along the readings' group axis.
        declared: the keys that the scenario gives for this data set.
        time_unit: the model's, if it is declared and the observations are times.
        predicted: all rows that are fitted or can be predicted, if there are more than `rows`.
        starts: (cell,) each measured column from which the cells of the population start.
    """

    rows: Rows
    place: str
    fitted: np.ndarray
    features: Sequence[str]
    group: np.ndarray
    declared: frozenset[str] = frozenset()
    time_unit: str | None = None
    predicted: Rows | None = None
    starts: Mapping[str, np.ndarray] = field(default_factory=dict)

    @property
    def every_row(self) -> Rows:
        """Parameters must follow from these, so that predictions have the same ones as the fit."""
        return self.rows if self.predicted is None else self.predicted

    def levels(self, column: str) -> tuple[list[str], np.ndarray]:
        """The gels or days in a column, as they stand in the names of parameters; and (row,) each row's among them."""
        self.require(self.rows.texts(column) != "", column, "Name one in every row.")
        names: dict[str, str] = {}
        for text in filter(None, dict.fromkeys(self.every_row.texts(column).tolist())):
            spelled = re.sub(r"(?<!\w)-|-(?!\w)", " minus ", text).replace("+", " plus ")
            names.setdefault(_plain(text), re.sub(r"\W+", "_", spelled).strip("_"))
        if len({name.casefold() for name in names.values()}) < len(names):
            raise InputError(
                f"{self.place}: two names in '{column}' differ only in their signs. Spell them alike, or apart."
            )
        places = {text: place for place, text in enumerate(names)}
        return list(names.values()), np.array([places[_plain(text)] for text in self.rows.texts(column).tolist()])

    def require(self, good: np.ndarray, column: str, remedy: str) -> None:
        """Refuse the first row that is not `good`."""
        for row in np.flatnonzero(~good)[:1]:
            text = str(self.rows.texts(column)[row])
            raise InputError(f"{self.rows.where(row, column)}: found {repr(text) if text else 'nothing'}. {remedy}")


def _plain(text: str) -> str:
    return "".join(text.casefold().split())


@dataclass(frozen=True)
class Parameter:
    """A measurement parameter's default, which a scenario may replace by a number or by any prior.

    Attributes:
        prior: as a scenario would write it; None leaves the parameter fixed at `value`.
        elements: for a vector, the name of each element.
        positive: whether values below zero make no sense, so that any prior is cut there.
    """

    value: float | Sequence[float] | None = None
    prior: Mapping[str, Any] | None = None
    elements: Sequence[str] | None = None
    positive: bool = False


class Options(BaseModel):
    """A kind's own keys in the scenario. `value` names the column of observations."""

    model_config = ConfigDict(extra="forbid", defer_build=True)

    value: str = "value"

    def outcomes(self) -> list[str]:
        """The columns that hold what was observed. A row with none of them is missing."""
        return [self.value]

    def of_one_sample(self) -> list[str]:
        """The columns that say nothing of another sample under the same conditions."""
        return self.outcomes()

    def labels(self) -> list[str]:
        """The columns whose levels have parameters of their own."""
        return []

    def columns(self) -> list[str]:
        """Every column that must exist."""
        return [*self.outcomes(), *(name for key, name in self if key.endswith("_column") and name)]


class GelOptions(Options):
    gel_column: str | None = None

    def labels(self) -> list[str]:
        return [self.gel_column] if self.gel_column else []

    def gels(self, data: Data) -> tuple[list[str], np.ndarray]:
        """Each gel's ending for the names of its parameters, and (row,) each row's gel."""
        if not self.gel_column:
            return [""], np.zeros(len(data.rows), np.intp)
        names, gels = data.levels(self.gel_column)
        return [f"_{name}" for name in names], gels


@dataclass
class Measurement:
    """The base of measurement models. Write `parameters`, `pointwise` and `simulate`.

    Readings `x` are (batch, row, feature), or (batch, group, cell, feature) if `population` is true. No result
    for one member of the batch may depend on the others.
    """

    Options: ClassVar[type[Options]] = Options
    population: ClassVar[bool] = False
    feature_count: ClassVar[int | None] = None  # None for any number
    accepts_never: ClassVar[bool] = False  # whether an infinite time, for "never", is a valid reading
    in_reading_units: ClassVar[bool] = True  # whether observations are times if the readings are
    factorises: ClassVar[bool] = True  # whether `pointwise` exists
    rows_stand_alone: ClassVar[bool] = True  # whether a row's likelihood uses no other row's readings
    cost_of_a_reading: ClassVar[float] = 0.0  # in scoring, as a share of a species' solve, if that is not slight
    failure: ClassVar[str] = "likelihood not finite"  # the name of a rejection
    tied_threshold: ClassVar[str | None] = None  # the parameter that `threshold_weights` is about
    summarises_cells: ClassVar[bool] = False  # whether a population's row is of all cells, as a share is, not of one
    noise_free_unit: ClassVar[str] = ""  # that of `noise_free`, if it is not the observations'
    method: ClassVar[str] = "a likelihood of our own"  # for a paper's methods
    report_panels: ClassVar[tuple[Panel, ...]] = ()
    weight_meaning: ClassVar[str] = "weight per {unit}"  # of `feature_weights`; the unit is the features'

    data: Data
    options: Any
    observed: np.ndarray = field(init=False)
    category_names: Sequence[str] = field(init=False, default=())  # if there are any, `observed` indexes them
    # What the likelihood is of, if not of the values as they stand. Only likelihoods that agree in it are compared.
    scored_as: tuple = field(init=False, default=())
    signal_features: int | None = field(init=False, default=None)  # how many come before those that only give noise
    # The columns of the `starts` that its own `gain` and `background` are in too, and their places in those.
    first_channels: Mapping[str, int] = field(init=False, default_factory=dict)
    working_values: int = field(init=False, default=0)  # the numbers that one draw's prediction holds beyond its rows'

    def __post_init__(self) -> None:
        self.observed = self.read()

    @classmethod
    def words(cls, options: Any) -> list[str]:
        """The words that are observations in the column `value`, even if they look like gaps."""
        return []

    def read(self) -> np.ndarray:
        """(row,) the observations as numbers, NaN where missing."""
        for column in self.options.columns():
            if self.data.rows.time_scale(column, self.data.time_unit) != 1:
                raise InputError(
                    f"{self.data.place}: the heading of '{column}' gives another unit of time than the model's. "
                    f"Convert the column to {self.data.time_unit}, and head it so."
                )
        observed = self.data.rows.numbers(self.options.value)
        self.data.require(~np.isinf(observed), self.options.value, "Give a finite number, or leave it empty.")
        return observed

    def default_steps(self) -> list[str]:
        """The transforms of the readings, unless the scenario gives `steps` or `normalize`."""
        return []

    def parameters(self) -> dict[str, Parameter]:
        return {}

    def pointwise(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, row) log-likelihoods."""
        raise NotImplementedError

    def log_likelihood(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch,); anything that is not finite is a counted rejection."""
        return np.ascontiguousarray(self.pointwise(x, p)).sum(axis=1)

    def parts(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, any) which add up to the log-likelihood. Where they are rows, derivatives cost less."""
        return np.asarray(self.log_likelihood(x, p), float)[:, None]

    def information(self, x: np.ndarray, p: Values) -> Terms:
        """By default the rows' own log-likelihoods, whose slopes estimate the Fisher matrix where the model fits."""
        return [(self.pointwise(x, p), 1.0)] if self.factorises else []

    def simulate(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray:
        """(batch, row) new observations, coded as `observed` is."""
        raise NotImplementedError

    def noise_free(self, x: np.ndarray, p: Values, rng: np.random.Generator) -> np.ndarray | None:
        """(batch, row) what would be seen without noise, or (batch, row, category) probabilities; None if unknown."""
        return None

    def in_noise_free_unit(self, observed: np.ndarray) -> np.ndarray:
        return observed

    @cached_property
    def censoring_bounds(self) -> np.ndarray:
        """(2, row) the least and the most that each censored row can be; NaN for the other rows."""
        return np.full((2, len(self.observed)), np.nan)

    def censoring_tails(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(batch, tail, censored row) the probabilities of a value above the lower bound, and of one below the upper.

        A row with one finite bound has one tail, which is its likelihood. A kind with intervals must give both.
        """
        return np.exp(self.pointwise(x, p)[:, None, ~np.isnan(self.censoring_bounds[0])])

    def feature_weights(self, p: Values) -> dict[str, np.ndarray]:
        """(batch,) how much each feature counts: in their order, and for one category after another."""
        return {}

    def by_gel(self, p: Values) -> dict[str, Values]:
        """The parameters that hold on each gel, with which `noise_free` takes any readings."""
        return {"": p}

    def readout(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """(batch, row) the readings from 0 to 1; and what gives (batch, point) values at other such places."""
        raise NotImplementedError

    def holds(self, x: np.ndarray, p: Values) -> np.ndarray | None:
        """(batch, row) whether what each row states is true of the model, if rows are statements."""
        return None

    def write(self, simulated: np.ndarray) -> dict[str, np.ndarray]:
        """One simulated data set as the table's columns."""
        return {self.options.value: simulated}

    def derived(self, p: Values) -> dict[str, np.ndarray]:
        """(batch,) quantities that say more than the parameters that they are made of."""
        return {}

    def threshold_weights(self, x: np.ndarray, p: Values) -> np.ndarray:
        """(row, element) how `tied_threshold` must change with each reading, to fit as in this batch of one."""
        raise NotImplementedError

    def fit(self, x: np.ndarray) -> dict[str, Any]:
        """A classical fit of the parameters to fixed readings (row, feature), where the kind has one."""
        return {}
