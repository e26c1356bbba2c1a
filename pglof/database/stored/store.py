"""Read and write one generation of a tracked view's stored stages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pglof.database.source.groups import Labels, label_count, typed_labels
from pglof.database.source.source import Source
from pglof.database.stored.catalog import Tracked
from pglof.database.wire import fields
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Values, batch_bytes
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import resources
from pglof.engine.scoring.baseline import Fitted
from pglof.engine.scoring.space import Space
from pglof.engine.tiles.directory import ID, Directory, entry_width
from pglof.engine.tiles.packing import DamagedError, Part, encode
from pglof.engine.tiles.tile_cache import Tiles
from pglof.engine.tiles.tile_stages import ScoreRows
from pglof.spec.options import Settings

# The directory is stored in pages of this many tile ids, so that a change rewrites little of it.
PAGE = 64
# The address of rows whose coordinates are no use. It has a row of NULLs among the scores.
NOWHERE = -1
_SCORE_COLUMNS = ", ".join(ScoreRows._fields)


@dataclass
class Store:
    db: Connection
    tracked: Tracked
    source: Source
    generation: int
    dimensions: int  # Of the source's coordinates.
    shared: bool = False  # Read through the guarded views, as any role but the owner must.
    staging: str = ""  # Ends the names of tables that take rows and scores in the real ones' place.

    def table(self, name: str) -> str:
        suffix = self.staging if name in ("rows", "scores") else ""
        return f"{self.tracked.schema}.{'shared_' * self.shared}{name}{suffix}"

    @property
    def width(self) -> int:
        """The dimensions of the stored points."""
        settings = self.source.settings
        return 3 if settings.spherical else settings.components or self.dimensions

    @property
    def row_columns(self) -> str:
        """The columns of the rows table that a build or a refresh fills."""
        places = range(1, len(self.source.stored_columns) + 1)
        return ", ".join(["location", *(f"c{at}" for at in places)])

    def group_ids(self, labels: Labels, add: bool = False) -> Ints:
        """The id of each label's group: -1, or with `add` a new id, where there is none."""
        if not (labels or add):
            return np.zeros(1, np.int64)
        ids = np.full(label_count(labels), -1)
        typed, parameters = typed_labels(self.source.partition, labels)
        same = "".join(f" AND ARRAY[g.p{at}] = ARRAY[l.p{at}]" for at in range(1, len(labels) + 1))
        for row in self.db.rows(
            f"SELECT l.place, g.group_id FROM {typed} AS l, LATERAL (SELECT group_id FROM "
            f"{self.table('groups')} AS g WHERE generation = {self.generation}{same} LIMIT 1) AS g",
            *parameters,
        ):
            ids[row["place"]] = row["group_id"]
        if add and len(absent := np.flatnonzero(ids < 0)):
            ids[absent] = self._next("group_id", "groups") + np.arange(len(absent))
            self.add_groups(int(ids[absent[0]]), [texts[absent] for texts in labels])
        return ids

    def add_groups(self, first_id: int, labels: Labels) -> None:
        typed, parameters = typed_labels(self.source.partition, labels)
        names = "".join(f", p{at}" for at in range(1, len(labels) + 1))
        self.db.rows(
            f"INSERT INTO {self.table('groups')} (generation, group_id{names}) "
            f"SELECT {self.generation}, place + {first_id}{names} FROM {typed} AS l",
            *parameters,
        )

    def save_fitted(self, ids: Ints, fitted: Fitted) -> None:
        """Store what holds for whole groups, unless the options alone say it all."""
        settings = fitted.settings
        if settings.is_local and settings.contamination is None:
            return
        arrays = (*fitted.space, fitted.norms)
        models = [b"".join(encode(array[at]) for array in arrays) for at in range(len(ids))]
        columns = {"group_id": ids, "cutoff": fitted.cutoffs}
        source, parameters = fields.unnested({**columns, "model": models})
        self.db.rows(
            f"UPDATE {self.table('groups')} AS g SET cutoff = u.cutoff, model = u.model "
            f"FROM {source} AS u WHERE g.generation = {self.generation} "
            "AND g.group_id = u.group_id AND g.cutoff IS DISTINCT FROM u.cutoff",
            *parameters,
        )

    def tiles(self, group_ids: Ints, settings: Settings) -> tuple[Tiles, Ints]:
        """The tiles of these groups, and the groups' ids in the order in which it numbers them."""
        ids = np.unique(group_ids)
        pages = self.db.rows(
            f"SELECT group_id, data FROM {self.table('directory')} WHERE generation = "
            f"{self.generation} AND group_id = ANY (pglof.unpack($1))",
            ids,
        )
        width = entry_width(self.width)
        sizes = np.array([len(page["data"]) for page in pages], np.int64)
        if (sizes % (8 * width)).any():
            raise DamagedError
        joined = b"".join(page["data"] for page in pages)
        entries = np.frombuffer(joined, ">f8").astype(float).reshape(-1, width)
        numbers = np.searchsorted(ids, [page["group_id"] for page in pages]).astype(np.int32)
        directory = Directory(entries, np.repeat(numbers, sizes // (8 * width)))
        return Tiles(self._fitted(ids, settings), directory, self._read_parts), ids

    def save(self, tiles: Tiles, before: Directory, group_ids: Ints) -> None:
        """Write what changed in the tiles since their directory was `before`."""
        if tiles.dropped:
            self.db.rows(
                f"DELETE FROM {self.table('tiles')} WHERE generation = {self.generation} "
                "AND tile = ANY (pglof.unpack($1))",
                np.array(tiles.dropped),
            )
        self.write_parts(tiles.changes(), replace=True)
        self.write_directory(*tiles.directory.differences(before, PAGE), group_ids)

    def write_directory(
        self, entries: Floats, groups: Index, pages: Ints | None, group_ids: Ints
    ) -> None:
        """Store entries, sorted by id. `pages` lists the (group, page) pairs that they replace."""
        table = self.table("directory")
        if pages is not None and len(pages):
            source, parameters = fields.unnested(
                {"id": group_ids[pages[:, 0]], "page": pages[:, 1]}
            )
            self.db.rows(
                f"DELETE FROM {table} WHERE ctid = ANY (ARRAY(SELECT (SELECT d.ctid FROM {table} "
                f"AS d WHERE (generation, group_id, page) = ({self.generation}, u.id, u.page)) "
                f"FROM {source} AS u))",
                *parameters,
            )
        keys = np.column_stack([group_ids[groups], entries[:, ID].astype(np.int64) // PAGE])
        order = np.lexsort(keys.T[::-1])
        keys, entries = keys[order], entries[order]
        starts = np.flatnonzero(np.diff(keys, axis=0, prepend=-1).any(axis=1)).tolist()
        stretches = zip(starts, [*starts[1:], len(keys)], strict=False)
        self._write_blobs(
            table, ((keys[lo, 0], keys[lo, 1], encode(entries[lo:hi])) for lo, hi in stretches), ""
        )

    def write_parts(self, parts: Iterable[tuple[int, int, bytes]], replace: bool = False) -> None:
        conflict = "ON CONFLICT (generation, tile, part) DO UPDATE SET data = excluded.data"
        self._write_blobs(self.table("tiles"), parts, conflict * replace)

    def write_rows(self, columns: Sequence[Values], locations: Ints) -> None:
        stored = self.source.stored_columns
        values = {"location": locations, **{f"c{at}": c for at, c in enumerate(columns, 1)}}
        casts = ", ".join(fields.restored(f"c{at}", c) for at, c in enumerate(stored, 1))
        head = (
            f"INSERT INTO {self.table('rows')} ({self.row_columns}) SELECT location, {casts} FROM"
        )
        self._write(values, head, "")

    def write_scores(self, rows: ScoreRows, group_ids: Ints, replace: bool = False) -> None:
        values = {**rows._asdict(), "group_id": group_ids[rows.group_id]}
        selected = ", ".join(
            f"nullif({name}, 'NaN')" if column.dtype.kind == "f" else name
            for name, column in values.items()
        )
        old, new = (", ".join(f"{row}.{name}" for name in values) for row in ("s", "excluded"))
        conflict = (
            f"ON CONFLICT (location) DO UPDATE SET ({_SCORE_COLUMNS}) = ({new}) "
            f"WHERE ({old}) IS DISTINCT FROM ({new})"
        )
        head = f"INSERT INTO {self.table('scores')} AS s ({_SCORE_COLUMNS}) SELECT {selected} FROM"
        self._write(values, head, conflict * replace)

    def write_nowhere(self) -> None:
        self.db.rows(
            f"INSERT INTO {self.table('scores')} ({_SCORE_COLUMNS}) "
            f"VALUES ({NOWHERE}, NULL, NULL, NULL, 0, -1, 0, 0)"
        )

    def next_tile(self) -> int:
        return self._next("tile", "tiles")

    def _next(self, column: str, table: str) -> int:
        statement = (
            f"SELECT coalesce(max({column}) + 1, 0) AS next FROM {self.table(table)} "
            f"WHERE generation = {self.generation}"
        )
        return int(self.db.rows(statement)[0]["next"])

    def _fitted(self, ids: Ints, settings: Settings) -> Fitted:
        fitted = self.dimensions if settings.scale or settings.components else 0
        ks = len(settings.ks) if settings.method == "loop" else 0
        shapes = [(fitted,), (fitted,), (fitted, settings.components or 0), (ks,)]
        sizes = [int(np.prod(shape)) for shape in shapes]
        resources().require(24 * len(ids) * sum(sizes), "reading the scaling of each group")
        models, cutoffs = np.ones((len(ids), sum(sizes))), np.full(len(ids), settings.threshold)
        if not settings.is_local or settings.contamination is not None:
            for row in self.db.rows(
                f"SELECT group_id, cutoff, model FROM {self.table('groups')} WHERE generation = "
                f"{self.generation} AND group_id = ANY (pglof.unpack($1)) AND cutoff IS NOT NULL",
                ids,
            ):
                if len(row["model"] or b"") != 8 * sum(sizes):
                    raise DamagedError
                at = np.searchsorted(ids, row["group_id"])
                models[at] = np.frombuffer(row["model"] or b"", ">f8")
                if settings.contamination is not None:
                    cutoffs[at] = row["cutoff"]
        *space, norms = (
            piece.reshape(len(ids), *shape).copy()
            for piece, shape in zip(np.split(models, np.cumsum(sizes[:3]), 1), shapes, strict=True)
        )
        return Fitted(settings, Space(*space), norms, cutoffs)

    def _read_parts(self, tiles: Ints, parts: list[Part]) -> Iterator[tuple[int, int, bytes]]:
        for lo in range(0, len(tiles), 256):
            for row in self.db.rows(
                f"SELECT tile, part, data FROM unnest(pglof.unpack($1)) AS wanted, LATERAL "
                f"(SELECT * FROM {self.table('tiles')} WHERE generation = {self.generation} "
                "AND tile = wanted AND part = ANY (pglof.unpack($2)) OFFSET 0) AS t",
                tiles[lo : lo + 256],
                np.array(parts),
            ):
                yield row["tile"], row["part"], row["data"]

    def _write(self, values: Mapping[str, Values], head: str, tail: str) -> None:
        for rows in fields.batches(list(values.values()), batch_bytes()):
            source, parameters = fields.unnested({name: c[rows] for name, c in values.items()})
            self.db.rows(f"{head} {source} AS u {tail}", *parameters)

    def _write_blobs(self, table: str, blobs: Iterable[tuple[int, int, bytes]], tail: str) -> None:
        """Insert rows of this generation that are two integers and a value."""
        pending, size = [], 0
        for blob in blobs:
            pending.append(blob)
            size += len(blob[2]) + 100
            if size > batch_bytes():
                self._flush(table, pending, tail)
                pending, size = [], 0
        if pending:
            self._flush(table, pending, tail)

    def _flush(self, table: str, blobs: list[tuple[int, int, bytes]], tail: str) -> None:
        first, second, data = zip(*blobs, strict=True)
        columns = {"first": np.array(first), "second": np.array(second)}
        source, parameters = fields.unnested({**columns, "data": data})
        insert = f"INSERT INTO {table} SELECT {self.generation}, u.* FROM {source} AS u {tail}"
        self.db.rows(insert, *parameters)
