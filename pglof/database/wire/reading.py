"""Bring a query's columns over within the memory limit, at once or in pieces.

The quickest way is one statement that aggregates each column. But that cannot stop half way, and
no value in PostgreSQL can pass 1 GB. So it is used only with bounds on the number of rows and on
the length of each text. A query that passes them goes through a cursor instead, in pieces whose
memory is counted as they arrive.

An `origin` is what follows FROM in a query, with any WHERE or ORDER BY.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from pglof.database.wire import fields
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Field
from pglof.engine.runtime.resources import resources
from pglof.spec.errors import LofError

# The most bytes of one result row, and the most values of one aggregated array.
_LARGEST_ROW, _LARGEST_ARRAY = 900 << 20, 1 << 25
# How many copies of a number, and of a letter, exist at once as a column crosses whole.
_NUMBER_COPIES, _LETTER_COPIES = 4, 8
# Under the default work_mem, so that a piece is not written to a temporary file.
_PIECE_BYTES = 2 << 20
# Arrays of this many numbers or bytes cross no slower in pieces than at once.
_WIDE = 128


class Aggregate(NamedTuple):
    """A query that gives one row, with an array for each field, and the bounds built into it."""

    sql: str
    most: int  # Rows.
    longest: int  # Bytes of one text.


@dataclass
class Columns:
    values: dict[Field, Any]  # Arrays, or Texts.
    count: int
    text_bytes: int  # What the texts take in Python.


class TooLargeError(Exception):
    """A query has more rows, or longer texts, than may cross at once.

    `is_whole` says whether `count` and `longest` are those of all its rows.
    """

    def __init__(self, count: int, longest: int, is_whole: bool) -> None:
        super().__init__(count, longest, is_whole)
        self.count, self.longest, self.is_whole = count, longest, is_whole


@dataclass(frozen=True)
class Reader:
    db: Connection
    fields: Sequence[Field]

    @property
    def texts(self) -> int:
        return sum(field.is_text for field in self.fields)

    @property
    def number_bytes(self) -> int:
        """The size of a row as it crosses, apart from the contents of its texts."""
        return sum(field.size for field in self.fields)

    @property
    def prefers_pieces(self) -> bool:
        return max(field.width for field in self.fields) >= _WIDE

    def most_at_once(self, longest: int, least_bytes: int = 0) -> int:
        """How many rows may cross at once, if each takes at least `least_bytes` afterwards."""
        letters = self.texts * longest
        each = _NUMBER_COPIES * self.number_bytes + _LETTER_COPIES * letters + 60 * self.texts
        return min(
            max(0, resources().room) // max(each, least_bytes),
            _LARGEST_ROW // (self.number_bytes + letters),
            _LARGEST_ARRAY // max(field.width for field in self.fields),
        )

    def longest_at_once(self, rows: int) -> int:
        """How long each text may be, if this many rows are to cross at once."""
        room = min(resources().room // _LETTER_COPIES, _LARGEST_ROW)
        return max(0, room // max(rows, 1) - self.number_bytes) // max(self.texts, 1)

    def at_once(self, origin: str, most: int, longest: int, *parameters: Any) -> Columns:
        """Raises TooLargeError, having held no more than the bounds allow."""
        aggregate = self.aggregate(origin, most, longest)
        return self.unpack(aggregate, self.db.rows(aggregate.sql, *parameters)[0])

    def aggregate(self, origin: str, most: int, longest: int) -> Aggregate:
        rows = f"SELECT {fields.selected(self.fields)} FROM {origin} LIMIT {most + 1}"
        arrays = fields.aggregated(self.db, self.fields, longest)
        return Aggregate(f"SELECT {arrays} FROM ({rows}) AS r", most, longest)

    def unpack(self, aggregate: Aggregate, row: dict[str, Any]) -> Columns:
        """The columns in the row that the aggregate gave. Raises TooLargeError past its bounds."""
        _, most, longest = aggregate
        if row["count"] > most or (row["longest"] or 0) > longest:
            raise TooLargeError(row["count"], row["longest"] or 0, row["count"] <= most)
        return self._columns(row)

    def in_pieces(self, origin: str, check: Callable[[int, int], None]) -> Columns:
        """All the rows. `check` is told the rows and the bytes of text so far, and may refuse."""
        held: list[Columns] = []
        count = text_bytes = 0
        # Texts can fill the memory to the limit, so leave room for the copies of one more batch.
        if self.texts:
            resources().planned += _LETTER_COPIES * fields.batch_bytes()
        with self._cursor(origin) as pieces:
            for piece in pieces:
                held.append(piece)
                count, text_bytes = count + piece.count, text_bytes + piece.text_bytes
                check(count, text_bytes)
        return self._joined(held)

    def in_batches(self, origin: str, rows: int, text_bytes: int) -> Iterator[Columns]:
        """Any number of rows. A batch ends once it has `rows` rows or `text_bytes` of text."""
        held: list[Columns] = []
        with self._cursor(origin, rows) as pieces:
            for piece in pieces:
                held.append(piece)
                if (
                    sum(each.count for each in held) >= rows
                    or sum(each.text_bytes for each in held) >= text_bytes
                ):
                    yield self._joined(held)
        if held:
            yield self._joined(held)

    @contextmanager
    def _cursor(self, origin: str, most: int = 1 << 20) -> Iterator[Iterator[Columns]]:
        db, size = self.db, min(_PIECE_BYTES, fields.batch_bytes())
        rows = max(1, min(most, size // (self.number_bytes + 24)))
        # OFFSET 0 keeps the subquery whole, so that no field is computed again for its length.
        inner = f"SELECT {fields.selected(self.fields)} FROM {origin} OFFSET 0"
        letters = f"{fields.letters(self.fields)}::bigint AS letters"
        statement = f"SELECT r.*, {letters} FROM ({inner}) AS r"
        name = db.rows("SELECT pglof.open_cursor($1::text) AS name", statement)[0]["name"]
        fetch = (
            f"SELECT {fields.aggregated(db, self.fields)} "
            f"FROM pglof.fetch_rows($1::text, {rows}, {size if self.texts else 'NULL'}) "
            f"AS r({fields.declared(self.fields)}, letters bigint)"
        )

        def pieces() -> Iterator[Columns]:
            while (piece := self._columns(db.rows(fetch, name)[0])).count:
                yield piece

        close = "SELECT pglof.close_cursor($1::text)::text"
        try:
            yield pieces()
        except LofError:
            # The caller may recover from this, so close the cursor. An error of the server's has
            # aborted the transaction, which closes it.
            db.rows(close, name)
            raise
        db.rows(close, name)

    def _columns(self, row: dict[str, Any]) -> Columns:
        values, text_bytes = fields.received(self.db, self.fields, row)
        return Columns(values, row["count"], text_bytes)

    def _joined(self, held: list[Columns]) -> Columns:
        """Empties `held`, so that each piece is freed as soon as it is copied."""
        values = {
            field: field.joined([piece.values.pop(field) for piece in held])
            for field in self.fields
        }
        count, text_bytes = sum(each.count for each in held), sum(each.text_bytes for each in held)
        held.clear()
        return Columns(values, count, text_bytes)
