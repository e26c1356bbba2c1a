"""Go through every view that the caller may refresh, for lof_refresh(), the command and the worker.

It imports no engine, so that a client of a server with PL/Python starts quickly.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

# Runs a statement that has no parameters, and gives its rows.
Run = Callable[[str], Sequence[dict[str, Any]]]


class View(NamedTuple):
    id: int
    oid: int
    name: str


def refreshable(run: Run) -> list[View]:
    found = run(
        "SELECT id, view::oid::bigint AS oid, view::text AS name FROM pglof.visible "
        "WHERE may_refresh AND view IS NOT NULL ORDER BY id"
    )
    return [View(**row) for row in found]


def refresh_every_view(
    run: Run, refresh: Callable[[View], None], failed: Callable[[View, Exception], None]
) -> None:
    """One view's error goes to `failed`, and holds up the others only if that raises it again."""
    run("SELECT pglof.settle_mine(NULL)::text")
    for view in refreshable(run):
        try:
            refresh(view)
        except Exception as error:
            failed(view, error)
    # Removing what dropped sources have left comes last, since its locks last until the commit.
    run("SELECT pglof.sweep()::text")
