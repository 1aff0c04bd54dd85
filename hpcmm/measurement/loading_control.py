"""How much was loaded in each lane, as far as a noisy control band shows it.

The logarithm of the control varies within a gel, by s in all, since lanes differ and since the band has noise. With
b = 1 - noise^2 / s^2, a lane whose control is d above its gel's mean has a log load of b d, give or take a variance of
b noise^2. So a perfect control is divided out whole, and one that is all noise is ignored.
"""

import numpy as np

from hpcmm.measurement.base import Data


class LoadingControl:
    """A lane without a control counts as any lane of its gel. `spread` is s, or 0 if the controls do not vary."""

    def __init__(self, data: Data, column: str, gels: np.ndarray) -> None:
        controls = data.rows.numbers(column)
        data.require(~(controls <= 0), column, "A loading control must be above zero. Correct the cell, or empty it.")
        self._is_known, logs = ~np.isnan(controls), np.nan_to_num(np.log(controls))
        fitted = self._is_known & data.fitted
        basis = np.where(np.bincount(gels, fitted)[gels] > 0, fitted, self._is_known)
        means = np.bincount(gels, logs * basis) / np.maximum(np.bincount(gels, basis), 1)
        self._offsets = (logs - means[gels]) * self._is_known
        counted = fitted if fitted.any() else basis
        degrees = max(counted.sum() - len(set(gels[counted])), 1)
        self.spread = round(float(np.sqrt((self._offsets[counted] ** 2).sum() / degrees)), 12)

    def loads(self, noise: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(batch, row) each lane's load, and the variance of its logarithm, from the (batch, 1) control's noise."""
        share = np.maximum(1 - (noise / self.spread) ** 2, 0)
        return np.exp(share * self._offsets), share * self.spread**2 * (1 - share * self._is_known)
