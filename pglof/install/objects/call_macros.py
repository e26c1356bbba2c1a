"""The SQL that is written from the declarations of the calls, for the files in sql/ to use."""

from __future__ import annotations

import json
from dataclasses import fields

from pglof.database.wire.connection import PINNED
from pglof.spec import batches
from pglof.spec.calls import EVERY_CALL, OVERLOADS, Argument, Call, Predict, ReadOnly, Scores
from pglof.spec.columns import STATUS, Column
from pglof.spec.options import DEFAULT_K, Options
from pglof.spec.quoting import literal
from pglof.spec.wording import as_sql

# How many rows the planner takes a long result to have. With too few, it joins by nested loops,
# which take time in the square of the rows.
_LONG_ROWS = 100_000


def call_macros(public: str) -> dict[str, str]:
    """For the call Scores, the macros are Scores.arguments, Scores.columns and so on.

    `public` is the schema of the lof_* functions, as SQL.
    """
    commands = {name: call.command or name for name, call in EVERY_CALL.items()}
    macros = {
        "commands": literal(json.dumps(commands)),
        "options_help": _options_help().replace("'", "''"),
        "default_k": str(DEFAULT_K),
        "status_columns": ", ".join(column.name for column in STATUS),
        "batch_arrays": ", ".join(
            f"{field} {sql_type}"
            for carrier, sql_type in batches.CARRIERS.items()
            for field in batches.fields_of(carrier)
        ),
        "session_settings": ", ".join(f"'{name}', current_setting('{name}')" for name in PINNED),
        "predict_printed": literal(_predict_printed(public)),
        "long_rows": str(_LONG_ROWS),
        # PostgreSQL takes each unnest to give 10 rows.
        "batch_count": str(_LONG_ROWS // 10),
    }
    declared: list[type[Call]] = [*EVERY_CALL.values(), *OVERLOADS]
    for call in declared:
        parts = {
            "arguments": ", ".join(map(_declared, call.arguments())),
            "types": ", ".join(argument.kind.sql_type for argument in call.arguments()),
            "columns": _columns(call),
            "answer": _answer(call),
            "rows": _long_rows(call) if call.is_long else _short_rows(call),
        }
        macros |= {f"{call.__name__}.{part}": text for part, text in parts.items()}
    return macros


def _options_help() -> str:
    kinds = {option.name: option.metadata["kind"] for option in fields(Options)}
    lines = (f"  {name}: {kind.help} {' | '.join(kind.choices)}" for name, kind in kinds.items())
    return "\n".join(line.rstrip() for line in lines)


def _predict_printed(public: str) -> str:
    """A query that passes the arguments on to lof_predict, with the point made an array."""
    point = "pglof.as_point(point::pg_catalog.text)"
    passed = (point if each.name == "point" else each.name for each in Predict.arguments())
    return f"SELECT {public}.lof_predict({', '.join(passed)})"


def _declared(argument: Argument) -> str:
    name_and_type = f"{argument.name} {argument.kind.sql_type}"
    if argument.is_required:
        return name_and_type
    default = "NULL" if argument.default is None else as_sql(argument.default)
    return f"{name_and_type} DEFAULT {default}"


def _columns(call: type[Call]) -> str:
    return ", ".join(f"{column.name} {column.sql_type}" for column in call.result)


def _json(call: type[Call]) -> str:
    """The function's arguments, as the JSON object that Python receives."""

    def value(argument: Argument) -> str:
        if argument.kind.sql_type == "regclass":
            return f"{argument.name}::oid::bigint"
        # The session's extra_float_digits could round a float.
        is_float = argument.kind.sql_type in ("float8", "float8[]")
        return f"pglof.as_json({argument.name})" if is_float else argument.name

    pairs = [f"'{argument.name}', {value(argument)}" for argument in call.arguments()]
    if issubclass(call, ReadOnly):
        pairs.append("'session', CASE WHEN query IS NOT NULL THEN pglof.session() END")
    return f"jsonb_build_object({', '.join(pairs)})"


def _answer(call: type[Call]) -> str:
    """An expression that makes a call with a short result, and gives its rows as a JSON array."""
    return f"pglof.{'act' if call.writes else 'answer'}('{call.function}', {_json(call)})"


def _short_rows(call: type[Call]) -> str:
    return f"SELECT * FROM jsonb_to_recordset({_answer(call)}) AS r({_columns(call)})"


def _long_rows(call: type[Call]) -> str:
    """A query that makes a call, and unnests each batch of its result."""
    fields_of, by_name = batches.batch_fields(call.result), {c.name: c for c in call.result}

    def unnested(column: Column) -> str:
        marks = ", (b).separator, (b).null_text" if batches.carrier_of(column) == "text" else ""
        fields = fields_of[column.name]
        return ", ".join(f"unnest(pglof.unpack((b).{field}{marks})) AS {field}" for field in fields)

    def value(column: Column) -> str:
        elements = [f"r.{field}" for field in fields_of[column.name]]
        sent, carrier = elements[0], batches.carrier_of(column)
        if column.length:
            return f"CASE WHEN {sent} <> 'NaN' THEN ARRAY[{', '.join(elements)}] END"
        if column.choices:
            return f"({as_sql(column.choices)})[{sent} + 1]"
        if column.text_of:
            return f"coalesce({sent}, {value(by_name[column.text_of])}::text)"
        if column.is_nullable and carrier != "text":
            null = "r.null_int" if carrier == "int" else "'NaN'"
            sent = f"nullif({sent}, {null})"
        return f"{sent} = 1" if column.sql_type == "boolean" else f"{sent}::{column.sql_type}"

    made = f"pglof.checked(pglof.read('{call.function}', pglof.as_bytes({_json(call)})))"
    # The call gives no more than `top` rows anyway. The LIMIT is there to tell the planner so.
    limit = " LIMIT CASE WHEN top >= 0 THEN greatest(top, 1) END" if call is Scores else ""
    return (
        f"SELECT {', '.join(map(value, call.result))} "
        f"FROM (SELECT {', '.join(map(unnested, call.result))}, (b).null_int "
        f"FROM (SELECT {made} AS b) AS batches{limit}) AS r"
    )
