"""Read and write the stored tables `tiles` and `directory`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from pglof.database.stored.generation import Generation
from pglof.database.stored.group_table import load_fitted
from pglof.database.wire.fields import batch_bytes, unnested
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.kernels import Floats, Ints
from pglof.engine.settings import Settings
from pglof.engine.tiles.directory import ID, Directory, entry_width
from pglof.engine.tiles.packing import Part, encode
from pglof.engine.tiles.small_groups import update_group_ks
from pglof.engine.tiles.tile_cache import Tiles

# The directory is stored in pages of this many tile ids, so that a change rewrites little of it.
PAGE = 64
_TILES_AT_ONCE = 256

# A row of either table, without its generation: two integers that name it, and its data.
Blob = tuple[int, int, bytes]


class OpenTiles(NamedTuple):
    """The tiles of some groups. The tiles call a group by its place in `group_ids`."""

    tiles: Tiles
    group_ids: Ints


def open_tiles(stored: Generation, group_ids: Ints, settings: Settings) -> OpenTiles:
    """This reads the groups' directory. A tile is read when it is first needed."""
    ids = np.unique(group_ids)
    pages = stored.db.rows(
        f"SELECT group_id, data FROM {stored.table('directory')} WHERE generation = "
        f"{stored.number} AND group_id = ANY (pglof.unpack($1))",
        ids,
    )
    width = entry_width(stored.width)
    sizes = np.array([len(page["data"]) for page in pages], np.int64)
    if (sizes % (8 * width)).any():
        raise DamagedError
    joined = b"".join(page["data"] for page in pages)
    entries = np.frombuffer(joined, ">f8").astype(float).reshape(-1, width)
    numbers = np.searchsorted(ids, [page["group_id"] for page in pages]).astype(np.int32)
    directory = Directory(entries, np.repeat(numbers, sizes // (8 * width)))
    fitted = load_fitted(stored, ids, settings)
    tiles = Tiles(fitted, directory, partial(_read_parts, stored))
    update_group_ks(tiles)
    return OpenTiles(tiles, ids)


def save_tiles(stored: Generation, opened: OpenTiles, before: Directory) -> None:
    """Write what has changed in the tiles since their directory was `before`."""
    tiles, ids = opened
    if tiles.dropped:
        stored.db.rows(
            f"DELETE FROM {stored.table('tiles')} WHERE generation = {stored.number} "
            "AND tile = ANY (pglof.unpack($1))",
            np.array(tiles.dropped),
        )
    conflict = "ON CONFLICT (generation, tile, part) DO UPDATE SET data = excluded.data"
    _insert(stored, "tiles", tiles.changes(), conflict)
    entries, groups, pages = tiles.directory.differences(before, PAGE)
    _delete_pages(stored, ids[pages[:, 0]], pages[:, 1])
    write_directory(stored, entries, ids[groups])


def write_parts(stored: Generation, parts: Iterable[Blob]) -> None:
    """Store the parts of new tiles."""
    _insert(stored, "tiles", parts)


def write_directory(stored: Generation, entries: Floats, group_ids: Ints) -> None:
    """Store entries in new pages. `group_ids` has the group of each entry."""
    keys = np.column_stack([group_ids, entries[:, ID].astype(np.int64) // PAGE])
    order = np.lexsort(keys.T[::-1])
    keys, entries = keys[order], entries[order]
    starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1)).tolist()
    stretches = zip(starts, [*starts[1:], len(keys)], strict=False)
    pages = ((keys[lo, 0], keys[lo, 1], encode(entries[lo:hi])) for lo, hi in stretches)
    _insert(stored, "directory", pages)


def _delete_pages(stored: Generation, group_ids: Ints, pages: Ints) -> None:
    if not len(pages):
        return
    table = stored.table("directory")
    source, parameters = unnested({"id": group_ids, "page": pages})
    # Going by ctid makes each page an index probe, whatever the planner thinks of the table's size.
    stored.db.rows(
        f"DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT (SELECT d.ctid FROM {table} "
        f"AS d WHERE (generation, group_id, page) = ({stored.number}, u.id, u.page)) "
        f"FROM {source} AS u))",
        *parameters,
    )


def _read_parts(stored: Generation, tiles: Ints, parts: list[Part]) -> Iterator[Blob]:
    for lo in range(0, len(tiles), _TILES_AT_ONCE):
        # OFFSET 0 keeps the planner from making a join of this, which could scan every tile.
        for row in stored.db.rows(
            f"SELECT tile, part, data FROM unnest(pglof.unpack($1)) AS wanted, LATERAL "
            f"(SELECT * FROM {stored.table('tiles')} WHERE generation = {stored.number} "
            "AND tile = wanted AND part = ANY (pglof.unpack($2)) OFFSET 0) AS t",
            tiles[lo : lo + _TILES_AT_ONCE],
            np.array(parts),
        ):
            yield row["tile"], row["part"], row["data"]


def _insert(stored: Generation, table: str, blobs: Iterable[Blob], conflict: str = "") -> None:
    for batch in _batched(blobs):
        first, second, data = zip(*batch, strict=True)
        columns = {"first": np.array(first), "second": np.array(second)}
        source, parameters = unnested({**columns, "data": data})
        stored.db.rows(
            f"INSERT INTO {stored.table(table)} SELECT {stored.number}, u.* FROM {source} AS u "
            + conflict,
            *parameters,
        )


def _batched(blobs: Iterable[Blob]) -> Iterator[list[Blob]]:
    batch, size, most = [], 0, batch_bytes()
    for blob in blobs:
        batch.append(blob)
        # A row takes about 100 bytes more than its data.
        size += len(blob[2]) + 100
        if size > most:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
