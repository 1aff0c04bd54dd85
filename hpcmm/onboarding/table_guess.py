"""What the columns of an unfamiliar table most likely are, for a first scenario."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.network import Network
from hpcmm.tables import Table
from hpcmm.tables.cells import LIKELY_NAMES, is_number, key, split_quantity, split_unit
from hpcmm.tables.time_units import seconds_in

MOST_CONDITIONS = 100
_MOST_GRADES = 7

_TIMES = ("time", "t", "timepoint", "times", "timepoints")
_VALUES = ("value", "measurement", "signal", "intensity", "level", "band", "score", "category", "mean", "y")
_SPREADS = dict.fromkeys(("sd", "std", "stdev", "sigma", "sem", "se", "error", "err"), "sd_column")
_SPREADS |= dict.fromkeys(("var", "variance"), "variance_column")
_LABELS = {"replicate", "rep", "repeat", "lane", "well", "id", "note", "notes", "comment", "comments", "date"}
# Words for a band, from least to most.
_GRADES = (
    "none",
    "absent",
    "no",
    "negative",
    "undetectable",
    "undetected",
    "off",
    "-",
    "trace",
    "+/-",
    "very faint",
    "very weak",
    "very low",
    "faint",
    "weak",
    "low",
    "light",
    "+",
    "medium",
    "moderate",
    "intermediate",
    "mid",
    "++",
    "present",
    "yes",
    "positive",
    "on",
    "strong",
    "high",
    "dark",
    "+++",
    "very strong",
    "very high",
    "++++",
    "saturated",
)


@dataclass
class Guess:
    """`data_sets` holds each set's scenario keys. `notes` are guesses that only the user can settle."""

    data_sets: dict[str, dict[str, Any]] = field(default_factory=dict)
    conditions: list[str] = field(default_factory=list)
    set_parameters: list[str] = field(default_factory=list)
    time_unit: str | None = None
    notes: list[str] = field(default_factory=list)


def guess(table: Table, network: Network, given: Mapping[str, str]) -> Guess:
    """`given` names the observable or parameter that a column, or a label in a column, stands for."""
    outputs = [*network.observables, *(n for n in (*network.expressions, *network.species) if n[:1] != "_")]
    for column in table.columns:
        if not _is_numeric(table, column):
            table.declare(column, {*outputs, *given} & {*table.gaps(column)})
    result, free = Guess(), [column for column in table.columns if table.texts(column).any()]
    given = {key(column): name for column, name in given.items()}

    def meaning(text: str, names: Any) -> str | None:
        if (name := given.get(key(text))) is not None:
            return name if (name in network.parameters) == (names is network.parameters) else None
        return _match(text, names)

    time, result.time_unit = _time_column(table, result.notes)
    free.remove(time)
    common: dict[str, Any] = {"time": time}
    if result.time_unit and table.time_unit(time) != result.time_unit:
        common["time_unit"] = result.time_unit
    spreads = {column: _SPREADS[word] for column in free for word in _words(column) if word in _SPREADS}
    spreads = {c: kind for c, kind in spreads.items() if c not in outputs and key(c) not in given}
    free = [column for column in free if column not in spreads]

    # Long form: one column says what was measured, and another holds the values.
    labels = {column: _distinct(table, column) for column in free}
    naming = next((c for c in free if all(meaning(label, outputs) for label in labels[c])), None)
    wide = {column: name for column in free if (name := meaning(column, outputs))}
    value = next((column for column in free if set(_words(column)) & set(_VALUES)), None)
    if naming and value and value != naming:
        free = [column for column in free if column not in (naming, value)]
        texts = np.strings.lower(table.texts(naming))
        parts = [(str(meaning(t, outputs)), value, {naming: t}, texts == t.lower()) for t in labels[naming]]
    else:
        if not wide and value and len(network.observables) == 1:
            wide = {value: network.observables[0]}
        free = [column for column in free if column not in wide]
        parts = [(name, column, {}, np.ones(len(table), bool)) for column, name in wide.items()]
    if not parts:
        unknown = next((column for column in free if column != naming), time)
        raise InputError(
            f"{table.name}: no column is named after an observable of the model. Say what a column holds, "
            f"as in --match '{unknown}={outputs[0]}'. {suggest(unknown, outputs)}"
        )

    for column in free:
        if not _is_numeric(table, column):
            table.declare(column, LIKELY_NAMES)
            labels[column] = _distinct(table, column)
        if (parameter := meaning(column, network.parameters)) and _is_numeric(table, column):
            common.setdefault("set", {})[parameter] = column if column.isidentifier() else f"`{column}`"
            result.set_parameters.append(parameter)
            if unit := split_unit(column)[1] or _unit_of_cells(table, column):
                common.setdefault("units", {})[column] = unit
                result.notes.append(f"'{column}' sets {parameter}. Convert from {unit} there if need be.")
        elif len(labels[column]) > 1 and not set(_words(column)) <= _LABELS:
            _add_unknown_column(table, column, labels[column], common, result)

    unused = set(spreads)
    for observable, column, where, rows in parts:
        spec = {**({"where": where} if where else {}), "value": column, "observable": observable}
        spec |= _kind(table.subset(rows), column, result)
        own = [c for c in spreads if _is_spread_of(c, column, {part[1] for part in parts})]
        if spec["kind"] == "relative" and own:
            spec[spreads[own[0]]] = own[0]
            unused.discard(own[0])
        name = re.sub(r"\W+", "_", observable).strip("_")
        while name in result.data_sets:
            name += "_again"
        result.data_sets[name] = {"kind": spec.pop("kind"), **common, **spec}
    result.notes += [f"'{column}' is not used. Name it as a data set's `sd_column`." for column in sorted(unused)]
    return result


