"""What track, refresh and worker share: the views to refresh, and who does a rebuild."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

import click

from pglof.cli.progress import steps
from pglof.spec.errors import LofError

if TYPE_CHECKING:
    from pglof.client import Client, Table

# A view that someone else has locked must not keep the others waiting.
LOCK_TIMEOUT = "5s"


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


def refreshable(client: Client) -> dict[int, str]:
    """The views that this role may refresh, by OID. What a dropped source left is cleared."""
    with client.connection.transaction():
        client.connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'")
        client.settle()
    views = client.connection.execute(
        "SELECT view::oid::bigint, view::text FROM pglof.visible WHERE may_refresh ORDER BY id"
    ).fetchall()
    if any(oid is None for oid, _ in views):
        client.connection.execute("SELECT pglof.sweep()")
    return {oid: name for oid, name in views if oid is not None}


def refreshed(client: Client, source: str, rebuild: bool, dask: str | None) -> Table:
    """lof_refresh's result, with progress shown meanwhile."""
    with steps() as progress:
        progress(f"{'Building' if rebuild else 'Refreshing'} {source}")
        if dask:
            from pglof.hosts import cluster

            return cluster.rebuild(client, source, dask, progress)
        return client.call("refresh", source=source, rebuild=rebuild)
