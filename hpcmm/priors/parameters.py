"""Every named quantity of a problem: the model's, the scenario's own, and the measurement models'."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.measurement import Parameter
from hpcmm.network import Formula
from hpcmm.network.formula import names_in
from hpcmm.priors.densities import Priors
from hpcmm.priors.families import with_arguments
from hpcmm.priors.shapes import Prior
from hpcmm.priors.written import make_prior
from hpcmm.scenario.schema import ParameterSpec
from hpcmm.scenario.toml import validate

# A store and the tables that commands print use these beside the parameters' names.
_RESERVED = ("chain", "draw", "time", "log_likelihood", "log_prior", "log_posterior", "status")


class Parameters:
    """Values travel as a matrix with a row for each replica and a column for each name in `nominal`."""

    def __init__(self, defaults: Mapping[str, float], specs: Mapping[str, ParameterSpec], place: str) -> None:
        self.nominal: dict[str, float] = dict(defaults)
        self.columns = {name: column for column, name in enumerate(defaults)}
        self.priors: dict[str, Prior] = {}
        self._place, self._model_names = place, list(defaults)
        chosen: dict[str, ParameterSpec] = {}
        words = {key: key.replace(",", " ").split() for key in specs}
        written = {word for some in words.values() for word in some}
        for key, spec in specs.items():
            for pattern in words[key]:
                if not set(pattern) & set("*?["):
                    chosen[pattern] = spec
                elif matches := [name for name in defaults if fnmatchcase(name, pattern)]:
                    # A name that is written out overrides a pattern, wherever it stands.
                    chosen |= {name: spec for name in matches if name not in written}
                else:
                    raise InputError(f"{place}, parameters: '{pattern}' matches none. {suggest(pattern, defaults)}")
        self.extras = [name for name in chosen if name not in defaults]
        self._unused = set(self.extras)
        listed = [*(name for name in defaults if name in chosen), *self.extras]
        for name in _parents_first({name: chosen[name] for name in listed}, place):
            default = None if np.isnan(defaults.get(name, np.nan)) else defaults[name]  # NaN marks a placeholder
            self._define(name, chosen[name], default, False, f"{place}, parameters.{name}")

    def note_use(self, formula: Formula) -> None:
        self._unused -= names_in(formula)

    def refuse_unused(self) -> None:
        """A new name that nothing uses is a slip of the pen."""
        for name in sorted(self._unused):
            raise self._unknown(name)

    def declare(self, owner: str, key: str, default: Parameter, given: Any, place: str) -> np.ndarray:
        """Add the parameter `key` of a data set or population. Gives the column of each of its elements.

        `given` is None, a number, a prior, the name of a parameter to share, or for a vector a list of these.
        One prior for a vector may hold a list of values.
        """
        elements = [key] if default.elements is None else list(default.elements)

        def each(item: Any) -> Sequence[Any]:
            if not isinstance(item, list | tuple):
                return [item] * len(elements)
            if len(item) != len(elements):
                raise InputError(f"{place}: give one entry, or one for each of {', '.join(elements)}.")
            return item

        entries = each(given)
        if isinstance(given, dict) and "value" in given:
            entries = [given | {"value": value} for value in each(given["value"])]
        columns = []
        for element, entry, value in zip(elements, entries, each(default.value), strict=True):
            name = entry if isinstance(entry, str) else f"{owner}_{element}"
            if isinstance(entry, str):
                if name not in self.nominal:
                    raise InputError(f"{place}: there is no parameter '{name}'. {suggest(name, self.nominal)}")
                self.note_use(name)
            elif name in self.nominal:
                raise InputError(f"{place}: '{name}' is declared twice. Give it here alone, or rename '{owner}'.")
            else:
                if entry is None or (isinstance(entry, dict) and "prior" not in entry):
                    entry = {**(default.prior or {}), "value": value, **(entry or {})}
                self._define(name, validate(ParameterSpec, entry, place), value, default.positive, place, fallback=True)
            columns.append(self.columns[name])
        return np.array(columns, dtype=np.intp)

    def share(self, name: str, entry: Mapping[str, Any], place: str) -> None:
        """Add a parameter with this prior, unless the scenario or another data set has given it."""
        if name not in self.nominal:
            self._define(name, validate(ParameterSpec, entry, place), None, True, place)
        self.note_use(name)

    def _define(
        self, name: str, spec: ParameterSpec, default: float | None, positive: bool, place: str, fallback: bool = False
    ) -> None:
        """With `fallback`, a prior's own median comes before the default as the nominal value."""
        value = default if spec.value is None else spec.value
        for key, parent in spec.parents.items():
            if parent not in self.nominal:
                raise InputError(f"{place}.{key}: there is no parameter '{parent}'. {suggest(parent, self.nominal)}")
            self.note_use(parent)
        if fixed := {key: self.nominal[parent] for key, parent in spec.parents.items() if parent not in self.priors}:
            spec = validate(ParameterSpec, spec.model_dump(exclude_none=True) | fixed, place)
        if name in self._unused and value is None and spec.prior is not None:
            try:
                make_prior(spec, value, positive, place, self.priors)
            except InputError as error:
                raise InputError(f"{error} {self._unknown(name)}") from None
        if prior := make_prior(spec, value, positive, place, self.priors):
            if name in _RESERVED or "/" in name or name.startswith(("__", ".")):
                raise InputError(f"{place}: a sampled parameter cannot be called '{name}'. Rename it.")
            self.priors[name] = prior
            if value is None or (fallback and spec.value is None):
                if given := prior.given:
                    prior = with_arguments({**given, **{key: self.nominal[p] for key, p in spec.parents.items()}})
                value = Priors({name: prior}).quantiles(np.array([0.5])).item()
        if value is None:
            raise InputError(f"{place}: give a value or a prior.")
        if positive and value < 0:
            raise InputError(f"{place}: {name} is {value:g}, but cannot be below zero.")
        self.nominal[name] = float(value)
        self.columns.setdefault(name, len(self.columns))

    def _unknown(self, name: str) -> InputError:
        return InputError(
            f"{self._place}, parameters: the model has no parameter '{name}', and nothing else uses that name. "
            f"{suggest(name, self._model_names)}"
        )


def _parents_first(specs: Mapping[str, ParameterSpec], place: str) -> list[str]:
    """In their own order, but with each after the arguments of its prior."""
    ordered: dict[str, None] = {}

    def add(name: str, *children: str) -> None:
        if name in children:
            circle = " -> ".join([*children, name])
            raise InputError(f"{place}, parameters: the priors of {circle} depend on each other. Break the circle.")
        for parent in specs[name].parents.values():
            if parent in specs and parent not in ordered:
                add(parent, *children, name)
        ordered[name] = None

    for name in specs:
        add(name)
    return list(ordered)
