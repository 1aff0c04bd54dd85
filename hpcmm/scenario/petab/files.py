"""A PEtab problem's YAML file and tables, row by row, each with its place for messages.

The `petab` library takes over 3 s to import, on every rank of every run, so it serves only as the tests' oracle.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from hpcmm.errors import InputError, suggest
from hpcmm.network import Formula, parse
from hpcmm.network.formula import substitute
from hpcmm.network.parser import FUNCTIONS, OPERATORS
from hpcmm.tables import read_table

_DEFINING = ("parameter", "condition", "observable", "experiment")
_CONSTANTS = {"true": 1.0, "false": 0.0, "inf": math.inf}
# In PEtab, && binds no tighter than ||.
_OPERATORS = OPERATORS | {"&&": (OPERATORS["||"][0], FUNCTIONS["and"])}
_FUNCTIONS = FUNCTIONS | {"log": lambda x, base=None: ("/", ("log", x), ("log", base)) if base else ("log", x)}


@dataclass(frozen=True)
class Row:
    """One row of a table. `row[column]` is its text, empty where the cell or the column is missing."""

    where: str
    cells: Mapping[str, str]

    def __getitem__(self, column: str) -> str:
        if column in self.cells:
            return self.cells[column]
        return next((cell for name, cell in self.cells.items() if name.lower() == column.lower()), "")

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}")

    def text(self, column: str) -> str:
        if not self[column]:
            raise self.error(f"{column} is missing. Give it.")
        return self[column]

    def numbers(self, column: str, count: int) -> list[float]:
        try:
            numbers = [float(part) for part in self.text(column).split(";")]
        except ValueError:
            numbers = []
        if len(numbers) != count or any(map(math.isnan, numbers)):
            wanted = "a number" if count == 1 else f"{count} numbers with semicolons between them"
            raise self.error(f"{column} is '{self[column]}'. Give {wanted}.")
        return numbers

    def number(self, column: str, default: float | None = None) -> float:
        return self.numbers(column, 1)[0] if self[column] or default is None else default

    def choice(self, column: str, choices: Mapping[str, Any], default: str = "") -> Any:
        """What `choices` holds for the cell."""
        text = self[column] or default
        if (key := text if text in choices else text.lower()) not in choices:
            raise self.error(f"the {column} '{text}' is not supported. {suggest(text, choices)}")
        return choices[key]

    def formulas(self, column: str) -> list[Formula]:
        """The formulas between the cell's semicolons."""
        parts = [part for part in self[column].split(";") if part.strip()]
        return [
            substitute(parse(part, f"{self.where}, {column}", _FUNCTIONS, _OPERATORS), _CONSTANTS) for part in parts
        ]

    def formula(self, column: str) -> Formula:
        if len(formulas := self.formulas(column)) != 1:
            raise self.error(f"{column} is '{self[column]}'. Give one number or formula.")
        return formulas[0]


class Files:
    """`version` is 1 or 2. Version 1 keeps most of its file names in a list of problems."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.notes: list[str] = []  # on how the measurements were read
        try:
            config = yaml.safe_load(path.read_bytes())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}. Check the path.") from None
        except yaml.YAMLError as error:
            raise InputError(f"{path} is not valid YAML: {error}\nCorrect it.") from None
        version = str(config.get("format_version")).partition(".")[0] if isinstance(config, dict) else ""
        if version not in ("1", "2"):
            raise InputError(f"{path} is no PEtab problem: it needs `format_version` 1 or 2.0.0.")
        problems = config.get("problems", [{}])
        if not (isinstance(problems, list) and len(problems) == 1 and isinstance(problems[0], dict)):
            raise InputError(f"{path}: several `problems` in one file are not supported. Keep one.")
        if config.get("extensions"):
            raise InputError(f"{path}: PEtab `extensions` are not supported. Remove them.")
        self.version, self._config = int(version), config | problems[0]

    def paths(self, kind: str) -> list[Path]:
        entry = self._config.get(f"{kind}_files") or self._config.get(f"{kind}_file") or []
        if isinstance(entry, dict):
            entry = [item.get("location") if isinstance(item, dict) else item for item in entry.values()]
        names = entry if isinstance(entry, list) else [entry]
        if not all(isinstance(name, str) and "://" not in name for name in names):
            raise InputError(f"{self.path}: give each {kind} file as a local path; URLs are not supported.")
        return [self.path.parent / name for name in names]

    def model(self) -> Path:
        if len(paths := self.paths("sbml") + self.paths("model")) != 1:
            raise InputError(f"{self.path} names {len(paths)} models; only one is supported. Give one.")
        return paths[0]

    def rows(self, kind: str, key: str) -> Iterator[Row]:
        """The rows of all tables of one kind, each of which must have the column `key`."""
        for path in self.paths(kind):
            table = read_table(path, [key], decimal=".")
            if kind == "measurement":
                self.notes += [f"{path.name}: {note}" for note in table.notes]
            for name in table.columns:
                table.declare(name, self._names)
            columns = {name: table.texts(name).tolist() for name in table.columns}
            columns[key] = columns.pop(table.columns[table.index(key)])
            for index in range(len(table)):
                yield Row(table.where(index), {name: cells[index] for name, cells in columns.items()})

    @cached_property
    def _names(self) -> set[str]:
        """The words that would be gaps, were they not in the model's file or an id in a table."""
        model = self.model()
        names = set(re.findall(r"\w+", model.read_text("latin-1"))) if model.is_file() else set()
        for kind in _DEFINING:
            for path in self.paths(kind):
                names.update(read_table(path, [f"{kind}Id"], decimal=".").gaps(f"{kind}Id"))
        return {name for name in names if name.lower() in ("na", "null", "missing")}

    def by_id(self, kind: str, key: str) -> dict[str, Row]:
        found: dict[str, Row] = {}
        for row in self.rows(kind, key):
            if found.setdefault(row.text(key), row) is not row:
                raise row.error(f"'{row[key]}' is defined twice. Keep one.")
        return found
