"""The three views of a tracked source, in plain SQL."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pglof.database.source.keys import Key
from pglof.database.source.relations import describe
from pglof.database.stored import tables
from pglof.database.stored.catalog import Tracked, track_again_hint
from pglof.database.stored.scored_rows import joined, stage
from pglof.database.stored.stored_columns import key_text
from pglof.database.wire.connection import Connection, DatabaseError
from pglof.engine.settings import Settings
from pglof.engine.tiles.addresses import SLOT_BITS, SLOT_MASK
from pglof.spec.errors import WRONG_STATE, LofError
from pglof.spec.quoting import literal, quoted

SCORE_COLUMNS = ("lof", "is_outlier", "k_distance", "lrd")
SUFFIXES = ("", "_outliers", "_neighbors")

_VIEWS = """
SELECT v.view::text AS name, v.is_inner, pg_get_viewdef(v.view) AS query,
       (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) FROM pg_attribute
        WHERE attrelid = v.view AND attnum > 0) AS columns
FROM pglof.views_of($1::bigint::integer) AS v
WHERE pg_has_role(pglof.owner_of(v.view), current_user, 'USAGE')
"""


def definitions(db: Connection, tracked: Tracked) -> list[str]:
    """The query of each view, in the order of SUFFIXES. Only catalogs are read for them."""
    settings, schema = Settings.of(tracked.options), tracked.schema
    found = db.rows(
        "SELECT $1::text::regclass::oid::bigint AS stored, "
        "$2::bigint::oid::regclass::text AS source",
        f"{schema}.rows",
        tracked.source,
    )[0]
    # A key that pglof made up is stored last, and is shown first.
    names = [*tracked.reads, *([] if tracked.key_count else ["row_key"])]
    stored = describe(db, found["stored"])
    columns = [
        replace(stored.column(f"c{at}", "the stored rows"), name=name, sql=f"c{at}")
        for at, name in enumerate(names, 1)
    ]
    key = Key(tuple(columns[: tracked.key_count] or columns[-1:]))
    shown = ", ".join(
        f"r.{c.sql} AS {quoted(c.name)}" for c in dict.fromkeys([*key.columns, *columns])
    )
    # The guard runs once, before any row is read. Naming the source as a regclass makes the views
    # depend on the table, so that they are dropped with it. Its columns stay free to change.
    guarded = (
        f"WHERE (SELECT pglof.guard({tracked.id})) IS NOT NULL "
        f"AND {literal(found['source'])}::regclass IS NOT NULL"
    )
    cutoff = f"'{settings.threshold!r}'::float8"
    if settings.contamination is not None:
        group = "s.group_id" if tracked.options.partition_by else "0"
        cutoff = f"(SELECT g.cutoff FROM {schema}.groups AS g WHERE g.group_id = {group})"
    rows = joined(f"{schema}.rows", f"{schema}.scores")
    lrd = stage("lrd") if settings.value_column is None else "NULL::float8"
    stages = f"{stage('k_distance')} AS k_distance, {lrd} AS lrd"
    return [
        f"SELECT {shown}, {stage('lof')} AS lof, {stage('lof')} > {cutoff} AS is_outlier, {stages} "
        f"FROM {rows} {guarded}",
        f"SELECT {shown}, o.lof, true AS is_outlier, {stages} FROM {rows} "
        f"JOIN {schema}.outliers AS o ON o.address = r.address {guarded} ORDER BY o.lof DESC",
        f"{_neighbors(schema, key, settings)} {guarded}",
    ]


def comments(source_name: str) -> list[str]:
    """The comment of each view, in the order of SUFFIXES."""
    return [
        f"The {subject} of {source_name}, as of the last lof_refresh(); see lof_status."
        for subject in ("score of each row", "outliers", "neighbours of each row")
    ]


def refuse_altered(db: Connection, tracked: Tracked) -> None:
    """Raise unless each view is as lof_track made it. A former owner could remove its guard."""
    schema = tracked.schema
    outer = definitions(db, tracked)
    inner = [tables.shared_query(tracked, table) for table in tables.TABLES]
    for view in db.rows(_VIEWS, tracked.id):
        queries = inner if view["is_inner"] else outer
        if not any(_defines(db, schema, query, view) for query in queries):
            raise LofError(
                f"cannot refresh {tracked.view}: its former owner altered {view['name']}",
                track_again_hint(tracked.view),
                WRONG_STATE,
            )


def _defines(db: Connection, schema: str, query: str, view: dict[str, Any]) -> bool:
    """Whether PostgreSQL prints the query as it does the view, given the view's column names."""
    try:
        with db.savepoint():
            db.rows(f"CREATE VIEW {schema}.expected ({view['columns']}) AS {query}")
            printed = db.rows(f"SELECT pg_get_viewdef('{schema}.expected') AS query")[0]["query"]
            db.rows(f"DROP VIEW {schema}.expected")
    except DatabaseError:
        return False  # It has more columns than the query.
    return bool(printed == view["query"])


