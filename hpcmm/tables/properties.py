"""PyBNF's property files, as a table of comparisons."""

import re
from pathlib import Path

import numpy as np

from hpcmm.errors import InputError
from hpcmm.tables.cells import TEXT
from hpcmm.tables.table import Table

_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_NAME = r"[a-z_][\w.]*"
_SIDE, _MOMENT = rf"(?:{_NUMBER}|{_NAME})", rf"(?:{_NAME} ?= ?)?{_NUMBER}"
_AT = rf"{_MOMENT}(?: everytime| first)?(?: before)?"
_LINE = re.compile(
    rf"(?P<left>{_SIDE})(?: at (?P<left_time>{_AT}))? ?(?P<relation>[<>]=?) ?(?P<right>{_SIDE}) "
    rf"(?:at (?P<at>{_AT})|(?P<lasting>always|once)|(?P<once>once )?between (?P<from>{_MOMENT}) ?, ?(?P<to>{_MOMENT}))"
    rf"(?: weight {_NUMBER}(?: altpenalty {_SIDE} ?[<>]=? ?{_SIDE})?(?: min {_NUMBER})?"
    rf"|(?: logit scale (?P<logit>{_NUMBER}))?"
    rf"(?: confidence (?P<confidence>{_NUMBER})| pmin (?P<pmin>{_NUMBER}) pmax (?P<pmax>{_NUMBER}))?"
    rf"(?: tolerance (?P<tolerance>{_NUMBER}))?)",
    re.IGNORECASE,
)
_LONGEST_LINE = 1000
_PROBIT_A_LOGIT = 1.6
_PENALTY_NOTE = (
    "A `weight` is a penalty, not a likelihood. Rows with one, or with no clause, share the data set's tolerance, "
    "which is sampled unless you fix it. Their weights are not used."
)
_LOGIT_NOTE = f"A `logit scale` is read as a tolerance {_PROBIT_A_LOGIT} times as large."


def read_properties(path: Path, content: bytes) -> Table:
    rows, notes = dict[int, dict[str, str]](), list[str]()
    for number, line in enumerate(content.decode("utf-8-sig", "replace").splitlines(), start=1):
        if not (text := " ".join(line.partition("#")[0].split())):
            continue
        found = _LINE.fullmatch(text) if len(text) <= _LONGEST_LINE else None
        if not found or (found["left_time"] and not found["at"]):
            raise InputError(
                f"{path}, line {number}: '{text[:80]}' is no property. Write one as 'A < B at 5 confidence 0.98 "
                "tolerance 1', with `at`, `always`, `once` or `between 1, 5`."
            )
        rows[number] = _cells(parts := found.groupdict(""))
        notes += [_PENALTY_NOTE] * (not rows[number]["tolerance"]) + [_LOGIT_NOTE] * bool(parts["logit"])
    if not rows:
        raise InputError(f"{path} has no property. Write one a line, such as 'A < B at 5'.")
    cells = {key: [row[key] for row in rows.values()] for key in rows[min(rows)]}
    cells = {key: column for key, column in cells.items() if any(column)}
    data = [np.array(column, dtype=TEXT) for column in cells.values()]
    return Table(str(path), list(cells), data, np.array(list(rows)), notes=list(dict.fromkeys(notes)))


def _cells(parts: dict[str, str]) -> dict[str, str]:
    cells = {key: parts[key] for key in ("relation", "left_time", "from", "to", "confidence", "pmin", "pmax")}
    for side in ("left", "right"):
        is_number = re.fullmatch(_NUMBER, parts[side], re.IGNORECASE)
        cells[f"{side}_condition"], _, cells[side] = ("", "", parts[side]) if is_number else parts[side].rpartition(".")
    cells["time"] = parts["at"] or parts["lasting"] or parts["once"].strip() or "always"
    cells["tolerance"] = parts["tolerance"] or "0" * bool(parts["confidence"] or parts["pmin"])
    if parts["logit"]:
        cells["tolerance"] = repr(_PROBIT_A_LOGIT * float(parts["logit"]))
        cells["confidence"] = cells["confidence"] or "1"
    return cells
