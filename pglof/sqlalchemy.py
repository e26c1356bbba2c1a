"""pglof's SQL calls as typed SQLAlchemy expressions.

Each takes the arguments of the SQL call of its name, and `schema`: where pglof is installed, if
that is not on the search path. A relation is a Table, an ORM model, or a name as SQL reads it.
A `query` is a select(), or its text.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar, cast

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, REGCLASS, array
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import Function
from sqlalchemy.sql.visitors import InternalTraversal
from sqlalchemy.types import TypeEngine

from pglof.spec import calls
from pglof.spec.columns import STATUS, Columns
from pglof.spec.errors import LofError
from pglof.spec.quoting import literal

__all__ = [
    "lof_assert",
    "lof_check",
    "lof_explain",
    "lof_neighbors",
    "lof_predict",
    "lof_predict_all",
    "lof_refresh",
    "lof_scores",
    "lof_status",
    "lof_track",
    "lof_tune",
    "lof_untrack",
]

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _TableName(sa.ColumnElement[str]):
    """A table's name as a string. It is left to the compiler, to obey schema_translate_map."""

    inherit_cache = True
    _traverse_internals = [  # noqa: RUF012
        ("table_name", InternalTraversal.dp_string),
        ("table_schema", InternalTraversal.dp_string),
    ]

    def __init__(self, table: sa.TableClause) -> None:
        self.table_name, self.table_schema = table.name, table.schema


@compiles(_TableName)
def _table_name(element: _TableName, compiler: SQLCompiler, **_: Any) -> str:
    table = sa.Table(element.table_name, sa.MetaData(), schema=element.table_schema)
    return literal(compiler.preparer.format_table(table))


class _QueryText(sa.ColumnElement[str]):
    """A SELECT as a string. Its values are written into it, so it cannot be cached."""

    inherit_cache = False

    def __init__(self, select: sa.SelectBase) -> None:
        self.select_statement = select


@compiles(_QueryText)
def _query_text(element: _QueryText, compiler: SQLCompiler, **_: Any) -> str:
    # A compiler of its own keeps the SELECT's tables and WITH queries apart from those around it.
    compiled = element.select_statement.compile(
        dialect=compiler.dialect,
        schema_translate_map=compiler.schema_translate_map,
        compile_kwargs={"literal_binds": True},
    )
    return literal(str(compiled))


def _regclass(relation: calls.Relation) -> sa.ColumnElement[Any]:
    if isinstance(relation, str):
        return sa.cast(relation, REGCLASS)
    table = getattr(relation, "__table__", relation)
    if not isinstance(table, sa.TableClause):
        raise LofError(
            f"a relation must be a Table, an ORM model or a name, not {type(table).__name__}",
            "To score a SELECT, pass it as query.",
        )
    return sa.cast(_TableName(table), REGCLASS)


_TYPES: dict[str, TypeEngine[Any]] = {
    "bigint": sa.BigInteger(),
    "boolean": sa.Boolean(),
    "float8": sa.Double(),
    "integer": sa.Integer(),
    "interval": sa.Interval(),
    "jsonb": JSONB(),
    "regclass": REGCLASS(),
    "text": sa.Text(),
    "timestamptz": sa.DateTime(timezone=True),
}


def _type(sql_type: str) -> TypeEngine[Any]:
    return ARRAY(_TYPES[sql_type[:-2]]) if sql_type.endswith("[]") else _TYPES[sql_type]


def _bound(value: Any, sql_type: str) -> sa.ColumnElement[Any]:
    """A Python value or an expression, as an argument of this type."""
    if sql_type == "regclass":
        return _regclass(value)
    if isinstance(value, sa.SelectBase):
        return sa.cast(_QueryText(value), sa.Text())
    if sql_type == "float8[]" and isinstance(value, sa.SQLColumnExpression):
        # It may be one of pgvector's types, which have no cast to this one, and need none.
        return cast(sa.ColumnElement[Any], value)
    if value is not None and not isinstance(value, sa.SQLColumnExpression):
        if sql_type == "text":
            value = str(value)
        elif sql_type.endswith("[]"):
            items, item_type = [value] if isinstance(value, str) else value, sql_type[:-2]
            value = array([_bound(item, item_type) for item in items], type_=_type(item_type))
    return sa.cast(value, _type(sql_type))


def _function(call: calls.Call) -> Function[Any]:
    arguments = [
        sa.literal_column(argument.name).op("=>")(_bound(value, argument.kind.sql_type))
        for argument in call.arguments()
        if (value := getattr(call, argument.name)) is not None
    ]
    schema = (sa.quoted_name(call.schema, True),) if call.schema else ()
    returns = _type(call.result[0].sql_type) if len(call.result) == 1 else None
    return Function(f"lof_{call.function}", *arguments, packagenames=schema, type_=returns)


def _table(call: calls.Call) -> sa.TableValuedAlias:
    return _function(call).table_valued(*_columns(call.result))


def _columns(columns: Columns) -> list[sa.ColumnClause[Any]]:
    return [sa.column(column.name, _type(column.sql_type)) for column in columns]


def _helper(call: Callable[_P, calls.Call], shape: Callable[[calls.Call], _R]) -> Callable[_P, _R]:
    """A function with the call's arguments and help, which gives the call in that shape."""

    def helper(*args: _P.args, **kwargs: _P.kwargs) -> _R:
        return shape(call(*args, **kwargs))

    helper.__name__ = helper.__qualname__ = f"lof_{cast(calls.Call, call).function}"
    helper.__doc__ = call.__doc__
    # The call's other fields are for pglof's own client.
    names = ["schema", *(argument.name for argument in cast(calls.Call, call).arguments())]
    helper.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
        [each for each in inspect.signature(call).parameters.values() if each.name in names],
        return_annotation=shape.__annotations__["return"],
    )
    return helper


lof_scores = _helper(calls.Scores, _table)
lof_neighbors = _helper(calls.Neighbors, _table)
lof_explain = _helper(calls.Explain, _table)
lof_predict_all = _helper(calls.PredictAll, _table)
lof_tune = _helper(calls.Tune, _table)
lof_check = _helper(calls.Check, _table)
lof_refresh = _helper(calls.Refresh, _table)
lof_predict = _helper(calls.Predict, _function)
lof_assert = _helper(calls.Assert, _function)
lof_track = _helper(calls.Track, _function)
lof_untrack = _helper(calls.Untrack, _function)


def lof_status(*, schema: str | None = None) -> sa.TableClause:
    """The view with a row for each tracked view."""
    return sa.table("lof_status", *_columns(STATUS), schema=schema)
