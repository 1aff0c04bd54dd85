"""All that a problem is made from, gathered from a scenario's files or from a run store's bundle."""

import ast
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.measurement import Measurement
from hpcmm.measurement.filters import matching
from hpcmm.network import Network
from hpcmm.scenario.document import Document
from hpcmm.scenario.kinds import class_reference, find_kind, options_of, own_file, running_class
from hpcmm.scenario.own_code import excerpt, source_of
from hpcmm.scenario.protocols import follow_protocol
from hpcmm.scenario.schema import Scenario, TableSource
from hpcmm.scenario.toml import validate
from hpcmm.tables import Table
from hpcmm.tables.cells import TEXT

# Keys that say where things are found or how the run is steered, and leave the posterior as it is.
_INCIDENTAL = {"model", "title", "sampler"}
_MOST_DIFFERENCES = 20
_COUNTS = "rows.json"


@dataclass(frozen=True)
class RowCounts:
    """What became of a table's rows, and the reader's `notes` on it. Prints as a sentence."""

    used: int
    missing: int
    held_out: int
    excluded: int
    notes: list[str]

    def __str__(self) -> str:
        rest = {
            "skipped without a value": self.missing,
            "held out": self.held_out,
            "left out by `where`": self.excluded,
        }
        counts = "".join(f", {count:,} {fate}" for fate, count in rest.items() if count) or ", none skipped"
        return " ".join([f"{self.used:,} row{'s' * (self.used != 1)} used{counts}.", *self.notes])


@dataclass(frozen=True)
class Sources:
    """`tables` and `code` are keyed by `data.NAME` or `populations.NAME`. Trimmed sources have `counts`."""

    name: str
    scenario: Scenario
    network: Network
    tables: Mapping[str, Table]
    code: Mapping[str, bytes]
    counts: Mapping[str, RowCounts] | None = None

    @classmethod
    def gather(cls, document: Document) -> "Sources":
        name, folder = document.name, document.folder
        if document.is_selection:
            raise InputError(f"{name} has candidates, so it is a selection scenario. Give it to `hpcmm select`.")
        scenario = validate(Scenario, document.content, name)
        tables, code = {}, {}
        for key, population in scenario.populations.items():
            if population.file is not None:
                columns = [*population.relative.values(), *population.absolute.values()]
                tables[f"populations.{key}"] = document.table(population, columns, f"{name}, populations.{key}")
        for key, spec in scenario.data.items():
            place = f"{name}, data.{key}"
            if file := own_file(spec.kind):
                if not (folder / file).is_file():
                    raise InputError(f"{place}.kind: there is no file {folder / file}. Check the path.")
                if running := running_class(folder / file, spec.kind):
                    spec.kind = running
                else:
                    code[f"data.{key}"] = (folder / file).read_bytes()
            options = options_of(spec, find_kind(spec.kind, code.get(f"data.{key}"), place), place)
            named = (spec.time, spec.condition_column, spec.observable_column, spec.cell)
            tables[f"data.{key}"] = document.table(spec, [*options.columns(), *filter(None, named), *spec.where], place)
        return cls(name, *follow_protocol(scenario, document.network(scenario.model, name), tables, name), tables, code)

    def kind(self, dataset: str) -> type[Measurement]:
        key = f"data.{dataset}"
        return find_kind(self.scenario.data[dataset].kind, self.code.get(key), f"{self.name}, {key}")

    def with_outcome_columns(self) -> "Sources":
        """The same, with an empty column wherever a table lacks one for its observations."""
        tables = dict(self.tables)
        for name, spec in self.scenario.data.items():
            table = tables[f"data.{name}"]
            new = [c for c in options_of(spec, self.kind(name), self.name).outcomes() if not table.has(c)]
            empty = [np.full(len(table), "", dtype=TEXT)] * len(new)
            tables[f"data.{name}"] = replace(table, columns=[*table.columns, *new], data=[*table.data, *empty])
        return replace(self, tables=tables)

    def bundle(self) -> dict[str, bytes]:
        """Files of text, from which `from_bundle` makes the same sources on any machine.

        For a store, trim them first.
        """
        scenario = self.scenario.model_dump(exclude_unset=True, exclude={"model"})
        code = dict(self.code)
        for key, table in self.tables.items():
            section, _, name = key.partition(".")
            entry = scenario[section][name]
            entry["file"] = Path(table.name).name
            entry.pop("url", None)  # It may hold a password.
            if isinstance(kind := entry.get("kind"), type):
                entry["kind"], code[key] = class_reference(kind), source_of(kind).encode()
        index = {"name": Path(self.name).name, "tables": list(self.tables), "code": list(code)}
        return {
            "scenario.json": json.dumps({**scenario, "model": self.network.name}, default=_plain).encode(),
            "index.json": json.dumps(index).encode(),
            "network.json": self.network.to_json().encode(),
            **({} if self.counts is None else {_COUNTS: json.dumps(self.counts, default=asdict).encode()}),
            **{f"table{number}.json": table.to_bytes() for number, table in enumerate(self.tables.values())},
            **{f"code{number}.py": content for number, content in enumerate(code.values())},
        }

    @classmethod
    def from_bundle(cls, files: Mapping[str, bytes]) -> "Sources":
        """This runs none of the bundle's code."""
        index, content = json.loads(files["index.json"]), json.loads(files["scenario.json"])
        tables, counts = {}, stored_counts(files)
        for number, key in enumerate(index["tables"]):
            section, _, name = key.partition(".")
            tables[key] = Table.from_bytes(content[section][name]["file"], files[f"table{number}.json"])
        code = {key: files[f"code{number}.py"] for number, key in enumerate(index["code"])}
        for key in code if counts is None else ():  # Such a bundle holds the user's whole script.
            file, _, name = content["data"][key.removeprefix("data.")]["kind"].rpartition(":")
            if file == "__main__.py":
                code[key] = excerpt(code[key], name, {})
        network = Network.from_json(files["network.json"])
        return cls(index["name"], validate(Scenario, content, index["name"]), network, tables, code)


