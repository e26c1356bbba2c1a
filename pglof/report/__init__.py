"""Write a source's scores as one HTML file that opens offline."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from pglof.client import Client
from pglof.database.calls.overview import Overview
from pglof.report.contents import gather
from pglof.report.page import render
from pglof.spec.calls import Check
from pglof.spec.errors import LofError
from pglof.spec.options import Options

__all__ = ["write_report"]

MAX_TOP = 3000


def write_report(
    client: Client,
    source: str | None,
    path: str | PathLike[str],
    top: int | None = None,
    query: str | None = None,
    **options: Any,
) -> None:
    """Report on a table, a view or a query, with lof_scores' options. `top` rows are explained.

    A tracked view is read as of its last refresh, unless the options ask for other scores.
    Anything else is scored in this process.
    """
    if top is not None and not 1 <= top <= MAX_TOP:
        raise LofError(f"top must be from 1 to {MAX_TOP:,}, not {top}")
    asked = Options(**options)
    call = Check(**client.resolved("check", {"source": source, "query": query, **asked.given()}))
    with client.transaction() as db:
        contents = gather(Overview(db, call), source or "a query", asked, top)
    Path(path).write_bytes(render(contents))
