"""The commands explain, predict and tune."""

from typing import Any

import click

from pglof.cli.connection import connect, dsn_option
from pglof.cli.options import call_options, option_of, with_option
from pglof.cli.output import Output, output_options
from pglof.cli.text import inert
from pglof.spec.calls import Explain, Predict, Tune
from pglof.spec.options import TUNED

_OF_NEIGHBORS = ("key", "distance", "copies", "value", "lof")


@click.command()
@dsn_option
@call_options(Explain)
@output_options()
def explain(dsn: str, output: Output, **arguments: Any) -> None:
    """Say why a row has its score.

    KEY is the row's key as `pglof scores` prints it.

    \b
      pglof explain sites 42 -k 10
    """
    from pglof.cli.formats.table import table
    from pglof.client import Table

    with connect(dsn) as client, output.call(client, "explain", **arguments) as tables:
        found = Table.joined(tables)
    if output.format != "table":
        return output.show([found])
    (row,) = found
    near, shares = row["neighbors"] or [], row["contributions"] or {}
    names = sorted(shares, key=shares.__getitem__, reverse=True)
    shown = [name for name in _OF_NEIGHBORS if near and name in near[0]] or ["key"]
    sections = [
        Table({name: [each[name] for each in near] for name in shown}),
        Table({"column": names, "share": [float(shares[name]) for name in names]}),
    ]
    output.write([inert(row["summary"]), "\n"])
    for section in filter(len, sections):
        output.write(["\n", *table([section])])


@click.command()
@dsn_option
@call_options(Predict, "point")
@click.argument("candidates", required=False)
@option_of(Predict, "point")
@with_option
@output_options("geojson")
def predict(
    dsn: str,
    output: Output,
    candidates: str | None,
    point: list[float] | None,
    partition: list[str] | None,
    with_columns: list[str] | None,
    **arguments: Any,
) -> None:
    """Score new points among the rows of SOURCE.

    The new points are the rows of the table or view CANDIDATES, or one --point.

    \b
      pglof predict sites staging
      pglof predict sites --point 48.1,11.5
    """
    if (candidates is None) == (point is None):
        raise click.UsageError("Pass either CANDIDATES or --point.")
    if point is None and partition:
        raise click.UsageError("--partition goes with --point: CANDIDATES has its own columns.")
    if point and (with_columns or output.format == "geojson"):
        raise click.UsageError(
            "GeoJSON and --with are for the rows of CANDIDATES, not for --point."
        )
    with connect(dsn) as client:
        if point is not None:
            output.show_call(client, "predict", point=point, partition=partition, **arguments)
        else:
            output.show_call(
                client, "predict_all", candidates=candidates, with_columns=with_columns, **arguments
            )


@click.command()
@dsn_option
@call_options(Tune, *TUNED, "value_column")
@output_options()
def tune(dsn: str, output: Output, **arguments: Any) -> None:
    """Choose k and contamination together.

    Gives the best k for each contamination, and marks the best pair.

    \b
      pglof tune sites --ks 10,20,40 --contaminations 0.01,0.02
    """
    with connect(dsn) as client:
        output.show_call(client, "tune", **arguments)
