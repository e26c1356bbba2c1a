"""The commands that start and stop the private PostgreSQL."""

from pathlib import Path

import click

from pglof.cli.progress import steps

data_dir_option = click.option(
    "--data-dir",
    type=click.Path(file_okay=False, path_type=Path),
    help="Where the server keeps its data. Default: pglof/default in your data directory.",
)


def start_with_pglof(data_dir: Path | None, version: int | None, postgis: bool) -> str:
    """Start the private server, install pglof in it, and return its superuser's DSN."""
    import psycopg

    from pglof.install.installer import install
    from pglof.server import Server

    private = Server(data_dir)
    with steps() as progress:
        private.start(version, postgis=postgis, progress=progress)
        if postgis:
            with psycopg.connect(private.dsn()) as connection:
                connection.execute("CREATE EXTENSION IF NOT EXISTS postgis")
                connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        install(private.dsn(), progress=progress)
    return private.dsn()


@click.group()
def server() -> None:
    """Run a private PostgreSQL with pglof installed."""


@server.command()
@data_dir_option
@click.option(
    "--pg-version",
    type=click.IntRange(15, 18),
    help="PostgreSQL's major version. Default: that of the data, else 18.",
)
@click.option("--postgis", is_flag=True, help="Add PostGIS and pgvector.")
def start(data_dir: Path | None, pg_version: int | None, postgis: bool) -> None:
    """Start the server, and print its superuser's DSN."""
    click.echo(start_with_pglof(data_dir, pg_version, postgis))


@server.command()
@data_dir_option
def stop(data_dir: Path | None) -> None:
    """Stop the server. Its data stays."""
    from pglof.server import Server

    stopped = Server(data_dir).stop()
    click.echo("The server has stopped." if stopped else "The server is not running.")
