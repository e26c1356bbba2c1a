"""The commands track, untrack, refresh and status."""

import shlex
from typing import Any

import click

from pglof.cli.connection import connect, dsn_option
from pglof.cli.errors import EXIT_ERROR, say
from pglof.cli.options import call_options
from pglof.cli.output import Output, output_options
from pglof.cli.progress import steps
from pglof.cli.refreshing import dask_option, refreshed
from pglof.cli.text import inert
from pglof.spec.calls import Refresh, Track, Untrack
from pglof.spec.errors import LofError


@click.command()
@dsn_option
@call_options(Track, "build")
@click.option("--no-build", is_flag=True, help="Leave the build to the first refresh.")
@dask_option
@output_options()
def track(dsn: str, output: Output, no_build: bool, dask: str | None, **arguments: Any) -> None:
    """Store a table's scores, and log its changes.

    Makes the views NAME, NAME_outliers and NAME_neighbors. Writers do not wait for the build.

    \b
      pglof track sites -k 10
    """
    if no_build and dask:
        raise click.UsageError("--no-build leaves nothing for --dask to do.")
    with connect(dsn) as client:
        with steps():
            (view,) = client.call("track", build=False, **arguments).columns["view"]
        again = ["refresh", view, *(["--rebuild", "--dask", dask] if dask else [])]
        unbuilt = (
            f"{view} is tracked, but has no scores yet",
            f"Build it with: pglof {shlex.join(again)}\n"
            f"Or remove it with: pglof {shlex.join(['untrack', view])}",
        )
        if no_build:
            say("NOTICE", *unbuilt)
            return
        try:
            stages = refreshed(client, view, True, dask)
        except BaseException:
            say("WARNING", *unbuilt)
            raise
    output.show([stages])
    click.echo(f"The scores are in the view {inert(view)}.", err=True)


@click.command()
@dsn_option
@call_options(Untrack)
def untrack(source: str, dsn: str) -> None:
    """Remove a tracked view, or all of a table's.

    The table and its rows stay.
    """
    with connect(dsn) as client:
        client.call("untrack", source=source)
    click.echo(f"{inert(source)} is no longer tracked.")


@click.command()
@click.argument("source", required=False)
@dsn_option
@call_options(Refresh, "source")
@dask_option
@output_options()
def refresh(source: str | None, dsn: str, rebuild: bool, dask: str | None, output: Output) -> None:
    """Bring tracked views up to date.

    SOURCE is a tracked view or table. Without it, each view that you may refresh gets its own
    transaction, and the exit status is 2 if any failed.
    """
    from pglof.client import Table, View

    if dask and not rebuild:
        raise click.UsageError("--dask goes with --rebuild.")
    with connect(dsn) as client:
        if source is not None:
            return output.show([refreshed(client, source, rebuild, dask)])
        done = [Table.empty(Refresh.result)]

        def refresh_one(view: View) -> None:
            done.append(refreshed(client, view.name, rebuild, dask))

        def failed(view: View, error: Exception) -> None:
            if not isinstance(error, LofError):
                raise error
            say("ERROR", error.message, error.hint, error.detail)
            output.status = EXIT_ERROR

        client.refresh_every_view(refresh_one, failed)
    output.show([Table.joined(done)], empty="No view was refreshed.")


@click.command()
@dsn_option
@output_options()
def status(dsn: str, output: Output) -> None:
    """List the tracked views, and say which are fresh."""
    from pglof.client import Table

    with connect(dsn) as client:
        views = client.status()
    if output.format != "table":
        return output.show([views])
    # These two are too long for a line of a table.
    brief = {name: v for name, v in views.columns.items() if name not in ("options", "problem")}
    output.show([Table(brief)], empty="Nothing is tracked. Start with: pglof track SOURCE")
    if problems := [inert(f"{_named(v)}: {v['problem']}") + "\n" for v in views if v["problem"]]:
        output.write(["\n", *problems])


def _named(status: dict[str, Any]) -> str:
    return str(status["view"] or status["source"] or "a dropped view")
