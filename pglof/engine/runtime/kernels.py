"""How kernels are compiled, and the types of the arrays that they take."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba.extending
import numpy as np
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numpy.typing import NDArray

# Each new dtype or layout would compile a kernel again, inside somebody's query. So all arrays are
# C-contiguous and writable, and have only these types.
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Index: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]
Bytes: TypeAlias = NDArray[np.uint8]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Numba discards a cached kernel only when the kernel's own file changes, so it would keep a kernel
# that has inlined an old version of a step from another file. To prevent that, each cache entry's
# name includes a checksum of every file that defines compiled code.
_DECORATED = rb"\n@(\w*kernel|step|instruction)\n"
_SOURCES = (file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
_VERSION = zlib.crc32(b"".join(text for text in _SOURCES if re.search(_DECORATED, text)))


class _Cache(FunctionCache):
    """Numba's own cache first imports the whole compiler, which takes longer than most calls do.

    Compiled code needs only the routines that allocate arrays.
    """

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        rtsys.initialize(target_context)
        return self._load_overload(sig, target_context)  # type: ignore[no-untyped-call]


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing, and so need not count references to arrays."""
    return _cached(_compiled(function, _nrt=False))


def rough_kernel(function: _Function) -> _Function:
    """A kernel that may add up in any order, which is quicker. No score may depend on its bits."""
    return _cached(_compiled(function, _nrt=False, fastmath={"reassoc"}))


def allocating_kernel(function: _Function) -> _Function:
    return _cached(_compiled(function))


def step(function: _Function) -> _Function:
    """Compile a small function into the kernels that call it."""
    inner = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return _compiled(function, _nrt=False, forceinline=True, **inner)


def instruction(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make an intrinsic, which emits LLVM code. Kernels call it without its first parameter."""
    return cast(Callable[..., Any], numba.extending.intrinsic(function))


def _compiled(function: _Function, **options: Any) -> _Function:
    function.__qualname__ += f"_{_VERSION:08x}"
    return cast(_Function, numba.njit(nogil=True, error_model="numpy", **options)(function))


def _cached(dispatcher: _Function) -> _Function:
    inner: Any = dispatcher
    inner._cache = _Cache(inner.py_func)  # type: ignore[no-untyped-call]
    return dispatcher
