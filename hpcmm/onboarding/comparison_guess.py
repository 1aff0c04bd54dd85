"""A first scenario's keys for a table of comparisons."""

import re
from pathlib import Path
from typing import Any

from hpcmm.measurement.statements import ALWAYS, ONCE, words
from hpcmm.onboarding.headings import Guess, Meanings, in_formula, is_numeric
from hpcmm.scenario import sides
from hpcmm.scenario.sides import SIDES
from hpcmm.tables import Table
from hpcmm.tables.cells import is_number, split_unit
from hpcmm.tables.time_units import seconds_in

_OWN_COLUMNS = {"", "relation", "time", "from", "to", "level", "number", "tolerance", "margin", "pmin", "pmax"}


def is_of_comparisons(table: Table) -> bool:
    return table.has("relation") and bool(sides.headings(table, "observable", "left"))


def guess_comparisons(table: Table, meanings: Meanings) -> Guess:
    spec: dict[str, Any] = {"kind": "comparison"}
    result = Guess({re.sub(r"\W+", "_", Path(table.name).stem): spec})
    read = (text for side in SIDES for text in sides.cells(table, "observable", side))
    result.observables = [text for text in dict.fromkeys(read) if text and not is_number(text)]
    for column in table.columns:
        name = re.sub(r"(?i)^(left|right)([_ ]|$)", "", split_unit(column)[0])
        if (
            name.casefold() not in _OWN_COLUMNS
            and (parameter := meanings.parameter(name))
            and is_numeric(table, column)
        ):
            spec.setdefault("set", {})[parameter] = in_formula(name)
            result.set_parameters.append(parameter)
    units = (table.time_unit(heading) for side in SIDES for heading in sides.headings(table, "time", side))
    result.time_unit = next((unit for unit in units if unit and seconds_in(unit)), None)
    if conditions := sorted(sides.named_conditions(table) - {""}):
        result.conditions = conditions
        result.notes.append("Say under [conditions] what each condition changes. Until then they are alike.")
    return result


def is_open_ended(table: Table) -> bool:
    """Whether some row is about a whole course, and does not say how long that is."""
    ends = sides.cells(table, "to", None)
    return any(
        (word in (ALWAYS, ONCE) and (not end or "=" in end)) or "=" in word
        for word, end in zip(words(table, "time"), ends, strict=True)
    )
