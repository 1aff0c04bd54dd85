"""Numba as every kernel uses it: cached, free of the GIL, and giving NaN where Python would raise."""

from collections.abc import Callable
from contextlib import suppress
from inspect import getfile
from typing import Any

from numba import njit
from numba.core import caching

from hpcmm.cache import cache_directory, source_digest


class _InOwnCache(caching.InTreeCacheLocator):
    """For a read-only installation. Numba's own next resort is the home folder, and it fails if that is read-only."""

    def get_cache_path(self) -> str:
        return str(cache_directory() / "numba" / self.get_suitable_cache_subpath(self._py_file))

    def ensure_cache_path(self) -> None:
        with suppress(OSError):  # A cache that takes no more can still be read.
            super().ensure_cache_path()


class _ForgivingCache(caching.FunctionCache):
    """What `cache=True` gives, except that a full or read-only disk only costs time."""

    class _impl_class(caching.CompileResultCacheImpl):
        _locator_classes = [caching.UserProvidedCacheLocator, caching.InTreeCacheLocator, _InOwnCache]  # noqa: RUF012

    def _guard_against_spurious_io_errors(self) -> Any:
        return suppress(OSError)


def compiled(function: Callable[..., Any], nogil: bool = True, **options: Any) -> Any:
    # Numba notices a change in a function's own file only. With the package's digest in its name, a kernel is
    # also compiled again when a constant or a function that it takes from a neighbour changes.
    function.__qualname__ += f"_{source_digest(getfile(function))[:12]}"
    kernel = njit(nogil=nogil, error_model="numpy", **options)(function)
    kernel._cache = _ForgivingCache(function)
    return kernel


def brief(function: Callable[..., Any]) -> Any:
    """`compiled`, but keeping the GIL: for a call so short that to hand it to another thread would cost more."""
    return compiled(function, nogil=False)


def summing(function: Callable[..., Any]) -> Any:
    """`compiled`, and free to add in another fixed order, so that long sums become vector code."""
    return compiled(function, fastmath={"reassoc"})


def inlined(function: Callable[..., Any]) -> Any:
    """For a small helper of compiled functions."""
    return njit(inline="always", error_model="numpy")(function)