def _neighbors(schema: str, key: Key, settings: Settings) -> str:
    own, other = (key.held_in([f"{row}.{c.sql}" for c in key.columns]) for row in "ro")
    collapse, ks = settings.duplicates == "collapse", len(settings.ks)

    def id_of(key_value: str) -> str:
        # It keeps the key's own type, because a cast to bigint would stop the index being used.
        return key_value if key.is_integer else "NULL::bigint"

    def location(address: str, *values: str) -> str:
        """Values of the location at an address, with its point unless distances are stored."""
        tile = f"{address} >> {SLOT_BITS}"
        return f"""
            SELECT {", ".join(values)}, pglof.number(l.copies, slot) AS copies,
                   CASE WHEN l.distances IS NULL
                        THEN p.points[slot * p.width + 1 : (slot + 1) * p.width] END AS point
            FROM CAST({address} & {SLOT_MASK} AS integer) AS slot,
                 {schema}.points AS p, {schema}.lists AS l, {schema}.scores AS s
            WHERE p.tile = {tile} AND l.tile = {tile} AND s.tile = {tile} OFFSET 0"""

    first = "CASE slot WHEN 0 THEN 0 ELSE pglof.number(l.ends, slot - 1) END"
    count, home = "pglof.number(s.neighbors, slot)", "r.address"
    listed = "pglof.number(a.addresses, pglof.number(a.entries, a.first + entry - 1))"
    if settings.value_column is not None:
        # A row's slot is that of its value. Its location is in front of its list.
        first, count, home = f"({first} + 1)", f"({count} - 1)", listed
    mine = location(
        "r.address",
        "p.metric, l.addresses, l.entries, s.lof[slot + 1] <> 'NaN' AS is_scored",
        f"{first} AS first, {count} AS count, pglof.number(s.k_index, slot) AS k_index",
        f"l.distances[{first} + 1 : {first} + {count}] AS distances",
    )
    k_distance = (
        f"s.k_distance_by_k[slot * {ks} + a.k_index + 1]" if ks > 1 else "s.k_distance[slot + 1]"
    )
    # Entry 0 is the row's own location, where other rows share it.
    shared = "0" if collapse else "(a.copies > 1 AND a.is_scored)::integer"
    # Each OFFSET 0 keeps its subquery apart. Otherwise the planner would unpack a value again for
    # every use of it, and could scan a whole table to look up one address.
    return f"""
        SELECT {id_of(own.order)} AS id, o.id AS neighbor_id, entry + {shared} AS rank, d.distance,
               greatest(d.distance, nullif(b.k_distance, 'NaN')) AS reach_distance,
               {"1::bigint" if collapse else "b.copies - (entry = 0)::integer"} AS copies,
               {key_text(own)} AS key, o.key AS neighbor_key
        FROM {schema}.rows AS r
        CROSS JOIN LATERAL ({mine}) AS a
        CROSS JOIN LATERAL generate_series(1 - {shared}, a.count::integer) AS entry
        CROSS JOIN LATERAL (
            SELECT CASE entry WHEN 0 THEN {home} ELSE {listed} END AS address OFFSET 0) AS e
        CROSS JOIN LATERAL ({location("e.address", f"{k_distance} AS k_distance")}) AS b
        CROSS JOIN LATERAL (
            SELECT CASE entry WHEN 0 THEN 0
                   ELSE coalesce(a.distances[entry], pglof.distance(a.metric, a.point, b.point))
                   END AS distance
            OFFSET 0) AS d
        CROSS JOIN LATERAL (
            SELECT {id_of(other.order)} AS id, {key_text(other)} AS key FROM {schema}.rows AS o
            WHERE o.address = e.address ORDER BY {other.order} LIMIT 1) AS o"""
