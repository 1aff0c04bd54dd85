"""A readout that is an unknown rising function of the reading, as that of FRET or of a saturating antibody is.

Over the range of the readings, the function's slope runs in straight lines between some knots (an I-spline; Ramsay
1988), and beyond it stays. Each knot adds its own sampled rise. Knots lie closer at the low end, where a readout that
saturates does most of its rising.
"""

from collections.abc import Callable

import numpy as np
from pydantic import Field

from hpcmm.jit import compiled
from hpcmm.measurement.base import Parameter, Values
from hpcmm.measurement.features.scaling import from_0_to_1
from hpcmm.measurement.kinds.continuous import Continuous


class Monotone(Continuous):
    class Options(Continuous.Options):
        knots: int = Field(8, ge=2, le=50)
        falling: bool = False

    method = "an unknown monotone function of the observable, a spline whose rises were sampled"
    report_panels = ("readout",)
    rows_stand_alone = False

    def parameters(self) -> dict[str, Parameter]:
        seen = self.observed[self.data.fitted & ~np.isnan(self.observed)]
        least, span = (float(seen.min()), float(np.ptp(seen)) or self.size) if len(seen) else (0.0, 1.0)
        knots, noise = self.options.knots, {k: v for k, v in super().parameters().items() if k in ("sd", "degrees")}
        elements = [f"rise{knot}" for knot in range(1, knots + 1)]
        return noise | {
            "offset": Parameter(least, {"prior": "normal", "sd": span / 2}, positive=self.noise.on_logarithms),
            "rises": Parameter(span / knots, {"prior": "exponential", "scale": span / knots}, elements, positive=True),
        }

    def readout(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        def values(places: np.ndarray) -> np.ndarray:
            places = np.broadcast_to(places, (len(x), places.shape[-1])).copy()
            risen = _risen(places, p["rises"], np.linspace(0, 1, self.options.knots) ** 2)
            return p["offset"] + (p["rises"].sum(axis=1, keepdims=True) - risen if self.options.falling else risen)

        known = x[:, self.data.fitted if self.data.fitted.any() else slice(None), 0]
        return from_0_to_1(
            x[:, :, 0], known.min(axis=1)[:, None], known.max(axis=1)[:, None], flat_is_zero=True
        ), values

    def _mean(self, x: np.ndarray, p: Values) -> np.ndarray:
        places, values = self.readout(x, p)
        return values(places)


@compiled
def _risen(places: np.ndarray, rises: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """(batch, place) from 0 at the first knot to the sum of the (batch, knot) rises at the last."""
    found, last = np.empty(places.shape), len(knots) - 1
    slopes, heights = np.empty(len(knots)), np.zeros(len(knots))
    for member in range(len(places)):
        for i in range(len(knots)):
            slopes[i] = 2 * rises[member, i] / (knots[min(i + 1, last)] - knots[max(i - 1, 0)])
            if i:
                heights[i] = heights[i - 1] + (slopes[i - 1] + slopes[i]) / 2 * (knots[i] - knots[i - 1])
        for row, place in enumerate(places[member]):
            i = 0
            while i < last and place > knots[i + 1]:
                i += 1
            way = place - knots[i]
            bend = (slopes[i + 1] - slopes[i]) / (knots[i + 1] - knots[i]) if i < last and way > 0 else 0.0
            found[member, row] = heights[i] + way * (slopes[i] + bend * way / 2)
    return found
