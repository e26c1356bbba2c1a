"""One connection, on which each call runs in the server if it can, and else in this process."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import psycopg
from psycopg import sql
from psycopg.rows import dict_row

from pglof import __version__
from pglof.database.tracking import every_view
from pglof.database.tracking.every_view import View
from pglof.database.wire.connection import MAY_IDLE, as_json
from pglof.hosts.psycopg.columns import from_answer, from_batch
from pglof.hosts.psycopg.table import Table
from pglof.spec.calls import CALLS, Call, Refresh, Untrack
from pglof.spec.columns import STATUS, Columns
from pglof.spec.errors import WRONG_STATE, LofError
from pglof.spec.wording import SETTING, wording

if TYPE_CHECKING:
    from pglof.hosts.psycopg.remote import Remote

# While it goes through every view, a client waits this long for a lock, and then tries the next.
LOCK_TIMEOUT = "5s"
# The batches themselves are far quicker to fetch than the rows that SQL would make of them.
_BATCHES = """
SELECT (b).* FROM (
    SELECT pglof.checked(pglof.read($1::text, pglof.as_bytes($2::text::jsonb))) AS b) AS batches
"""
_IS_DUE = """
SELECT coalesce(NOT (pglof.health(t)).is_fresh,
                t.refreshed_at < clock_timestamp() - make_interval(secs => %s))
FROM pglof.visible AS t WHERE t.id = %s
"""


class Message(NamedTuple):
    level: str
    text: str
    hint: str | None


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
        call = CALLS[name]
        if unknown := set(arguments) - set(_types(call)):
            raise TypeError(f"lof_{name} has no argument {min(unknown)}")
        with _translated():
            given = self.resolved(name, arguments)
            if call is Refresh:
                self.settle(given.get("source"))
            if not (self.in_server or call is Untrack):
                return Table.joined(self._in_client(call, given))
            with self.connection.transaction():
                self._prepare_server()
                return self._select(*self._statement(call, given))

    def batches(self, name: str, /, **arguments: Any) -> Generator[Table, None, None]:
        """`call` in one piece or more, each made on demand. It also takes a Listing's `with_*`."""
        call = CALLS[name]
        if not call.is_long:
            yield self.call(name, **arguments)
            return
        with _translated():
            given = self.resolved(name, arguments)
            yield from (self._from_server if self.in_server else self._in_client)(call, given)

    def status(self) -> Table:
        view = sql.Identifier(self.schema, "lof_status")
        statement = sql.SQL("SELECT {} FROM {} ORDER BY 1").format(_selected(STATUS), view)
        return self._select(statement, [])

    def settle(self, relation: int | None = None) -> None:
        """Bring the storage into step with its source, so that no failed refresh can undo that."""
        self.connection.execute("SELECT pglof.settle_mine(%s::bigint::oid)", [relation])

    def refreshable(self) -> list[View]:
        return every_view.refreshable(self._run_briefly)

    def refresh_every_view(
        self, refresh: Callable[[View], None], failed: Callable[[View, Exception], None]
    ) -> None:
        """Unlike lof_refresh(), this lets `refresh` give each view a transaction of its own."""
        every_view.refresh_every_view(self._run_briefly, refresh, failed)

    def refresh_if_due(self, view: View, rebuild_interval: float) -> Table | None:
        """Refresh a view that is stale, or that cannot tell and is so many seconds old."""
        with self._impatiently():
            if self.connection.execute(_IS_DUE, [rebuild_interval, view.id]).fetchone() != (True,):
                return None
            return self.call("refresh", source=view.oid)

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

    def resolved(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Those arguments of a call that are not None, with what only this session can tell.

        That is each relation's OID, and for a query the settings that it is to run under.
        """
        types = _types(CALLS[name])
        given = {
            key: self.oid(value) if types.get(key) == "regclass" else value
            for key, value in arguments.items()
            if value is not None
        }
        if "query" in given:
            given["session"] = self.connection.execute("SELECT pglof.session()").fetchall()[0][0]
        return given

    def _in_client(self, call: type[Call], given: dict[str, Any]) -> Iterator[Table]:
        # Imported here, because a client of a server with PL/Python needs neither NumPy nor Numba.
        from pglof.database.calls.dispatch import run
        from pglof.database.wire.results import packed

        with self.transaction(call.writes) as db:
            result = run(db, call(**given))
        if isinstance(result, list):
            return iter([from_answer(result, call.result)])
        return (from_batch(packed(batch, call.result), call.result) for batch in result)

    def _from_server(self, call: type[Call], given: dict[str, Any]) -> Iterator[Table]:
        checked = call(**given)
        arguments = as_json({key: getattr(checked, key) for key in given})
        with (
            self.connection.transaction(),
            psycopg.RawServerCursor(
                self.connection, "pglof_result", row_factory=dict_row
            ) as cursor,
        ):
            self._prepare_server()
            # This makes no call, but fails if the role may not run the call's function.
            statement, parameters = self._statement(call, given)
            self._select(statement + sql.SQL(" LIMIT 0"), parameters)
            cursor.execute(_BATCHES, [call.function, arguments], binary=True)
            while batch := cursor.fetchone():
                yield from_batch(batch, call.result)

    def _prepare_server(self) -> None:
        self.connection.execute(f"{MAY_IDLE}; SET LOCAL {SETTING} = '{wording().value}'")

    def _statement(self, call: type[Call], given: dict[str, Any]) -> tuple[sql.Composed, list[Any]]:
        casts = {
            name: "bigint::oid::regclass" if sql_type == "regclass" else sql_type
            for name, sql_type in _types(call).items()
        }
        given = {key: value for key, value in given.items() if key in casts}
        passed = ", ".join(f'"{key}" => ${at}::{casts[key]}' for at, key in enumerate(given, 1))
        # A function that gives a single value does not name it.
        names = f"({call.result[0].name})" if len(call.result) == 1 else ""
        statement = sql.SQL("SELECT {} FROM {}({}) AS r{}").format(
            _selected(call.result),
            sql.Identifier(self.schema, f"lof_{call.function}"),
            sql.SQL(passed),
            sql.SQL(names),
        )
        return statement, [_parameter(value) for value in given.values()]

    @contextmanager
    def _impatiently(self) -> Iterator[None]:
        """A transaction that gives up on a lock after LOCK_TIMEOUT."""
        with self.connection.transaction():
            self.connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'; {MAY_IDLE}")
            yield

    def _run_briefly(self, statement: str) -> list[dict[str, Any]]:
        with self._impatiently():
            return self.connection.cursor(row_factory=dict_row).execute(statement).fetchall()

    def _select(self, statement: sql.Composed, parameters: list[Any]) -> Table:
        with _translated(), psycopg.RawCursor(self.connection) as cursor:
            return _table(cursor, cursor.execute(statement, parameters, binary=True).fetchall())


def _types(call: type[Call]) -> dict[str, str]:
    return {argument.name: argument.kind.sql_type for argument in call.arguments()}


def _selected(columns: Columns) -> sql.SQL:
    """A relation is selected as its name."""
    names = (f"{c.name}::text" if c.sql_type == "regclass" else c.name for c in columns)
    return sql.SQL(", ".join(names))


def _table(cursor: psycopg.Cursor[Any], rows: list[Any]) -> Table:
    names = [column.name for column in cursor.description or ()]
    return Table({name: [row[at] for row in rows] for at, name in enumerate(names)})


def _parameter(value: Any) -> Any:
    """A list goes as texts for SQL to cast, as psycopg refuses one of mixed ints and floats."""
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
