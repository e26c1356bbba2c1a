"""The threads and the memory that one call may use, and how it is cancelled."""

from __future__ import annotations

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TypeVar

from pglof.spec.errors import OUT_OF_MEMORY, LofError

_Result = TypeVar("_Result")

_ROUND_SECONDS = 0.1
_SIGNALS = signal.valid_signals() if sys.platform != "win32" else set()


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
    planned: int = 0
    # The bytes of the tiles in memory. They outlive the block that read them, so `released`
    # leaves this alone.
    held: int = 0
    checked_at: float = field(default_factory=time.monotonic)

    @property
    def room(self) -> int:
        return self.max_memory - self.planned - self.held

    @property
    def share(self) -> int:
        """What work should aim at when it is free to choose its size.

        Several such pieces of work can be in memory at once, and a backend's resident size also
        counts the shared buffers that it reads tiles through.
        """
        return max(self.room // 8, 0)

    def require(self, need: int, what: str, at_least: bool = False) -> None:
        """Refuse now if `need` bytes, on top of those taken, are past the limit."""
        need += self.planned + self.held
        if need > self.max_memory:
            raise MemoryLimitError(
                f"{what} needs {'more than' if at_least else 'about'} {-(-need // 2**20):,} MB "
                f"of memory, but the limit is {self.max_memory // 2**20:,} MB",
                "lof_track() works tile by tile within the limit. Or use fewer rows or a smaller "
                "k, or raise the limit with pglof install --max-memory.",
                OUT_OF_MEMORY,
            )

    def plan(self, need: int, what: str) -> None:
        """Like `require`, and count the bytes as taken from here on."""
        self.require(need, what)
        self.planned += need

    def leave_unused(self, part: float) -> None:
        """Plan a part of the room for nothing, as a margin for freed memory that malloc keeps."""
        self.planned += max(int(self.room * part), 0)

    def check(self) -> None:
        if time.monotonic() - self.checked_at > _ROUND_SECONDS / 2:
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
                    # A portion that could be smaller has no need to come near the limit.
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


def in_parallel(work: Callable[[int, int], object], count: int, grain: int = 1 << 15) -> None:
    """Call `work(start, stop)` on pieces of range(count), each of which should be brief.

    Threads run in short rounds and are joined before each checkpoint, so that none is ever
    running when a backend cancels the call or exits.
    """
    budget = resources()
    if 0 < count <= grain:
        budget.check()
        work(0, count)
        return
    starts = list(range(0, count, grain))[::-1]
    failures: list[BaseException] = []

    def drain(deadline: float) -> None:
        while not failures and time.monotonic() < deadline:
            try:
                start = starts.pop()
            except IndexError:
                return
            try:
                work(start, min(start + grain, count))
            except BaseException as error:
                failures.append(error)

    while starts:
        budget.check()
        deadline = time.monotonic() + _ROUND_SECONDS
        helpers = [
            threading.Thread(target=drain, args=(deadline,))
            for _ in range(min(budget.threads, len(starts)) - 1)
        ]
        try:
            if helpers:
                _start_deaf(helpers)
            drain(deadline)
        finally:
            for helper in helpers:
                if helper.ident is not None:
                    helper.join()
        if failures:
            # Left in the list, an error would form a cycle that keeps its frames' arrays alive.
            del failures[1:]
            raise failures.pop()


def _start_deaf(threads: list[threading.Thread]) -> None:
    """Start threads with signals blocked: a backend's handlers must run on its own thread."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS) if _SIGNALS else None
    try:
        for thread in threads:
            thread.start()
    finally:
        if mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
