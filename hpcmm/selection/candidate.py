"""A candidate: a model, the parameters to estimate, and their ranges."""

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment.measured import MeasuredCells
from hpcmm.scenario.document import Document
from hpcmm.scenario.selection import SelectionScenario
from hpcmm.selection.snapshots import Snapshots

# Without bounds, a parameter may lie this factor from the model's value; starts are drawn closer in.
_RANGE = 1e4
_START_RANGE = 30.0


class CandidateError(Exception):
    """A candidate cannot be fitted. The others go on."""


class Candidate:
    """`guess` is (parameter,); `bounds` and `start_box` are (2, parameter). All are natural logarithms."""

    def __init__(self, name: str, scenario: SelectionScenario, document: Document, data: Snapshots) -> None:
        spec, where = scenario.candidates[name], f"{document.name}, candidate '{name}'"
        network = document.network(scenario.model if spec.model is None else spec.model, where)
        start = scenario.start | spec.start
        # What any candidate fits may vary in all, so that none wins by having more that can.
        hidden = dict.fromkeys(parameter for other in scenario.candidates.values() for parameter in other.fit)
        given = data.design.conditions, list(hidden) if {"variation", "non-responders"} & {*scenario.allow_for} else []
        model = MeasuredCells(
            network, data.columns, data.design.times[0], spec.set, start, scenario.rtol, where, *given
        )
        names = list(dict.fromkeys(spec.fit))
        for parameter in names:
            model.require_parameter(parameter, "fit")
            if parameter in model.targets:
                raise InputError(f"{where}: '{parameter}' is both fitted and set. Keep one of the two.")
            if not model.depends_on(parameter):
                raise InputError(f"{where}: no column depends on '{parameter}'. Take it out of `fit`.")
        values = np.array([network.parameters[parameter] for parameter in names])
        if isinstance(spec.fit, dict):
            bounds = box = np.log(np.reshape(list(spec.fit.values()), (-1, 2))).T
            for parameter in np.array(names)[bounds[0] >= bounds[1]]:
                raise InputError(f"{where}: the bounds of '{parameter}' do not increase. Give [lower, upper].")
            values = np.clip(values, *np.exp(bounds))
        else:
            for parameter in np.array(names)[values <= 0]:
                raise InputError(
                    f"{where}: '{parameter}' is not positive in the model, so it has no default range. "
                    f"Give bounds: fit = {{ {parameter} = [0.001, 10] }}."
                )
            bounds, box = (np.log([values / factor, values * factor]) for factor in (_RANGE, _START_RANGE))
        self.name, self.model, self.parameters, self._ties = name, model, names, spec.set
        self.guess, self.bounds, self.start_box = np.clip(np.log(values), *bounds), bounds, box

    def lacks(self, parameter: str) -> bool:
        """Whether it has no such parameter, or holds it at zero."""
        value = self._ties.get(parameter, self.model.network.parameters.get(parameter, 0))
        return parameter not in self.parameters and value in (0, "0")