def _add_unknown_column(table: Table, column: str, labels: list[str], common: dict, result: Guess) -> None:
    """A column that tells rows apart is probably a treatment, which only the user can put in the model."""
    is_treatment = not _is_numeric(table, column) and table.texts(column).all()
    if is_treatment and "condition_column" not in common and len(labels) <= MOST_CONDITIONS:
        common["condition_column"], result.conditions = column, labels
        result.notes.append(f"Say under [conditions] what each '{column}' changes. Until then they are alike.")
    else:
        result.notes.append(
            f"The column '{column}' is not used. If it is a dose or a reading, start again with "
            f"--match '{column}=NAME', naming its parameter or observable."
        )


def _is_spread_of(spread: str, column: str, value_columns: set[str]) -> bool:
    """`pERK_sd` belongs to `pERK`; a bare `sd` only to a table's one column of values."""
    subject = set(_words(spread)) - set(_SPREADS)
    return [c for c in value_columns if subject <= set(_words(c))] == [column]


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", key(split_unit(text)[0]))


def _match(text: str, names: Any) -> str | None:
    """The name that `text` is, or that it only adds a word such as 'band' to."""
    if text in names:
        return text
    extra = {*_VALUES, "blot", "norm", "normalized", "normalised", "au"}
    for words in (_words(text), [word for word in _words(text) if word not in extra]):
        if words and len(found := {n for n in names if "".join(_words(n)) == "".join(words)}) == 1:
            return found.pop()
    return None


def _distinct(table: Table, column: str) -> list[str]:
    return list({key(text): text for text in table.texts(column).tolist() if text}.values())


def _is_numeric(table: Table, column: str) -> bool:
    return all(map(split_quantity, _distinct(table, column)))


def _unit_of_cells(table: Table, column: str) -> str | None:
    return next((found[1] for found in map(split_quantity, _distinct(table, column)) if found and found[1]), None)


def _time_column(table: Table, notes: list[str]) -> tuple[str, str | None]:
    """The column and its unit, as in `time (min)`, `time_s`, `hours` or `5 min`."""
    found = [
        c
        for c in table.columns
        if (w := _words(c)) and w[0] in _TIMES and (len(w) == 1 or w[0] == "time" or seconds_in(w[-1]))
    ]
    found = found or [c for c in table.columns if len(c) > 2 and seconds_in(c)]
    if len(found) != 1:
        raise InputError(
            f"{table.name}: {len(found)} columns look like the time, among {', '.join(table.columns[:20])}. "
            "Head exactly one 'time', or 'time (min)' to give its unit."
        )
    (column,) = found
    for unit in (table.time_unit(column), _unit_of_cells(table, column)):
        if unit and seconds_in(unit):
            return column, unit
    colons = {text.count(":") for text in _distinct(table, column)}
    if 1 in colons:
        notes.append(f"'{column}' is read as h:mm. If it is mm:ss, set the data's `time_unit` to min.")
    return column, "h" if 1 in colons else "s" if 2 in colons else None


def _kind(table: Table, column: str, result: Guess) -> dict[str, Any]:
    labels = _distinct(table, column)
    mostly_numbers = 2 * sum(map(is_number, labels)) > len(labels)
    if _is_numeric(table, column) or mostly_numbers or sum(map(bool, map(split_quantity, labels))) > _MOST_GRADES:
        values = table.numbers(column)
        values = values[~np.isnan(values)]
        if not (len(labels) > 1 and len(values) > len(labels) and np.isin(values, range(_MOST_GRADES)).all()):
            return {"kind": "relative"}
        result.notes.append(f"'{column}' holds a few whole numbers, so it is read as scores: kind = ordinal.")
        return {"kind": "ordinal", "categories": list(range(int(values.min()), int(values.max()) + 1))}
    if all(key(label) in _GRADES for label in labels):
        labels.sort(key=lambda label: _GRADES.index(key(label)))
    else:
        result.notes.append(f"Put the categories of '{column}' in order, least first. They are as they came.")
    if "-" in table.gaps(column):
        result.notes.append(
            f"A dash in '{column}' is read as not measured. If it means no band, add it to `categories`."
        )
    return {"kind": "ordinal", "categories": labels}
