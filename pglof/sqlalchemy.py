"""pglof's SQL calls as typed SQLAlchemy expressions.

Each takes the arguments of the SQL call of its name, and `schema`: where pglof is installed, if
that is not on the search path. A relation is a Table, an ORM model, or a name as SQL reads it.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, ParamSpec, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY, JSONB, REGCLASS, array
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import Function
from sqlalchemy.sql.visitors import InternalTraversal
from sqlalchemy.types import TypeEngine

from pglof.spec.errors import LofError
from pglof.spec.options import Options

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

Relation = sa.TableClause | type[Any] | str
_Expression = sa.SQLColumnExpression[Any]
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
    return "'" + compiler.preparer.format_table(table).replace("'", "''") + "'"


def _regclass(relation: Relation) -> sa.ColumnElement[Any]:
    if isinstance(relation, str):
        return sa.cast(relation, REGCLASS)
    table = getattr(relation, "__table__", relation)
    if not isinstance(table, sa.TableClause):
        raise LofError(
            f"a relation must be a Table, an ORM model or a name, not {type(table).__name__}",
            "To score a query, make a view of it.",
        )
    return sa.cast(_TableName(table), REGCLASS)


def _as(kind: type[TypeEngine[Any]]) -> Callable[[Any], sa.ColumnElement[Any]]:
    return lambda value: sa.cast(value, kind)


def _text(value: object) -> sa.ColumnElement[Any]:
    plain = value is not None and not isinstance(value, sa.SQLColumnExpression)
    return sa.cast(str(value) if plain else value, sa.Text)


def _array_of(kind: type[TypeEngine[Any]]) -> Callable[[Any], sa.ColumnElement[Any]]:
    def bind(values: Iterable[Any] | _Expression) -> sa.ColumnElement[Any]:
        if isinstance(values, sa.SQLColumnExpression):
            return sa.cast(values, ARRAY(kind))
        items = [values] if isinstance(values, str) else values
        each = _text if kind is sa.Text else _as(kind)
        return sa.cast(array([each(item) for item in items], type_=kind()), ARRAY(kind))

    return bind


# By the SQL type that a field declares. "values" is a text[] that may hold NULL.
_BINDERS: dict[str, Callable[[Any], sa.ColumnElement[Any]]] = {
    "regclass": _regclass,
    "boolean": _as(sa.Boolean),
    "integer": _as(sa.Integer),
    "float8": _as(sa.Double),
    "text": _text,
    "integer[]": _array_of(sa.Integer),
    "float8[]": _array_of(sa.Double),
    "text[]": _array_of(sa.Text),
    "values": _array_of(sa.Text),
}


def _sql(kind: str) -> dict[str, Any]:
    return {"sql": kind, "choices": ()}


# A call's signature is a dataclass, so that type checkers see the fields of Options in it. The
# fields of the last base come first: _Predict is (source, point, k, <options>, partition).


@dataclass(frozen=True, kw_only=True)
class _Call:
    schema: str | None = field(default=None, metadata=_sql("name"))


@dataclass(frozen=True)
class _Source(_Call):
    source: Relation = field(metadata=_sql("regclass"))


@dataclass(frozen=True)
class _Candidates(_Source):
    candidates: Relation = field(metadata=_sql("regclass"))


@dataclass(frozen=True)
class _Point(_Source):
    point: Iterable[float | _Expression] | _Expression = field(metadata=_sql("float8[]"))


@dataclass(frozen=True)
class _Key(_Source):
    key: object = field(metadata=_sql("text"))


@dataclass(frozen=True)
class _Grids(_Source):
    ks: Iterable[int] | None = field(default=None, metadata=_sql("integer[]"))
    contaminations: Iterable[float] | None = field(default=None, metadata=_sql("float8[]"))


@dataclass(frozen=True)
class _Neighbors(Options, _Source):
    pass


@dataclass(frozen=True)
class _Scores(Options, _Source):
    top: int | None = field(default=None, metadata=_sql("integer"))


@dataclass(frozen=True)
class _PredictAll(Options, _Candidates):
    pass


@dataclass(frozen=True)
class _Predict(Options, _Point):
    partition: Sequence[object] | None = field(default=None, metadata=_sql("values"))


@dataclass(frozen=True)
class _Explain(Options, _Key):
    pass


@dataclass(frozen=True)
class _Tune(Options, _Grids):
    def __post_init__(self) -> None:
        super().__post_init__()
        if self.k is not None:
            raise LofError("lof_tune takes no k", "Pass the values to try as ks.")


@dataclass(frozen=True)
class _Check(Options, _Source):
    baseline: Relation | None = field(default=None, metadata=_sql("regclass"))
    ignore: Sequence[str] | None = field(default=None, metadata=_sql("text[]"))


@dataclass(frozen=True)
class _Assert(_Check):
    max_failures: int | None = field(default=None, metadata=_sql("integer"))


@dataclass(frozen=True)
class _Track(Options, _Source):
    name: str | None = field(default=None, metadata=_sql("text"))
    build: bool | None = field(default=None, metadata=_sql("boolean"))


@dataclass(frozen=True)
class _Refresh(_Call):
    source: Relation | None = field(default=None, metadata=_sql("regclass"))
    rebuild: bool | None = field(default=None, metadata=_sql("boolean"))


def _takes(
    signature: Callable[_P, _Call], returns: type[TypeEngine[Any]] | None = None
) -> Callable[[Callable[[Function[Any]], _R]], Callable[_P, _R]]:
    """Turn a function that shapes a call's result into one that takes the call's arguments."""

    def decorate(shape: Callable[[Function[Any]], _R]) -> Callable[_P, _R]:
        def call(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            given = signature(*args, **kwargs)
            arguments = [
                sa.literal_column(declared.name).op("=>")(_BINDERS[declared.metadata["sql"]](value))
                for declared in fields(given)
                if declared.name != "schema"
                and (value := getattr(given, declared.name)) is not None
            ]
            schema = (sa.quoted_name(given.schema, True),) if given.schema else ()
            return shape(Function(shape.__name__, *arguments, packagenames=schema, type_=returns))

        call.__name__ = call.__qualname__ = shape.__name__
        call.__doc__ = shape.__doc__
        call.__signature__ = inspect.signature(signature).replace(  # type: ignore[attr-defined]
            return_annotation=shape.__annotations__["return"]
        )
        return call

    return decorate


def _columns(**types: type[TypeEngine[Any]]) -> list[sa.ColumnClause[Any]]:
    return [sa.column(name, kind) for name, kind in types.items()]


def _scored(call: Function[Any]) -> sa.TableValuedAlias:
    return call.table_valued(
        *_columns(id=sa.BigInteger, lof=sa.Double, is_outlier=sa.Boolean),
        *_columns(k_distance=sa.Double, lrd=sa.Double, key=sa.Text),
    )


@_takes(_Scores)
def lof_scores(call: Function[Any]) -> sa.TableValuedAlias:
    """A row for each source row: id, lof, is_outlier, k_distance, lrd, key."""
    return _scored(call)


@_takes(_PredictAll)
def lof_predict_all(call: Function[Any]) -> sa.TableValuedAlias:
    """The columns of lof_scores, for each row of `candidates` as a new point."""
    return _scored(call)


@_takes(_Neighbors)
def lof_neighbors(call: Function[Any]) -> sa.TableValuedAlias:
    """A row for each source row and each location in its neighbourhood."""
    return call.table_valued(
        *_columns(id=sa.BigInteger, neighbor_id=sa.BigInteger, rank=sa.Integer),
        *_columns(distance=sa.Double, reach_distance=sa.Double, copies=sa.BigInteger),
        *_columns(key=sa.Text, neighbor_key=sa.Text),
    )


@_takes(_Tune)
def lof_tune(call: Function[Any]) -> sa.TableValuedAlias:
    """A row for each contamination: contamination, k, t, probability, is_best."""
    return call.table_valued(
        *_columns(contamination=sa.Double, k=sa.Integer, t=sa.Double),
        *_columns(probability=sa.Double, is_best=sa.Boolean),
    )


@_takes(_Explain)
def lof_explain(call: Function[Any]) -> sa.TableValuedAlias:
    """One row: lof, summary, neighbors, contributions. `key` may be a column."""
    return call.table_valued(
        *_columns(lof=sa.Double, summary=sa.Text, neighbors=JSONB, contributions=JSONB)
    )


@_takes(_Check)
def lof_check(call: Function[Any]) -> sa.TableValuedAlias:
    """A row for each row that fails: id, problem, lof, hint, key."""
    return call.table_valued(
        *_columns(id=sa.BigInteger, problem=sa.Text, lof=sa.Double, hint=sa.Text, key=sa.Text)
    )


@_takes(_Refresh)
def lof_refresh(call: Function[Any]) -> sa.TableValuedAlias:
    """A row for each view and stage: view, stage, rows_changed, duration."""
    return call.table_valued(
        *_columns(view=REGCLASS, stage=sa.Text, rows_changed=sa.BigInteger, duration=sa.Interval)
    )


@_takes(_Predict, returns=sa.Double)
def lof_predict(call: Function[Any]) -> Function[float]:
    """The score of one new point, whose coordinates may be columns."""
    return call


@_takes(_Assert)
def lof_assert(call: Function[Any]) -> Function[Any]:
    """When selected, raises IntegrityError if more than `max_failures` rows fail lof_check."""
    return call


@_takes(_Track, returns=REGCLASS)
def lof_track(call: Function[Any]) -> Function[str]:
    """When selected, starts to store a source's scores, and gives the tracked view's name."""
    return call


@_takes(_Source)
def lof_untrack(call: Function[Any]) -> Function[Any]:
    """When selected, removes all that lof_track made."""
    return call


def lof_status(*, schema: str | None = None) -> sa.TableClause:
    """The view with a row for each tracked view."""
    return sa.table(
        "lof_status",
        *_columns(view=REGCLASS, source=REGCLASS, k=sa.Integer, metric=sa.Text, options=JSONB),
        *_columns(rows=sa.BigInteger, outliers=sa.BigInteger, pending_changes=sa.BigInteger),
        *_columns(is_fresh=sa.Boolean),
        sa.column("refreshed_at", sa.DateTime(timezone=True)),
        *_columns(problem=sa.Text),
        schema=schema,
    )
