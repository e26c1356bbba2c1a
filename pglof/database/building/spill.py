"""The scratch table in which a large build sorts the source's rows into regions."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pglof.database.source.source import Source
from pglof.database.stored.generation import Generation
from pglof.database.wire.connection import as_json
from pglof.database.wire.fields import NULLS, Values, as_runs, batch_bytes, unnested
from pglof.engine.metrics import LARGEST
from pglof.engine.runtime.damage import DamagedError
from pglof.engine.runtime.indexing import grouped
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.texts.column import Texts
from pglof.spec.utf8 import as_bytes, from_bytes

_BLOCKS_PER_PIECE = 1 << 14


class Chunk(NamedTuple):
    points: Floats
    groups: Index
    columns: list[Values]

    def taken(self, rows: Values) -> Chunk:
        return Chunk(self.points[rows], self.groups[rows], [c[rows] for c in self.columns])


def table(stored: Generation) -> str:
    return f"{stored.tracked.schema}.scratch_{stored.number}"


def create_scratch(stored: Generation, name: str, columns: str) -> None:
    """A scratch table is known by being unlogged. A rebuild drops all, at its start and end."""
    db = stored.db
    db.rows(f"CREATE UNLOGGED TABLE {name} ({columns}); SELECT pglof.make_private('{name}')::text")
    if db.rows("SELECT pglof.secured_tables($1::bigint::oid)", stored.source.relation.oid):
        db.rows(f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")


def create(stored: Generation) -> None:
    name = table(stored)
    create_scratch(stored, name, "region integer, count integer, places bytea, rest bytea")
    stored.db.rows(
        f"ALTER TABLE {name} ALTER places SET STORAGE EXTERNAL, ALTER rest SET STORAGE EXTERNAL;"
        f"CREATE INDEX ON {name} (region);"
        f"SELECT setval('{stored.tracked.schema}.tile_ids', 1, false)"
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


def write(stored: Generation, chunk: Chunk, regions: Index, total: int) -> None:
    order, bounds = grouped(regions, total)
    filled = np.flatnonzero(np.diff(bounds))
    parts = [chunk.taken(order[bounds[region] : bounds[region + 1]]) for region in filled]
    if parts:
        source, parameters = unnested(
            {
                "region": filled,
                "count": np.diff(bounds)[filled],
                "places": as_runs([_saved([part.points, part.groups]) for part in parts]),
                "rest": as_runs([_saved(part.columns) for part in parts]),
            }
        )
        stored.db.rows(f"INSERT INTO {table(stored)} SELECT * FROM {source} AS u", *parameters)


def read(stored: Generation, region: int, batch: int, with_columns: bool) -> Iterator[Chunk]:
    """A region's rows, in chunks of about `batch`, or fewer where their texts are long."""
    pieces = stored.db.rows(
        f"SELECT ctid::text, count, octet_length(rest) AS bytes FROM {table(stored)} "
        "WHERE region = $1::bigint",
        region,
    )
    shares = [row["count"] / max(batch, 1) for row in pieces]
    if with_columns:
        most_bytes = 4 * batch_bytes()
        shares = np.maximum(shares, [row["bytes"] / most_bytes for row in pieces]).tolist()
    batches = np.cumsum([0, *shares])[:-1].astype(np.int64)
    for number in np.unique(batches):
        rows = stored.db.rows(
            f"SELECT places, {'rest' if with_columns else 'NULL::bytea AS rest'} "
            f"FROM {table(stored)} WHERE ctid = ANY ($1::text[]::tid[])",
            [pieces[at]["ctid"] for at in np.flatnonzero(batches == number).tolist()],
        )
        arrays = [_loaded(row["places"]) + _loaded(row["rest"] or b"") for row in rows]
        points, groups, *columns = (np.concatenate(column) for column in zip(*arrays, strict=True))
        points = np.ascontiguousarray(points, float).reshape(len(groups), stored.width)
        if not np.abs(points).max() <= LARGEST:
            raise DamagedError
        yield Chunk(points, groups.astype(np.int32).reshape(len(points)), columns)


def _saved(arrays: Sequence[Values | Texts]) -> bytes:
    """Pickle is not used, because the table's owner could swap in one that runs code in the server.

    Each process has its own values for NULL, so each array is followed by the places of its NULLs.
    """
    file = io.BytesIO()
    for array in arrays:
        nulls = np.empty(0, np.int64)
        if isinstance(array, Texts) or array.dtype == object:
            array = np.frombuffer(as_bytes(as_json(array.tolist())), np.uint8)
        elif array.dtype.str[1:] in NULLS:
            nulls = np.flatnonzero(array == NULLS[array.dtype.str[1:]])
        np.save(file, array, allow_pickle=False)
        np.save(file, nulls, allow_pickle=False)
    return file.getvalue()


def _loaded(data: bytes) -> list[Values]:
    file, arrays = io.BytesIO(data), []
    while file.tell() < len(data):
        array, nulls = (np.load(file, allow_pickle=False) for _ in range(2))
        if array.itemsize == 1:
            array = np.array(json.loads(from_bytes(array.tobytes())), object)
        elif len(nulls):
            array.flat[nulls] = NULLS[array.dtype.str[1:]]
        arrays.append(array)
    return arrays
