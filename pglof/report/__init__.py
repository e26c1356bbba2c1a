"""Write a source's scores as one HTML file that opens offline."""

from __future__ import annotations

from os import PathLike
from pathlib import Path
from typing import Any

from pglof.client import Client
from pglof.database.calls.overview import Overview
from pglof.report.contents import gather
from pglof.report.page import render
from pglof.spec.errors import LofError
from pglof.spec.options import Options

__all__ = ["write_report"]

MAX_TOP = 3000


def write_report(
    client: Client, source: str, path: str | PathLike[str], top: int | None = None, **options: Any
) -> None:
    """Report on a table or view, with lof_scores' options. `top` rows get an explanation.

    A tracked view is read as of its last refresh, unless the options ask for other scores.
    Anything else is scored in this process.
    """
    if top is not None and not 1 <= top <= MAX_TOP:
        raise LofError(f"top must be from 1 to {MAX_TOP:,}, not {top}")
    asked, oid = Options(**options), client.oid(source)
    with client.transaction() as db:
        contents = gather(Overview(db, oid, asked), source, asked, top)
    Path(path).write_bytes(render(contents))
