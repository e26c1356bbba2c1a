"""lof_track: make a source's storage, views and triggers, all owned by the source's owner."""

from __future__ import annotations

from typing import Any

from pglof.database.source.source import Source
from pglof.database.stored import tables
from pglof.database.stored.catalog import (
    Tracked,
    definition,
    open_source,
    tracked_by_id,
    tracked_of,
)
from pglof.database.stored.stored_columns import key_equality, stored_columns
from pglof.database.tracking import triggers, views
from pglof.database.tracking.one_view import refresh_view
from pglof.database.wire.connection import Connection, as_json
from pglof.database.wire.reading import Reader
from pglof.database.wire.results import Answer
from pglof.engine.runtime.resources import released, resources
from pglof.spec.calls import Track
from pglof.spec.errors import DUPLICATE_OBJECT, NO_PRIVILEGE, WRONG_OBJECT, WRONG_STATE, LofError
from pglof.spec.quoting import literal, quoted
from pglof.spec.utf8 import as_bytes
from pglof.spec.wording import spelled, spelled_call
from pglof.tabular import spreads

_LONGEST_NAME = 63 - max(map(len, views.SUFFIXES))

_FACTS = """
SELECT current_setting('transaction_isolation') AS isolation,
       pg_has_role(c.relowner, 'USAGE') AS may_track, c.relowner::regrole::text AS owner,
       pg_get_userbyid(c.relowner) = current_user AS is_mine,
       pglof.unwatchable(c.oid) AS unwatchable
FROM pg_class AS c WHERE c.oid = $1::bigint::oid
"""


def track(db: Connection, call: Track) -> Answer:
    opened = open_source(db, call.source, call.options)
    facts = db.rows(_FACTS, opened.relation.oid)[0]
    _refuse_untrackable(db, opened, facts)
    _refuse_uneven(opened)
    db.rows("SELECT pglof.sweep($1::bigint::oid)::text", opened.relation.oid)
    schema, name = _choose_name(db, opened, call.name)
    key = opened.key
    watched = not facts["unwatchable"] and key.can_be_logged and bool(key_equality(db, opened))
    record = {
        **definition(opened),
        "key_count": 0 if key.is_made_up else len(key.columns),
        "watched": watched,
        "finds_metric": opened.reading.finds_metric,
    }
    number = db.rows(
        "UPDATE pglof.trackable SET definition = $1::text::jsonb "
        "WHERE source = $2::bigint::oid RETURNING id",
        as_json(record),
        opened.relation.oid,
    )[0]["id"]
    tracked = tracked_by_id(db, number)[0]
    if schema is None:
        schema = tracked.schema
        db.notice(f"you cannot create views beside {opened.label}, so they are in schema {schema}")
    _create(
        db, tracked, opened, [f"{schema}.{quoted(name + end)}" for end in views.SUFFIXES], facts
    )

    tracked = tracked_by_id(db, number)[0]
    if not tracked.watched:
        why = facts["unwatchable"] or "the source has no unique key that triggers can log"
        db.notice(f"{why}, so its changes go unseen and each lof_refresh is a rebuild")
    if call.build is not False:
        refresh_view(db, tracked, rebuild=True)
    return [{"view": tracked.view}]


def _refuse_untrackable(db: Connection, source: Source, facts: dict[str, Any]) -> None:
    if not facts["may_track"] or not (facts["is_mine"] or db.in_server):
        raise LofError(
            f"must be owner of {source.label} to track it",
            f"Connect as {facts['owner']}. {spelled_call('scores')} needs only SELECT.",
            NO_PRIVILEGE,
        )
    if facts["isolation"] not in ("read committed", "read uncommitted"):
        raise LofError(
            f"lof_track cannot run under {facts['isolation'].upper()}: it could miss a write",
            "Run it after BEGIN ISOLATION LEVEL READ COMMITTED.",
            WRONG_STATE,
        )
    if source.relation.is_temporary:
        raise LofError(
            f"{source.label} is temporary, and cannot be tracked",
            f"Use {spelled_call('scores')}.",
            WRONG_OBJECT,
        )
    for column in stored_columns(source):
        if column.name in views.SCORE_COLUMNS:
            raise LofError(
                f'column "{column.name}" of {source.label} has the name of a column of scores',
                "Rename it, or track a view that does.",
                DUPLICATE_OBJECT,
            )


