"""The source's columns as the stored table `rows` holds them, under the names c1, c2..."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pglof.database.source.columns import FLOATS, VECTORS, Column
from pglof.database.source.conversions import CAST_TO_TEXT, as_text, restored, verbatim
from pglof.database.source.keys import Key
from pglof.database.source.source import Source
from pglof.database.wire.connection import Connection
from pglof.database.wire.fields import Field, Values
from pglof.database.wire.images import is_image
from pglof.engine.runtime.runs import Runs
from pglof.engine.texts.column import Texts
from pglof.spec.quoting import quoted


def stored_columns(source: Source) -> list[Column]:
    """The key, coordinate, partition and value columns. A key that pglof made up comes last.

    Once stored, they keep their order, even if a new name turns a latitude into a longitude.
    """
    valued = source.values.columns if source.values else []
    columns = dict.fromkeys(
        [*source.key.columns, *source.coordinates.columns, *source.partition, *valued]
    )
    places = {name: place for place, name in enumerate(source.stored_order)}
    return sorted(columns, key=lambda c: (not c.number, places.get(c.name, len(places))))


def stored_fields(source: Source, alias: str | None = None) -> list[Field]:
    """They read the source, or else the rows table by the name `alias`."""
    fields = []
    for at, column in enumerate(stored_columns(source), 1):
        read = replace(column, sql=f"{alias}.c{at}") if alias else column
        field = _as_image(read) if _crosses_as_image(source, column) else verbatim(read)
        if _is_vector(source, column):
            vectors = source.coordinates.vectors
            field = vectors.field_of(read) if alias else vectors.field
        # Labels are needed as Python strings anyway. Other texts stay bytes, which is quicker.
        stays_bytes = field.is_text and column not in source.partition
        fields.append(field._replace(dtype="T") if stays_bytes else field)
    return fields


def stored_values(source: Source) -> dict[str, str]:
    """SQL that makes each stored column of its `stored_fields` field, which has the same name."""
    values = {}
    for at, column in enumerate(stored_columns(source), 1):
        name = f"c{at}"
        values[name] = restored(name, column)
        if _crosses_as_image(source, column):
            image = f"pglof.unpack(decode({name}, 'base64')::pglof.packed_float8)::{column.type}"
            values[name] = f"CASE WHEN {name} ^@ 'A' THEN {image} ELSE {values[name]} END"
        if _is_vector(source, column):
            values[name] = f"CASE WHEN {name}[1] <> 'NaN' THEN {name}::{column.type} END"
    return values


def as_written(source: Source, column: Values | Texts) -> Values | Texts | Runs:
    """Some of a `stored_fields` field, as `stored_values` takes it. A vector becomes an array."""
    if isinstance(column, Texts) or column.dtype.kind != "V":
        return column
    numbers = source.coordinates.vectors.numbers(column).astype(np.float64)
    return Runs(numbers.ravel(), np.full(len(numbers), numbers.shape[1]))


def _is_vector(source: Source, column: Column) -> bool:
    """One of pgvector's, which crosses only once: as the coordinates. It cannot hold a NaN."""
    return column.scalar in VECTORS and column not in (*source.key.columns, *source.partition)


def _crosses_as_image(source: Source, column: Column) -> bool:
    """Printing and parsing long arrays of floats would take longer than scoring them does."""
    is_floats = column.is_array and column.base in FLOATS
    return is_floats and source.db.in_server and column not in source.partition


def _as_image(column: Column) -> Field:
    """The array's image in base64, which starts with A. An odd one, as with a NULL, is printed."""
    image = f"pglof.pack({column.sql}::float8[])"
    encoded = f"encode({image}, 'base64')"
    return Field(f"CASE WHEN {is_image(image)} THEN {encoded} ELSE {as_text(column)} END", "T")


def stored_key(source: Source, alias: str | None = None) -> Key:
    """The source's key, in a query that calls the rows table `alias`."""
    stored, prefix = stored_columns(source), f"{alias}." if alias else ""
    return source.key.held_in([f"{prefix}c{stored.index(c) + 1}" for c in source.key.columns])


def under_source_names(source: Source) -> str:
    """A select list that gives stored rows, called `r`, the names of the source's columns."""
    stored = enumerate(stored_columns(source), 1)
    return ", ".join(f"r.c{at} AS {quoted(column.name)}" for at, column in stored)


def key_text(key: Key) -> str:
    """The `key` column of the view of neighbours, in a form that an index can hold."""
    if len(key.columns) > 1:
        return f"pglof.key_text(ROW({key.order}))"
    if key.columns[0].scalar in CAST_TO_TEXT:
        return key.text
    return f"pglof.key_text({key.order})"


def key_equality(db: Connection, source: Source) -> list[str] | None:
    """The schema of each key column's equality operator, if the key is unique."""
    schemas: list[str] | None = db.rows(
        "SELECT pglof.key_equality($1::bigint::oid, $2::text[]) AS schemas",
        source.relation.oid,
        [column.name for column in source.key.columns],
    )[0]["schemas"]
    return schemas


def key_match(db: Connection, source: Source, left: Key, right: Key) -> str:
    """SQL that compares two keys as their index does, though its `=` is off the search path."""
    schemas = ["pg_catalog"] * len(left.columns)
    if any(column.base and column.base_schema != "pg_catalog" for column in left.columns):
        schemas = key_equality(db, source) or schemas
    return " AND ".join(
        f"{a.sql} OPERATOR({schema}.=) {b.sql}"
        for a, schema, b in zip(left.columns, schemas, right.columns, strict=True)
    )
