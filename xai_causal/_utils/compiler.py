"""numba compilation with a disk cache."""

import logging
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

logger = logging.getLogger("xai_causal.engines")


# Most kernels allocate nothing, so need no reference counts (`_nrt`), and none divides by 0.
# Each option removes generated code, which shortens both compilation and execution.
_KERNEL_OPTIONS: Any = {
    "nogil": True,
    "_nrt": False,
    "no_cfunc_wrapper": True,
    "error_model": "numpy",
}


class _OptionalCache(FunctionCache):
    """A disk cache whose failure, such as a full disk or a corrupt file, only costs time."""

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        with suppress(OSError, EOFError, UnpicklingError):
            # The base class would first import the whole compiler, which only a cache miss needs.
            return self._load_overload(signature, target_context)
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError, EOFError, UnpicklingError:
            _warn_once_of_cache_failure(self.cache_path)


def compile_kernel(function: Callable[..., Any], *, allocates: bool = False) -> Any:
    """Compile `function` on first use, and cache the result if any directory is writable."""
    kernel: Any = numba.njit(function, **_KERNEL_OPTIONS | {"_nrt": allocates})
    if allocates:
        rtsys.initialize(cpu_target.target_context)  # the allocator; `_OptionalCache` omits it
    if disk_cache := _open_disk_cache(function):
        kernel._cache = disk_cache  # what `cache=True` sets
    return kernel


def compile_subroutine(function: Callable[..., Any]) -> Any:
    """Compile `function` for calls from kernels only, whose cached code includes it."""
    options = _KERNEL_OPTIONS | {"no_cpython_wrapper": True, "forceinline": True}
    return numba.njit(function, **options)


def _open_disk_cache(function: Callable[..., Any]) -> _OptionalCache | None:
    """Return numba's cache beside the source or in the home directory.

    A container may allow neither, so the fallback is a private temporary directory.
    """
    with suppress(RuntimeError):
        return _OptionalCache(function)
    with suppress(RuntimeError, OSError, AttributeError):
        cache_directory = Path(tempfile.gettempdir(), f"xai-causal-{os.getuid()}")
        cache_directory.mkdir(mode=0o700, exist_ok=True)
        # The cache contains executable code, so no other user may have access to it.
        status = cache_directory.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o077:
            numba.config.CACHE_DIR = str(cache_directory)  # type: ignore[attr-defined]
            return _OptionalCache(function)
    _warn_once_of_cache_failure("any directory")
    return None


@cache
def _warn_once_of_cache_failure(location: str) -> None:
    logger.warning(
        "Cannot cache compiled code in %s, so every process compiles it again. "
        "Set NUMBA_CACHE_DIR to an empty, writable directory.",
        location,
    )
