"""The one way in which kernels are compiled."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_FOLDER = Path(__file__).parent
# Numba keeps stale code when a helper in another file changes, so each state of the sources gets its own cache.
_PACKAGES = ("algorithms", "analysis", "geometry", "prepare")
_FILES = sorted(path for package in _PACKAGES for path in _FOLDER.with_name(package).rglob("*.py"))
_SOURCES = hashlib.sha256(b"".join(path.read_bytes() for path in _FILES)).hexdigest()[:12]
_CACHE = str(Path(numba.config.CACHE_DIR or _FOLDER / "__pycache__") / f"kernels-{_SOURCES}")


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a function that Python calls. Serial, without the GIL, and without fastmath, which would move ties."""
    users_cache, numba.config.CACHE_DIR = numba.config.CACHE_DIR, _CACHE
    try:
        return numba.njit(nogil=True, error_model="numpy", cache=True)(function)
    except RuntimeError:  # No folder is writable.
        return numba.njit(nogil=True, error_model="numpy")(function)
    finally:
        numba.config.CACHE_DIR = users_cache


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile a helper of kernels. It may not allocate, which spares it the atomic reference counts of its arrays."""
    return numba.njit(error_model="numpy", forceinline=True, no_cpython_wrapper=True, _nrt=False)(function)


def reordering[Function: Callable[..., Any]](function: Function) -> Function:
    """Let a kernel's sums be reordered and fused, so that its loops are vectorised. For results without ties."""
    function.targetoptions["fastmath"] = {"reassoc", "contract", "nsz"}  # type: ignore[attr-defined]
    return function
