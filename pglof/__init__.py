"""Exact Local Outlier Factor scores, inside PostgreSQL or on an array or a DataFrame."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from pglof.spec.errors import LofError, LofWarning

if TYPE_CHECKING:
    from pglof.arrays import Result, lof, tune
    from pglof.frame_check import check

__version__ = "0.2.0"
__all__ = ["LofError", "LofWarning", "Result", "check", "lof", "tune"]


def __getattr__(name: str) -> Any:
    """NumPy and Numba load on first use, so that the command line starts at once."""
    if name not in __all__:
        raise AttributeError(f"module 'pglof' has no attribute {name!r}")
    return getattr(import_module("pglof.frame_check" if name == "check" else "pglof.arrays"), name)
