"""Share work among threads, in a way that is safe inside a PostgreSQL backend."""

from __future__ import annotations

import signal
import sys
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from pglof.engine.runtime.resources import CHECK_SECONDS, resources

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_ROUND_SECONDS = 2 * CHECK_SECONDS
_SIGNALS = set(signal.Signals) if sys.platform != "win32" else set()
_sharing = threading.local()


def in_parallel(work: Callable[[int, int], object], count: int, grain: int = 1 << 15) -> None:
    """Call `work(start, stop)` on pieces of range(count), each of which should be brief.

    Threads run in short rounds and are joined before each checkpoint, so that none is ever
    running when a backend cancels the call or exits.
    """
    if getattr(_sharing, "is_at_work", False):
        # This is a piece of other work. So it starts no thread, and must not reach a checkpoint.
        for start in range(0, count, grain):
            work(start, min(start + grain, count))
        return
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
            _sharing.is_at_work = True
            try:
                work(start, min(start + grain, count))
            except BaseException as error:
                failures.append(error)
            finally:
                _sharing.is_at_work = False

    while starts:
        budget.check()
        deadline = time.monotonic() + _ROUND_SECONDS
        helpers = [
            threading.Thread(target=drain, args=(deadline,))
            for _ in range(min(budget.threads, len(starts)) - 1)
        ]
        try:
            if helpers:
                _start_with_signals_blocked(helpers)
            drain(deadline)
        finally:
            for helper in helpers:
                if helper.ident is not None:
                    helper.join()
        if failures:
            # Left in the list, an error would form a cycle that keeps its frames' arrays alive.
            del failures[1:]
            raise failures.pop()


def rows_at_once(width: int) -> int:
    """The grain of light work on rows of so many numbers."""
    return min(1 << 15, 1 + (1 << 18) // max(width, 1))


def mapped(work: Callable[[_Item], _Result], items: Sequence[_Item]) -> list[_Result]:
    """The result of `work` on each item, from every thread."""
    results: dict[int, _Result] = {}
    in_parallel(lambda at, _: results.update({at: work(items[at])}), len(items), 1)
    return [results[at] for at in range(len(items))]


def _start_with_signals_blocked(threads: list[threading.Thread]) -> None:
    """A backend's signal handlers must run on its main thread, and never on one of these."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS) if _SIGNALS else None
    try:
        for thread in threads:
            thread.start()
    finally:
        if mask is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
