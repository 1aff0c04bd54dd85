"""How much effort goes into a problem's readings. None of it changes what they mean."""

from typing import NamedTuple

from hpcmm.ode.accuracy import Check
from hpcmm.scenario.schema import MAX_POINTS, Simulation

TIGHTEST_RTOL = 1e-11
_MOST_PATIENCE, _FURTHEST_HORIZON, _MOST_NODES = 1000, 64, 64


class Precision(NamedTuple):
    """Attributes:
    patience: a factor on the solver's budget of steps.
    fineness: into how many parts each interval of the grid is cut.
    horizon: how many times the grid's length a landmark is sought for.
    nodes: a factor on the number of cells over which unmeasured values are integrated.
    """

    rtol: float
    patience: float = 1
    fineness: int = 1
    horizon: int = 1
    check: Check = "none"
    nodes: int = 1

    def tighter(self, factor: float) -> "Precision":
        """This and the next four change nothing once their limit is reached."""
        return self._replace(rtol=min(self.rtol, max(self.rtol / factor, TIGHTEST_RTOL)))

    def more_patient(self) -> "Precision":
        return self._replace(patience=min(10 * self.patience, _MOST_PATIENCE))

    def finer(self, simulation: Simulation, factor: int = 4) -> "Precision":
        most = MAX_POINTS // (simulation.points * self.horizon)
        return self._replace(fineness=max(self.fineness, min(factor * self.fineness, most)))

    def denser(self) -> "Precision":
        return self._replace(nodes=min(4 * self.nodes, _MOST_NODES))

    def further(self, simulation: Simulation) -> "Precision":
        most = min(_FURTHEST_HORIZON, MAX_POINTS // (simulation.points * self.fineness))
        return self._replace(horizon=max(self.horizon, min(4 * self.horizon, most)))
