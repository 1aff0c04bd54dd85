"""What the columns of an unfamiliar table most likely are, for a first scenario."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.network import Network
from hpcmm.onboarding.blot_guess import Gels
from hpcmm.onboarding.comparison_guess import guess_comparisons, is_of_comparisons
from hpcmm.onboarding.headings import VALUES, Guess, Meanings, distinct, in_formula, is_numeric, words
from hpcmm.tables import Table
from hpcmm.tables.cells import LIKELY_NAMES, is_number, key, split_quantity, split_unit
from hpcmm.tables.time_units import seconds_in

MOST_CONDITIONS = 100
_MOST_GRADES = 7
NO_TIMES = "There are no times, so each dose is read at its steady state. If it was read sooner, give that as `at`."

_TIMES = ("time", "t", "timepoint", "times", "timepoints")
_SPREADS = dict.fromkeys(("sd", "std", "stdev", "sigma", "sem", "se", "error", "err"), "sd_column")
_SPREADS |= dict.fromkeys(("var", "variance"), "variance_column")
_LABELS = {"replicate", "rep", "repeat", "lane", "well", "id", "note", "notes", "comment", "comments", "date"}
_BATCHES = {"day", "donor", "patient", "mouse", "animal", "batch"}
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


def guess(table: Table, network: Network, given: Mapping[str, str]) -> Guess:
    """`given` names the observable or parameter that a column, or a label in a column, stands for."""
    meanings = Meanings(network, given)
    if is_of_comparisons(table):
        return guess_comparisons(table, meanings)
    for column in table.columns:
        if not is_numeric(table, column):
            table.declare(column, {*meanings.outputs, *given} & {*table.gaps(column)})
    result, free = Guess(), [column for column in table.columns if table.texts(column).any()]
    common = _when(table, free, meanings, result)
    spreads = {column: _SPREADS[word] for column in free for word in words(column) if word in _SPREADS}
    spreads = {c: kind for c, kind in spreads.items() if c not in meanings.outputs and key(c) not in meanings.given}
    free = [column for column in free if column not in spreads and column != common.get("time")]
    gels = Gels.among(
        table, [column for column in free if not (meanings.observable(column) or meanings.parameter(column))]
    )
    parts, free = _readings(table, [column for column in free if column not in gels], meanings, network)
    for column in free:
        _add_column(table, column, meanings, common, result)
    doses = [text.strip("`") for text in common.get("set", {}).values()]
    design = [*filter(None, [common.get("time"), common.get("condition_column")]), *doses]

    unused = set(spreads)
    for observable, column, where, rows in parts:
        spec = {**({"where": where} if where else {}), "value": column, "observable": observable}
        spec |= _kind(table.subset(rows), column, result)
        own = [c for c in spreads if _is_spread_of(c, column, {part[1] for part in parts})]
        if spec["kind"] != "ordinal" and own:
            spec[spreads[own[0]]] = own[0]
            unused.discard(own[0])
        if spec["kind"] in ("relative", "ordinal"):
            spec |= gels.keys(table.subset(rows), spec, design, result.notes)
        if own and spec["kind"] in ("blot", "fold-change"):  # A table's own noise is in the values' units.
            spec |= {"kind": "blot", "noise": "normal"}
            spec.pop("reference", None)
        name = re.sub(r"\W+", "_", observable).strip("_")
        while name in result.data_sets:
            name += "_again"
        result.data_sets[name] = {"kind": spec.pop("kind"), **common, **spec}
        result.observables.append(observable)
    result.notes += [f"'{column}' is not used. Name it as a data set's `sd_column`." for column in sorted(unused)]
    return result


def _readings(table: Table, free: list[str], meanings: Meanings, network: Network) -> tuple[list[tuple], list[str]]:
    """Each observable with its column, its `where` and its rows; and the columns that are left."""
    # Long form: one column says what was measured, and another holds the values.
    naming = next((c for c in free if all(map(meanings.observable, distinct(table, c)))), None)
    value = next((column for column in free if set(words(column)) & set(VALUES)), None)
    if naming and value and value != naming:
        texts, labels = np.strings.lower(table.texts(naming)), distinct(table, naming)
        parts = [(meanings.observable(text), value, {naming: text}, texts == text.lower()) for text in labels]
        return parts, [column for column in free if column not in (naming, value)]
    wide = {column: name for column in free if (name := meanings.observable(column))}
    if not wide and value and len(network.observables) == 1:
        wide = {value: network.observables[0]}
    if not wide:
        unknown = next((column for column in free if column != naming), table.columns[0])
        raise InputError(
            f"{table.name}: no column is named after an observable of the model. Say what a column holds, "
            f"as in --match '{unknown}={meanings.outputs[0]}'. {suggest(unknown, meanings.outputs)}"
        )
    every = np.ones(len(table), bool)
    return [(name, column, {}, every) for column, name in wide.items()], [c for c in free if c not in wide]


def _add_column(table: Table, column: str, meanings: Meanings, common: dict[str, Any], result: Guess) -> None:
    if not is_numeric(table, column):
        table.declare(column, LIKELY_NAMES)
    labels, parameter, own = distinct(table, column), meanings.parameter(column), set(words(column)) - {"id"}
    is_batch = bool(own) and own <= _BATCHES
    if parameter and (is_batch or not is_numeric(table, column)) and key(column) in meanings.given:
        common.setdefault("varies_by", {})[parameter] = column
    elif parameter and is_numeric(table, column):
        common.setdefault("set", {})[parameter] = in_formula(column)
        result.set_parameters.append(parameter)
        if unit := split_unit(column)[1] or _unit_of_cells(table, column):
            common.setdefault("units", {})[column] = unit
            result.notes.append(f"'{column}' sets {parameter}. Convert from {unit} there if need be.")
    elif len(labels) > 1 and is_batch:
        result.notes.append(
            f"Each '{column}' is taken to be alike. If a parameter differs, say which: --match '{column}=NAME'."
        )
    elif len(labels) > 1 and not own <= _LABELS:
        _add_unknown_column(table, column, labels, common, result)


def _add_unknown_column(table: Table, column: str, labels: list[str], common: dict, result: Guess) -> None:
    """A column that tells rows apart is probably a treatment, which only the user can put in the model."""
    is_treatment = not is_numeric(table, column) and table.texts(column).all()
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
    subject = set(words(spread)) - set(_SPREADS)
    return [c for c in value_columns if subject <= set(words(c))] == [column]


def _unit_of_cells(table: Table, column: str) -> str | None:
    return next((found[1] for found in map(split_quantity, distinct(table, column)) if found and found[1]), None)


def time_columns(table: Table) -> list[str]:
    """As in `time (min)`, `time_s` or `hours`."""
    found = [
        c
        for c in table.columns
        if (w := words(c)) and w[0] in _TIMES and (len(w) == 1 or w[0] == "time" or seconds_in(w[-1]))
    ]
    units = [c for c in table.columns if len(c) > 2 and seconds_in(c)]
    return found or [c for c in units if key(c) not in _BATCHES] or units


def _when(table: Table, free: list[str], meanings: Meanings, result: Guess) -> dict[str, Any]:
    """The keys that say when the rows were read."""
    found = [column for column in time_columns(table) if key(column) not in meanings.given]
    if not found and any(meanings.parameter(column) and is_numeric(table, column) for column in free):
        result.notes.append(NO_TIMES)
        return {"at": math.inf}
    if len(found) != 1:
        raise InputError(
            f"{table.name}: {len(found)} columns look like the time, among {', '.join(table.columns[:20])}. "
            "Head exactly one 'time', or 'time (min)' to give its unit. For doses alone, use --match COLUMN=PARAMETER."
        )
    (column,) = found
    units = (table.time_unit(column), _unit_of_cells(table, column))
    if not (unit := next((unit for unit in units if unit and seconds_in(unit)), None)):
        colons = {text.count(":") for text in distinct(table, column)}
        if 1 in colons:
            result.notes.append(f"'{column}' is read as h:mm. If it is mm:ss, set the data's `time_unit` to min.")
        unit = "h" if 1 in colons else "s" if 2 in colons else None
    result.time_unit = unit
    return {"time": column} | ({"time_unit": unit} if unit and table.time_unit(column) != unit else {})


def _kind(table: Table, column: str, result: Guess) -> dict[str, Any]:
    if table.name.casefold().endswith(".exp"):  # PyBNF sets these against the model's own values.
        return {"kind": "gaussian"}
    labels = distinct(table, column)
    mostly_numbers = 2 * sum(map(is_number, labels)) > len(labels)
    if is_numeric(table, column) or mostly_numbers or sum(map(bool, map(split_quantity, labels))) > _MOST_GRADES:
        values = table.numbers(column)
        values = values[~np.isnan(values)]
        if not (len(labels) > 1 and len(values) > len(labels) and np.isin(values, range(_MOST_GRADES)).all()):
            return {"kind": "monotone" if "fret" in words(column) else "relative"}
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
