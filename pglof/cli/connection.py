"""The --dsn option that every database command takes, and the Client that it opens."""

from __future__ import annotations

from typing import TYPE_CHECKING

import click

from pglof.cli.errors import say

if TYPE_CHECKING:
    from pglof.client import Client


def connect(dsn: str) -> Client:
    """A Client whose notices and warnings go to standard error."""
    from pglof.client import Client

    return Client(dsn, lambda message: say(message.level, message.text, message.hint))


def _validate(context: click.Context, parameter: click.Parameter, dsn: str) -> str:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    from pglof.spec.errors import LofError

    try:
        conninfo_to_dict(dsn)
    except psycopg.ProgrammingError:
        # libpq's own message quotes the string, password and all.
        raise LofError(
            "--dsn is not a valid connection string",
            hint="Write postgresql://user@host/database, or 'host=... dbname=... user=...'.",
        ) from None
    return dsn


dsn_option = click.option(
    "--dsn",
    default="",
    metavar="DSN",
    callback=_validate,
    help="Connection string or URI. Default: PGHOST, PGDATABASE and libpq's other variables.",
)
