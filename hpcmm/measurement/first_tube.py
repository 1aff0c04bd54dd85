"""What the errors of a first snapshot do to the moments that are predicted from its cells, at no further solve.

For scores that are about normal, the mean slope of any function of them is that of its regression (Stein's lemma).
"""

from collections.abc import Mapping

import numpy as np

from hpcmm.measurement.cytometer import Cloud, Cytometer, dropouts
from hpcmm.measurement.moments import Scale, pairs


class FirstTube:
    """`starts` has its columns, and is empty for cells that were drawn. `columns` are the later snapshots'.

    Attributes:
        readings: (cell, column) its own, if it has all of those columns.
        channels: for each of its columns that is read later too, the place among those.
    """

    def __init__(self, starts: Mapping[str, np.ndarray], columns: list[str], scale: Scale) -> None:
        self._scale, self._kept, self.readings = scale, np.empty(0, np.intp), None
        by_name = {name.casefold(): readings for name, readings in starts.items()}
        names = [name.casefold() for name in columns]
        self.channels = {name: names.index(name.casefold()) for name in starts if name.casefold() in names}
        if set(names) <= by_name.keys():
            self.readings = np.column_stack([by_name[name] for name in names])
        if varying := {name: readings for name, readings in by_name.items() if np.ptp(readings)}:
            cells = np.column_stack(list(varying.values()))
            self._kept = np.flatnonzero(~dropouts(cells))
            self._cells = cells = cells[self._kept]
            self._own_scale = own = Scale.choose(cells)
            self._scores = scores = own.forward(cells)
            self._regression = np.linalg.pinv(scores - scores.mean(axis=0), rcond=1e-6)
            self._by_gain = (own.forward(cells * 1.001) - scores).mean(axis=0) / 0.001
            # A column that is not read later is taken to be as noisy as those that are.
            self._same = same = np.equal.outer(list(varying), names)
            self._noise_of = np.where(same.any(axis=1, keepdims=True), same, 1 / len(names)) * (scale.name != "raw")

    def kept(self, values: np.ndarray, axis: int) -> np.ndarray:
        """Without the cells that have a dropout."""
        return values.take(self._kept, axis) if 0 < len(self._kept) < values.shape[axis] else values

    def effects(self, values: np.ndarray, cytometer: Cytometer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """On the moments of `values` (batch, tube, cell, column): (batch, moment, own column) of its log gains; and
        (batch, moment) of the `cytometer`'s noise, and of its counting and scatter."""
        (batch, tubes, _, columns), (first, second) = values.shape, pairs(values.shape[3])
        if not len(self._kept):
            none = np.zeros((batch, tubes * (columns + len(first))))
            return np.empty((*none.shape, 0)), none, none
        centred = np.ascontiguousarray(values.swapaxes(2, 3))
        centred = centred - centred.mean(axis=3, keepdims=True)
        slopes = np.concatenate([centred, centred[:, :, first] * centred[:, :, second]], axis=2) @ self._regression.T
        of_means = slopes[:, :, :columns]

        def of_variances(variances: np.ndarray) -> np.ndarray:
            found = ((of_means * variances[:, None, None]) @ of_means.swapaxes(2, 3))[..., first, second]
            return np.concatenate([np.zeros((batch, tubes, columns)), found], axis=2)

        by_noise = of_variances((self._noise_of * cytometer.noise[:, None]).sum(axis=2))
        by_counting = np.zeros_like(by_noise)
        if cytometer.quantum.any() or cytometer.scatter.any():
            shifts, variances = self._blur(cytometer)
            by_counting = of_variances(variances) + (slopes * shifts[:, None, None]).sum(axis=3)
            # The lemma again gives the means' curvatures, from what their slopes leave.
            left = centred - of_means @ (self._scores - self._scores.mean(axis=0)).T
            bends = len(self._kept) * left @ self._regression.T**2
            by_counting[..., :columns] += (bends * variances[:, None, None]).sum(axis=3) / 2
        by_gain = (slopes * self._by_gain).reshape(batch, by_noise[0].size, -1)
        return by_gain, by_noise.reshape(batch, -1), by_counting.reshape(batch, -1)

    def _blur(self, cytometer: Cytometer) -> tuple[np.ndarray, np.ndarray]:
        """(batch, own column) how far counting and scatter shift its scores, and the variance that they add."""
        gain, _, quantum, scatter = ((self._same * part[:, None]).sum(axis=2) for part in cytometer[:4])
        gain, none = np.where(self._same.any(axis=1), gain, 1), np.zeros_like(gain)
        own = Cytometer(gain, none, quantum, scatter, none, none[:, :1])
        again = own.read(self._cells / gain[:, None], np.ones(len(self._cells)), self._own_scale)
        return (again.values - self._scores).mean(axis=1), again.noise

    def mixed(self, cloud: Cloud, share: np.ndarray) -> Cloud:
        """With a (batch, 1) share of cells that read as they do in this tube, noise and all."""
        assert self.readings is not None
        still, share = self._scale.forward(self.kept(self.readings, 0)), np.where(share <= 1, share, np.nan)[..., None]
        values = np.concatenate([cloud.values, np.broadcast_to(still, (*cloud.values.shape[:2], *still.shape))], axis=2)
        counts = np.concatenate([(1 - share) * cloud.counts, share.repeat(len(still), axis=2)], axis=2)
        return Cloud(values, counts, (1 - share) * cloud.noise)
