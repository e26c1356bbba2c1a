"""How kernels are compiled, and the types of the arrays that they take."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

# Each new dtype or layout would compile a kernel again, inside somebody's query. So all arrays
# are C-contiguous and writable, and come in these types alone.
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Index: TypeAlias = NDArray[np.int32]
Mask: TypeAlias = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"nogil": True, "cache": True, "error_model": "numpy"}


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing, and so need not count references to arrays."""
    return cast(_Function, numba.njit(**_OPTIONS, _nrt=False)(function))


def step(function: _Function) -> _Function:
    """Compile a small function into the kernels that call it."""
    options = {**_OPTIONS, "cache": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(_Function, numba.njit(**options, _nrt=False, forceinline=True)(function))


def allocating_kernel(function: _Function) -> _Function:
    return cast(_Function, numba.njit(**_OPTIONS)(function))
