"""The two sides of each row in a table of comparisons.

What a column such as `time` says holds for both, unless `left_time` or `right_time` says otherwise.
"""

import re

import numpy as np

from hpcmm.tables import Table

SIDES = ("left", "right")
SCANNED = "scanned"  # In a scan, `set` gives the scanned parameter this name's value.
# The time at which an observable, perhaps under another condition, passes a level.
CROSSING = re.compile(
    r"(?:(?P<condition>[^=]+)\.)?(?P<name>[^\W\d]\w*) ?= ?(?P<level>[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?)"
    r"(?: (?:first|(?P<every>everytime)))?(?P<before> before)?",
    re.IGNORECASE,
)


def headings(table: Table, aspect: str, side: str | None) -> list[str]:
    """The columns that may give it, the one that counts most first."""
    own = [side] * (aspect == "observable") + [f"{side}_{aspect}", f"{side} {aspect}"] if side else []
    return [heading for heading in (*own, aspect) if heading and table.has(heading)]


def source_columns(table: Table, aspect: str, side: str | None) -> np.ndarray:
    """(row,) the column that gives it, or "" if none does."""
    found = np.full(len(table), "", dtype=object)
    for heading in reversed(headings(table, aspect, side)):
        found[table.texts(heading) != ""] = heading
    return found


def cells(table: Table, aspect: str, side: str | None) -> list[str]:
    texts = {heading: table.texts(heading) for heading in headings(table, aspect, side)}
    return [
        str(texts[heading][row]) if heading else "" for row, heading in enumerate(source_columns(table, aspect, side))
    ]


def named_conditions(table: Table) -> set[str]:
    """With "" among them if some side names none."""
    names = {name for side in SIDES for name in cells(table, "condition", side)}
    moments = (*(("time", side) for side in SIDES), ("from", None), ("to", None))
    crossings = (CROSSING.fullmatch(text) for moment in moments for text in cells(table, *moment))
    return names | {found["condition"] for found in crossings if found and found["condition"]}
