"""Write the stored table `outliers`, whose index gives the highest scores without a scan."""

from __future__ import annotations

import numpy as np

from pglof.database.stored.generation import Generation
from pglof.database.wire.fields import batch_bytes, batches, unnested
from pglof.engine.runtime.indexing import places_in
from pglof.engine.tiles.addresses import SLOT_BITS, SLOT_MASK
from pglof.engine.tiles.outliers import Outliers

_OF_TILES = (
    "unnest(pglof.unpack($1)) AS tile, LATERAL (SELECT * FROM {} WHERE address "
    f"BETWEEN tile << {SLOT_BITS} AND (tile << {SLOT_BITS}) + {SLOT_MASK} OFFSET 0) AS o"
)


def save_outliers(stored: Generation, new: Outliers, is_whole: bool = False) -> int:
    """Write what differs from the tiles' stored outliers, and give the outlying rows gained.

    If these are the `is_whole` view's outliers, none stays in any other tile.
    """
    db, table = stored.db, stored.table("outliers")
    origin, parameters = (table, []) if is_whole else (_OF_TILES.format(table), [new.tiles])
    kinds = {"address": "i8", "lof": "f8", "copies": "i8"}
    arrays = ", ".join(
        db.packed(f"coalesce(array_agg({name}), '{{}}')") + f" AS {name}" for name in kinds
    )
    row = db.rows(f"SELECT {arrays} FROM {origin}", *parameters)[0]
    addresses, lof, copies = (db.unpacked(row[name], kind) for name, kind in kinds.items())

    order = addresses.argsort()
    # An outlier that is not stored gets the place -1, and so the extra value, which equals none.
    places = np.append(order, -1)[places_in(addresses[order], new.addresses)]
    is_same = (np.append(lof, np.nan)[places] == new.lof) & (
        np.append(copies, 0)[places] == new.copies
    )
    stored.delete("outliers", "address", np.delete(addresses, places[is_same]))
    written = [column[~is_same] for column in (new.addresses, new.lof, new.copies)]
    for rows in batches(written, batch_bytes()):
        source, values = unnested({name: c[rows] for name, c in zip(kinds, written, strict=True)})
        db.rows(f"INSERT INTO {table} SELECT * FROM {source} AS u", *values)
    return int(new.copies.sum() - copies.sum())