def _refuse_uneven(source: Source) -> None:
    """Once the metric is stored, it counts as given. So the spreads are compared now."""
    if not source.reading.compares_spreads:
        return
    coordinates = source.coordinates
    count = min(spreads.SAMPLE_VALUES, max(resources().share, 0) // 64) // coordinates.dimensions
    shuffled = f"{source.relation.sql} AS s ORDER BY hashtext({source.key.text}) LIMIT {count}"
    with released():
        reader = Reader(source.db, coordinates.fields)
        sample = reader.in_pieces(f"(SELECT * FROM {shuffled}) AS s", lambda *_: None)
    spreads.refuse_uneven(source.reading, coordinates.matrix(sample.values))


def _choose_name(db: Connection, source: Source, name: str | None) -> tuple[str | None, str]:
    """The views' schema as SQL (None for the storage's own), and the first view's name.

    A name is taken as written, unless it starts with the name of a schema and a dot.
    """
    relation, schema = source.relation, source.relation.schema
    if name is None:
        stem = relation.name
        while len(as_bytes(f"{stem}_lof")) > _LONGEST_NAME:
            stem = stem[:-1]
        name = f"{stem}_lof"
    elif "." in name:
        found = db.rows(
            "SELECT oid::regnamespace::text AS schema FROM pg_namespace WHERE nspname = $1::text",
            name.partition(".")[0],
        )
        schema, name = (found[0]["schema"], name.partition(".")[2]) if found else (schema, name)
    if not 0 < len(as_bytes(name)) <= _LONGEST_NAME:
        raise LofError(f"name must be 1 to {_LONGEST_NAME} bytes long, to leave room for suffixes")

    for other in tracked_of(db, relation.oid):
        if other.view.endswith((f".{name}", f".{quoted(name)}")):
            raise LofError(
                f"{source.label} is already tracked, as {other.view}",
                "Pass another name to track it a second way, "
                f"or call {spelled_call('untrack')} first.",
                DUPLICATE_OBJECT,
            )
    place = db.rows(
        "SELECT has_schema_privilege(pglof.owner_of($1::bigint::oid), n.oid, 'CREATE') "
        "       OR has_schema_privilege(n.oid, 'CREATE') AS may_create, "
        "       (SELECT min(typname::text) FROM pg_type "
        "        WHERE typnamespace = n.oid AND typname = ANY ($3::text[])) AS type, "
        "       (SELECT min(relname::text) FROM pg_class "
        "        WHERE relnamespace = n.oid AND relname = ANY ($3::text[])) AS relation "
        "FROM (SELECT $2::text::regnamespace::oid AS oid) AS n",
        relation.oid,
        schema,
        [name + end for end in views.SUFFIXES],
    )[0]
    if taken := place["relation"] or place["type"]:
        raise LofError(
            f'the name "{taken}" is taken',
            f"Pass another as {spelled(name='...')}.",
            DUPLICATE_OBJECT,
        )
    return (schema if place["may_create"] or schema != relation.schema else None), name


def _create(
    db: Connection, tracked: Tracked, source: Source, names: list[str], facts: dict[str, Any]
) -> None:
    schema, owner = tracked.schema, facts["owner"]
    tables.create_tables(db, tracked, source)
    statements = []
    queries, comments = views.definitions(db, tracked), views.comments(source.relation.name)
    for name, query, comment in zip(names, queries, comments, strict=True):
        statements += [
            f"CREATE VIEW {name} AS {query}",
            f"COMMENT ON VIEW {name} IS {literal(comment)}",
        ]
    if not facts["is_mine"]:
        inner = [
            *tables.TABLES,
            *(f"shared_{table}" for table in tables.TABLES),
            "generations",
            "tile_ids",
        ]
        statements += [f"ALTER TABLE {schema}.{name} OWNER TO {owner}" for name in inner]
        statements += [f"ALTER TABLE {name} OWNER TO {owner}" for name in names]
    db.rows(";".join(statements))
    db.rows(f"SELECT pglof.mark_first_view({tracked.id}, $1::text::regclass)::text", names[0])
    if tracked.watched:
        triggers.write_function(db, tracked, source)
        db.rows(f"ALTER FUNCTION {schema}.log() OWNER TO {owner}")
    db.rows("SELECT pglof.share(t)::text FROM pglof.visible AS t WHERE id = $1::bigint", tracked.id)
    db.rows(f"SELECT pglof.settle({tracked.id})::text")
    if tracked.watched:
        triggers.attach(db, tracked, source)
