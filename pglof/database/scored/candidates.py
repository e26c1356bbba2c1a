"""New rows to compare with a scored source: those of lof_predict_all, or of a check."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pglof.database.scored.scored_source import ScoredSource
from pglof.database.source.keys import Key
from pglof.database.source.queries import open_origin
from pglof.database.source.rows import Rows
from pglof.database.source.source import Source
from pglof.database.stored.catalog import tracked_view
from pglof.database.wire.connection import Connection
from pglof.engine.pipeline import Dataset
from pglof.engine.runtime.kernels import Index
from pglof.engine.scoring.baseline import Baseline
from pglof.spec.calls import Origin
from pglof.spec.errors import LofError
from pglof.spec.options import Options
from pglof.tabular.matching import read_like


def baseline_options(db: Connection, baseline: Origin, new: Origin, options: Options) -> Options:
    """The options to score the baseline with.

    id_column is left out, as it belongs to the new rows. If the new rows are a tracked view and the
    baseline is not, that view's options hold for both.
    """
    own = tracked_view(db, new)
    inherited = options.over(own.options) if own and not tracked_view(db, baseline) else options
    return replace(inherited, id_column=None)


def open_candidates(db: Connection, origin: Origin, like: Source, options: Options) -> Source:
    """New rows. Their columns have the baseline's names, or else the same meaning."""
    tracked = tracked_view(db, origin)
    relation = open_origin(db, tracked.source if tracked else origin, "candidates")
    key = None
    if not (options.id_column or relation.primary_key or like.key.is_made_up):
        # A staging table often has the key's columns, but not its constraint.
        found = [relation.matching(column.name) for column in like.key.columns]
        key = Key(tuple(columns[0] for columns in found), is_guessed=True) if all(found) else None
    wanted = replace(like.options, id_column=options.id_column)
    return Source(relation, wanted, key, read_like(relation, like.reading, db))


def compared(trusted: ScoredSource, rows: Rows, name: str) -> tuple[Baseline, Dataset]:
    """The baseline for some new rows, and those rows with their groups numbered as it has them."""
    baseline, places = trusted.baseline(rows.labels)
    return baseline, as_new_points(trusted.source, rows, name, places)


def as_new_points(trusted: Source, rows: Rows, name: str, places: Index) -> Dataset:
    """`places` has the baseline's number for each of the rows' groups."""
    coordinates = rows.coordinates
    if np.isnan(coordinates).all():
        # A column of arrays that are all NULL has no length of its own.
        coordinates = np.full((len(coordinates), trusted.coordinates.dimensions), np.nan)
    refuse_other_length(coordinates.shape[1], name, trusted)
    return Dataset(name, coordinates, places[rows.groups], advisor=rows.advisor, values=rows.values)


def refuse_other_length(given: int, name: str, source: Source) -> None:
    if given != source.coordinates.dimensions:
        raise LofError(
            f"{name} has {given} coordinates, but {source.label} has "
            f"{source.coordinates.dimensions}",
            f"Give them in the order of {', '.join(source.options.columns or ())}.",
        )
