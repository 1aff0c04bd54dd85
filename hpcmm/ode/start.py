"""Each cell's initial amounts, worked out from its own parameters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from hpcmm.network import Network
from hpcmm.network.formula import TIME, evaluate


class Start:
    """`given` are the species whose amounts the caller sets; others' may be written in terms of them."""

    def __init__(
        self, network: Network, species: Sequence[str], parameters: Sequence[str], given: Sequence[str]
    ) -> None:
        network = replace(
            network,
            species=network.species | {name: f"{name}(0)" for name in given},
            parameters=network.parameters | {f"{name}(0)": 0.0 for name in given},
        )
        self._count, self._names = len(species), parameters
        position = {name: index for index, name in enumerate(parameters)}
        formulas = dict(enumerate(network.initial_values[name] for name in species))
        # Most amounts are zero or a parameter, and all of those are copied at once.
        copied = {i: position[f] for i, f in formulas.items() if isinstance(f, str) and f in position}
        self._species, self._parameters = np.array([list(copied), list(copied.values())], dtype=np.intp)
        self._others = {i: formula for i, formula in formulas.items() if i not in copied and formula != 0.0}

    def state(self, parameters: np.ndarray, amounts: Mapping[str, Any], time: float) -> np.ndarray:
        """(cell, species), from (cell, parameter)."""
        state = np.zeros((len(parameters), self._count))
        state[:, self._species] = parameters.take(self._parameters, axis=1)
        if self._others:
            known = dict(zip(self._names, parameters.T, strict=True))
            known |= {TIME: time, **{f"{name}(0)": amount for name, amount in amounts.items()}}
            for index, formula in self._others.items():
                state[:, index] = evaluate(formula, known)
        return state
