"""`init`: a first scenario for a model and its tables, or a copy of a shipped example."""

import os
import re
import shlex
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w

from hpcmm.errors import InputError, suggest
from hpcmm.network import Network, load_network, parse
from hpcmm.network.formula import names_in
from hpcmm.problem import Problem
from hpcmm.problem.sources import Sources
from hpcmm.problem.tables import read_table
from hpcmm.run.table_guess import Guess, guess

SCENARIO = "scenario.toml"

_KINDS = {
    "relative": 'arbitrary units: scale and offset are sampled. "gaussian" is for the model\'s own units',
    "ordinal": "ordered categories: the thresholds between them are sampled",
}


@dataclass(frozen=True)
class Scaffold:
    """The new scenario file, which `hpcmm.load` takes as it is. `notes` are the guesses to look over."""

    path: Path
    notes: Sequence[str] = ()

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        path = shlex.quote(str(self.path))
        notes = [f"  - {note}" for note in self.notes]
        steps = [f"  hpcmm check {path}", f"  hpcmm run {path} --out run.zarr"]
        return "\n".join([f"Wrote {self.path}.", *(["Look over:", *notes] if notes else []), "Next:", *steps])


def init(
    model: str | os.PathLike | None = None,
    *data: str | os.PathLike,
    out: str | os.PathLike | None = None,
    example: str | None = None,
    match: Mapping[str, str] | None = None,
    time_unit: str | None = None,
) -> Scaffold:
    """Write a commented scenario that runs. No file is ever overwritten.

    Args:
        model, data: a model file and tables of time courses.
        out: the scenario file, by default scenario.toml; for an example, the folder, by default its name.
        example: copy this shipped example instead.
        match: the observable, formula or parameter that a column or a label stands for.
        time_unit: the model's unit of time; by default that of the first table.
    """
    if example is not None:
        if model is not None or match or time_unit:
            raise InputError("An example brings its own model and data. Give --example with --out alone.")
        return _copy_example(example, Path(out or example))
    if model is None or not data:
        raise InputError(f"Give a model file and a table, or --example with one of: {', '.join(examples())}.")
    path = Path(out or SCENARIO)
    path = path if path.suffix.lower() == ".toml" else path / SCENARIO
    _require_absent(path)
    network = load_network(model)
    for column, meaning in (match or {}).items():
        network.require(parse(meaning, f"--match {column}"), f"--match {column}")
    tables = [read_table(table, ["time", *network.observables]) for table in data]
    known = {text.casefold() for t in tables for c in t.columns for text in (c, *t.texts(c).tolist())}
    for column in (column for column in match or {} if column.casefold() not in known):
        headings = [heading for table in tables for heading in table.columns]
        raise InputError(f"--match: no table has a column or label '{column}'. {suggest(column, headings)}")
    guesses = [guess(table, network, match or {}) for table in tables]
    notes = [f"{Path(file).name}: {note}" for file, one in zip(data, guesses, strict=True) for note in one.notes]
    if not time_unit:
        time_unit = next((one.time_unit for one in guesses if one.time_unit), None)
        notes.insert(
            0,
            f"The model's rates are taken to be per {time_unit}, as in the data. If not, correct `time_unit` "
            "under [simulation]."
            if time_unit
            else "The data's times are taken to be in the model's own unit.",
        )
    text = _text(network, [_relative(file, path.parent) for file in (model, *data)], guesses, time_unit, notes)
    path.parent.mkdir(parents=True, exist_ok=True)
    Problem(Sources.gather(tomllib.loads(text) | {"model": network}, str(path), path.parent, None))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return Scaffold(path, notes)


def examples() -> list[str]:
    return sorted(item.name for item in files("hpcmm.examples").iterdir() if (item / SCENARIO).is_file())


def _copy_example(name: str, folder: Path) -> Scaffold:
    if name not in examples():
        raise InputError(f"There is no example '{name}'. {suggest(name, examples())}")
    items = [item for item in (files("hpcmm.examples") / name).iterdir() if item.is_file()]
    for item in items:
        _require_absent(folder / item.name)
    folder.mkdir(parents=True, exist_ok=True)
    for item in items:
        (folder / item.name).write_bytes(item.read_bytes())
    return Scaffold(folder / SCENARIO)


def _require_absent(path: Path) -> None:
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and init overwrites nothing. Choose another --out.")


def _relative(file: str | os.PathLike, folder: Path) -> str:
    return Path(os.path.relpath(Path(file).resolve(), folder.resolve())).as_posix()


def _text(network: Network, paths: list[str], guesses: list[Guess], unit: str | None, notes: list[str]) -> str:
    data: dict[str, dict[str, Any]] = {}
    for file, one in zip(paths[1:], guesses, strict=True):
        for name, spec in one.data_sets.items():
            data[name if name not in data else f"{name}_{len(data) + 1}"] = {"file": file, **spec}
    lines = [_comment("A first scenario. `hpcmm check` shows how it is read.")]
    lines += [_comment(f"LOOK OVER: {note}") for note in notes]
    lines += [_entry("model", paths[0]), "", "[simulation]"]
    lines += [(_entry("time_unit", unit) if unit else '# time_unit = "s"') + "  # the model's own"]
    lines += ["", *_parameters(network, data, {name for one in guesses for name in one.set_parameters})]
    for name in {label.casefold(): label for one in guesses for label in one.conditions}.values():
        example = next(iter(network.parameters), "NAME")
        lines += ["", f"[conditions.{_key(name)}]", _comment(f"set = {{ {example} = 0 }}")]
    for name, spec in data.items():
        lines += ["", f"[data.{_key(name)}]"]
        remarks = {"kind": _KINDS[spec["kind"]], "categories": "least first", "observable": "a name or a formula"}
        lines += [_entry(k, v) + (f"  # {remarks[k]}" if k in remarks else "") for k, v in spec.items()]
    return "\n".join([*lines, ""])


def _parameters(network: Network, data: dict[str, dict[str, Any]], set_by_data: set[str]) -> Iterator[str]:
    """Rate constants that reach the data get a prior. Other parameters are listed, and keep their values."""
    reaching = network.influences(parse(spec["observable"]) for spec in data.values())
    in_rates = names_in(network.expand(("+", *(reaction.rate for reaction in network.reactions))))
    sizes = names_in(("+", *network.initial_values.values(), network.expand(("+", *network.volumes))))
    free = {name: value for name, value in network.parameters.items() if name not in set_by_data and name[:1] != "_"}
    positive = [name for name, value in free.items() if value > 0 and name in reaching]
    sampled = [name for name in positive if name in in_rates and name not in sizes] or positive
    yield "[parameters]"
    yield "# Each prior is centred on the model's value; sd_log10 = 1 is a factor of ten either way."
    for name in sampled:
        yield _entry(name, {"prior": "log-normal", "sd_log10": 1}) + f"  # {free[name]:g}"
    if rest := [name for name in free if name not in sampled]:
        yield "# These keep the model's values. Give one another number, or a prior."
        yield from (_comment(_entry(name, free[name])) for name in rest)


def _comment(text: str) -> str:
    return "# " + "".join(character if character.isprintable() else " " for character in text)


def _key(name: str) -> str:
    return name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _value(name)


def _entry(name: str, value: Any) -> str:
    return f"{_key(name)} = {_value(value)}"


def _value(value: Any) -> str:
    """TOML on one line, which tomli_w does not do for tables and lists."""
    if isinstance(value, dict):
        return f"{{ {', '.join(_entry(*item) for item in value.items())} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(_value, value))}]"
    return tomli_w.dumps({"x": value}).removeprefix("x = ").rstrip()
