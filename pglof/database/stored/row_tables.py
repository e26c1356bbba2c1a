"""Write the stored tables `rows` and `scores`, which the tracked views join.

Both tables keep an address in their column `location`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from pglof.database.source.conversions import restored
from pglof.database.stored.generation import Generation
from pglof.database.stored.stored_columns import stored_columns
from pglof.database.wire.fields import Values, batch_bytes, batches, unnested
from pglof.engine.runtime.kernels import Ints
from pglof.engine.tiles.tile_stages import ScoreRows

# The address of every row whose coordinates cannot be used. Its scores are NULL.
NOWHERE = -1


def clear(stored: Generation) -> None:
    """This is a DELETE and not a TRUNCATE, so that readers see the old rows until the commit."""
    stored.db.rows(f"DELETE FROM {stored.table('rows')}; DELETE FROM {stored.table('scores')}")


def write_rows(stored: Generation, columns: Sequence[Values], addresses: Ints) -> None:
    """`columns` are the rows' `stored_fields`."""
    values = {f"c{at}": column for at, column in enumerate(columns, 1)}
    casts = ", ".join(map(restored, values, stored_columns(stored.source)))
    insert = f"INSERT INTO {stored.table('rows')} ({_row_columns(stored)})"
    for source, parameters in _in_batches({"address": addresses, **values}):
        stored.db.rows(f"{insert} SELECT address, {casts} FROM {source} AS u", *parameters)


def move_rows(stored: Generation, old: Ints, new: Ints) -> None:
    """Give the rows at each old address the new one."""
    if len(old):
        moves, parameters = unnested({"old": old, "new": new})
        # The second condition is implied by the first, but lets the index find the rows.
        stored.db.rows(
            f"UPDATE {stored.table('rows')} AS r SET location = m.new FROM {moves} AS m "
            "WHERE r.location = m.old AND r.location = ANY (pglof.unpack($1))",
            *parameters,
        )


def write_scores(
    stored: Generation, rows: ScoreRows, group_ids: Ints, may_exist: bool = False
) -> None:
    """`group_ids` turns the rows' group numbers into ids."""
    values = {"location": rows.address, **rows._asdict(), "group_id": group_ids[rows.group_id]}
    del values["address"]
    names = ", ".join(values)
    selected = ", ".join(
        f"nullif({name}, 'NaN')" if column.dtype.kind == "f" else name
        for name, column in values.items()
    )
    conflict = ""
    if may_exist:
        old, new = (", ".join(f"{row}.{name}" for name in values) for row in ("s", "excluded"))
        conflict = (
            f"ON CONFLICT (location) DO UPDATE SET ({names}) = ({new}) "
            f"WHERE ({old}) IS DISTINCT FROM ({new})"
        )
    insert = f"INSERT INTO {stored.table('scores')} AS s ({names})"
    for source, parameters in _in_batches(values):
        stored.db.rows(f"{insert} SELECT {selected} FROM {source} AS u {conflict}", *parameters)


def delete_scores(stored: Generation, addresses: Ints) -> None:
    if len(addresses):
        table = stored.table("scores")
        stored.db.rows(f"DELETE FROM {table} WHERE location = ANY (pglof.unpack($1))", addresses)


def write_nowhere(stored: Generation) -> None:
    stored.db.rows(
        f"INSERT INTO {stored.table('scores')} (location, copies, group_id, k_index, neighbors) "
        f"VALUES ({NOWHERE}, 0, -1, 0, 0)"
    )


def has_nowhere(stored: Generation) -> bool:
    """Whether any build has ever finished, since each one ends with `write_nowhere`."""
    table = stored.table("scores")
    return bool(stored.db.rows(f"SELECT 1 FROM {table} WHERE location = {NOWHERE}"))


def publish(staged: Generation) -> None:
    """Replace the real rows and scores with those that wait in scratch tables."""
    real, columns = replace(staged, is_staged=False), _row_columns(staged)
    clear(real)
    real.db.rows(
        f"INSERT INTO {real.table('rows')} ({columns}) "
        f"SELECT {columns} FROM {staged.table('rows')};"
        f"INSERT INTO {real.table('scores')} SELECT * FROM {staged.table('scores')}"
    )


def _row_columns(stored: Generation) -> str:
    """All but the serial key that some tables have, which fills itself."""
    places = range(1, len(stored_columns(stored.source)) + 1)
    return ", ".join(["location", *(f"c{at}" for at in places)])


def _in_batches(values: Mapping[str, Values]) -> Iterator[tuple[str, list[Any]]]:
    for rows in batches(list(values.values()), batch_bytes()):
        yield unnested({name: column[rows] for name, column in values.items()})
