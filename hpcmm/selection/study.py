"""A selection scenario, loaded and checked: snapshots, their scale, and candidates."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from hpcmm.errors import InputError
from hpcmm.measurement.moments import Scale, check_cells, check_moment_count
from hpcmm.scenario.document import Document
from hpcmm.scenario.selection import SelectionScenario, SelectionSettings
from hpcmm.scenario.toml import validate
from hpcmm.selection.candidate import Candidate
from hpcmm.selection.snapshots import generate_snapshots, read_snapshots
from hpcmm.text import listed


class Study:
    """All that a selection needs.

    Attributes:
        cells: for each time, (cell, column) on the `scale`.
        inputs: the columns of the first snapshot that some candidate uses.
        notes: sentences on how the tables were read, and on what was dropped or assumed.
        description: the settings, candidates, models and a digest of the cells, to tell studies apart.
    """

    def __init__(self, scenario: SelectionScenario, document: Document) -> None:
        data = (generate_snapshots if scenario.generate else read_snapshots)(scenario, document)
        self.settings = SelectionSettings(**{name: getattr(scenario, name) for name in SelectionSettings.model_fields})
        self.columns, self.times, self.notes = data.columns, data.times, data.notes
        check_moment_count(len(self.columns), len(self.times) - 1, document.name)
        self.candidates = [Candidate(name, scenario, document, data) for name in scenario.candidates]
        means, most = len(self.columns) * (len(self.times) - 1), max(len(item.parameters) for item in self.candidates)
        if scenario.criterion == "aicc" and most >= means - 1:
            raise InputError(f"AICc is undefined for {most} parameters and {means} means. Leave `criterion` out.")
        self.inputs = sorted({index for candidate in self.candidates for index in candidate.model.inputs})
        cells: list[np.ndarray] = []
        for readings, source, label in zip(data.cells, data.sources, data.labels, strict=True):
            used = list(range(len(self.columns))) if cells else self.inputs
            kept = self._usable(readings[:, used], [self.columns[index] for index in used], source, label)
            if any(np.array_equal(kept, earlier[:, used]) for earlier in cells):
                raise InputError(f"{source} holds the same cells as an earlier snapshot. Check the files' names.")
            cells.append(np.full((len(kept), len(self.columns)), np.nan))
            cells[-1][:, used] = kept
        self.scale = Scale.choose(np.vstack(cells), scenario.scale, scenario.cofactor)
        self.cells = [self.scale.forward(readings) for readings in cells]
        if negative := np.sum(cells[0] < 0):
            self.notes.append(f"{negative:,} readings of the first snapshot are negative; those amounts start at zero.")
        for item in self.candidates:
            if species := item.model.unmeasured():
                self.notes.append(f"In '{item.name}', these start at the model's own amounts: {listed(species, 8)}.")
        self.description = {name: text.encode() for name, text in self._describe(scenario, cells).items()}

    def _usable(self, cells: np.ndarray, columns: list[str], source: str, label: str) -> np.ndarray:
        """The cells that can be used. Each reason that others cannot gets a note."""
        for column in np.array(columns)[np.isnan(cells).all(axis=0)]:
            raise InputError(f"{source}: column '{column}' has no readings. Leave it out of `columns`.")
        for reason, dropped in (
            ("a missing", np.isnan),
            ("a negative", lambda values: (values < 0) & (self.settings.negatives == "drop")),
        ):
            if (rows := dropped(cells).any(axis=1)).any():
                self.notes.append(f"{label}: dropped {rows.sum():,} of {len(cells):,} cells with {reason} reading.")
                cells = cells[~rows]
        check_cells(cells, columns, source)
        if self.settings.scale == "log":
            for column in np.array(columns)[(cells <= 0).any(axis=0)]:
                raise InputError(
                    f"{source}: column '{column}' has zero or negative readings, which have no logarithm. "
                    'Leave `scale` out, or use scale = "asinh".'
                )
        return cells

    def _describe(self, scenario: SelectionScenario, cells: list[np.ndarray]) -> dict[str, str]:
        """A store resumes only if it holds these very texts."""
        specs = {name: spec.model_dump(exclude={"model"}) for name, spec in scenario.candidates.items()}
        digests = (hashlib.sha256(readings.tobytes()).hexdigest() for readings in cells)
        return {
            "settings": json.dumps(self.settings.model_dump(exclude={"resamples", "seed"})),
            "columns and times": json.dumps([self.columns, self.times.tolist()]),
            "candidates": json.dumps([scenario.start, specs]),
            "models": "\n".join(candidate.model.network.to_json() for candidate in self.candidates),
            # Generated cells may differ in their last bits on another CPU.
            "cells": scenario.generate.model_dump_json() if scenario.generate else " ".join(digests),
        }


def load_study(source: Any, data_dir: str | Path | None = None, **overrides: Any) -> Study:
    """The study in a scenario file, or in a dictionary with the same keys. `overrides` replace keys."""
    if not (document := Document.read(source, data_dir)).is_selection:
        raise InputError(f"{document.name} has no [candidates.NAME] tables, so there is nothing to select. Add them.")
    return Study(validate(SelectionScenario, document.content | overrides, document.name), document)
