"""A scenario's `steps`: transforms that rescale a data set's readings across its rows, anew at every evaluation.

Readings are (batch, row, feature). Centres, ranges and axes come from the `known` rows alone. A transform that
is undefined, such as the min-max of a constant, gives NaN.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hpcmm.errors import InputError, suggest
from hpcmm.jit import compiled
from hpcmm.measurement.features.scaling import FLAT, from_0_to_1, is_flat

Known = np.ndarray | slice


def _standardize(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A feature in which the rows do not differ tells none apart, but the other features still may."""
    varies = np.ptp(known, axis=2, keepdims=True) > 0
    return (x - known.mean(axis=2, keepdims=True)) / np.where(varies, known.std(axis=2, keepdims=True), np.inf)


def _principal_components(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    mean = known.mean(axis=2, keepdims=True)
    scatter = (known - mean) @ (known - mean).swapaxes(1, 2)
    axes = np.linalg.eigh(np.nan_to_num(scatter, posinf=0, neginf=0))[1][:, :, ::-1]
    # An axis has no sign of its own. This choice is continuous wherever the first feature loads on it.
    axes = axes * np.where(axes[:, :1] < 0, -1, 1)
    components = axes.swapaxes(1, 2) @ (x - mean)
    # Features that are constant, or follow from others, leave components of rounding error alone.
    sizes = np.abs(axes.swapaxes(1, 2) @ (known - mean)).max(axis=2, keepdims=True)
    return np.where(sizes < FLAT * np.abs(known).max(axis=(1, 2), keepdims=True), 0.0, components)


# Each takes all rows and the known rows, as (batch, feature, row).
_TRANSFORMS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "log10": lambda x, _: np.log10(x),
    "max": lambda x, known: x / np.abs(known).max(axis=2, keepdims=True),
    "min-max": lambda x, known: from_0_to_1(x, known.min(axis=2, keepdims=True), known.max(axis=2, keepdims=True)),
    "standardize": _standardize,
    "pca": _principal_components,
}


@compiled
def _without_rounding_error(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    """As (batch, feature, row), with a feature that is constant but for rounding made exactly so."""
    found = x.transpose(0, 2, 1).copy()
    for values in found.reshape(-1, x.shape[1]):
        low, high = np.inf, -np.inf
        for row in known:
            low, high = min(low, values[row]), max(high, values[row])
        for row in range(len(values) if is_flat(low, high) else 0):
            values[row] = high if is_flat(min(low, values[row]), max(high, values[row])) else values[row]
    return found


def names_after(transforms: Sequence[str], features: Sequence[str], components: int | None, place: str) -> list[str]:
    """Check the transforms, and name the features that come out of them."""
    for name in transforms:
        if name not in _TRANSFORMS:
            raise InputError(f"{place}.steps: there is no step '{name}'. {suggest(name, _TRANSFORMS)}")
    if components is not None and not ("pca" in transforms and components <= len(features)):
        raise InputError(f"{place}.components: this needs a 'pca' step, and at most {len(features)} components.")
    return [f"pc{i + 1}" for i in range(components or len(features))] if "pca" in transforms else list(features)


def apply_steps(transforms: Sequence[str], x: np.ndarray, known: Known, components: int | None = None) -> np.ndarray:
    x = _without_rounding_error(x, np.arange(x.shape[1])[known])
    for name in transforms:
        # With rows along contiguous memory, sums round the same way in a batch of any size.
        x = np.ascontiguousarray(x)
        x = _TRANSFORMS[name](x, np.ascontiguousarray(x[:, :, known]))
        x = x[:, :components] if name == "pca" else x
    return x.swapaxes(1, 2)
