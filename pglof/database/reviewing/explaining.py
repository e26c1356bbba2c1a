"""Explain some of a ledger's rows, and find the rows that are their neighbours."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pglof.database.reviewing.ledger import Ledger
from pglof.database.scored.scored_source import Picked, ScoredSource
from pglof.engine.analysis.explanation import Explanation, explain
from pglof.engine.runtime.indexing import distinct
from pglof.engine.runtime.kernels import Ints
from pglof.engine.scoring.model import Model

# So many of a row's nearest locations are listed.
NEIGHBORS = 50


class Explained(NamedTuple):
    place: int
    found: Explanation
    # A row at each of its nearest locations. Past the ledger's rows come the outsiders.
    # It is -1 where the row has copies, but the only one known there is itself.
    neighbors: Ints


def explained(ledger: Ledger, places: Ints, is_new: bool) -> tuple[list[Explained], Picked | None]:
    """Also gives the outsiders: neighbours that are a baseline's rows, or that an excerpt lacks."""
    among, rows = ledger.among, ledger.rows.at(places)
    # Only its hint says what a new row's value is compared with.
    if among is None or (is_new and ledger.source.values):
        return [], None
    if isinstance(among, Model):
        found = explain(among, rows.coordinates, rows.groups, rows.values)
    else:
        baseline, groups = among.baseline(rows.labels)
        found = explain(baseline, rows.coordinates, groups[rows.groups], new=is_new)
    locations = distinct(np.empty(0, np.int64), *(each.locations[:NEIGHBORS] for each in found))

    outsiders = None
    if isinstance(among, Model):
        order, bounds = among.layout.rows_by_location()
        ends = (bounds[locations], bounds[locations + 1] - 1)
        firsts, lasts = (order[each].astype(np.int64) for each in ends)
        coordinates = ledger.rows.coordinates[firsts]
    else:
        firsts, outsiders = _rows_at(ledger, among, locations, is_new)
        lasts, coordinates = firsts, outsiders.coordinates
    names, results = ledger.source.coordinates.axis_names, []
    for place, own, each in zip(places.tolist(), rows.coordinates, found, strict=True):
        at = np.searchsorted(locations, each.locations[:NEIGHBORS])
        if each.shares is not None:
            each = each.naming_columns(names, own, coordinates[at])
        neighbors = np.where(firsts[at] == place, lasts[at], firsts[at])
        results.append(Explained(place, each, np.where(neighbors == place, -1, neighbors)))
    return results, outsiders


def _rows_at(
    ledger: Ledger, among: ScoredSource, locations: Ints, is_new: bool
) -> tuple[Ints, Picked]:
    """A row at each location, as an outsider unless the excerpt has it."""
    picked, count = among.rows_at(locations), len(ledger.lof)
    if is_new:
        return count + np.arange(len(locations)), picked
    # A key may be shared, so the score goes with it.
    ours = zip(ledger.keys.tolist(), ledger.lof.tolist(), strict=True)
    known = {name: at for at, name in enumerate(ours)}
    names = zip(picked.keys, picked.lof.tolist(), strict=True)
    return np.array([known.get(name, count + at) for at, name in enumerate(names)], int), picked
