"""One connection, on which each call runs in the server if it can, and else in this process."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import psycopg
from psycopg import sql

from pglof import __version__
from pglof.spec.errors import WRONG_STATE, LofError
from pglof.spec.options import Options

if TYPE_CHECKING:
    from pglof.hosts.psycopg.remote import Remote

_SCORES = ("id", "lof", "is_outlier", "k_distance", "lrd", "key")
_COLUMNS = {
    "scores": _SCORES,
    "predict_all": _SCORES,
    "neighbors": (
        *("id", "neighbor_id", "rank", "distance", "reach_distance", "copies"),
        *("key", "neighbor_key"),
    ),
    "tune": ("contamination", "k", "t", "probability", "is_best"),
    "predict": ("lof",),
    "explain": ("lof", "summary", "neighbors", "contributions"),
    "check": ("id", "problem", "lof", "hint", "key"),
    "assert": (),
    "track": ("view",),
    "refresh": ("view", "stage", "rows_changed", "duration"),
    "untrack": (),
}
_BATCH = 1 << 15
# To the server, a client that computes or writes its output looks idle.
MAY_IDLE = "SET LOCAL idle_in_transaction_session_timeout = 0"
RELATIONS = ("source", "candidates", "baseline")
_TYPES = {
    **{option.name: option.metadata["sql"] for option in fields(Options)},
    **dict.fromkeys(RELATIONS, "bigint::oid::regclass"),
    **dict.fromkeys(("top", "max_failures"), "integer"),
    **dict.fromkeys(("key", "name"), "text"),
    **dict.fromkeys(("ignore", "partition"), "text[]"),
    **dict.fromkeys(("point", "contaminations"), "float8[]"),
    **dict.fromkeys(("build", "rebuild"), "boolean"),
    "ks": "integer[]",
}


class Message(NamedTuple):
    level: str
    text: str
    hint: str | None


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[Any]]

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for values in zip(*self.columns.values(), strict=True):
            yield dict(zip(self.columns, values, strict=True))

    @classmethod
    def joined(cls, tables: Iterable[Table]) -> Table:
        columns: dict[str, list[Any]] = {}
        for table in tables:
            for name, values in table.columns.items():
                columns.setdefault(name, []).extend(values)
        return cls(columns)


class Client:
    """Each call is one transaction. An error from the server is raised as LofError."""

    def __init__(self, dsn: str = "", listen: Callable[[Message], None] = lambda _: None) -> None:
        self.dsn, self._listen = dsn, listen
        # Nothing is prepared, so that a pooler in transaction mode can stand between.
        self.connection = psycopg.connect(
            dsn, autocommit=True, prepare_threshold=None, client_encoding="utf8"
        )
        # Tracking needs this level, whatever the role's default is.
        self.connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
        self.connection.add_notice_handler(
            lambda n: self.tell(n.severity or "", n.message_primary or "", n.message_hint)
        )
        try:
            self.schema, self.in_server = self._installed()
        except BaseException:
            self.close()
            raise

    def _installed(self) -> tuple[str, bool]:
        """The schema of the calls, and whether they run in the server."""
        try:
            rows = self.connection.execute(
                "SELECT version, schema_name, runtime IS NOT NULL FROM pglof.installation"
            ).fetchall()
        except psycopg.errors.UndefinedTable:
            rows = []
        if not rows:
            hint = "Run pglof install."
            raise LofError("pglof is not installed in this database", hint, WRONG_STATE)
        version, schema, in_server = rows[0]
        if version != __version__:
            raise LofError(
                f"the database has pglof {version}, and this client is {__version__}",
                "Upgrade the client if it is the older, and otherwise run pglof install.",
                WRONG_STATE,
            )
        return schema, in_server

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def tell(self, level: str, text: str, hint: str | None) -> None:
        self._listen(Message(level, text, hint))

    def call(self, name: str, /, **arguments: Any) -> Table:
        """Do what lof_<name>() does, with its arguments by name. A relation is named as in SQL."""
        with _translated():
            given = self._given(arguments)
            if name == "refresh":
                self.settle(given.get("source"))
            if self.in_server or name == "untrack":
                with self.connection.transaction():
                    return self._select(*self._statement(name, given))
            return Table.joined(self._in_client(name, given))

    def batches(self, name: str, /, **arguments: Any) -> Generator[Table, None, None]:
        """`call` for a long result that writes nothing: one piece or more, each made on demand."""
        with _translated():
            given = self._given(arguments)
            if not self.in_server:
                yield from self._in_client(name, given)
                return
            with (
                self.connection.transaction(),
                psycopg.RawServerCursor(self.connection, "pglof_result") as cursor,
            ):
                self.connection.execute(MAY_IDLE)
                cursor.execute(*self._statement(name, given), binary=True)
                while len(rows := cursor.fetchmany(_BATCH)) == _BATCH:
                    yield _table(cursor, rows)
                yield _table(cursor, rows)

    def settle(self, relation: int | None = None) -> None:
        """Have storage follow its source's owner and policies, even if the refresh then fails."""
        self.connection.execute("SELECT pglof.settle_mine(%s::bigint::oid)", [relation])

    def status(self) -> Table:
        return self._select(
            sql.SQL(
                "SELECT view::text, source::text, k, metric, options, rows, outliers, "
                "pending_changes, is_fresh, refreshed_at, problem FROM {} ORDER BY 1"
            ).format(sql.Identifier(self.schema, "lof_status")),
            [],
        )

    def oid(self, relation: str | int) -> int:
        """A relation by its exact name, or else by its name in SQL. An OID stands for itself."""
        if isinstance(relation, int):
            return relation
        with _translated():
            exact = self.connection.execute(
                "SELECT pg_catalog.to_regclass(pg_catalog.quote_ident(%s))::oid", [relation]
            ).fetchall()[0][0]
            named = "SELECT %s::text::regclass::oid"
            try:
                return int(exact or self.connection.execute(named, [relation]).fetchall()[0][0])
            except psycopg.errors.InvalidName as error:
                message = f'relation "{relation}" does not exist'
                raise LofError(message, sqlstate=error.sqlstate or "") from None

    def transaction(self, writing: bool = False) -> AbstractContextManager[Remote]:
        """A Connection on which to run pglof.database in this process."""
        from pglof.hosts.psycopg.remote import transaction

        return transaction(self.connection, self.tell, writing)

    def _given(self, arguments: dict[str, Any]) -> dict[str, Any]:
        return {
            key: self.oid(value) if key in RELATIONS else value
            for key, value in arguments.items()
            if value is not None
        }

    def _in_client(self, name: str, given: dict[str, Any]) -> Iterator[Table]:
        # Imported here, for a client of a server with PL/Python never needs NumPy or Numba.
        from pglof.database.calls.dispatch import run
        from pglof.hosts.psycopg.columns import as_columns

        with self.transaction(writing=name in ("track", "refresh")) as db:
            result = run(db, name, given)
        return map(Table, as_columns(result, _COLUMNS[name]))

    def _statement(self, name: str, given: dict[str, Any]) -> tuple[sql.Composed, list[Any]]:
        names = _COLUMNS[name]
        selected = ", ".join(f"{column}::text" if column == "view" else column for column in names)
        passed = ", ".join(f'"{key}" => ${at}::{_TYPES[key]}' for at, key in enumerate(given, 1))
        statement = sql.SQL("SELECT {} FROM {}({}) AS r{}").format(
            sql.SQL(selected),
            sql.Identifier(self.schema, f"lof_{name}"),
            sql.SQL(passed),
            sql.SQL(f"({names[0]})" if len(names) == 1 else ""),
        )
        return statement, [_parameter(value) for value in given.values()]

    def _select(self, statement: sql.Composed, parameters: list[Any]) -> Table:
        with _translated(), psycopg.RawCursor(self.connection) as cursor:
            return _table(cursor, cursor.execute(statement, parameters, binary=True).fetchall())


def _table(cursor: psycopg.Cursor[Any], rows: list[Any]) -> Table:
    names = [column.name for column in cursor.description or ()]
    return Table({name: [row[at] for row in rows] for at, name in enumerate(names)})


def _parameter(value: Any) -> Any:
    """Lists go as text, for SQL to cast: psycopg takes none that mixes whole numbers and floats."""
    if isinstance(value, (list, tuple)):
        return [None if item is None else str(item) for item in value]
    return value


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except psycopg.Error as error:
        if error.sqlstate is None:
            raise
        told = error.diag
        raise LofError(
            told.message_primary or "", told.message_hint, error.sqlstate, told.message_detail
        ) from error
