"""A selection scenario, loaded and checked: snapshots, their scale, and candidates."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.measurement.cytometer import dropouts
from hpcmm.measurement.moments import Scale, check_cell_count, check_cells, check_moment_count
from hpcmm.scenario.document import Document
from hpcmm.scenario.selection import SelectionScenario, SelectionSettings
from hpcmm.scenario.toml import validate
from hpcmm.selection.candidate import Candidate
from hpcmm.selection.design import Tube
from hpcmm.selection.snapshots import generate_snapshots, read_snapshots
from hpcmm.text import listed


class Study:
    """All that a selection needs.

    Attributes:
        cells: for each tube of the `design`, (cell, column) on the `scale`.
        inputs: the columns of the first snapshot that some candidate uses.
        shows_gains: whether a difference in gain between tubes could be told from a misfit.
        notes: sentences on how the tables were read, and on what was dropped or assumed.
        description: the settings, candidates, models and a digest of the cells, to tell studies apart.
    """

    def __init__(self, scenario: SelectionScenario, document: Document) -> None:
        data = (generate_snapshots if scenario.generate else read_snapshots)(scenario, document)
        self.settings = SelectionSettings(**{name: getattr(scenario, name) for name in SelectionSettings.model_fields})
        self.columns, self.design, self.notes = data.columns, data.design, data.notes
        later, firsts = len(self.design.later), self.design.firsts
        check_moment_count(len(self.columns), later, document.name)
        self.candidates = [Candidate(name, scenario, document, data) for name in scenario.candidates]
        means, most = len(self.columns) * later, max(len(item.parameters) for item in self.candidates)
        if scenario.criterion == "aicc" and most >= means - 1:
            raise InputError(f"AICc is undefined for {most} parameters and {means} means. Leave `criterion` out.")
        # Unless moments are left to test them by, gains could explain any misfit.
        spare = means * (len(self.columns) + 3) // 2 - most - len(self.columns) * (scenario.noise == "estimate")
        self.shows_gains = spare > means or len(self.design.replicates) > 1
        if "tube gain" in scenario.allow_for and not self.shows_gains:
            self.notes.append(
                "There are too few columns and times to show gains that differ between tubes, so none is allowed for."
            )
        self.inputs = sorted({index for candidate in self.candidates for index in candidate.model.inputs})
        gain, background = self._channels(scenario, document.name)
        cells: list[np.ndarray] = []
        for index, (readings, tube) in enumerate(zip(data.cells, self.design.tubes, strict=True)):
            used = self.inputs if index < firsts else list(range(len(self.columns)))
            kept = (self._usable(readings[:, used], tube, used) - background[used]) / gain[used]
            self._check(kept, [self.columns[place] for place in used], tube.source, index < firsts)
            if index >= firsts and any(np.array_equal(kept, earlier[:, used]) for earlier in cells):
                raise InputError(f"{tube.source} holds the same cells as an earlier snapshot. Check the files' names.")
            cells.append(np.full((len(kept), len(self.columns)), np.nan))
            cells[-1][:, used] = kept
        self.scale = Scale.choose(np.vstack(cells), scenario.scale, scenario.cofactor)
        self.cells = [self.scale.forward(readings) for readings in cells]
        if negative := sum(np.sum(readings < 0) for readings in cells[:firsts]):
            self.notes.append(f"{negative:,} readings of the first snapshot are negative; those amounts start at zero.")
        for item in self.candidates:
            if species := item.model.unmeasured():
                self.notes.append(f"In '{item.name}', these start at the model's own amounts: {listed(species, 8)}.")
        self.description = {name: text.encode() for name, text in self._describe(scenario, cells).items()}

    def _channels(self, scenario: SelectionScenario, place: str) -> np.ndarray:
        """(2, column) the stated gains and backgrounds."""
        known = np.array([[1.0], [0.0]]).repeat(len(self.columns), axis=1)
        for name, channel in scenario.channels.items():
            if name not in self.columns:
                raise InputError(f"{place}, channels: no column reads '{name}'. {suggest(name, self.columns)}")
            known[:, self.columns.index(name)] = channel.gain, channel.background
        return known

    def _usable(self, cells: np.ndarray, tube: Tube, used: list[int]) -> np.ndarray:
        """The cells that can be used. Each reason that others cannot gets a note."""
        for column in np.array(self.columns)[used][np.isnan(cells).all(axis=0)]:
            raise InputError(f"{tube.source}: column '{column}' has no readings. Leave it out of `columns`.")
        for reason, applies, find in (
            ("a missing reading", True, lambda values: np.isnan(values).any(axis=1)),
            ("a negative reading", self.settings.negatives == "drop", lambda values: (values < 0).any(axis=1)),
            ("a dropout, a zero that is no reading", "dropouts" in self.settings.allow_for, dropouts),
        ):
            if applies and (rows := find(cells)).any():
                self.notes.append(f"{tube.label}: dropped {rows.sum():,} of {len(cells):,} cells with {reason}.")
                cells = cells[~rows]
        return cells

    def _check(self, cells: np.ndarray, columns: list[str], source: str, is_first: bool) -> None:
        # The first snapshot only starts the cells, so its moments are never weighed.
        if is_first:
            check_cell_count(len(cells), source)
        else:
            check_cells(cells, columns, source)
        if self.settings.scale == "log":
            for column in np.array(columns)[(cells <= 0).any(axis=0)]:
                raise InputError(
                    f"{source}: column '{column}' has zero or negative readings, which have no logarithm. "
                    'Leave `scale` out, or use scale = "asinh".'
                )

    def _describe(self, scenario: SelectionScenario, cells: list[np.ndarray]) -> dict[str, str]:
        """A store resumes only if it holds these very texts. What a study does not use is left out of them."""
        specs = {name: spec.model_dump(exclude={"model"}) for name, spec in scenario.candidates.items()}
        digests = (hashlib.sha256(readings.tobytes()).hexdigest() for readings in cells)
        settings = self.settings.model_dump(exclude={"resamples", "seed"})
        labels = [(tube.condition, tube.replicate) for tube in self.design.tubes]
        return {
            **({"conditions and replicates": json.dumps(labels)} if any(map(any, labels)) else {}),
            "settings": json.dumps({key: value for key, value in settings.items() if value != []}),
            "columns and times": json.dumps([self.columns, self.design.times.tolist()]),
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
