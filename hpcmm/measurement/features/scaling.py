"""When a curve counts as flat, and min-max scaling. The two tests take numbers in a kernel, and arrays outside."""

from typing import Any

import numpy as np
from numba.extending import register_jitable

FLAT = 1e-9  # a range below this share of the values' size is rounding error


@register_jitable
def is_flat(low: Any, high: Any) -> Any:
    return np.abs(high - low) < FLAT * np.maximum(np.abs(low), np.abs(high))


@register_jitable
def has_range(low: Any, high: Any) -> Any:
    return (high > low) & np.logical_not(is_flat(low, high))


def from_0_to_1(x: np.ndarray, low: np.ndarray, high: np.ndarray, flat_is_zero: bool = False) -> np.ndarray:
    """A curve without a range gives NaN, which a likelihood rejects; or else 0, which a prediction can show."""
    return (x - low) / np.where(has_range(low, high), high - low, np.inf if flat_is_zero else np.nan)
