"""Read a source, and any baseline, as fixes of moving things."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.judging.digests import as_type_of, digest, hashable
from pglof.database.judging.times import Clock
from pglof.database.scored.candidates import refuse_other_length
from pglof.database.source.columns import INTEGERS, TEXTS, Column
from pglof.database.source.conversions import verbatim
from pglof.database.source.rows import RowReader, Rows
from pglof.database.source.source import Source
from pglof.database.wire.fields import Field
from pglof.engine.checking.track_rules import Fixes, bytes_per_fix


class FixReader:
    """A thing's name is never shown, so only a number for it crosses, which is far quicker."""

    def __init__(self, source: Source, time_column: str, like: Source) -> None:
        """The things get the numbers that they have in `like`."""
        self.clock = Clock(source, time_column)
        self.fields = [self.clock.field, _thing(source.partition, like.partition)]
        self.each = bytes_per_fix(source.settings.metric, source.coordinates.dimensions)
        options = replace(source.options, partition_by=None, value_column=None)
        # What to read the `fields` of.
        self.source = Source(source.relation, options, source.key, source.reading)

    def fixes(self, rows: Rows) -> Fixes:
        """This takes the `fields`, which come first, out of the rows' columns."""
        times, things = rows.columns.pop(0), rows.columns.pop(0)
        return Fixes(rows.coordinates, things, self.clock.seconds(times))


def history_of(base: Source, time_column: str, source: Source) -> Fixes:
    refuse_other_length(source.coordinates.dimensions, source.label, base)
    reader = FixReader(base, time_column, source)
    return reader.fixes(RowReader(reader.source, reader.fields, each=reader.each).all())


def _thing(columns: list[Column], models: list[Column]) -> Field:
    typed = [as_type_of(*pair) for pair in zip(models, columns, strict=True)]
    if len(typed) == 1 and typed[0].scalar in INTEGERS:
        return verbatim(typed[0])
    values = [
        f"({column.sql}::{model.any_length}){model.collate}"
        if column.scalar in (*INTEGERS, *TEXTS, "uuid")
        else hashable(column)
        for column, model in zip(typed, models, strict=True)
    ]
    return digest(values) if values else Field("0::int8", "i8")
