"""A relation to score, with its key, coordinates and groups settled; and reading its rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pglof.database import coordinates, fields
from pglof.database.connection import Connection
from pglof.database.fields import Field, Values, verbatim
from pglof.database.groups import Labels, group_rows, label_count
from pglof.database.keys import Key, find_key
from pglof.database.relations import Column, Relation
from pglof.engine.kernels import Floats, Index
from pglof.engine.model import bytes_per_row
from pglof.engine.resources import MemoryLimitError, resources
from pglof.errors import PAST_LIMIT
from pglof.options import Options, Settings

# PostgreSQL holds no value, and so no packed row, of 1 GB or more.
_LARGEST = 900 << 20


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
        self,
        wanted: Sequence[Field],
        settings: Settings | None = None,
        *,
        head: str = "",
        origin: str | None = None,
        tail: str = "",
        extra: str = "",
        parameters: Sequence[Any] = (),
    ) -> Rows:
        """Read in one statement, and refuse as soon as scoring the rows could not fit in memory.

        The statement is: `head` SELECT ... `extra` FROM (SELECT ... FROM `origin` `tail`).
        """
        settings, budget = settings or self.settings, resources()
        everything = self._fields(wanted)
        texts = sum(field.dtype == "O" for field in everything)
        letters = self._sampled_letters(everything)
        # A sample can miss long texts, so they are left out until their total is known to fit.
        # A statement with a head writes, and cannot be run twice.
        for guarded in (texts and not head, False):
            each, crossing, kept = self._row_bytes(wanted, settings, letters)
            most = max(0, min((budget.max_memory - budget.planned) // each, _LARGEST // crossing))
            longest = str(each // (5 * texts)) if guarded else None
            inner, outer = fields.aggregates(self.db, everything, longest)
            row = self.db.rows(
                f"{head} SELECT {outer}, count(*) AS count {extra} FROM (SELECT {inner} FROM "
                f"{origin or self.relation.sql + ' AS s'} {tail} LIMIT {most + 1}) AS r",
                *parameters,
            )[0]
            letters = row.get("letters") or letters
            each, crossing, kept = self._row_bytes(wanted, settings, letters)
            count, whole = row["count"], row["count"] <= most
            guess = count if whole or origin else max(count, int(self.relation.estimated_rows))
            what = f"scoring {self.label} at k = {settings.ks[-1]}"
            budget.require(guess * each, what, at_least=not whole and guess == count)
            if not whole or count * crossing > _LARGEST:
                raise MemoryLimitError(
                    f"the columns of {self.label} come to more than one call can read",
                    "lof_track() works tile by tile, and has no such limit.",
                    PAST_LIMIT,
                )
            if not row.get("cut"):
                break
        budget.planned += count * kept
        return self._rows(everything, wanted, row)

    def stream(self, wanted: Sequence[Field], batch: int, origin: str) -> Iterator[Rows]:
        """Read any number of rows from one snapshot, a batch at a time."""
        everything = self._fields(wanted)
        inner, outer = fields.aggregates(self.db, everything)
        types = {"i8": "int8", "f8": "float8", "O": "text"}
        shape = ", ".join(
            f"f{at} {types[field.dtype]}{'[]' * (field.width > 1)}"
            for at, field in enumerate(everything)
        )
        self.db.rows(f"DECLARE pglof_rows NO SCROLL CURSOR FOR SELECT {inner} FROM {origin}")
        fetch = f"SELECT {outer} FROM pglof.fetch_rows('pglof_rows', {batch}) AS r({shape})"
        while len((rows := self._rows(everything, wanted, self.db.rows(fetch)[0])).groups):
            yield rows
        self.db.rows("SELECT pglof.close_cursor('pglof_rows')")

    def row_bytes(self, wanted: Sequence[Field]) -> int:
        """About the most memory that reading and scoring take for each row."""
        letters = self._sampled_letters(self._fields(wanted))
        return self._row_bytes(wanted, self.settings, letters)[0]

    def _row_bytes(
        self, wanted: Sequence[Field], settings: Settings, letters: int
    ) -> tuple[int, int, int]:
        """A row's peak memory; its size as it crosses; and what it holds beside the engine."""
        everything = self._fields(wanted)
        texts = sum(field.dtype == "O" for field in everything)
        crossing = 12 * sum(field.width for field in everything) + letters
        kept = 8 * len(wanted) + 60 * texts + letters
        scoring = bytes_per_row(self.coordinates.dimensions, settings)
        return kept + max(4 * crossing, scoring), crossing, kept

    def _sampled_letters(self, everything: Sequence[Field]) -> int:
        lengths = [f"coalesce(octet_length({f.sql}), 0)" for f in everything if f.dtype == "O"]
        if not lengths:
            return 0
        return int(
            self.db.rows(
                "SELECT coalesce(ceil(avg(length)), 0)::bigint AS letters FROM (SELECT "
                f"{' + '.join(lengths)} AS length FROM {self.relation.sql} AS s LIMIT 200) AS r"
            )[0]["letters"]
        )

    def _fields(self, wanted: Sequence[Field]) -> list[Field]:
        needed = [*self.coordinates.fields, *map(verbatim, self.partition)]
        return list(dict.fromkeys([*wanted, *needed]))

    def _rows(self, everything: list[Field], wanted: Sequence[Field], row: dict[str, Any]) -> Rows:
        received = fields.received(self.db, everything, row)
        matrix = self.coordinates.matrix(received)
        values = [received[verbatim(column)] for column in self.partition]
        groups, labels = group_rows(self.db, self.partition, values, len(matrix))
        return Rows(matrix, groups, labels, [received[field] for field in wanted], row)
