"""Which simulation of a model file's protocol a table most likely comes from, for a first scenario."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from hpcmm.errors import InputError
from hpcmm.network.protocol import ProtocolSimulation
from hpcmm.onboarding.comparison_guess import is_of_comparisons
from hpcmm.onboarding.headings import Guess, in_formula
from hpcmm.onboarding.table_guess import NO_TIMES, guess, time_columns
from hpcmm.scenario.protocols import Adoption, follow
from hpcmm.scenario.schema import DataSpec
from hpcmm.tables import Table


def guess_in_protocol(table: Table, adoption: Adoption, match: Mapping[str, str]) -> Guess:
    """As in PyBNF, a table may be named after a simulation's suffix. One without times holds a scan."""
    if is_of_comparisons(table):
        return _guess_comparisons(table, adoption, match)
    result, stem = _guess_columns(table, adoption, match)
    settings = dict(next(iter(result.data_sets.values())).get("set", {}))
    usual = _most_likely(adoption.simulations(settings), stem, settings)
    if usual.scan and usual.scanned not in settings:
        result.notes.append(f"The file scans {usual.scanned}, which no column gives. Correct its value under `set`.")
        settings[usual.scanned] = usual.scanned
        usual = _most_likely(adoption.simulations(settings), usual.scan.casefold(), settings)
    found = {one.name.casefold(): one for one in adoption.simulations(settings)}
    labels = {label: found.get(label.casefold(), usual) for label in result.conditions} or {usual.name: usual}
    if any(label.casefold() not in found for label in result.conditions):
        result.notes.append(f"Its conditions start as copies of the file's simulation '{usual.name}'.")
    elif result.conditions:
        result.notes = [note for note in result.notes if "[conditions]" not in note]
    elif len(found) > 1:
        result.notes.append(f"Its rows are taken to be of the file's simulation '{usual.name}'.")
    chosen = {label: adoption.write(one, settings) for label, one in labels.items()}
    keys = adoption.keys(chosen, bool(result.conditions), table.name)
    for spec in result.data_sets.values():
        spec |= {key: value for key, value in keys.items() if value}
        if NO_TIMES in result.notes and (end := usual.stages[-1].end) > 0:
            spec["at"] = end
    result.notes = [note for note in result.notes if note != NO_TIMES or usual.stages[-1].end <= 0]
    result.conditions = []
    return result


def _guess_comparisons(table: Table, adoption: Adoption, match: Mapping[str, str]) -> Guess:
    """A condition that the file does not simulate starts as a copy of its likeliest simulation."""
    result = guess(table, adoption.network, match)
    (spec,), found = result.data_sets.values(), adoption.simulations({})
    known, usual = {(one.scan or one.name).casefold() for one in found}, _most_likely(found, "", {})
    own = {name: adoption.write(usual, {}) for name in result.conditions if name.casefold() not in known}
    copies = {adoption.add(name, written): written.condition for name, written in own.items()}
    followed = follow(DataSpec(**spec), table, adoption, copies, table.name)
    spec |= {key: value for key, value in followed.model_dump(exclude_unset=True).items() if value not in ({}, None)}
    if copies and usual.stages[-1].end > 0:
        spec.setdefault("until", usual.stages[-1].end)
    result.set_parameters, result.conditions = list(followed.set), []
    result.notes = [f"Say under [conditions] what {name} changes. It is a copy of '{usual.name}'." for name in own]
    return result


def _guess_columns(table: Table, adoption: Adoption, match: Mapping[str, str]) -> tuple[Guess, str]:
    """Also gives the name that the table's simulation may have."""
    stem = Path(table.name).stem.casefold()
    scans = {one.scan.casefold(): one for one in adoption.simulations({}) if one.scan}
    if not time_columns(table):
        if stem in scans:
            return _guess_scan(table, scans[stem], adoption, match), stem
        for name in sorted(scans, key=lambda name: not _scanned_column(table, scans[name], match)):
            with suppress(InputError):
                return _guess_scan(table, scans[name], adoption, match), name
    return guess(table, adoption.network, match), stem


def _most_likely(found: list[ProtocolSimulation], stem: str, settings: Mapping[str, str]) -> ProtocolSimulation:
    def merit(one: ProtocolSimulation) -> tuple[bool, ...]:
        only_prepares = not one.final and (one.stages[-1].steady or "equil" in one.name.casefold())
        return one.name.casefold() == stem, one.scanned in settings, not only_prepares, not one.scan, one.final

    return max(reversed(found), key=merit)


def _scanned_column(table: Table, scan: ProtocolSimulation, match: Mapping[str, str]) -> str | None:
    names = [*(column for column, name in match.items() if name == scan.scanned), scan.scanned]
    return next((table.columns[table.index(name)] for name in names if table.has(name)), None)


def _guess_scan(table: Table, scan: ProtocolSimulation, adoption: Adoption, match: Mapping[str, str]) -> Guess:
    """The other columns are read as a time course would be, and then at the scan's own last time."""
    column = _scanned_column(table, scan, match) or table.columns[0]
    index, columns, data = table.index(column), list(table.columns), list(table.data)
    columns[index], data[index] = "time", np.zeros(len(table))
    result = guess(replace(table, columns=columns, data=data), adoption.network, match)
    for spec in result.data_sets.values():
        del spec["time"]
        spec["set"] = spec.get("set", {}) | {scan.scanned: in_formula(column)}
        spec["at"] = scan.stages[-1].end
    result.set_parameters.append(scan.scanned)
    result.notes.append(f"'{column}' sets {scan.scanned}, which the file scans.")
    return result
