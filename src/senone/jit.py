"""The one way in which this project compiles a function with Numba."""

import functools
import inspect
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums keep their order and infinities their meaning; only multiply-adds may fuse.
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}}


class _KernelCache(FunctionCache):  # type: ignore[misc]
    """Numba's disk cache, with changes that use its internals: hence the cap on its version."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # Numba checks only the kernel's own file, and would keep stale copies of its callees.
        index = self._cache_file
        index._source_stamp = (index._source_stamp, _imported_sources(function.__globals__))

    def load_overload(self, signature: object, context: object) -> object:
        # Numba would first import all that it can compile, SciPy included: most of a short run.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)
        return None

    def save_overload(self, signature: object, compiled: object) -> None:
        with suppress(OSError):  # A full disk costs a later compilation, not this run.
            super().save_overload(signature, compiled)


def kernel(function: Function) -> Function:
    """Compile on first call, release the GIL, and cache the machine code on disk."""
    compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS)(function)
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # No folder is writable, so each run compiles.
            compiled._cache = _KernelCache(function)
    return compiled


def helper(function: Function) -> Function:
    """Compile a function that only kernels call and that neither makes nor returns an array.

    Such a function needs no reference counting, which would cost more than a short body.
    """
    return numba.njit(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS)(
        function
    )


def _imported_sources(namespace: dict[str, Any]) -> list[tuple[str, int]]:
    """Name and checksum of each module whose compiled code `namespace` can reach."""
    found: dict[str, int] = {}
    pending = [namespace]
    while pending:
        for value in list(pending.pop().values()):
            if not (inspect.ismodule(value) or hasattr(value, "py_func")):
                continue
            module = inspect.getmodule(getattr(value, "py_func", value))
            if module and module.__name__.startswith("senone.") and module.__name__ not in found:
                found[module.__name__] = _checksum(module.__file__)
                pending.append(vars(module))
    return sorted(found.items())


@functools.cache
def _checksum(path: str) -> int:
    return zlib.crc32(Path(path).read_bytes())
