"""Numba as every kernel uses it: cached, free of the GIL, and giving NaN where Python would raise."""

from collections.abc import Callable
from inspect import getfile
from typing import Any

from numba import njit

from hpcmm.cache import source_digest


def compiled(function: Callable[..., Any], **options: Any) -> Any:
    # Numba notices a change in a function's own file only. With the package's digest in its name, a kernel is
    # also compiled again when a constant or a function that it takes from a neighbour changes.
    function.__qualname__ += f"_{source_digest(getfile(function))[:12]}"
    return njit(cache=True, nogil=True, error_model="numpy", **options)(function)


def summing(function: Callable[..., Any]) -> Any:
    """`compiled`, and free to add in another fixed order, so that long sums become vector code."""
    return compiled(function, fastmath={"reassoc"})


def inlined(function: Callable[..., Any]) -> Any:
    """For a small helper of compiled functions."""
    return njit(inline="always", error_model="numpy")(function)
