"""The commands scores and neighbors."""

from typing import Any

import click

from pglof.cli.connection import connect, dsn_option
from pglof.cli.options import call_options, with_option
from pglof.cli.output import Output, output_options
from pglof.spec.calls import Neighbors, Scores


@click.command()
@dsn_option
@call_options(Scores)
@with_option
@output_options("geojson")
def scores(dsn: str, output: Output, **arguments: Any) -> None:
    """Score each row of a table or view, most outlying first.

    About 1 is ordinary. Rows that cannot be scored come last, with no score.

    \b
      pglof scores sites -k 10 --top 20 --with name,address
      pglof scores --query "SELECT * FROM sites WHERE closed IS NULL"
      pglof scores readings --columns temp,load --scale robust -o scores.csv
    """
    with connect(dsn) as client:
        output.show_call(client, "scores", **arguments)


@click.command()
@dsn_option
@call_options(Neighbors)
@with_option
@output_options("geojson")
def neighbors(dsn: str, output: Output, **arguments: Any) -> None:
    """List each row's neighbours, nearest first.

    \b
      pglof neighbors sites -k 5 -o neighbors.csv
    """
    with connect(dsn) as client:
        output.show_call(client, "neighbors", **arguments)
