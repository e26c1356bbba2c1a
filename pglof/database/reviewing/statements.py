"""The SQL that a report's page offers, in pieces that it puts around a row's condition or key."""

from __future__ import annotations

from dataclasses import replace

from pglof.database.reviewing.ledger import Ledger
from pglof.database.source.columns import Column
from pglof.database.source.relations import describe
from pglof.spec.calls import Check
from pglof.spec.options import Options
from pglof.spec.quoting import quoted, script_literal
from pglof.spec.wording import as_sql
from pglof.tabular.tables import shared_columns

# In the result of pg_relation_is_updatable.
_UPDATE_BIT = 4


def settling(ledger: Ledger, call: Check) -> dict[str, str | None]:
    """`accept` and `list` take a condition. Any `update` takes an assignment."""
    source, relation = ledger.source, ledger.source.relation
    origin, create = _origin(ledger), None
    if call.accepted is None:
        table = "accepted_rows" if relation.name == "accepted" else "accepted"
        pairs = [(column, column) for column in ledger.shown.identifying]
        selected = f"SELECT {_names(ledger.shown.identifying)} FROM {origin}"
        create = f"CREATE TABLE IF NOT EXISTS {table} AS {selected} WITH NO DATA;"
    else:
        accepted = describe(source.db, call.accepted, "accepted")
        pairs = shared_columns(relation, accepted, source.coordinates.columns)
        table = accepted.sql
    ours, theirs = (_names([pair[side] for pair in pairs]) for side in (0, 1))
    abilities = "SELECT pg_relation_is_updatable($1::bigint::oid, true) AS bits"
    may_update = relation.oid and source.db.rows(abilities, relation.oid)[0]["bits"] & _UPDATE_BIT
    listed = list(dict.fromkeys([*ledger.shown.identifying, *ledger.shown.columns]))
    return {
        "create": create,
        "accept": f"INSERT INTO {table} ({theirs}) SELECT {ours} FROM {origin} WHERE",
        "update": f"UPDATE {relation.sql} SET" if may_update else None,
        "list": f"SELECT {_names(listed)} FROM {origin} WHERE",
        "table": table,
    }


def explaining(ledger: Ledger, call: Check, view: str | None) -> dict[str, str | None] | None:
    """The arguments of lof_explain. `view` is a tracked view that has the report's scores.

    Where a key does not name one row, `query` goes around its condition to give it a key that does.
    """
    source = ledger.source
    if ledger.among is None or call.baseline is not None:
        return None
    origin = f"query => {as_sql(call.query)}" if call.query else script_literal(source.relation.sql)
    # A stale view's table has the report's scores only under the view's options.
    options = call.options if call.source in (None, source.relation.oid) else source.options
    if view:
        origin, options = script_literal(view), call.options
    key = source.key
    if not key.is_made_up:
        key = key.held_in([quoted(column.name) for column in key.columns])
    scored = [*source.coordinates.columns, *source.partition]
    scored = list(dict.fromkeys(scored + (source.values.columns if source.values else [])))
    is_primary = source.key.columns == source.relation.primary_key
    is_unique = is_primary or (not key.is_made_up and ledger.keys.repeated() is None)
    return {
        "origin": origin if is_unique or ledger.count_all else None,
        "arguments": _arguments(options),
        "query": f"SELECT {_names(scored)}, CASE WHEN",
        "queryEnd": f"THEN 'this row' ELSE {key.text} END AS pglof_key FROM {_origin(ledger)}",
        "queryArguments": _arguments(replace(source.options, id_column="pglof_key")),
    }


def _origin(ledger: Ledger) -> str:
    """A made-up key is SQL that calls the relation `s`."""
    return f"{ledger.source.relation.sql} AS s"


def _names(columns: list[Column]) -> str:
    return ", ".join(quoted(column.name) for column in columns)


def _arguments(options: Options) -> str:
    return "".join(f", {name} => {as_sql(value)}" for name, value in options.given().items())
