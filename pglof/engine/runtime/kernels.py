"""How kernels are compiled, and the types of the arrays that they take."""

from __future__ import annotations

import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba.extending
import numpy as np
from numpy.typing import NDArray

# Each new dtype or layout would compile a kernel again, inside somebody's query. So all arrays are
# C-contiguous and writable, and have only these types.
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Index: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Numba discards a cached kernel only when the kernel's own file changes, so it would keep a kernel
# that has inlined an old version of a step from another file. To prevent that, each cache entry's
# name includes a checksum of every file that defines compiled code.
_DECORATED = rb"\n@(\w*kernel|step|instruction)\n"
_SOURCES = (file.read_bytes() for file in sorted(Path(__file__).parents[1].rglob("*.py")))
_VERSION = zlib.crc32(b"".join(text for text in _SOURCES if re.search(_DECORATED, text)))


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing, and so need not count references to arrays."""
    return _compiled(function, cache=True, _nrt=False)


def allocating_kernel(function: _Function) -> _Function:
    return _compiled(function, cache=True)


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
