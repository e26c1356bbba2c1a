"""Write the stored table `rows`, which has each source row with the address of its location."""

from __future__ import annotations

from collections.abc import Sequence

from pglof.database.stored.generation import Generation
from pglof.database.stored.stored_columns import as_written, stored_columns, stored_values
from pglof.database.wire.fields import Values, batch_bytes, batches, unnested
from pglof.engine.runtime.indexing import taken
from pglof.engine.runtime.kernels import Ints
from pglof.engine.texts.column import Texts
from pglof.engine.tiles.addresses import rising_order

# A batch is copied several times on its way. At this size the copies reuse each other's memory.
_BATCH_BYTES = 4 << 20


def write_rows(
    stored: Generation,
    columns: Sequence[Values | Texts],
    addresses: Ints,
    chosen: Ints | None = None,
) -> None:
    """`columns` are the rows' `stored_fields`. Only any `chosen` rows are written.

    They go in by address, so that a scan of the views meets each tile's scores only once.
    """
    order = rising_order(addresses) if chosen is None else chosen[rising_order(addresses[chosen])]
    made = stored_values(stored.source)
    names, casts = list(made), ", ".join(made.values())
    values = [c[order] if isinstance(c, Texts) else taken(c, order) for c in (addresses, *columns)]
    insert = f"INSERT INTO {stored.table('rows')} ({row_columns(stored)}) SELECT address, {casts}"
    for rows in batches(values, min(batch_bytes(), _BATCH_BYTES)):
        batch = {
            name: as_written(stored.source, column[rows])
            for name, column in zip(["address", *names], values, strict=True)
        }
        source, parameters = unnested(batch, stored.db.in_server)
        stored.db.rows(f"{insert} FROM {source} AS u", *parameters)


def move_rows(stored: Generation, old: Ints, new: Ints) -> None:
    """Give the rows at each of the sorted old addresses the new one."""
    if len(old):
        # This has no join, whose plan could be made for far fewer rows than there are.
        stored.db.rows(
            f"UPDATE {stored.table('rows')} SET address = "
            "(SELECT pglof.unpack($2))[width_bucket(address, (SELECT pglof.unpack($1)))] "
            "WHERE address = ANY (pglof.unpack($1))",
            old,
            new,
        )


def row_columns(stored: Generation) -> str:
    """All but the serial key that some tables have, which fills itself."""
    places = range(1, len(stored_columns(stored.source)) + 1)
    return ", ".join(["address", *(f"c{at}" for at in places)])
