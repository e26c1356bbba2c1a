"""Kernels check no bounds, so values that may come from stored tables are checked before use.

The owner of a tracked view can edit its tables, and must not be able to crash the server that way.
"""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

from pglof.engine.runtime.kernels import Index
from pglof.spec.errors import DATA_CORRUPTED, LofError
from pglof.spec.wording import spelled_call


class DamagedError(LofError):
    def __init__(self, *_: object) -> None:
        """It ignores its arguments, which are those of LofError when it is unpickled."""
        super().__init__(
            "the stored stages of a tracked view are damaged",
            f"Run {spelled_call('refresh', '...', rebuild=True)}.",
            DATA_CORRUPTED,
        )


def check_groups(groups: Index, count: int) -> None:
    """Kernels use a group's number as an index."""
    if len(groups) and not 0 <= groups.min() <= groups.max() < count:
        raise DamagedError


def check_width(points: NDArray[Any], dimensions: int) -> None:
    """Kernels assume that the points they compare are equally long."""
    if points.shape[1] != dimensions:
        raise DamagedError
