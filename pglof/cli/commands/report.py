"""pglof report."""

from pathlib import Path
from typing import Any

import click

from pglof.cli.connection import connect, dsn_option
from pglof.cli.options import call_options, with_option
from pglof.spec.calls import Check


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
@click.option("--top", type=int, help="Rows to explain, with their neighbours (2,000).")
@with_option
@click.option("--tiles", metavar="URL", help="Draw a street map from tiles at .../{z}/{x}/{y}.png.")
@click.option("--tiles-credit", metavar="TEXT", help="The credit that their provider asks for.")
@call_options(Check)
@dsn_option
def report(source: str | None, output: Path, dsn: str, **arguments: Any) -> None:
    """Write one HTML file in which to review and settle the rows that look wrong.

    The file opens offline, and holds the keys, names and coordinates of the rows that it shows.
    """
    from pglof.report import write_report

    if not output.parent.is_dir():
        raise click.BadParameter(f"there is no directory {output.parent}", param_hint="--output")
    with connect(dsn) as client:
        write_report(client, source, output, **arguments)
    click.echo(output)
