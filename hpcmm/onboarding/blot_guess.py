"""Whether a table is of gels, and how its lanes were corrected, for a first scenario."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Self

import numpy as np

from hpcmm.errors import InputError
from hpcmm.measurement.filters import matching
from hpcmm.onboarding.headings import distinct, is_numeric, words
from hpcmm.tables import Table

_GELS, _REPLICATES = {"gel", "blot", "membrane", "film"}, {"replicate", "rep", "repeat", "experiment"}
_NUMBERED = {"id", "no", "number", "name"}
_CONTROLS = {"actin", "tubulin", "gapdh", "vinculin", "lamin", "histone", "hsp90", "ponceau", "loading", "housekeeping"}
_FULL_SCALES = (255, 4095, 16383, 65535)


class Gels(NamedTuple):
    """The columns that name each lane's gel, and that hold its loading control."""

    gel: str | None
    loading: str | None

    @classmethod
    def among(cls, table: Table, columns: Sequence[str]) -> Self:
        def named(kinds: set[str]) -> str | None:
            return next((c for c in columns if set(words(c)) & kinds and set(words(c)) <= kinds | _NUMBERED), None)

        loading = next((c for c in columns if set(words(c)) & _CONTROLS and is_numeric(table, c)), None)
        return cls(named(_GELS) or (named(_REPLICATES) if loading else None), loading)

    def keys(self, table: Table, spec: dict[str, Any], design: Sequence[str], notes: list[str]) -> dict[str, Any]:
        """What a data set of numbers or grades gains. The `design` columns tell the lanes of one gel apart."""
        found: dict[str, Any] = {"gel_column": self.gel} if self.gel else {}
        is_fold = "fold" in words(spec["value"])
        if spec["kind"] == "ordinal":
            notes += [f"'{self.loading}' is not used, since grades cannot be corrected for loading."] * bool(
                self.loading
            )
            return found
        if not (self.gel or self.loading or is_fold):
            return found
        found |= {"kind": "blot"} | ({"loading_column": self.loading} if self.loading else {})
        values = table.numbers(spec["value"])
        if reference := self._reference(table, values, design):
            notes.append(f"'{spec['value']}' is read as ratios to the lane that `reference` picks on each gel.")
            found |= {"kind": "fold-change", "reference": reference}
        elif (values == (top := np.fmax.reduce(values))).sum() >= (1 if top in _FULL_SCALES else 3):
            notes.append(f"Bands of {top:g} in '{spec['value']}' are taken to be saturated: at least that strong.")
            found["upper_limit"] = float(top)
        return found

    def _reference(self, table: Table, values: np.ndarray, design: Sequence[str]) -> dict[str, Any] | None:
        """What picks the lanes that are exactly 1, or 100, if each gel has the same one."""
        gels = np.strings.lower(table.texts(self.gel)) if self.gel else np.zeros(len(table))
        for is_unit in (values == 1, values == 100):
            lanes, found = table.subset(is_unit), dict[str, Any]()
            for column in (
                column for column in design if len(distinct(lanes, column)) == 1 < len(distinct(table, column))
            ):
                found[column] = distinct(lanes, column)[0]
                with suppress(InputError):
                    found[column] = np.nanmax(lanes.numbers(column)).item()
            with suppress(InputError):
                is_picked = matching(table, {column: [value] for column, value in found.items()}) & ~np.isnan(values)
                if found and (is_picked == is_unit).all() and set(gels[is_unit]) == set(gels[~np.isnan(values)]):
                    return found
        return None
