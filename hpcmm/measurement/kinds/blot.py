"""The intensities of bands on one or more gels. A band's mean is

    m = scale load x + background, or m / (1 + m / saturation),

with each gel's own scale and background. What is unsure of the lane's load adds to its noise.
"""

from typing import Any

import numpy as np

from hpcmm.measurement.base import GelOptions, Parameter, Values
from hpcmm.measurement.kinds.continuous import Continuous, NoiseName
from hpcmm.measurement.loading_control import LoadingControl
from hpcmm.measurement.spread import sampled_scale

_USUAL_BACKGROUND, _USUAL_CONTROL_NOISE = 0.03, 0.1
_WIDE = {"prior": "log-normal", "sd_log10": 1}


class Blot(Continuous):
    class Options(Continuous.Options, GelOptions):
        noise: NoiseName = "log-normal"
        loading_column: str | None = None

        def of_one_sample(self) -> list[str]:
            return [*self.outcomes(), *filter(None, [self.loading_column])]

    method = "band intensities, with a sampled scale and background for each gel"

    def __post_init__(self) -> None:
        self._endings, self._gels = self.options.gels(self.data)
        super().__post_init__()
        column = self.options.loading_column
        loading = LoadingControl(self.data, column, self._gels) if column else None
        self._loading = loading if loading and loading.spread else None

    def _intervals(self) -> tuple[np.ndarray, np.ndarray]:
        """A band of zero or less, as is left when a background is taken off, is fainter than any other on its gel."""
        (lower, upper), observed = super()._intervals(), self.observed
        if self.noise.on_logarithms and (is_seen := self.data.fitted & (observed > 0)).any():
            faintest = np.full(len(self._endings), np.inf)
            np.minimum.at(faintest, self._gels[is_seen], observed[is_seen])
            faintest[np.isinf(faintest)] = faintest.min()
            upper = np.where((observed <= 0) & np.isinf(upper), faintest[self._gels], upper)
        return lower, upper

    def default_steps(self) -> list[str]:
        """The default scales are in the data's units, so the readings must have none."""
        return [] if "scale" in self.data.declared else ["max"]

    def parameters(self) -> dict[str, Parameter]:
        sizes, is_seen = np.zeros(len(self._endings)), self.data.fitted & (self.observed > 0)
        np.maximum.at(sizes, self._gels[is_seen], self.observed[is_seen])
        sizes[sizes == 0] = self.size
        saturation = {"saturation": sampled_scale(3 * self.size)} if "saturation" in self.data.declared else {}
        return {"scale": self._for_each_gel("scale", sizes)} | self._besides_scales(sizes) | saturation

    def _besides_scales(self, sizes: np.ndarray) -> dict[str, Parameter]:
        """`sizes` are those of each gel's strongest band."""
        found = {"background": self._for_each_gel("background", _USUAL_BACKGROUND * sizes)}
        found |= {key: default for key, default in super().parameters().items() if key in ("sd", "degrees")}
        if self.options.loading_column:
            usual = min(_USUAL_CONTROL_NOISE, self._loading.spread / 2) if self._loading else 0.0
            prior = {"prior": "log-normal", "sd_log10": 0.3} if usual else None
            found["loading_sd"] = Parameter(usual, prior, positive=True)
        return found

    def _for_each_gel(self, name: str, usual: np.ndarray) -> Parameter:
        return Parameter(usual.tolist(), _WIDE, [name + ending for ending in self._endings], positive=True)

    def _mean_and_variance(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, Any]:
        """The variance is that of the mean's logarithm, from the load."""
        signal = x[:, :, 0] * p["scale"].take(self._gels, axis=1) if "scale" in p else x[:, :, 0]
        loads, variance = self._loading.loads(p["loading_sd"]) if self._loading else (1.0, 0.0)
        mean = (signal := signal * loads) + p["background"].take(self._gels, axis=1)
        damping = 1 + mean / p["saturation"] if "saturation" in p else 1.0
        return mean / damping, variance * np.nan_to_num(signal / mean / damping) ** 2 if self._loading else 0.0

    def _mean(self, x: np.ndarray, p: Values) -> np.ndarray:
        return self._mean_and_variance(x, p)[0]

    def _centre_and_sd(self, x: np.ndarray, p: Values) -> tuple[np.ndarray, Any]:
        (mean, variance), sd = self._mean_and_variance(x, p), self._sd(x, p)
        if self._loading:
            sd = np.sqrt(sd**2 + (variance if self.noise.on_logarithms else variance * mean**2))
        return self._transform(mean), sd
