"""The three views of a tracked source, in plain SQL."""

from __future__ import annotations

from typing import Any

from pglof.database.source.source import Source
from pglof.database.stored import tables
from pglof.database.stored.catalog import Tracked, track_again_hint
from pglof.database.stored.stored_columns import key_text, stored_columns, stored_key
from pglof.database.wire.connection import Connection, DatabaseError
from pglof.engine.tiles.packing import SLOT_BITS, SLOT_MASK, Part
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


def definitions(tracked: Tracked, source: Source) -> list[tuple[str, str]]:
    """The query and the comment of each view, in the order of SUFFIXES."""
    settings, schema, name = source.settings, tracked.schema, source.relation.name
    generation = f"(SELECT pglof.guard({tracked.id}))"
    joined = f"{schema}.rows AS r JOIN {schema}.scores AS s ON s.location = r.location"
    # The guard runs once, before any row is read. Naming the source as a regclass makes the views
    # depend on the table, so that they are dropped with it. Its columns stay free to change.
    guarded = (
        f"pglof.guard({tracked.id}) IS NOT NULL "
        f"AND {literal(source.relation.sql)}::regclass IS NOT NULL"
    )
    cutoff = f"'{settings.threshold!r}'::float8"
    if settings.contamination is not None:
        own_group = " AND g.group_id = s.group_id" if source.partition else ""
        cutoff = (
            f"(SELECT g.cutoff FROM {schema}.groups AS g "
            f"WHERE g.generation = {generation}{own_group})"
        )
    stored = list(enumerate(stored_columns(source), 1))
    columns = ", ".join(
        f"r.c{at} AS {quoted(column.name)}"
        for at, column in sorted(stored, key=lambda pair: pair[1] not in source.key.columns)
    )
    scores = (
        f"SELECT {columns}, s.lof, s.lof > {cutoff} AS is_outlier, s.k_distance, s.lrd "
        f"FROM {joined} WHERE {guarded}"
    )
    neighbors = f"{_neighbors(source, schema, generation, joined)} WHERE {guarded}"
    since = "as of the last lof_refresh(); see lof_status."
    return [
        (scores, f"The score of each row of {name}, {since}"),
        (f"{scores} AND s.lof > {cutoff} ORDER BY s.lof DESC", f"The outliers of {name}, {since}"),
        (neighbors, f"The neighbours of each row of {name}, {since}"),
    ]


def refuse_altered(db: Connection, tracked: Tracked, source: Source) -> None:
    """Raise unless each view is as lof_track made it. A former owner could remove its guard."""
    schema = tracked.schema
    outer = [query for query, _ in definitions(tracked, source)]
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


def _neighbors(source: Source, schema: str, generation: str, joined: str) -> str:
    settings = source.settings
    own, other = stored_key(source, "r"), stored_key(source, "o")
    collapse = settings.duplicates == "collapse"

    def tile(address: str, part: Part) -> str:
        return (
            f"{schema}.tiles AS t WHERE t.generation = {generation} "
            f"AND t.tile = ({address} >> {SLOT_BITS})::integer AND t.part = {int(part)}"
        )

    def id_of(key: str) -> str:
        # It keeps the key's own type, because a cast to bigint would stop the index being used.
        return key if source.key.is_integer else "NULL::bigint"

    k_distance = "n.k_distance"
    if len(settings.ks) > 1:
        word = f"pglof.word(t.data, (e.location & {SLOT_MASK}) * {len(settings.ks)} + s.k_index)"
        k_distance = (
            f"pglof.bits_to_float((SELECT {word} FROM {tile('e.location', Part.K_DISTANCE)}))"
        )
    # Entry 0 is the row's own location, where other rows share it.
    shared = "0" if collapse else "(s.copies > 1 AND s.lof IS NOT NULL)::integer"
    # Each OFFSET 0 keeps its subquery apart. Otherwise the planner would unpack a list again for
    # every use of it, and could scan a whole table to look up one address.
    return f"""
        SELECT {id_of(own.order)} AS id, o.id AS neighbor_id, entry + {shared} AS rank, e.distance,
               greatest(e.distance, {k_distance}) AS reach_distance,
               {"1::bigint" if collapse else "n.copies - (entry = 0)::integer"} AS copies,
               {key_text(own)} AS key, o.key AS neighbor_key
        FROM {joined}
        CROSS JOIN LATERAL (
            SELECT substr(t.data, pglof.word(t.data, s.location & {SLOT_MASK})::integer * 8 + 1,
                          s.neighbors * 16) AS pairs
            FROM {tile("s.location", Part.LISTS)} OFFSET 0) AS list
        CROSS JOIN LATERAL generate_series(1 - {shared}, s.neighbors) AS entry
        CROSS JOIN LATERAL (
            SELECT CASE entry WHEN 0 THEN s.location
                   ELSE pglof.word(list.pairs, 2 * entry - 2) END AS location,
                   CASE entry WHEN 0 THEN 0
                   ELSE pglof.bits_to_float(pglof.word(list.pairs, 2 * entry - 1)) END AS distance
            OFFSET 0) AS e
        CROSS JOIN LATERAL (
            SELECT * FROM {schema}.scores AS n WHERE n.location = e.location OFFSET 0) AS n
        CROSS JOIN LATERAL (
            SELECT {id_of(other.order)} AS id, {key_text(other)} AS key FROM {schema}.rows AS o
            WHERE o.location = e.location ORDER BY {other.order} LIMIT 1) AS o"""
