"""The cells of each snapshot, read from tables or generated."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment.measured import MeasuredCells
from hpcmm.measurement.filters import matching
from hpcmm.ode import Status
from hpcmm.scenario.document import Document
from hpcmm.scenario.selection import MAX_CELLS, SelectionScenario, SnapshotSpec
from hpcmm.selection.design import Design, Tube
from hpcmm.tables import Table

_GENERATING_RTOL = 1e-6


@dataclass(frozen=True)
class Snapshots:
    """`cells` is (cell, column) for each tube of the design. The reader's `notes` name files without their folders."""

    columns: list[str]
    design: Design
    cells: list[np.ndarray]
    notes: list[str]


def read_snapshots(scenario: SelectionScenario, document: Document) -> Snapshots:
    """Tables of the same time, condition and replicate are pooled. Missing readings are NaN."""
    entries, columns = scenario.snapshots, scenario.columns
    # Headerless columns are named by numbers, which must not be looked for among the readings.
    expect = [name for name in columns or () if not name.isdecimal()]
    place = f"{document.name}, the snapshot at time"
    tables = [document.table(one, [*expect, *one.where], f"{place} {one.time:g}") for one in entries]
    if columns is None:
        if not tables[0].has_header:
            raise InputError(f"{tables[0].name} has no header. Say what each column reads: columns = [...].")
        labels = {name.casefold() for name, picks in entries[0].where.items() if dict not in map(type, picks)}
        columns = [name for name in dict.fromkeys(tables[0].columns) if name.casefold() not in labels]
        try:
            _readings(tables[0], columns)
        except InputError as error:
            raise InputError(f"{error} To leave a column out, name the others in `columns`.") from None
    names = list(columns.values() if isinstance(columns, dict) else columns)
    if len(set(names)) < len(names) or not names:
        raise InputError(f"`columns` is empty or has a duplicate: {names}. Name each reading once.")
    groups: dict[tuple, list[Table]] = {}
    for entry, table in sorted(zip(entries, tables, strict=True), key=lambda pair: pair[0].time):
        key = entry.time, tuple(sorted(entry.set.items())), str(entry.replicate)
        groups.setdefault(key, []).append(_gated(table, entry))
    tubes = []
    for (time, condition, replicate), group in groups.items():
        source = " and ".join(table.name for table in group)
        if (count := sum(map(len, group))) > MAX_CELLS:
            raise InputError(f"{source} has {count:,} cells; the limit is {MAX_CELLS:,}. Use a random sample.")
        tubes.append(Tube(time, dict(condition), replicate, source, ", ".join(map(_label, group))))
    cells = [np.vstack([_readings(table, columns) for table in group]) for group in groups.values()]
    return Snapshots(names, Design(tubes), cells, _notes(tables))


def _gated(table: Table, entry: SnapshotSpec) -> Table:
    for column, values in entry.where.items():
        table.declare(column, (value for value in values if isinstance(value, str)))
    if not (chosen := matching(table, entry.where)).any():
        raise InputError(f"{table.name}: `where` picks no cell at time {entry.time:g}. Check its values.")
    return table if chosen.all() else table.subset(chosen)


def _label(table: Table) -> str:
    return Path(table.name).name


def _notes(tables: list[Table]) -> list[str]:
    """Each of the reader's sentences once, after the files that it is about."""
    files: dict[str, list[str]] = {}
    for table in tables:
        for note in table.notes:
            files.setdefault(note, []).append(_label(table))
    return [
        f"{'Every snapshot' if len(some) == len(tables) else ', '.join(dict.fromkeys(some))}: {note}"
        for note, some in files.items()
    ]


def _readings(table: Table, columns: list[str] | dict[str, str]) -> np.ndarray:
    headings = list(columns)
    if not table.has_header and not all(map(table.has, headings)):
        if len(table.columns) != len(headings):
            raise InputError(
                f"{table.name} has {len(table.columns)} columns and no header, but `columns` names "
                f"{len(headings)}. Name all in order, or pick some by number: "
                f'columns = {{ 1 = "{headings[0]}" }}.'
            )
        headings = table.columns
    return np.column_stack([table.numbers(heading) for heading in headings])


def generate_snapshots(scenario: SelectionScenario, document: Document) -> Snapshots:
    """Other cells for each time. Every reading, the first too, is multiplied by exp(noise * normal)."""
    recipe, where = scenario.generate, f"{document.name}, generate"
    assert recipe
    truth = document.network(scenario.model, document.name)
    names = scenario.columns or truth.observables
    columns, times = list(names.values() if isinstance(names, dict) else names), np.unique(recipe.times)
    model = MeasuredCells(truth, columns, times[0], recipe.parameters, scenario.start, _GENERATING_RTOL, where)
    if len(recipe.log_mean) != (width := len(columns)) or len(recipe.log_variance) != width:
        raise InputError(f"{where}: log_mean and log_variance need {width} numbers each, one for each column.")
    random = np.random.default_rng(recipe.seed)
    shape = (len(times), recipe.cells, width)
    cells = random.lognormal(recipe.log_mean, np.sqrt(recipe.log_variance), shape)
    for index in range(1, len(cells)):
        values, status = model.solve({}, cells[index], times[1:])
        if status.any():
            raise InputError(f"{where}: the cells cannot be solved. {Status(status.max()).remedy}")
        cells[index] = values[index - 1]
    cells *= random.lognormal(0, recipe.noise, shape)
    return Snapshots(
        columns, Design([Tube(time, {}, "", f"{where}, time {time:g}") for time in times]), list(cells), []
    )
