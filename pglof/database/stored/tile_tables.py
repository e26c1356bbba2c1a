"""Read and write the stored tables that have a row for each tile, or for each page of them."""

from __future__ import annotations

from collections.abc import Sequence
from enum import Enum, auto
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from pglof.database.stored.generation import Generation
from pglof.database.stored.group_table import load_fitted
from pglof.database.stored.tables import TABLES
from pglof.database.wire.fields import batch_bytes, unnested
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import distinct, places_in
from pglof.engine.runtime.kernels import Ints
from pglof.engine.runtime.runs import Runs
from pglof.engine.settings import Settings
from pglof.engine.tiles.directory import Directory
from pglof.engine.tiles.parts import Sheet
from pglof.engine.tiles.small_groups import update_group_ks
from pglof.engine.tiles.tile_cache import Tiles
from pglof.spec.quoting import literal

OF_TILES = ("points", "lists", "scores")
_TABLE_OF = {column: table for table in (*OF_TILES, "directory") for column in TABLES[table].secret}
# These columns are packed numbers. The others that a sheet can have are arrays of floats.
_PACKED = ("copies", "radii", "ends", "addresses", "entries", "neighbors", "k_index", "members")
# The bytes in front of the values of a flat array as it crosses, and those of an empty one.
_HEADER, _NO_HEADER = 20, bytes(12)


class Writing(Enum):
    """What a table may already hold for the tiles of a sheet."""

    NEW = auto()  # Nothing.
    CHANGED = auto()  # Rows whose other columns are to stay.
    WHOLE = auto()  # Anything, which is replaced unless it is the same.


class OpenTiles(NamedTuple):
    """The tiles of some groups. The tiles call a group by its place in `group_ids`."""

    tiles: Tiles
    group_ids: Ints


def sheet_bytes() -> int:
    """The memory that the parts in one written sheet should take."""
    return batch_bytes() // 4


def open_tiles(stored: Generation, group_ids: Ints, settings: Settings) -> OpenTiles:
    """This reads the box of each directory page. The rest is read when it is first needed."""
    ids = distinct(group_ids)
    origin = f"{stored.table('directory')} AS directory WHERE group_id = ANY (pglof.unpack($1))"
    pages, read = _sheet(stored, ids, ["box"], origin, ids), partial(_read, stored, ids)
    directory = Directory(pages, len(ids), stored.width, read)
    tiles = Tiles(load_fitted(stored, ids, settings), directory, read)
    update_group_ks(tiles)
    return OpenTiles(tiles, ids)


def save_tiles(stored: Generation, opened: OpenTiles) -> None:
    """Write what has changed in the tiles since they were opened."""
    tiles, ids = opened
    pages, gone = tiles.directory.changes()
    for table in OF_TILES:
        stored.delete(table, "tile", tiles.dropped)
        for sheet in tiles.changes(TABLES[table].secret, sheet_bytes()):
            write_sheet(stored, sheet, ids, Writing.CHANGED)
    stored.delete("directory", "tile", gone)
    if pages is not None:
        write_sheet(stored, pages, ids, Writing.CHANGED)


def delete_others(stored: Generation, table: str, tiles: Ints) -> None:
    """Leave a table only the rows of these tiles."""
    held = stored.ids(table, "tile")
    stored.delete(table, "tile", held[places_in(distinct(tiles), held) < 0])


def write_sheet(stored: Generation, sheet: Sheet, group_ids: Ints, writing: Writing) -> None:
    for table, names in _by_table(tuple(sheet.columns)).items():
        runs = {name: sheet.columns[name] for name in names}
        source, parameters = unnested(
            {"tile": sheet.tiles, "group_id": group_ids[sheet.groups], **runs}, stored.db.in_server
        )
        values = {"group_id": "u.group_id::integer", **{name: f"u.{name}" for name in names}}
        if table == "points":
            values |= {
                "width": str(stored.width),
                "metric": f"{literal(stored.source.settings.metric.name)}::text",
            }
        if writing == Writing.WHOLE:
            absent = (name for name in TABLES[table].secret if name not in values)
            values |= {
                name: f"NULL::{'bytea' if name in _PACKED else 'float8[]'}" for name in absent
            }
        stored.db.rows(_insertion(stored.table(table), values, source, writing), *parameters)