def stored_counts(files: Mapping[str, bytes]) -> dict[str, RowCounts] | None:
    """By table. None for a bundle that is not trimmed, as those before store format 3 are."""
    return {key: RowCounts(**row) for key, row in json.loads(files[_COUNTS]).items()} if _COUNTS in files else None


def differences(old_files: Mapping[str, bytes], new_files: Mapping[str, bytes]) -> list[str]:
    """What differs between two bundles, among all that the posterior depends on."""

    def essentials(files: Mapping[str, bytes]) -> dict[str, Any]:
        sources = Sources.from_bundle(files)
        scenario = sources.scenario.model_dump(exclude=_INCIDENTAL)
        for entry in (*scenario["data"].values(), *scenario["populations"].values()):
            for key in TableSource.model_fields:
                del entry[key]
        network = json.loads(sources.network.to_json())
        del network["name"], network["labels"]
        tables = {key: _content(table, key, sources.scenario) for key, table in sources.tables.items()}
        priors = {name: prior["description"] for name, prior in json.loads(files["priors.json"]).items()}
        return {
            **scenario,
            "model": network,
            "table of": tables,
            "code of": {key: ast.dump(ast.parse(code)).encode() for key, code in sources.code.items()},
            "prior of": priors,
            "the order of sampled parameters": ", ".join(priors),
            "the order of data sets": ", ".join(scenario["data"]),
        }

    found = list(_compare(essentials(old_files), essentials(new_files), ""))
    return found if len(found) <= _MOST_DIFFERENCES else [*found[:_MOST_DIFFERENCES], "and more"]


def _content(table: Table, key: str, scenario: Scenario) -> dict[str, list[str]]:
    """Each column's cells, without the rows that `where` leaves out, unless rows are a population's cells by number."""
    spec = scenario.data[key.removeprefix("data.")] if key.startswith("data.") else None
    if spec and not (spec.population and not spec.cell and not spec.average):
        table = table.subset(matching(table, spec.where))
    return dict(zip(table.columns, map(_cells, table.data), strict=True))


def _cells(column: np.ndarray) -> list[str]:
    """Cells in a form that saving the table another way does not change."""

    def plain(cell: Any) -> str:
        try:
            return repr(float(cell or "nan")) if cell != 0 else "0.0"
        except ValueError:
            return str(cell)

    return list(map(plain, column.tolist()))


def _compare(old: Any, new: Any, path: str) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _compare(
                old.get(key), new.get(key), f"{path}{' ' if path.endswith(' of') else '.' * bool(path)}{key}"
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for number, pair in enumerate(zip(old, new, strict=True), start=1):
            yield from _compare(*pair, f"{path}[{number}]")
    elif old != new and repr(old) != repr(new):
        was, now = (
            f"{len(x)} entries" if isinstance(x, list) else "absent" if x is None else str(x)[:80] for x in (old, new)
        )
        yield f"{path} changed" if isinstance(old, bytes) else f"{path} was {was} and is now {now}"


def _plain(item: Any) -> Any:
    return item.tolist() if isinstance(item, np.ndarray | np.generic) else str(item)
