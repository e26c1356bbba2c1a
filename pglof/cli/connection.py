"""The --dsn option that every database command takes."""

import click


def _validate(context: click.Context, parameter: click.Parameter, dsn: str) -> str:
    import psycopg
    from psycopg.conninfo import conninfo_to_dict

    from pglof.errors import LofError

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