def _insertion(table: str, values: dict[str, str], source: str, writing: Writing) -> str:
    columns, new = ", ".join(values), ", ".join(values.values())
    statement = f"INSERT INTO {table} (tile, {columns}) SELECT u.tile, {new} FROM {source} AS u"
    if writing == Writing.WHOLE:
        # ON CONFLICT would lock the rows that are the same, and a lock is a write too.
        old = ", ".join(f"t.{name}" for name in values)
        statement += (
            f" WHERE (SELECT record_image_eq(ROW({old}), ROW({new})) "
            f"FROM {table} AS t WHERE t.tile = u.tile) IS NOT TRUE"
        )
    if writing != Writing.NEW:
        changes = ", ".join(f"{name} = excluded.{name}" for name in values)
        statement += f" ON CONFLICT (tile) DO UPDATE SET {changes}"
    return statement


@cache
def _by_table(columns: tuple[str, ...]) -> dict[str, list[str]]:
    tables = dict.fromkeys(_TABLE_OF[name] for name in columns)
    return {table: [name for name in columns if _TABLE_OF[name] == table] for table in tables}


def _read(stored: Generation, group_ids: Ints, tiles: Ints, columns: Sequence[str]) -> Sheet:
    # OFFSET 0 keeps the planner from making a join of this, which could scan every tile.
    probes = "".join(
        f", LATERAL (SELECT tile, group_id, {', '.join(names)} FROM {stored.table(table)} "
        f"WHERE tile = wanted OFFSET 0) AS {table}"
        for table, names in _by_table(tuple(columns)).items()
    )
    return _sheet(stored, group_ids, columns, f"unnest(pglof.unpack($1)) AS wanted{probes}", tiles)


def _sheet(
    stored: Generation, group_ids: Ints, columns: Sequence[str], origin: str, parameter: Ints
) -> Sheet:
    """Read columns from an origin that calls each table by its plain name."""
    db, first = stored.db, _TABLE_OF[columns[0]]
    heads, joined = [f"{first}.tile", f"{first}.group_id"], []
    for name in columns:
        column = f"{_TABLE_OF[name]}.{name}"
        size, data = f"cardinality({column})", f"substr({db.packed(column)}, {_HEADER + 1})"
        if name in _PACKED:
            size, data = f"length({column})", column
        heads.append(f"coalesce({size}, 0)")
        joined.append(f"coalesce(string_agg({data}, ''), '') AS {name}")
    every_head = db.packed(f"coalesce(array_agg(ARRAY[{', '.join(heads)}]::bigint[]), '{{}}')")
    row = db.rows(f"SELECT {every_head} AS heads, {', '.join(joined)} FROM {origin}", parameter)[0]
    tiles, groups, *sizes = db.unpacked(row["heads"], "i8").reshape(-1, len(heads)).T.copy()
    runs = {
        name: _runs(stored, name, row.pop(name), size)
        for name, size in zip(columns, sizes, strict=True)
    }
    return Sheet(tiles, places_in(group_ids, groups).astype(np.int32), runs)


def _runs(stored: Generation, name: str, data: bytes, sizes: Ints) -> Runs:
    """An array that holds a NULL, or is not flat, comes with too few bytes or too many."""
    values: Any = np.frombuffer(data, np.uint8)
    try:
        values = values.copy() if name in _PACKED else stored.db.unpacked(_NO_HEADER + data, "f8")
    except ValueError:
        raise DamagedError from None
    if len(values) != sizes.sum():
        raise DamagedError
    return Runs(values, sizes)
