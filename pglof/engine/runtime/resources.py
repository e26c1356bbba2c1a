"""The threads and the memory that one call may use, and how it is cancelled."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from pglof.spec.errors import OUT_OF_MEMORY, LofError
from pglof.spec.wording import spelled_call

_Result = TypeVar("_Result")

# The least time between two checks for a cancel.
CHECK_SECONDS = 0.05


def cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class MemoryLimitError(LofError):
    """A call would need more memory than it may use."""


@dataclass
class Resources:
    threads: int = field(default_factory=cores)
    max_memory: int = sys.maxsize
    # Raises if the call is cancelled. It runs on the calling thread, with no other at work.
    checkpoint: Callable[[], object] = lambda: None
    # The bytes that the work so far has set aside. `released` gives them back.
    planned: int = 0
    # The bytes of the tiles in memory. Tiles outlive the block that read them, so `released`
    # does not give these back.
    held: int = 0
    checked_at: float = field(default_factory=time.monotonic)

    @property
    def room(self) -> int:
        return self.max_memory - self.planned - self.held

    @property
    def share(self) -> int:
        """The bytes that a piece of work should take, when it is free to choose its own size.

        It is a small part of the room, because several such pieces can be in memory at once, and
        a backend's resident size also counts the shared buffers that it reads tiles through.
        """
        return max(self.room // 8, 0)

    def require(self, need: int, what: str, at_least: bool = False) -> None:
        """Refuse now if `need` bytes, on top of those taken, are past the limit."""
        need += self.planned + self.held
        if need > self.max_memory:
            raise MemoryLimitError(
                f"{what} needs {'more than' if at_least else 'about'} {-(-need // 2**20):,} MB "
                f"of memory, but the limit is {self.max_memory // 2**20:,} MB",
                f"{spelled_call('track')} works tile by tile within the limit. Or use fewer rows "
                "or a smaller k, or raise the limit with pglof install --max-memory.",
                OUT_OF_MEMORY,
            )

    def plan(self, need: int, what: str) -> None:
        """Like `require`, and count the bytes as taken from here on."""
        self.require(need, what)
        self.planned += need

    def leave_unused(self, part: float) -> None:
        """Set a part of the room aside, as a margin for memory that malloc keeps once freed."""
        self.planned += max(int(self.room * part), 0)

    def check(self) -> None:
        """Raise if the call has been cancelled. It is cheap enough to call in a loop."""
        if time.monotonic() - self.checked_at > CHECK_SECONDS:
            self.checkpoint()
            self.checked_at = time.monotonic()


_current: ContextVar[Resources | None] = ContextVar("resources", default=None)


def resources() -> Resources:
    return _current.get() or Resources()


@contextmanager
def using(given: Resources) -> Iterator[None]:
    token = _current.set(given)
    try:
        yield
    finally:
        _current.reset(token)


@contextmanager
def released() -> Iterator[None]:
    """Give back, on leaving, the memory that the block or the decorated function planned."""
    budget = resources()
    before = budget.planned
    try:
        yield
    finally:
        budget.planned = before


def in_portions(work: Callable[[slice], _Result], count: int, each: int) -> Iterator[_Result]:
    """The results of `work` on consecutive slices of range(count): one slice, if all of it fits.

    `each` is only a guess at an item's bytes, since ties and tiles show their size as they are
    read. So a portion that passes the limit is tried again smaller, and `work` must allow that.
    """
    budget, done, size = resources(), 0, count
    while True:
        size = max(1, min(size, budget.share // each, count - done))
        portion = slice(done, min(done + size, count))
        try:
            with released():
                if size > 1:
                    # Only a single item, which cannot be split, may use all of the room.
                    budget.leave_unused(0.5)
                result = work(portion)
        except MemoryLimitError:
            if size == 1:
                raise
            size //= 4
            continue
        yield result
        if portion.stop == count:
            return
        done, size = portion.stop, size + size // 4 + 1
