"""Which field of the SQL type pglof.batch carries each column of a long result."""

from collections import Counter

from pglof.spec.calls import EVERY_CALL
from pglof.spec.columns import Column, Columns

# The kinds of column that a batch holds, and their types in SQL. Texts are joined, in UTF-8.
CARRIERS = {"int": "pglof.packed_int8", "float": "pglof.packed_float8", "text": "bytea"}


def carrier_of(column: Column) -> str:
    """A type that is no number crosses as its text, for SQL to cast."""
    if column.choices or column.sql_type in ("bigint", "integer", "boolean"):
        return "int"
    return "float" if column.sql_type == "float8" or column.length else "text"


def batch_fields(result: Columns) -> dict[str, list[str]]:
    """Each column's fields, such as int1 or float2. An array has a field for each element."""
    used: Counter[str] = Counter()
    fields: dict[str, list[str]] = {}
    for column in result:
        carrier = carrier_of(column)
        first, used[carrier] = used[carrier] + 1, used[carrier] + (column.length or 1)
        fields[column.name] = [f"{carrier}{at}" for at in range(first, used[carrier] + 1)]
    return fields


def fields_of(carrier: str) -> list[str]:
    """All the fields of one kind: as many as the widest result needs."""
    count = max(
        sum(column.length or 1 for column in call.result if carrier_of(column) == carrier)
        for call in EVERY_CALL.values()
        if call.is_long
    )
    return [f"{carrier}{number}" for number in range(1, count + 1)]
