"""All that a fit may allow for besides its rates, as coordinates. Each is zero where there is none of it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from hpcmm.measurement.cytometer import Cytometer
from hpcmm.selection.candidate import Candidate
from hpcmm.selection.study import Study

ALL = slice(None)
ALWAYS = ("noise", "first noise")
RANDOM = ("tube gain", "shift")  # drawn for each tube or replicate, with a spread that is estimated

_MOST_NAMED, _MOST_PAIRED = 20, 8  # hidden values; more of them are not tried one by one, or two by two
_BOUNDS = {
    "noise": (0, 1),
    "first noise": (0, 1),
    "tube gain": (-0.4, 0.4),
    "shift": (-2, 2),
    "stain": (-3, 3),
    "background": (0, 1),
    "scatter": (0, 4),
    "counting": (0, 2),
    "doublets": (0, 0.3),
    "variation": (0, 1),
    "enzyme": (0, 1),
    "still": (0, 0.8),
    "lacking": (0, 0.8),
    "molecules": (0, 1),
}


class Term(NamedTuple):
    """A coordinate. Times `unit`, it adds to the `place` in the array of its `kind`."""

    kind: str
    place: int | slice | tuple[int, int] = 0
    unit: float = 1.0
    name: str = ""


class Effects(NamedTuple):
    """What a point's nuisances come to."""

    cytometers: list[Cytometer]  # by tube
    shifts: np.ndarray  # (replicate, rate) of the logarithms
    variation: tuple[tuple[tuple[str, ...], float], ...]  # what varies together between cells, and its log's variance
    still: float  # the share of cells that do not change
    lacking: np.ndarray  # (hidden,) the share that have none of it
    molecule: float  # the amount that one makes, if they are so few that it matters


@dataclass(frozen=True)
class Allowance:
    """Which coordinates one fit may move, and what that costs in chi-square.

    Attributes:
        precision, centre: of each coordinate's normal prior; a precision of 0 for none.
        spreads: (random kind, spread) each one's posterior probability.
        strains: the same shape: how much higher the cost is at each spread than at the likeliest.
    """

    free: np.ndarray
    precision: np.ndarray
    centre: np.ndarray
    price: float = 0.0
    spreads: np.ndarray | None = None
    strains: np.ndarray | None = None


