"""Write a source's failing rows and scores as one HTML file, in which a person settles them."""

from __future__ import annotations

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from pglof.client import Client
from pglof.database.reviewing.review import Review
from pglof.report import page
from pglof.report.contents import gather
from pglof.report.street_map import street_map
from pglof.spec.calls import Check
from pglof.spec.errors import LofError

__all__ = ["write_report"]

TOP, MAX_TOP = 2000, 3000


def write_report(
    client: Client,
    source: str | None,
    path: str | PathLike[str],
    top: int | None = None,
    query: str | None = None,
    *,
    with_columns: Sequence[str] | None = None,
    tiles: str | None = None,
    tiles_credit: str | None = None,
    **arguments: Any,
) -> None:
    """Report on a table, a view or a query, with lof_check's arguments. `top` rows are explained.

    `with_columns` are shown with each row, the first text as its name. Left out, one is found.
    `tiles` is the address of a street map's tiles, with {z}, {x} and {y} in it.
    """
    if top is not None and not 1 <= top <= MAX_TOP:
        raise LofError(f"top must be from 1 to {MAX_TOP:,}, not {top}")
    streets = street_map(tiles, tiles_credit)
    given = client.resolved("check", {"source": source, "query": query, **arguments})
    names = [with_columns] if isinstance(with_columns, str) else with_columns
    call = Check(**given, with_columns=names or (), with_name=names is None)
    with client.transaction() as db:
        review = Review(db, call)
        if streets and not review.ledger.source.settings.metric.is_geographic:
            raise LofError("a street map needs latitudes and longitudes", "Leave the tiles out.")
        data = page.fitted(lambda share: gather(review, source or "a query", top or TOP, share))
    is_map = review.ledger.source.settings.metric.is_geographic
    Path(path).write_bytes(page.render(source or "a query", data, is_map, streets))
