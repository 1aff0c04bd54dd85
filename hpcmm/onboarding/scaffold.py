"""`init`: a first scenario for a model and its tables, or a copy of a shipped example."""

import math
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
from hpcmm.network.protocol import ProtocolNetwork
from hpcmm.onboarding.comparison_guess import is_open_ended
from hpcmm.onboarding.headings import Guess
from hpcmm.onboarding.protocol_guess import guess_in_protocol
from hpcmm.onboarding.table_guess import guess
from hpcmm.outputs import check_folder
from hpcmm.posterior.problem import Problem
from hpcmm.scenario.document import Document
from hpcmm.scenario.protocols import Adoption, grid_start
from hpcmm.scenario.sources import Sources
from hpcmm.tables import Table, read_table

SCENARIO = "scenario.toml"

_KINDS = {
    "relative": 'arbitrary units: scale and offset are sampled. "gaussian" is for the model\'s own units',
    "gaussian": 'the model\'s own units. "relative" is for arbitrary ones',
    "blot": "band intensities: each gel's scale and background are sampled",
    "fold-change": "ratios to a reference lane, whose error they share",
    "monotone": "an unknown rising function of the observable, which is sampled",
    "comparison": "each row says that one reading is above or below another",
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
        steps = [
            f"  hpcmm check {path}",
            f"  hpcmm optimize {path} --report fit.html",
            f"  hpcmm run {path} --out run.zarr",
        ]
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
        model, data: a model file, and tables of time courses, doses or comparisons. A BNGL protocol needs no table.
        out: the scenario file, by default scenario.toml; for an example, the folder, by default its name.
        example: copy this shipped example instead.
        match: the observable, formula or parameter that a column or a label stands for.
        time_unit: the model's unit of time; by default that of the first table.
    """
    if example is not None:
        if model is not None or match or time_unit:
            raise InputError("An example brings its own model and data. Give --example with --out alone.")
        return _copy_example(example, Path(out or example))
    incomplete = InputError(f"Give a model file and a table, or --example with one of: {', '.join(examples())}.")
    if model is None:
        raise incomplete
    path = Path(out or SCENARIO)
    path = path if path.suffix.lower() == ".toml" else path / SCENARIO
    _require_absent(path)
    network = load_network(model)
    protocol = Adoption(network) if isinstance(network, ProtocolNetwork) else None
    if not data and not protocol:
        raise incomplete
    match = match or {}
    for column, meaning in match.items():
        network.require(parse(meaning, f"--match {column}"), f"--match {column}")
    tables = [read_table(table, ["time", *network.observables]) for table in data]
    known = {text.casefold() for t in tables for c in t.columns for text in (c, *t.texts(c).tolist())}
    known |= {re.sub(r"^(left|right)[_ ]", "", text) for text in known}
    for column in (column for column in match if column.casefold() not in known):
        headings = [heading for table in tables for heading in table.columns]
        raise InputError(f"--match: no table has a column or label '{column}'. {suggest(column, headings)}")
    guesses = [guess_in_protocol(t, protocol, match) if protocol else guess(t, network, match) for t in tables]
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
    _end_comparisons(tables, guesses, time_unit, notes)
    if placeholders := _placeholders(network):
        notes.append(f"The file gives no value for {', '.join(placeholders)}. Narrow each prior to what is plausible.")
    paths = [_relative(file, path.parent) for file in (model, *data)]
    text = _text(network, protocol, paths, guesses, time_unit, notes)
    path.parent.mkdir(parents=True, exist_ok=True)
    Problem(Sources.gather(Document(tomllib.loads(text) | {"model": network}, str(path), path.parent)))
    with path.open("x", encoding="utf-8") as file:
        file.write(text)
    return Scaffold(path, notes)


def _end_comparisons(tables: list[Table], guesses: list[Guess], unit: str | None, notes: list[str]) -> None:
    """What holds always is taken to hold for as long as anything was measured."""
    specs = [(table, spec) for table, one in zip(tables, guesses, strict=True) for spec in one.data_sets.values()]
    times = [0.0]
    for table, spec in specs:
        if "time" in spec:
            times += [t for t in table.times(spec["time"], spec.get("time_unit"), unit).tolist() if t < math.inf]
    for table, spec in specs:
        if spec["kind"] == "comparison" and not spec.keys() & {"until", "scan"} and is_open_ended(table):
            spec["until"] = max(times) or 1.0
            notes.append(
                f"{Path(table.name).name}: always and once reach to the time {spec['until']:g}. Correct `until`."
            )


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
    check_folder(path.parent)
    if os.path.lexists(path):
        raise InputError(f"{path} exists, and init overwrites nothing. Choose another --out.")


def _relative(file: str | os.PathLike, folder: Path) -> str:
    return Path(os.path.relpath(Path(file).resolve(), folder.resolve())).as_posix()


def _text(
    network: Network,
    protocol: Adoption | None,
    paths: list[str],
    guesses: list[Guess],
    unit: str | None,
    notes: list[str],
) -> str:
    data: dict[str, dict[str, Any]] = {}
    for file, one in zip(paths[1:], guesses, strict=True):
        for name, spec in one.data_sets.items():
            data[name if name not in data else f"{name}_{len(data) + 1}"] = {"file": file, **spec}
    lines = [_comment("A first scenario. `hpcmm check` shows how it is read.")]
    lines += [_comment(f"LOOK OVER: {note}") for note in notes]
    lines += [_entry("model", paths[0]), "", "[simulation]"]
    lines += [(_entry("time_unit", unit) if unit else '# time_unit = "s"') + "  # the model's own"]
    given = {name for one in guesses for name in one.set_parameters}
    if protocol:
        protocol.add_final(but=given)
        lines += _protocol_keys(protocol, has_data=bool(data))
        given |= _always_set(protocol, data)
    readings = [text for one in guesses for text in one.observables]
    lines += ["", *_parameters(network, readings, given), *(_protocol_conditions(protocol) if protocol else ())]
    for name in {label.casefold(): label for one in guesses for label in one.conditions}.values():
        example = next(iter(network.parameters), "NAME")
        lines += ["", f"[conditions.{_key(name)}]", _comment(f"set = {{ {example} = 0 }}")]
    for name, spec in data.items():
        lines += ["", f"[data.{_key(name)}]"]
        remarks = {"kind": _KINDS[spec["kind"]], "categories": "least first", "observable": "a name or a formula"}
        lines += [_entry(k, v) + (f"  # {remarks[k]}" if k in remarks else "") for k, v in spec.items()]
    return "\n".join([*lines, ""])


def _protocol_keys(protocol: Adoption, has_data: bool) -> Iterator[str]:
    yield "use_protocol = false  # the model file's protocol is written out below"
    if (start := grid_start(protocol.conditions)) is not None:
        yield _entry("grid_start", start) + "  # earlier times only lead up to the experiment"
    if not has_data and (duration := max(one.stages[-1].end for one in protocol.simulations({}) if one.final)) > 0:
        yield _entry("duration", duration)


def _protocol_conditions(protocol: Adoption) -> Iterator[str]:
    if protocol.parameters:
        yield "# These only carry values to the conditions' changes."
        yield from (_entry(*item) for item in protocol.parameters.items())
    for name, keys in protocol.conditions.items():
        yield from ("", f"[conditions.{_key(name)}]")
        yield from (_entry(key, value) for key, value in keys.items() if key != "changes")
        if changes := keys.get("changes"):
            yield from ("changes = [", *(f"    {_value(change)}," for change in changes), "]")
        species = dict.fromkeys(re.findall(r"\b__s\d+\b", str(keys)))
        yield from (_comment(f"{one} is {protocol.network.labels[one]}") for one in species)


def _always_set(protocol: Adoption, data: dict[str, dict[str, Any]]) -> set[str]:
    """The parameters whose own values no data set sees."""
    used = [protocol.conditions.get(spec.get("condition", ""), {}) for spec in data.values()]
    if any("condition_column" in spec or spec["kind"] == "comparison" for spec in data.values()):
        used = list(protocol.conditions.values())
    settings = [keys.get("set", {}) for keys in used]
    read = names_in(("+", *(parse(text) for each in settings for text in each.values())))
    return {name for each in settings for name in each if all(name in other for other in settings)} - read


def _placeholders(network: Network) -> list[str]:
    return [name for name, value in network.parameters.items() if math.isnan(value)]


def _parameters(network: Network, readings: list[str], set_by_data: set[str]) -> Iterator[str]:
    """What the file marks `__FREE` gets a prior, or else the rate constants that reach the data."""
    reaching = network.influences(map(parse, readings or network.observables))
    in_rates = names_in(network.expand(("+", *(reaction.rate for reaction in network.reactions))))
    sizes = names_in(("+", *network.initial_values.values(), network.expand(("+", *network.volumes))))
    free = {name: value for name, value in network.parameters.items() if name not in set_by_data and name[:1] != "_"}
    positive = [name for name, value in free.items() if value > 0 and name in reaching]
    rates = [name for name in positive if name in in_rates and name not in sizes]
    placeholders = _placeholders(network)
    centred = [name for name in positive if "__FREE" in name] or ([] if placeholders else rates or positive)
    sampled = placeholders + centred
    yield "[parameters]"
    yield from (_entry(name, {"prior": "log-uniform", "lower": 1e-6, "upper": 1e6}) for name in placeholders)
    if centred:
        yield "# Each prior is centred on the model's value; sd_log10 = 1 is a factor of ten either way."
    for name in centred:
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
