"""The catalog of tracked views, and how a tracked view stands for its table."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from typing import Any

from pglof.database.connection import Connection
from pglof.database.keys import Key, made_up_key
from pglof.database.relations import Relation, describe
from pglof.database.source import Source
from pglof.errors import WRONG_STATE, LofError
from pglof.options import Options

FORMAT = 1

_SELECT = """
SELECT t.id, t.format, t.source::oid::bigint AS source,
       t.view::text AS view, t.options::text AS options, t.reads, t.key_count, t.attnums,
       t.source_oid, t.watched, t.tile_size, t.generation, t.dimensions, t.fingerprint,
       pg_get_userbyid(t.owner)::text AS owner, pg_get_userbyid(t.owner) = current_user AS is_mine,
       t.may_refresh
FROM pglof.visible AS t WHERE {} ORDER BY t.id
"""


@dataclass(frozen=True)
class Tracked:
    """A row of pglof.visible. Its owner can write it, so none of it goes into SQL unquoted."""

    id: int
    format: int
    source: int
    view: str
    options: Options
    reads: list[str]
    key_count: int
    attnums: list[int]
    source_oid: int
    watched: bool
    tile_size: int
    generation: int | None
    dimensions: int | None
    fingerprint: str | None
    owner: str
    is_mine: bool
    may_refresh: bool

    @property
    def schema(self) -> str:
        return f"pglof_{self.id}"

    @property
    def log(self) -> str:
        return f"pglof.changes_{self.id}"

    def open(self, db: Connection, overrides: Options | None = None) -> Source:
        """The source with this view's key and options, following any columns that were renamed."""
        relation, overrides = describe(db, self.source), overrides or Options()
        names = self._current_names(relation)
        options = replace(
            self.options,
            columns=[names.get(name, name) for name in self.options.columns or ()],
            partition_by=[names.get(name, name) for name in self.options.partition_by or ()],
            id_column=names.get(self.options.id_column or ""),
        )
        if overrides.columns:
            options = replace(options, metric=None)
        columns = (relation.column(names[name], "the key") for name in self.reads[: self.key_count])
        key = Key(tuple(columns)) if self.key_count else made_up_key(relation)
        return Source(db, relation, overrides.over(options), None if overrides.id_column else key)

    def update(self, db: Connection, assignments: str, *parameters: Any) -> None:
        db.rows(f"UPDATE pglof.owned SET {assignments} WHERE id = {self.id}", *parameters)

    def _current_names(self, relation: Relation) -> dict[str, str]:
        present = {column.name for column in relation.columns}
        numbered = {c.number: c.name for c in relation.columns if self.source_oid == relation.oid}
        return {
            name: name if name in present else numbered.get(number, name)
            for name, number in zip(self.reads, self.attnums, strict=True)
        }


def find_tracked(db: Connection, where: str, *parameters: Any) -> list[Tracked]:
    found = []
    for row in db.rows(_SELECT.format(where), *parameters):
        if row["format"] != FORMAT:
            raise LofError(
                f"{row['view']} is stored in format {row['format']}, and this pglof reads {FORMAT}",
                "Upgrade pglof, and run pglof install.",
                WRONG_STATE,
            )
        values = {field.name: row[field.name] for field in fields(Tracked)}
        try:
            values["options"] = Options(**json.loads(row["options"]))
        except TypeError:
            hint = "Run lof_untrack(), then lof_track() again."
            raise LofError(f"the options of {row['view']} are damaged", hint, WRONG_STATE) from None
        found.append(Tracked(**values))
    return found


def tracked_view(db: Connection, oid: int | None) -> Tracked | None:
    return next(iter(find_tracked(db, "t.view::oid = $1::bigint::oid", oid)), None)


def open_source(db: Connection, oid: int | None, options: Options) -> Source:
    """A relation to score. A tracked view stands for its table, with its k and options."""
    tracked = tracked_view(db, oid)
    return tracked.open(db, options) if tracked else Source(db, describe(db, oid), options)


def definition(source: Source) -> tuple[str, list[str], list[str]]:
    """The options, and the names and numbers of the stored columns, as the catalog keeps them."""
    options = replace(source.options, k=source.settings.ks[0])
    columns = [column for column in source.stored_columns if column.number]
    return json.dumps(options.given()), [c.name for c in columns], [str(c.number) for c in columns]
