"""The catalog of tracked views, and how a tracked view stands for its table."""

from __future__ import annotations

import json
from dataclasses import dataclass, fields, replace
from typing import Any

from pglof.database.source.keys import Key, made_up_key
from pglof.database.source.queries import open_origin
from pglof.database.source.relations import Relation, describe
from pglof.database.source.source import Source
from pglof.database.stored.stored_columns import stored_columns
from pglof.database.wire.connection import Connection
from pglof.spec.calls import Origin, Query
from pglof.spec.errors import WRONG_STATE, LofError
from pglof.spec.options import Options
from pglof.spec.wording import spelled_call

FORMAT = 2

_SELECT = """
SELECT t.id, t.format, t.source::oid::bigint AS source,
       coalesce(t.view::text, 'the tracked view in pglof_' || t.id) AS view,
       t.options::text AS options, t.reads, t.key_count, t.attnums, t.source_oid, t.watched,
       t.finds_metric, t.tile_size, t.generation, t.dimensions, t.variant, t.fingerprint,
       t.is_inherited, pg_get_userbyid(t.owner)::text AS owner,
       pg_get_userbyid(t.owner) = current_user AS is_mine, t.may_refresh,
       t.may_read AND pg_has_role(t.owner, 'USAGE') AS may_read_tables
FROM pglof.visible AS t WHERE {} ORDER BY t.id
"""
# This condition saves looking up the links of every other tracked view.
_SHORTLISTED = "t.id = ANY ((SELECT pglof.shortlist($1::bigint::oid))::integer[])"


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
    finds_metric: bool
    tile_size: int
    generation: int | None
    dimensions: int | None
    variant: int | None  # Of the Reading.
    fingerprint: str | None
    is_inherited: bool
    owner: str
    is_mine: bool
    may_refresh: bool
    may_read_tables: bool  # Directly, rather than through the slower guarded views.

    @property
    def schema(self) -> str:
        return f"pglof_{self.id}"

    @property
    def log(self) -> str:
        return f"pglof.changes_{self.id}"

    @property
    def hidden_log(self) -> str:
        """The table that takes the logged keys, once the source has had row-level security."""
        return f"{self.schema}.changes"

    def open(self, db: Connection, overrides: Options | None = None) -> Source:
        """The source with this view's key and options, following any columns that were renamed."""
        relation, overrides = describe(db, self.source), overrides or Options()
        names = self._current_names(relation)
        options = replace(
            self.options,
            columns=[names.get(name, name) for name in self.options.columns or ()],
            partition_by=[names.get(name, name) for name in self.options.partition_by or ()],
            id_column=names.get(self.options.id_column or ""),
            value_column=names.get(self.options.value_column or ""),
        )
        if overrides.columns or self.finds_metric:
            options = replace(options, metric=None)
        columns = (relation.column(names[name], "the key") for name in self.reads[: self.key_count])
        key = Key(tuple(columns)) if self.key_count else made_up_key(relation)
        given, order = None if overrides.id_column else key, list(names.values())
        return Source(relation, overrides.over(options), given, stored_order=order)

    def holds_points_like(self, source: Source) -> bool:
        """Whether the source's coordinates still mean what they did at the last build."""
        names, reading = self._current_names(source.relation), source.reading
        stored = tuple(names.get(name, name) for name in self.options.columns or ())
        return (
            (self.variant or 0) == reading.variant
            and (self.dimensions, self.options.metric)
            == (source.coordinates.dimensions, reading.metric.name)
            and stored == source.options.columns
        )

    def update(self, db: Connection, assignments: str, *parameters: Any) -> None:
        db.rows(f"UPDATE pglof.owned SET {assignments} WHERE id = {self.id}", *parameters)

    def _current_names(self, relation: Relation) -> dict[str, str]:
        """Each stored column's name today. Column numbers mean nothing after a restore."""
        present = {column.name for column in relation.columns}
        numbered = {c.number: c.name for c in relation.columns if self.source_oid == relation.oid}
        return {
            name: name if name in present else numbered.get(number, name)
            for name, number in zip(self.reads, self.attnums, strict=True)
        }


def _find(db: Connection, where: str, *parameters: Any) -> list[Tracked]:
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
        except (TypeError, AttributeError):
            hint = track_again_hint(row["view"])
            raise LofError(f"the options of {row['view']} are damaged", hint, WRONG_STATE) from None
        found.append(Tracked(**values))
    return found


def track_again_hint(view: str) -> str:
    return f"Run {spelled_call('untrack', view)}, then {spelled_call('track')} again."


def tracked_by_id(db: Connection, number: int) -> list[Tracked]:
    """One record, or none if the view has just been untracked."""
    return _find(db, "t.id = $1::bigint", number)


def tracked_of(db: Connection, oid: int) -> list[Tracked]:
    """The tracked views of a table, or the one that is this view."""
    return _find(db, f"{_SHORTLISTED} AND $1::bigint::oid IN (t.view::oid, t.source::oid)", oid)


def tracked_view(db: Connection, origin: Origin) -> Tracked | None:
    if isinstance(origin, Query):
        return None
    found = _find(db, f"{_SHORTLISTED} AND t.view::oid = $1::bigint::oid", origin)
    return next(iter(found), None)


def open_source(db: Connection, origin: Origin, options: Options) -> Source:
    """A relation or a query to score. A tracked view stands for its table, with its options."""
    tracked = tracked_view(db, origin)
    return tracked.open(db, options) if tracked else Source(open_origin(db, origin), options)


def definition(source: Source) -> dict[str, Any]:
    """The options, and the names and numbers of the stored columns, as the catalog keeps them."""
    columns = [column for column in stored_columns(source) if column.number]
    k = None if source.settings.adapts_k else source.settings.ks[0]
    return {
        "options": replace(source.options, k=k).given(),
        "reads": [column.name for column in columns],
        "attnums": [column.number for column in columns],
    }
