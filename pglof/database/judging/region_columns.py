"""Read the values of a check's region columns."""

from __future__ import annotations

from pglof.database.source.columns import Column
from pglof.database.source.conversions import as_text
from pglof.database.source.source import Source
from pglof.database.wire.fields import Field
from pglof.engine.checking.evidence import RegionColumns

# Only this many letters of a region's value count.
_LETTERS = 100


def claim_fields(source: Source, regions: RegionColumns) -> list[Field]:
    """What to read of the checked source or of its baseline, to get the rows' claims."""
    return [
        Field(_value(source.relation.column(name, "regions")), "T", coder=vocabulary.claims)
        for name, vocabulary in zip(regions.names, regions.vocabularies, strict=True)
    ]


def _value(column: Column) -> str:
    """Counting a text's letters is slow, so only a text of many bytes is cut."""
    text = f"({as_text(column)})"
    return (
        f"CASE WHEN octet_length({text}) > {_LETTERS} THEN left({text}, {_LETTERS}) "
        f"ELSE coalesce({text}, '') END"
    )
