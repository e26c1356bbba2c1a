"""A relation to score, with its key, coordinates and groups settled; and reading its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pglof.database.source import coordinates
from pglof.database.source.groups import Labels, group_rows, label_count
from pglof.database.source.keys import Key, find_key
from pglof.database.source.relations import Column, Relation
from pglof.database.wire import fields
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Field, Values, verbatim
from pglof.database.wire.reading import Columns, Query, Reader, TooLargeError
from pglof.engine.runtime.kernels import Floats, Index
from pglof.engine.runtime.resources import MemoryLimitError, resources
from pglof.engine.scoring.model import bytes_per_row
from pglof.spec.errors import OUT_OF_MEMORY
from pglof.spec.options import Options, Settings


@dataclass
class Rows:
    """Rows in the order read. `columns` has the fields that were asked for."""

    coordinates: Floats
    groups: Index
    labels: Labels
    columns: list[Values]
    extra: dict[str, Any]

    @property
    def group_count(self) -> int:
        return label_count(self.labels)


class Source:
    def __init__(
        self, db: Connection, relation: Relation, options: Options, key: Key | None = None
    ) -> None:
        self.db, self.relation, self.label = db, relation, relation.label
        self.key = key or find_key(relation, options.id_column)
        self.coordinates = coordinates.resolve(db, relation, options.columns, options.metric)
        partition = [relation.column(name, "partition_by") for name in options.partition_by or ()]
        self.partition = list(dict.fromkeys(partition))
        self.options = replace(
            options,
            metric=self.coordinates.metric,
            columns=[column.name for column in self.coordinates.columns],
            partition_by=[column.name for column in self.partition] or None,
            id_column=options.id_column and self.key.columns[0].name,
        )
        self.settings = self.options.settings()

    @property
    def stored_columns(self) -> list[Column]:
        """What a tracked view keeps of each row: the source's columns, then any made-up key."""
        columns = dict.fromkeys([*self.key.columns, *self.coordinates.columns, *self.partition])
        return sorted(columns, key=lambda column: not column.number)

    @property
    def stored_fields(self) -> list[Field]:
        return [verbatim(column) for column in self.stored_columns]

    def read_keyed(self, ordered: bool = False) -> Rows:
        """Every row, with its key as the only column; `ordered` sorts by that."""
        in_sql = ordered and not self.key.is_integer
        rows = self.read([self.key.field], tail=f"ORDER BY {self.key.order}" * in_sql)
        if ordered and not in_sql:
            keys = rows.columns[0]
            order = np.lexsort((keys, keys == fields.NULL_INT))
            rows.coordinates, rows.groups = rows.coordinates[order], rows.groups[order]
            rows.columns = [keys[order]]
        return rows

    def read(
        self, wanted: Sequence[Field], settings: Settings | None = None, *, tail: str = ""
    ) -> Rows:
        """Read from one snapshot. Refuse as soon as scoring the rows could not fit in memory."""
        settings = settings or self.settings
        reader, query = self._reader(wanted), Query(f"{self.relation.sql} AS s", tail)
        each = self.row_bytes(wanted, settings)

        def check(count: int, text_bytes: int, is_whole: bool = False) -> None:
            need = count * each + text_bytes
            # The planner's estimate says how much is needed, but only the rows read can refuse.
            guess = count if is_whole else max(count, int(self.relation.estimated_rows))
            if need > resources().room:
                what = f"scoring {self.label} at k = {settings.ks[-1]}"
                at_least = not is_whole and guess == count
                resources().require(need * guess // max(count, 1), what, at_least)

        columns = None
        if not reader.prefers_pieces:
            try:
                columns = self._at_once(reader, query, each)
            except TooLargeError as found:
                check(found.count, 0, found.is_whole)
        columns = columns or reader.in_pieces(query, check)
        check(columns.count, columns.text_bytes, is_whole=True)
        return self._kept(wanted, columns)

    def read_some(self, wanted: Sequence[Field], query: Query, most: int | None = None) -> Rows:
        """Read a few rows by a statement that does more. One that writes must give `most` rows."""
        reader = self._reader(wanted)
        try:
            if most is None:
                return self._kept(wanted, self._at_once(reader, query, 0))
            most = min(most, reader.most_at_once(64, self.row_bytes(wanted)))
            return self._kept(wanted, reader.at_once(query, most, reader.longest_at_once(most)))
        except TooLargeError:
            raise MemoryLimitError(
                f"these rows of {self.label} need more memory than the limit",
                "Raise the limit with pglof install --max-memory.",
                OUT_OF_MEMORY,
            ) from None

    def stream(self, wanted: Sequence[Field], batch: int, origin: str) -> Iterator[Rows]:
        """Read any number of rows from one snapshot, about `batch` at a time."""
        text_bytes = 4 * fields.batch_bytes()
        for columns in self._reader(wanted).in_batches(Query(origin), batch, text_bytes):
            yield self._rows(wanted, columns)

    def row_bytes(self, wanted: Sequence[Field], settings: Settings | None = None) -> int:
        """About the most memory that scoring takes for each row, without the letters of texts."""
        dimensions = self.coordinates.dimensions
        return 8 * len(wanted) + bytes_per_row(dimensions, settings or self.settings)

    def _at_once(self, reader: Reader, query: Query, each: int) -> Columns:
        """Try with room for texts like the first few, and then with room for the longest."""
        longest = max(40, 2 * self._longest_of_first(reader))
        try:
            return reader.at_once(query, reader.most_at_once(longest, each), longest)
        except TooLargeError as found:
            most = reader.most_at_once(found.longest, each)
            if not found.is_whole or found.count > most:
                raise
            return reader.at_once(query, most, found.longest)

    def _longest_of_first(self, reader: Reader) -> int:
        if not reader.texts:
            return 0
        lengths = ", ".join(f"octet_length({f.sql})" for f in reader.fields if f.dtype == "O")
        first = f"SELECT greatest({lengths}) AS length FROM {self.relation.sql} AS s LIMIT 200"
        row = self.db.rows(f"SELECT coalesce(max(length), 0) AS longest FROM ({first}) AS r")[0]
        return int(row["longest"])

    def _reader(self, wanted: Sequence[Field]) -> Reader:
        needed = [*self.coordinates.fields, *map(verbatim, self.partition)]
        return Reader(self.db, list(dict.fromkeys([*wanted, *needed])))

    def _kept(self, wanted: Sequence[Field], columns: Columns) -> Rows:
        """Rows whose keys and texts are held to the end of the call."""
        resources().planned += 8 * len(wanted) * columns.count + columns.text_bytes
        return self._rows(wanted, columns)

    def _rows(self, wanted: Sequence[Field], columns: Columns) -> Rows:
        received = columns.values
        matrix = self.coordinates.matrix(received)
        values = [received[verbatim(column)] for column in self.partition]
        groups, labels = group_rows(self.db, self.partition, values, len(matrix))
        return Rows(matrix, groups, labels, [received[field] for field in wanted], columns.extra)
