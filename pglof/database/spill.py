"""The scratch table in which a large build sorts the source's rows into regions."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pglof.database.connection import Connection
from pglof.database.fields import Values
from pglof.database.source import Source
from pglof.database.store import Store
from pglof.engine.arrays import grouped
from pglof.engine.kernels import Floats, Index
from pglof.engine.metric import LARGEST
from pglof.engine.packing import DamagedError

_BLOCKS_PER_PIECE = 1 << 14


class Chunk(NamedTuple):
    points: Floats
    groups: Index
    columns: list[Values]

    def taken(self, rows: Values) -> Chunk:
        return Chunk(self.points[rows], self.groups[rows], [c[rows] for c in self.columns])


def table(store: Store) -> str:
    return f"{store.tracked.schema}.scratch_{store.generation}"


def create_scratch(db: Connection, name: str, columns: str) -> None:
    """Being unlogged marks a table as scratch: a rebuild drops all such when it starts and ends."""
    db.rows(f"CREATE UNLOGGED TABLE {name} ({columns}); SELECT pglof.make_private('{name}')::text")


def create(store: Store) -> None:
    name = table(store)
    create_scratch(store.db, name, "region integer, count integer, places bytea, rest bytea")
    store.db.rows(
        f"ALTER TABLE {name} ALTER places SET STORAGE EXTERNAL, ALTER rest SET STORAGE EXTERNAL;"
        f"CREATE INDEX ON {name} (region);"
        f"SELECT setval('{store.tracked.schema}.pages', 1, false)"
    )


def pieces(source: Source, workers: int) -> list[str]:
    """FROM clauses that between them give each row once: ranges of blocks, for a table."""
    whole = f"{source.relation.sql} AS s"
    if workers == 1 or source.relation.kind not in "rpm" or source.key.is_made_up:
        return [whole]
    found = source.db.rows(
        "SELECT max(pg_relation_size(c.oid)) / current_setting('block_size')::integer AS blocks, "
        "bool_or(c.relkind = 'f') AS is_foreign FROM pglof.family($1::bigint::oid) AS member "
        "JOIN pg_class AS c ON c.oid = member",
        source.relation.oid,
    )[0]
    step = min(_BLOCKS_PER_PIECE, 1 + found["blocks"] // workers)
    cuts = [] if found["is_foreign"] else list(range(step, found["blocks"], step))
    lower = ["true", *(f"s.ctid >= '({cut},0)'" for cut in cuts)]
    upper = [*(f"s.ctid < '({cut},0)'" for cut in cuts), "true"]
    return [f"{whole} WHERE {low} AND {high}" for low, high in zip(lower, upper, strict=True)]


def write(store: Store, chunk: Chunk, regions: Index, total: int) -> None:
    order, bounds = grouped(regions, total)
    filled = np.flatnonzero(np.diff(bounds))
    parts = [chunk.taken(order[bounds[region] : bounds[region + 1]]) for region in filled]
    if parts:
        store.db.rows(
            f"INSERT INTO {table(store)} SELECT unnest(pglof.unpack($1)), "
            "unnest(pglof.unpack($2)), unnest($3::bytea[]), unnest($4::bytea[])",
            filled,
            np.diff(bounds)[filled],
            [_saved([part.points, part.groups]) for part in parts],
            [_saved(part.columns) for part in parts],
        )


def read(store: Store, region: int, batch: int, with_columns: bool) -> Iterator[Chunk]:
    """A region's rows, in chunks of about `batch`."""
    stored = store.db.rows(
        f"SELECT ctid::text, count FROM {table(store)} WHERE region = $1::bigint", region
    )
    batches = np.cumsum([0, *(row["count"] for row in stored)])[:-1] // max(batch, 1)
    for number in np.unique(batches):
        rows = store.db.rows(
            f"SELECT places, {'rest' if with_columns else 'NULL::bytea AS rest'} "
            f"FROM {table(store)} WHERE ctid = ANY ($1::text[]::tid[])",
            [stored[at]["ctid"] for at in np.flatnonzero(batches == number).tolist()],
        )
        arrays = [_loaded(row["places"]) + _loaded(row["rest"] or b"") for row in rows]
        points, groups, *columns = (np.concatenate(column) for column in zip(*arrays, strict=True))
        points = np.ascontiguousarray(points, float).reshape(len(groups), store.width)
        if not np.abs(points).max() <= LARGEST:
            raise DamagedError
        yield Chunk(points, groups.astype(np.int32).reshape(len(points)), columns)


def _saved(arrays: list[Values]) -> bytes:
    """Never as a pickle: the table's owner could swap in one that runs code in the server."""
    file = io.BytesIO()
    for array in arrays:
        if array.dtype == object:
            array = np.frombuffer(json.dumps(array.tolist()).encode(), np.uint8)
        np.save(file, array, allow_pickle=False)
    return file.getvalue()


def _loaded(data: bytes) -> list[Values]:
    file, arrays = io.BytesIO(data), []
    while file.tell() < len(data):
        array = np.load(file, allow_pickle=False)
        arrays.append(
            np.array(json.loads(array.tobytes()), object) if array.itemsize == 1 else array
        )
    return arrays
