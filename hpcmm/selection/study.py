"""A selection scenario, loaded and checked: snapshots, their scale, and candidates."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment.measured import MeasuredCells
from hpcmm.measurement.moments import Scale, check_cells, check_moment_count
from hpcmm.scenario.document import Document
from hpcmm.scenario.selection import SelectionScenario, SelectionSettings
from hpcmm.scenario.toml import validate
from hpcmm.selection.candidate import Candidate
from hpcmm.selection.snapshots import Snapshots, generate_snapshots, read_snapshots
from hpcmm.text import listed

_GENERATING_RTOL = 1e-6


@dataclass(frozen=True)
class Study:
    """All that a selection needs.

    Attributes:
        cells: for each time, (cell, column) on the `scale`.
        inputs: the columns of the first snapshot that some candidate uses.
        notes: sentences on how the tables were read, and on what was dropped or assumed.
        description: the settings, candidates, models and a digest of the cells, to tell studies apart.
    """

    settings: SelectionSettings
    columns: list[str]
    times: np.ndarray
    cells: list[np.ndarray]
    inputs: list[int]
    scale: Scale
    candidates: list[Candidate]
    notes: list[str]
    description: dict[str, bytes]


def load_study(source: Any, data_dir: str | Path | None = None, **overrides: Any) -> Study:
    """The study in a scenario file, or in a dictionary with the same keys. `overrides` replace keys."""
    document = Document.read(source, data_dir)
    where = document.name
    if not document.is_selection:
        raise InputError(f"{where} has no [candidates.NAME] tables, so there is nothing to select. Add them.")
    scenario = validate(SelectionScenario, document.content | overrides, where)
    if recipe := scenario.generate:
        truth, place = document.network(scenario.model, where), f"{where}, generate"
        names = scenario.columns or truth.observables
        columns, times = list(names.values() if isinstance(names, dict) else names), np.unique(recipe.times)
        model = MeasuredCells(truth, columns, times, recipe.parameters, scenario.start, _GENERATING_RTOL, place)
        data = generate_snapshots(recipe, model, place)
    else:
        data = read_snapshots(scenario, document)
    check_moment_count(len(data.columns), len(data.times) - 1, where)

    candidates = []
    for name, entry in scenario.candidates.items():
        place = f"{where}, candidate '{name}'"
        network = document.network(scenario.model if entry.model is None else entry.model, place)
        start = scenario.start | entry.start
        model = MeasuredCells(network, data.columns, data.times, entry.set, start, scenario.rtol, place)
        candidates.append(Candidate.build(name, entry, model, place))
    return _assemble(scenario, data, candidates)


def _assemble(scenario: SelectionScenario, data: Snapshots, candidates: list[Candidate]) -> Study:
    means = len(data.columns) * (len(data.times) - 1)
    if scenario.criterion == "aicc" and (most := max(len(item.parameters) for item in candidates)) >= means - 1:
        raise InputError(f"AICc is undefined for {most} parameters and {means} means. Leave `criterion` out.")
    inputs = sorted({index for candidate in candidates for index in candidate.model.inputs})
    notes = list(data.notes)
    cells = []
    for index, (readings, source, label) in enumerate(zip(data.cells, data.sources, data.labels, strict=True)):
        used = list(range(len(data.columns))) if index else inputs
        kept, losses = _usable(readings[:, used], [data.columns[i] for i in used], source, scenario)
        notes += [f"{label}: {loss}" for loss in losses]
        cells.append(np.full((len(kept), len(data.columns)), np.nan))
        cells[-1][:, used] = kept
        if any(np.array_equal(kept, earlier[:, used]) for earlier in cells[:-1]):
            raise InputError(f"{source} holds the same cells as an earlier snapshot. Check the files' names.")
    scale = Scale.choose(np.vstack(cells), scenario.scale, scenario.cofactor)
    if negative := np.sum(cells[0] < 0):
        notes.append(f"{negative:,} readings of the first snapshot are negative; those amounts start at zero.")
    for candidate in candidates:
        if species := candidate.model.unmeasured():
            notes.append(f"In '{candidate.name}', these start at the model's own amounts: {listed(species, 8)}.")
    settings = scenario.settings
    entries = {name: entry.model_dump(exclude={"model"}) for name, entry in scenario.candidates.items()}
    description = {
        "settings": json.dumps(settings.model_dump(exclude={"resamples", "seed"})),
        "columns and times": json.dumps([data.columns, data.times.tolist()]),
        "candidates": json.dumps([scenario.start, entries]),
        "models": "\n".join(candidate.model.network.to_json() for candidate in candidates),
        # Generated cells may differ in their last bits on another CPU.
        "cells": scenario.generate.model_dump_json() if scenario.generate else _digest(cells),
    }
    scaled = [scale.forward(readings) for readings in cells]
    files = {name: text.encode() for name, text in description.items()}
    return Study(settings, data.columns, data.times, scaled, inputs, scale, candidates, notes, files)


def _digest(cells: list[np.ndarray]) -> str:
    return " ".join(hashlib.sha256(readings.tobytes()).hexdigest() for readings in cells)


def _usable(
    cells: np.ndarray, columns: list[str], source: str, settings: SelectionSettings
) -> tuple[np.ndarray, list[str]]:
    """The cells that can be used, and a sentence for each reason that others cannot."""
    losses = []
    for column in np.array(columns)[np.isnan(cells).all(axis=0)]:
        raise InputError(f"{source}: column '{column}' has no readings. Leave it out of `columns`.")
    for reason, dropped in (
        ("a missing", np.isnan),
        ("a negative", lambda values: (values < 0) & (settings.negatives == "drop")),
    ):
        if (rows := dropped(cells).any(axis=1)).any():
            losses.append(f"dropped {rows.sum():,} of {len(cells):,} cells with {reason} reading.")
            cells = cells[~rows]
    check_cells(cells, columns, source)
    if settings.scale == "log":
        for column in np.array(columns)[(cells <= 0).any(axis=0)]:
            raise InputError(
                f"{source}: column '{column}' has zero or negative readings, which have no logarithm. "
                'Leave `scale` out, or use scale = "asinh".'
            )
    return cells, losses
