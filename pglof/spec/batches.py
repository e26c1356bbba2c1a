"""Which field of the SQL type pglof.batch carries each column of a long result."""

from collections import Counter

from pglof.spec.calls import CALLS
from pglof.spec.columns import Column, Columns

# The kinds of array that a batch holds, and their types in SQL.
CARRIERS = {"int": "pglof.packed_int8", "float": "pglof.packed_float8", "text": "text[]"}


def carrier_of(column: Column) -> str:
    """A type that is no number crosses as its text, for SQL to cast."""
    if column.choices or column.sql_type in ("bigint", "integer", "boolean"):
        return "int"
    return "float" if column.sql_type == "float8" else "text"


def batch_fields(result: Columns) -> dict[str, str]:
    """The field for each column, by its name: int1, int2, float1 and so on."""
    used: Counter[str] = Counter()
    fields = {}
    for column in result:
        carrier = carrier_of(column)
        used[carrier] += 1
        fields[column.name] = f"{carrier}{used[carrier]}"
    return fields


def fields_of(carrier: str) -> list[str]:
    """All the fields of one kind: as many as the widest result needs."""
    results = [call.result for call in CALLS.values() if call.is_long]
    count = max([carrier_of(column) for column in result].count(carrier) for result in results)
    return [f"{carrier}{number}" for number in range(1, count + 1)]
