"""pglof report."""

from pathlib import Path
from typing import Any

import click

from pglof.cli.connection import connect, dsn_option
from pglof.cli.options import call_options
from pglof.spec.calls import Scores


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    default="report.html",
    show_default=True,
    help="The file to write.",
)
@click.option("--top", type=int, help="Rows to list and explain (300; all of a small source).")
@call_options(Scores, "top")
@dsn_option
def report(source: str | None, output: Path, dsn: str, **options: Any) -> None:
    """Write a map, a histogram and the top rows as one HTML file.

    SOURCE is a table, a view or a tracked view, whose stored scores are used. The file opens
    offline, and holds the keys and coordinates of the rows that it shows.
    """
    from pglof.report import write_report

    if not output.parent.is_dir():
        raise click.BadParameter(f"there is no directory {output.parent}", param_hint="--output")
    with connect(dsn) as client:
        write_report(client, source, output, **options)
    click.echo(output)
