"""Snapshots with the nuisances of real instruments and cells, made with SciPy and NumPy alone."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.integrate import solve_ivp

from hpcmm.network import Network, Reaction


@dataclass(frozen=True)
class Pathway:
    """Mass action. A reaction is (rate's name, reactants, changes); the smaller truth lacks the rate `extra`."""

    amounts: dict[str, float]
    rates: dict[str, float]
    reactions: tuple[tuple[str, tuple[str, ...], dict[str, float]], ...]
    extra: str
    times: tuple[float, ...]

    def truth(self, larger):
        return self.rates | ({} if larger else {self.extra: 0.0})

    def scenario(self, snapshots):
        """The model's own rates are off, so that a fit must find them."""
        reactions = tuple(Reaction(("*", rate, *reactants), changes) for rate, reactants, changes in self.reactions)
        rates = {name: value * (2.0, 0.5)[index % 2] for index, (name, value) in enumerate(self.rates.items())}
        smaller = {"fit": [name for name in rates if name != self.extra], "set": {self.extra: 0}}
        return {
            "model": Network(self.amounts, rates, reactions),
            "snapshots": snapshots,
            "candidates": {"smaller": smaller, "larger": {"fit": list(rates)}},
        }

    @property
    def changes(self):
        return np.array([[changes.get(name, 0) for name in self.amounts] for *_, changes in self.reactions])

    def fluxes(self, cells, rates):
        """(reaction, cell) from (species, cell) and (reaction, cell)."""
        names = list(self.amounts)
        return rates * np.array(
            [np.prod([cells[names.index(n)] for n in some], axis=0) for _, some, _ in self.reactions]
        )


CASCADE = Pathway(
    {"R": 100.0, "A": 200.0, "pA": 20.0, "B": 300.0, "pB": 30.0},
    {"k1": 0.008, "d1": 0.5, "k2": 0.006, "d2": 0.3, "kf": 0.001},
    (
        ("k1", ("A", "R"), {"A": -1.0, "pA": 1.0}),
        ("d1", ("pA",), {"A": 1.0, "pA": -1.0}),
        ("k2", ("B", "pA"), {"B": -1.0, "pB": 1.0}),
        ("d2", ("pB",), {"B": 1.0, "pB": -1.0}),
        ("kf", ("pA", "pB"), {"A": 1.0, "pA": -1.0}),
    ),
    "kf",
    (0, 1, 4),
)
# A ligand binds, the complex makes a messenger, and the messenger may also be made without the ligand.
BINDING = Pathway(
    {"L": 150.0, "R": 200.0, "C": 25.0, "M": 60.0},
    {"on": 0.003, "off": 0.3, "make": 0.9, "decay": 0.5, "leak": 0.15},
    (
        ("on", ("L", "R"), {"L": -1.0, "R": -1.0, "C": 1.0}),
        ("off", ("C",), {"L": 1.0, "R": 1.0, "C": -1.0}),
        ("make", ("C",), {"M": 1.0}),
        ("decay", ("M",), {"M": -1.0}),
        ("leak", ("R",), {"M": 1.0}),
    ),
    "leak",
    (0, 1, 4),
)
NUISANCES = (
    "clean",
    "dropouts",
    "non-responders",
    "varying rates",
    "tube gain",
    "one bright stain",
    "doublets",
    "background",
    "heavy tails",
    "Gillespie",
    "unmeasured enzyme",
)


def snapshots(pathway, larger, nuisance, seed, cells=3000):
    rng = np.random.default_rng([seed, NUISANCES.index(nuisance), larger])
    rates, bright = pathway.truth(larger), rng.integers(len(pathway.amounts))
    found = []
    for time in pathway.times:
        seen = _read(_cells(pathway, rates, nuisance, time, cells, rng), nuisance, rng)
        seen[:, bright] *= 1.1 if nuisance == "one bright stain" and time == pathway.times[-1] else 1
        found.append({"time": time, "file": pd.DataFrame(seen, columns=list(pathway.amounts))})
    return found


def _cells(pathway, rates, nuisance, time, count, rng):
    means = np.array(list(pathway.amounts.values()))
    start = (means * np.exp(0.35 * rng.normal(size=(count, len(means))) + 0.15 * rng.normal(size=(count, 1)))).T
    own = np.array([[rates[name]] for name, *_ in pathway.reactions]).repeat(count, axis=1)
    if nuisance == "varying rates":
        own *= _factors(0.3, own.shape, rng)
    if nuisance == "unmeasured enzyme":  # which drives the second and the fourth reaction
        own[[1, 3]] *= _factors(0.3, count, rng)
    if nuisance == "non-responders":
        own[0] *= rng.random(count) > 0.3
    if nuisance == "Gillespie":  # The middle species starts with about 30 molecules.
        return _gillespie(pathway, start, own, time, 30 / np.median(means), rng).T
    if not time:
        return start.T

    def change(_, state):
        return (pathway.changes.T @ pathway.fluxes(state.reshape(start.shape), own)).ravel()

    return solve_ivp(change, (0, time), start.ravel(), t_eval=[time], rtol=1e-6).y.reshape(start.shape).T


def _factors(cv, shape, rng):
    spread = np.sqrt(np.log1p(cv**2))
    return np.exp(spread * rng.normal(size=shape) - spread**2 / 2)


def _gillespie(pathway, start, rates, time, volume, rng):
    molecules, clocks, going = np.round(start * volume), np.zeros(start.shape[1]), np.arange(start.shape[1])
    while len(going):
        totals = volume * pathway.fluxes(molecules[:, going] / volume, rates[:, going]).cumsum(axis=0)
        clocks[going] += rng.exponential(1 / np.maximum(totals[-1], 1e-9))
        fired, in_time = (totals < totals[-1] * rng.random(len(going))).sum(axis=0), clocks[going] < time
        going = going[in_time]
        molecules[:, going] += pathway.changes[fired[in_time]].T
    return molecules / volume


def _read(cells, nuisance, rng):
    if nuisance == "dropouts":
        return 10.0 * rng.poisson(0.1 * cells) * (rng.random(cells.shape) > 0.05)
    if nuisance == "doublets":
        cells = cells + rng.permutation(cells) * (rng.random((len(cells), 1)) < 0.05)
    if nuisance == "tube gain":
        cells = cells * np.exp(0.1 * rng.normal(size=cells.shape[1]))
    errors = rng.standard_t(3, cells.shape).clip(-30, 30) if nuisance == "heavy tails" else rng.normal(size=cells.shape)
    return cells * np.exp(0.05 * errors) + (rng.normal(15, 10, cells.shape) if nuisance == "background" else 0)
