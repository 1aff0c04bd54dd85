"""Steps that rescale a data set's readings across its rows, anew at every evaluation.

Readings are (batch, row, feature). Centres, ranges and axes come from the `known` rows alone. A step that is
undefined, such as standardising a constant, gives NaN.
"""

from collections.abc import Callable, Sequence

import numpy as np

from hpcmm.errors import InputError, suggest

Known = np.ndarray | slice


def _min_max(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    low = known.min(axis=2, keepdims=True)
    return (x - low) / (known.max(axis=2, keepdims=True) - low)


def _standardize(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    mean, sd = known.mean(axis=2, keepdims=True), known.std(axis=2, keepdims=True)
    # Rounding in the mean leaves a constant with a tiny spread, which must not be blown up into a signal.
    return (x - mean) / np.where(sd > 1e-13 * np.abs(mean), sd, np.nan)


def _principal_components(x: np.ndarray, known: np.ndarray) -> np.ndarray:
    mean = known.mean(axis=2, keepdims=True)
    scatter = (known - mean) @ (known - mean).swapaxes(1, 2)
    axes = np.linalg.eigh(np.nan_to_num(scatter, posinf=0, neginf=0))[1][:, :, ::-1]
    # An axis has no sign of its own. This choice is continuous wherever the first feature loads on it.
    axes = axes * np.where(axes[:, :1] < 0, -1, 1)
    return axes.swapaxes(1, 2) @ (x - mean)


# Each takes all rows and the known rows, as (batch, feature, row).
_STEPS: dict[str, Callable[[np.ndarray, np.ndarray], np.ndarray]] = {
    "log10": lambda x, _: np.log10(x),
    "max": lambda x, known: x / np.abs(known).max(axis=2, keepdims=True),
    "min-max": _min_max,
    "standardize": _standardize,
    "pca": _principal_components,
}


def names_after(steps: Sequence[str], features: Sequence[str], components: int | None, place: str) -> list[str]:
    """Check the steps, and name the features that come out of them."""
    for step in steps:
        if step not in _STEPS:
            raise InputError(f"{place}.steps: there is no step '{step}'. {suggest(step, _STEPS)}")
    if components is not None and not ("pca" in steps and components <= len(features)):
        raise InputError(f"{place}.components: this needs a 'pca' step, and at most {len(features)} components.")
    return [f"pc{i + 1}" for i in range(components or len(features))] if "pca" in steps else list(features)


def apply_steps(steps: Sequence[str], x: np.ndarray, known: Known, components: int | None = None) -> np.ndarray:
    x = x.swapaxes(1, 2)
    for step in steps:
        # With rows along contiguous memory, sums round the same way in a batch of any size.
        x = np.ascontiguousarray(x)
        x = _STEPS[step](x, np.ascontiguousarray(x[:, :, known]))
        x = x[:, :components] if step == "pca" else x
    return x.swapaxes(1, 2)
