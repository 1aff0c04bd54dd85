"""PEtab's observables and measurements as data sets: one for each kind of noise, and each ordinal or monotone scale."""

import math
import re
from collections import defaultdict
from typing import Any

from pandas import DataFrame

from hpcmm.errors import suggest
from hpcmm.network import Formula, Network
from hpcmm.network.formula import evaluate, names_in, substitute
from hpcmm.scenario.petab.files import Files, Row
from hpcmm.scenario.petab.priors import SCALES

# The distribution, and the unit of its logarithms if it has any.
_NOISES = {
    f"{prefix}{name}": (name, SCALES[prefix[:-1] or "lin"])
    for name in ("normal", "laplace")
    for prefix in ("", "log-", "log10-")
}
# pyPESTO's measurement types, and the bounds that `censoringBounds` gives for each.
_TYPES = {
    "quantitative": (),
    "semiquantitative": (),
    "ordinal": (),
    "left-censored": ("upper",),
    "right-censored": ("lower",),
    "interval-censored": ("lower", "upper"),
}


class Measurements:
    """Collects rows. `expressions` gets each observable and noise formula, with its placeholders filled."""

    def __init__(self, files: Files, network: Network, aliases: dict[str, str]) -> None:
        self._files, self._network, self._aliases = files, network, aliases
        self._observables = files.by_id("observable", "observableId")
        self._filled: dict[tuple[str, ...], tuple[Formula, Formula, str]] = {}
        self._names: dict[tuple[str, Formula], str] = {}
        self._rows: dict[tuple[str, str, str], list[dict[str, Any]]] = defaultdict(list)
        self.expressions: dict[str, Formula] = {}

    def add(self, row: Row, condition: str, start: float) -> None:
        if (name := row.text("observableId")) not in self._observables:
            raise row.error(f"there is no observable '{name}'. {suggest(name, self._observables)}")
        if (time := row.number("time")) < start:
            raise row.error(f"the time {time:g} is before its experiment starts, at {start:g}. Correct one.")
        key = (name, row["observableParameters"], row["noiseParameters"])
        if key not in self._filled:
            self._filled[key] = self._fill(self._observables[name], row)
        formula, spread, noise = self._filled[key]
        entry: dict[str, Any] = {"observable": self._named(name, formula), "condition": condition, "time": time}
        bounds = row.choice("measurementType", _TYPES, "quantitative")
        if row["measurementType"].lower() == "ordinal":
            self._rows["ordinal", "", name].append(entry | {"value": row.number("measurementCategory")})
            return
        entry["value"] = math.nan if bounds else row.number("measurement", math.nan)
        if noise.startswith("log") and entry["value"] <= 0:
            raise row.error(f"with {noise} noise a measurement must be above zero. Correct it, or censor it.")
        if bounds:
            entry |= zip(bounds, row.numbers("censoringBounds", len(bounds)), strict=True)
        # Each such observable has a function of its own.
        readout = name if row["measurementType"].lower() == "semiquantitative" else ""
        if names_in(spread):
            self._rows[noise, "modelled", readout].append(entry | {"sd": self._named(f"{name}_sd", spread)})
        elif 0 < (sd := float(evaluate(spread, {}))) < math.inf:
            self._rows[noise, "known", readout].append(entry | {"sd": sd})
        else:
            raise row.error(f"the noise of '{name}' is {sd:g}. It must be above zero.")

    def data_sets(self) -> dict[str, dict[str, Any]]:
        sets = {}
        for (kind, detail, observable), rows in self._rows.items():
            frame = DataFrame(rows)
            spec: dict[str, Any] = {"file": frame, "time": "time", "condition_column": "condition"}
            if kind == "ordinal":
                name = f"{observable}_ordinal"
                spec |= {"kind": kind, "observable_column": "observable", "categories": sorted(set(frame["value"]))}
            else:
                name = f"{kind.replace('-', '_')}_{detail}_sd"
                if observable:
                    plain = f"{observable}_monotone"
                    name, spec["kind"] = f"{plain}_{name}" if plain in sets else plain, "monotone"
                spec |= {"noise": kind, **{f"{side}_column": side for side in ("lower", "upper") if side in frame}}
                if detail == "known":
                    spec |= {"observable_column": "observable", "sd_column": "sd"}
                else:
                    features = [{"name": column, "observable_column": column} for column in ("observable", "sd")]
                    spec |= {"features": features, "sd_feature": True}
            frame.attrs |= {"name": f"{name} measurements", "notes": self._files.notes}
            sets[name] = spec
        return sets

    def _fill(self, observable: Row, row: Row) -> tuple[Formula, Formula, str]:
        """The observable's formula, that of its noise's scale, and the noise's name."""
        name, is_ordinal = observable["observableId"], row["measurementType"].lower() == "ordinal"
        formula = observable.formula("observableFormula")
        spread = 1.0 if is_ordinal and not observable["noiseFormula"] else observable.formula("noiseFormula")
        overrides: dict[str, Formula] = {}
        for kind in ("observable", "noise"):
            values = row.formulas(f"{kind}Parameters")
            if self._files.version == 2:
                holders = [str(holder) for holder in observable.formulas(f"{kind}Placeholders")]
            else:
                pattern = re.compile(rf"{kind}Parameter(\d{{1,4}})_{re.escape(name)}")
                numbers = [int(m[1]) for n in names_in(("+", formula, spread)) if (m := pattern.fullmatch(n))]
                holders = [f"{kind}Parameter{i + 1}_{name}" for i in range(max(numbers, default=0))]
            if len(values) != len(holders):
                raise row.error(f"{kind}Parameters has {len(values)} entries, and '{name}' takes {len(holders)}.")
            overrides |= zip(holders, values, strict=True)
        formula, spread = (substitute(substitute(f, overrides), self._aliases) for f in (formula, spread))
        spread = substitute(spread, {name: formula})
        self._network.require(("+", formula, spread), f"{row.where}, with {observable.where}")
        noise, unit = observable.choice("noiseDistribution", _NOISES, "normal")
        unit = observable.choice("observableTransformation", SCALES, "lin") or unit
        return (formula, spread if unit in (None, 1) else ("*", unit, spread), f"log-{noise}" if unit else noise)

    def _named(self, name: str, formula: Formula) -> str:
        """The formula's name in the network: `name`, with a number if that is taken."""
        if (name, formula) not in self._names:
            unique = name
            while unique in self.expressions or (unique in self._network.names and unique != formula):
                unique = f"{name if unique == name else unique}_{len(self.expressions)}"
            self._names[name, formula] = unique
            if unique != formula:
                self.expressions[unique] = formula
        return self._names[name, formula]
