"""Read a source's rows: their coordinates, their groups and any other fields."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pglof.database.source.conversions import verbatim
from pglof.database.source.groups import Labels, group_rows, label_count
from pglof.database.source.key_values import Keys
from pglof.database.source.source import Source
from pglof.database.wire.fields import NULL_INT, Field, batch_bytes
from pglof.database.wire.reading import Aggregate, Columns, Reader, TooLargeError
from pglof.engine.pipeline import Dataset
from pglof.engine.runtime.kernels import Floats, Index, Ints
from pglof.engine.runtime.resources import MemoryLimitError, resources
from pglof.engine.scoring.diagnosis import Advisor
from pglof.engine.scoring.model import bytes_per_row
from pglof.engine.settings import Settings
from pglof.engine.texts.column import Texts
from pglof.spec.errors import OUT_OF_MEMORY
from pglof.tabular.spreads import refuse_uneven
from pglof.tabular.tables import listed, shown

# The bytes that a text is first given room for, where nothing says how long it is.
_USUAL_TEXT = 64


@dataclass
class Rows:
    """Rows in the order read. `columns` has the fields that were asked for."""

    coordinates: Floats
    groups: Index
    labels: Labels
    columns: list[Any]
    advisor: Advisor
    values: Floats | None = None  # Those of value_column.

    def named(self, name: str) -> Dataset:
        count, is_partitioned = label_count(self.labels), bool(self.labels)
        return Dataset(
            name, self.coordinates, self.groups, count, is_partitioned, self.advisor, self.values
        )

    def at(self, places: Ints) -> Rows:
        """Some of the rows, with all the labels."""
        return replace(
            self,
            coordinates=self.coordinates[places],
            groups=self.groups[places],
            columns=[column[places] for column in self.columns],
            values=None if self.values is None else self.values[places],
        )


def read_keyed(
    source: Source,
    wanted: Sequence[Field] = (),
    *,
    ordered: bool = False,
    each: int | None = None,
) -> tuple[Keys, Rows]:
    """Every row, and its key. `ordered` sorts them by it. `each` is as for a RowReader."""
    key, count = source.key, len(source.key.columns)
    # NumPy sorts integers sooner than PostgreSQL does.
    clause = f"ORDER BY {key.order}" if ordered and not key.is_integer else ""
    rows = RowReader(source, [*key.fields, *wanted], each=each).all(clause)
    if ordered and key.is_integer:
        rows = rows.at(np.lexsort((rows.columns[0], rows.columns[0] == NULL_INT)))
    keys, rows.columns = Keys(rows.columns[:count]), rows.columns[count:]
    if key.is_guessed and (twice := keys.repeated()) is not None:
        source.db.warn(
            f"several rows of {source.label} have {shown(twice)} in {listed(key.columns)}, "
            "so a join on it multiplies rows",
            "Pass a unique column as id_column.",
        )
    return keys, rows


class RowReader:
    """Reads the `wanted` fields too. An origin must call the relation with the columns `s`."""

    def __init__(
        self,
        source: Source,
        wanted: Sequence[Field] = (),
        settings: Settings | None = None,
        each: int | None = None,
    ) -> None:
        """`settings` are those that the rows will be scored with, if not the source's own.

        If they will not be scored, `each` is the memory that their use takes for a row.
        """
        self._source, self._wanted, self._settings = source, wanted, settings or source.settings
        # A coordinate that is wanted as text crosses only once.
        as_texts = {field.sql: field for field in wanted if field.is_text and not field.coder}
        numbers = [*source.coordinates.fields, *(source.values.fields if source.values else ())]
        self._crossing = {field: as_texts.get(field.sql, field) for field in numbers}
        needed = [*self._crossing.values(), *map(verbatim, source.partition)]
        self._reader = Reader(source.db, list(dict.fromkeys([*wanted, *needed])))
        self._use = (
            f"reading {source.label}"
            if each
            else f"scoring {source.label} at k = {self._settings.ks[-1]}"
        )
        scoring = each or bytes_per_row(source.coordinates.dimensions, self._settings)
        # About the most memory that a row takes to score, apart from the contents of its texts.
        self._kept_bytes = sum(max(8, field.width) for field in wanted)
        self.row_bytes = self._kept_bytes + scoring

    def all(self, clause: str = "") -> Rows:
        """Read the source in one snapshot. Refuse as soon as it is too large to score.

        `clause` is a WHERE or an ORDER BY.
        """
        reader, uses = self._reader, [field.sql for field in self._reader.fields]
        too_many = max(resources().room, 0) // self.row_bytes + 1
        origin = f"{self._source.relation.origin(uses, too_many)} {clause}"
        columns = None
        if not reader.prefers_pieces:
            try:
                columns = self._at_once(origin, self.row_bytes, max(40, 2 * self._sampled_length()))
            except TooLargeError as found:
                self._require(found.count, 0, found.is_whole)
        columns = columns or reader.in_pieces(origin, self._require)
        self._require(columns.count, columns.text_bytes, is_whole=True)
        rows = self._kept(columns)
        refuse_uneven(self._source.reading, rows.coordinates)
        return rows

    def few(self, origin: str, *parameters: Any) -> Rows:
        """Read rows that will not all be scored, and that must cross at once."""
        try:
            return self._kept(self._at_once(origin, 0, _USUAL_TEXT, *parameters))
        except TooLargeError:
            raise self._too_large() from None

    def in_batches(self, origin: str, size: int) -> Iterator[Rows]:
        """Read any number of rows in one snapshot, about `size` at a time."""
        return map(self._rows, self._reader.in_batches(origin, size, 4 * batch_bytes()))

    def aggregate(self, origin: str, most: int) -> Aggregate:
        """A subquery that reads up to `most` rows, for a statement that does more than read."""
        most = min(most, self._reader.most_at_once(_USUAL_TEXT, self.row_bytes))
        return self._reader.aggregate(origin, most, self._reader.longest_at_once(most))

    def unpack(self, aggregate: Aggregate, row: dict[str, Any]) -> Rows:
        """The rows that `aggregate` read."""
        try:
            return self._kept(self._reader.unpack(aggregate, row))
        except TooLargeError:
            raise self._too_large() from None

    def _at_once(self, origin: str, each: int, longest: int, *parameters: Any) -> Columns:
        """Try with room for texts of the expected length, and then with room for the real one."""
        reader = self._reader
        try:
            return reader.at_once(origin, reader.most_at_once(longest, each), longest, *parameters)
        except TooLargeError as found:
            most = reader.most_at_once(found.longest, each)
            if not found.is_whole or found.count > most:
                raise
            return reader.at_once(origin, most, found.longest, *parameters)

    def _sampled_length(self) -> int:
        """The bytes of the longest text in the source's first rows."""
        source = self._source
        texts = [field for field in self._reader.fields if field.is_text and not field.is_short]
        if not texts:
            return 0
        lengths = ", ".join(f"octet_length({field.sql})" for field in texts)
        origin = source.relation.origin([lengths], 200)
        first = f"SELECT greatest({lengths}) AS length FROM {origin} LIMIT 200"
        row = source.db.rows(f"SELECT coalesce(max(length), 0) AS longest FROM ({first}) AS r")[0]
        return int(row["longest"])

    def _require(self, count: int, text_bytes: int, is_whole: bool = False) -> None:
        """Refuse if the rows read so far are already too many to score."""
        need = count * self.row_bytes + text_bytes
        if need <= resources().room:
            return
        # The planner's estimate of the rows never refuses a call. It only improves the message.
        guess = count if is_whole else max(count, int(self._source.relation.estimated_rows))
        resources().require(
            need * guess // max(count, 1), self._use, not is_whole and guess == count
        )

    def _too_large(self) -> MemoryLimitError:
        return MemoryLimitError(
            f"these rows of {self._source.label} need more memory than the limit",
            "Raise the limit with pglof install --max-memory.",
            OUT_OF_MEMORY,
        )

    def _kept(self, columns: Columns) -> Rows:
        """Rows whose keys and texts stay in memory until the call ends."""
        resources().planned += self._kept_bytes * columns.count + columns.text_bytes
        return self._rows(columns)

    def _rows(self, columns: Columns) -> Rows:
        source, received = self._source, columns.values
        for field, crossed in self._crossing.items():
            if crossed != field:
                texts = received[crossed]
                received[field] = texts if isinstance(texts, Texts) else Texts.of(texts.tolist())
        matrix = source.coordinates.matrix(received)
        partition = [received[verbatim(column)] for column in source.partition]
        groups, labels = group_rows(source.db, source.partition, partition, len(matrix))
        wanted = [received[field] for field in self._wanted]
        rows = Rows(matrix, groups, labels, wanted, source.coordinates.advice)
        if source.values:
            rows.values = source.values.matrix(received).ravel()
            rows.advisor.unreadable_value = source.values.advice.unreadable
        return rows
