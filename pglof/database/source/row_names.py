"""Find the column that people know a source's rows by."""

from __future__ import annotations

from pglof.database.source.columns import Column
from pglof.database.source.source import Source
from pglof.tabular.names import plain
from pglof.tabular.tables import Kind

_NAMES = ("name", "title", "label", "address")


def likely_name(source: Source) -> list[Column]:
    """A column called name, title, label or address; or else one such as stop_name; or none."""
    relation, table = source.relation, plain(source.relation.name)
    texts = [c for c in relation.columns if c.kind is Kind.TEXT]
    keys = source.key.columns
    of_keys = [plain(column.name).removesuffix("id") for column in keys]
    stems = ["", table, table.removesuffix("s"), *of_keys]
    likely = [c for s in stems for end in _NAMES for c in texts if plain(c.name) == s + end]
    return relation.readable([column for column in likely if column not in keys])[:1]
