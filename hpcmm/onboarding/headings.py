"""What the words in a heading or a label most likely name."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from hpcmm.network import Network
from hpcmm.tables import Table
from hpcmm.tables.cells import key, split_quantity, split_unit

VALUES = ("value", "measurement", "signal", "intensity", "level", "band", "score", "category", "mean", "y", "fold")
_BESIDE_A_NAME = {*VALUES, "blot", "norm", "normalized", "normalised", "au", "change", "fret", "ratio"}


@dataclass
class Guess:
    """`data_sets` holds each set's scenario keys. `notes` are guesses that only the user can settle."""

    data_sets: dict[str, dict[str, Any]] = field(default_factory=dict)
    observables: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    set_parameters: list[str] = field(default_factory=list)
    time_unit: str | None = None
    notes: list[str] = field(default_factory=list)


class Meanings:
    """`given` names the observable or parameter that a column, or a label in a column, stands for."""

    def __init__(self, network: Network, given: Mapping[str, str]) -> None:
        self.outputs = [*network.observables, *(n for n in (*network.expressions, *network.species) if n[:1] != "_")]
        self.given, self._parameters = {key(column): name for column, name in given.items()}, network.parameters

    def observable(self, text: str) -> str | None:
        name = self.given.get(key(text))
        return _match(text, self.outputs) if name is None else None if name in self._parameters else name

    def parameter(self, text: str) -> str | None:
        name = self.given.get(key(text))
        return _match(text, self._parameters) if name is None else name if name in self._parameters else None


def words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", key(split_unit(text)[0]))


def _match(text: str, names: Collection[str]) -> str | None:
    """The name that `text` is, or that it only adds a word such as 'band' to."""
    if text in names:
        return text
    for some in (words(text), [word for word in words(text) if word not in _BESIDE_A_NAME]):
        if some and len(found := {n for n in names if "".join(words(n)) == "".join(some)}) == 1:
            return found.pop()
    return None


def in_formula(column: str) -> str:
    return column if column.isidentifier() else f"`{column}`"


def distinct(table: Table, column: str) -> list[str]:
    return list({key(text): text for text in table.texts(column).tolist() if text}.values())


def is_numeric(table: Table, column: str) -> bool:
    return all(map(split_quantity, distinct(table, column)))