class Nuisances:
    """A candidate's coordinates: the logarithms of its `rates`, and then the `terms`.

    Attributes:
        bounds: (2, coordinate). `kinds` is (coordinate,), and empty for a rate.
        prices: (coordinate,) what it costs to allow for one that is neither always there nor random; or else 0.
        together: (coordinate,) a number that those share which are allowed for as one.
    """

    def __init__(self, study: Study, candidate: Candidate) -> None:
        self._study, self._hidden, self.rates = study, candidate.model.hidden, len(candidate.parameters)
        variances = np.array([block.var(axis=0) for block in study.cells])
        variances[~(variances > 1e-20 * np.nanmax(variances, axis=0))] = np.inf
        self._noise_unit = variances.min(axis=0)
        # An enzyme that is not in the model drives two reactions, or all.
        rates = tuple(name for name in self._hidden if name in candidate.model.network.parameters)
        self._driven = [*combinations(rates if len(rates) <= _MOST_PAIRED else (), 2), *[rates] * (len(rates) > 2)]
        self.terms = list(self._terms(candidate))
        self.kinds = np.array([""] * self.rates + [term.kind for term in self.terms], str)
        self.bounds = np.hstack([candidate.bounds, np.reshape([_BOUNDS[term.kind] for term in self.terms], (-1, 2)).T])
        if study.settings.noise == "estimate":
            self.bounds[1, self.kinds == "noise"] = variances[study.design.firsts :].min(axis=0) / self._noise_unit
        self.zero = (self.kinds == "first noise").astype(float)
        # The extended BIC (Chen and Chen 2008): one that is picked from many must explain more.
        many, cells = Counter(self.kinds.tolist()), sum(map(len, study.cells[study.design.firsts :]))
        prices = [np.log(cells) + 2 * np.log(1 if term.place == ALL else many[term.kind]) for term in self.terms]
        self.prices = np.append(np.zeros(self.rates), prices) * ~np.isin(self.kinds, [*ALWAYS, *RANDOM])
        # A background comes with its noise. Alone, either would take the other's part, and bias the rates.
        keys = [(term.kind.replace("scatter", "background"), term.name) for term in self.terms]
        self.together = np.append(np.full(self.rates, -1), [keys.index(key) for key in keys])
        self.prices[np.isin(self.kinds, ["background", "scatter"])] /= 2
        self.least = Allowance(np.isin(self.kinds, ["", *ALWAYS]), *np.zeros((2, len(self.kinds))))

    def effects(self, point: np.ndarray) -> Effects:
        design, columns = self._study.design, len(self._study.columns)
        shapes: dict[str, tuple] = {
            "tube gain": (len(design.tubes), columns),
            "shift": (len(design.replicates), self.rates),
        }
        shapes |= dict.fromkeys(("variation", "lacking"), (len(self._hidden),))
        shapes["enzyme"] = (len(self._driven),)
        shapes |= dict.fromkeys(("first noise", "doublets", "still", "molecules"), (1,))
        of = {kind: np.zeros(shapes.get(kind, columns)) for kind in _BOUNDS}
        for index in np.flatnonzero(own := point[self.rates :]):
            term = self.terms[index]
            of[term.kind][term.place] += term.unit * own[index]
        shared, noise = (of["background"], of["counting"], of["scatter"]), np.maximum(of["noise"], 0)
        cytometers = [
            Cytometer(gain, *shared, noise * (of["first noise"] if tube < design.firsts else 1), of["doublets"])
            for tube, gain in enumerate(np.exp(of["tube gain"] + of["stain"]))
        ]
        varying = zip([*zip(self._hidden), *self._driven], np.append(of["variation"], of["enzyme"]), strict=True)
        variation = tuple(pair for pair in varying if pair[1] > 0)
        return Effects(cytometers, of["shift"], variation, of["still"][0], of["lacking"], max(of["molecules"][0], 0))

    def borrowed(self, own: np.ndarray, other: "Nuisances", theirs: np.ndarray) -> np.ndarray:
        """`own` (coordinate,) with another candidate's values of the terms that both have."""
        known = {(term.kind, term.name): value for term, value in zip(other.terms, theirs[other.rates :], strict=True)}
        values = [known.get((term.kind, term.name), 0) for term in self.terms]
        return np.append(own[: self.rates], values).astype(own.dtype)

    def _terms(self, candidate: Candidate) -> Iterator[Term]:
        study, design, allowed = self._study, self._study.design, self._study.settings.allow_for
        columns = list(enumerate(study.columns))
        if study.settings.noise == "estimate":
            yield from (Term("noise", index, self._noise_unit[index], name) for index, name in columns)
            yield Term("first noise")
        if not allowed:
            return
        for number, tube in enumerate(design.tubes if "tube gain" in allowed else []):
            read = (pair for pair in columns if number >= design.firsts or pair[0] in candidate.model.inputs)
            yield from (Term("tube gain", (number, index), 1.0, f"{name} at {tube.name}") for index, name in read)
        for number, label in enumerate(design.replicates if "replicates" in allowed and design.replicates[1:] else []):
            rates = enumerate(candidate.parameters)
            yield from (Term("shift", (number, index), 1.0, f"{name} in {label}") for index, name in rates)
        if "stain" in allowed:
            yield from (Term("stain", index, 1.0, name) for index, name in columns)
        sizes = np.array([np.abs(study.scale.inverse(block)).mean(axis=0) for block in study.cells])
        low = np.where(sizes > 0, sizes, np.inf).min(axis=0)
        for kind, units in (("background", low), ("scatter", low**2), ("counting", low)):
            if kind.replace("scatter", "background") in allowed:
                yield Term(kind, ALL, units.min())
                yield from (Term(kind, index, units[index], name) for index, name in columns if len(columns) > 1)
        if "doublets" in allowed:
            yield Term("doublets")
        # Any that could use it and another that could not would be unequal.
        if "molecules" in allowed and all(other.model.can_fluctuate for other in study.candidates):
            yield Term("molecules", 0, low.min())
        labels = candidate.model.network.labels
        named = [(index, labels.get(name, name)) for index, name in enumerate(self._hidden)]
        named *= len(named) <= _MOST_NAMED
        if "variation" in allowed and self._hidden:
            yield Term("variation", ALL)
            yield from (Term("variation", index, 1.0, name) for index, name in named if len(named) > 1)
            yield from (Term("enzyme", index, 1.0, " and ".join(names)) for index, names in enumerate(self._driven))
        if "non-responders" in allowed:
            yield Term("still")
            yield from (Term("lacking", index, 1.0, name) for index, name in named)
