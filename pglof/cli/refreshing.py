"""What the commands track and refresh share: a refresh that shows progress, and may use Dask."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from pglof.cli.progress import steps
from pglof.spec.errors import LofError

if TYPE_CHECKING:
    from pglof.client import Client, Table


def _validate(context: click.Context, parameter: click.Parameter, dask: str | None) -> str | None:
    if dask and not find_spec("distributed"):
        raise LofError("--dask needs the package distributed", "Run pip install 'pglof[dask]'.")
    return dask


dask_option = click.option(
    "--dask",
    metavar="ADDRESS|local",
    callback=_validate,
    help="Build on the Dask cluster with this scheduler, or on one started here.",
)


def refreshed(client: Client, source: str, rebuild: bool, dask: str | None) -> Table:
    """lof_refresh's result, with progress shown meanwhile."""
    with steps() as progress:
        progress(f"{'Building' if rebuild else 'Refreshing'} {source}")
        if dask:
            from pglof.hosts import cluster

            return cluster.rebuild(client, source, dask, progress)
        return client.call("refresh", source=source, rebuild=rebuild)
