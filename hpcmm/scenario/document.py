"""A scenario as it is given, in a file or in Python, and the models and tables that it names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from hpcmm.errors import InputError
from hpcmm.network import Network, load_network
from hpcmm.scenario.schema import TableSource
from hpcmm.scenario.toml import read_toml
from hpcmm.tables import Table, locate, read_table


def is_petab(path: str | Path) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml")


@dataclass(frozen=True)
class Document:
    """`content` is not yet validated. Its paths start from `folder`; `data_dir` is searched first for tables."""

    content: dict[str, Any]
    name: str
    folder: Path
    data_dir: str | PathLike[str] | None = None
    _networks: dict[Any, Network] = field(default_factory=dict)

    @classmethod
    def read(cls, source: Any, data_dir: str | PathLike[str] | None = None) -> "Document":
        """Of a scenario file, a PEtab file, or a dictionary with a scenario's keys. A document is passed through."""
        if data_dir is not None and not Path(data_dir).is_dir():
            raise InputError(f"There is no folder {data_dir}. Check --data-dir.")
        if isinstance(source, cls):
            return source
        if isinstance(source, Mapping):
            return cls(dict(source), "the scenario", Path(), data_dir)
        if is_petab(path := Path(source)):
            from hpcmm.scenario.petab.translation import to_scenario

            return cls(to_scenario(path), str(path), path.parent, data_dir)
        return cls(read_toml(path), str(path), path.parent, data_dir)

    @property
    def is_selection(self) -> bool:
        return "candidates" in self.content

    def network(self, model: Any, place: str) -> Network:
        """A file that several candidates name is read once."""
        if model is None:
            raise InputError(f'{place} has no model. Add model = "FILE".')
        if not isinstance(model, str | PathLike):
            return load_network(model)
        if model not in self._networks:
            self._networks[model] = load_network(self.folder / model)
        return self._networks[model]

    def table(self, source: TableSource, expect: Sequence[str], place: str) -> Table:
        if isinstance(found := source.file, str | PathLike):
            found = locate(found, self.folder, self.data_dir, source.url, source.sha256)
        elif not hasattr(found, "columns"):
            raise InputError(f"{place}: name the table in `file`.")
        return read_table(found, expect, source.sheet, source.decimal, source.header, source.compensate)
