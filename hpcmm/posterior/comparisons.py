"""A data set whose rows each set two readings against each other."""

import numpy as np

from hpcmm.errors import InputError
from hpcmm.experiment.comparisons import FEATURES, ComparisonPlan
from hpcmm.experiment.findings import described
from hpcmm.experiment.rows import Planner
from hpcmm.measurement import Data, Measurement, Options
from hpcmm.posterior.dataset import Dataset
from hpcmm.tables import Table


class Comparisons(Dataset):
    def _described(self, whole: Table, planner: Planner, place: str) -> np.ndarray:
        return described(whole, self.spec)

    def _feature_names(self) -> list[str]:
        return FEATURES

    def _ask(self, kind: type[Measurement], options: Options, whole: Table, data: Data, planner: Planner) -> None:
        spec = self.spec
        if spec.population and not spec.average:
            raise InputError(f"{data.place}: comparisons are of a population's mean. Set `average = true`.")
        cells = planner.population(spec.population, data.place).size if spec.population else 1
        self.plan = ComparisonPlan(spec, self.table, data, planner, options)
        self._parts, self._shape, self._group = (
            self.plan.ask(cells),
            (self.plan.count, cells, 1),
            np.arange(self.plan.count),
        )

    def raw(self, readings: np.ndarray) -> np.ndarray:
        return self.plan.decide(np.ascontiguousarray(super().raw(readings)[..., 0]))
