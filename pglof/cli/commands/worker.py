"""The command worker, which keeps tracked views fresh."""

from __future__ import annotations

import time
from collections import defaultdict
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from pglof.cli.connection import dsn_option
from pglof.cli.errors import explained, say
from pglof.cli.refreshing import LOCK_TIMEOUT, refreshable
from pglof.spec.errors import counted

if TYPE_CHECKING:
    from pglof.client import Client, Message

_LONGEST_RECONNECT, _LONGEST_RETRY = 30.0, 300.0

_IS_DUE = """
SELECT coalesce(NOT (pglof.health(t)).is_fresh,
                t.refreshed_at < clock_timestamp() - make_interval(secs => %(seconds)s))
FROM pglof.visible AS t
WHERE t.id = ANY ((SELECT pglof.shortlist(%(view)s::bigint::oid))::integer[])
  AND t.view::oid = %(view)s::bigint::oid
"""


@dataclass
class _Trouble:
    """A run of failures: each doubles the wait, and is logged only if it is unlike the last."""

    message: str | None = None
    wait: float = 0.0
    until: float = 0.0

    def add(self, subject: str, error: Exception, shortest: float, longest: float) -> None:
        problem = explained(error)
        if problem.message != self.message:
            say("ERROR", f"{subject}: {problem.message}", problem.hint, problem.detail)
        self.message, self.wait = problem.message, min(max(2 * self.wait, shortest), longest)
        self.until = time.monotonic() + self.wait


@dataclass
class _View:
    trouble: _Trouble = field(default_factory=_Trouble)
    notices: list[Message] = field(default_factory=list)


class Worker:
    def __init__(self, dsn: str, interval: float, rebuild_interval: float) -> None:
        self._dsn, self._interval, self._rebuild_interval = dsn, interval, rebuild_interval
        self._views: defaultdict[int, _View] = defaultdict(_View)
        self._heard: list[Message] = []

    def run(self) -> None:
        from pglof.client import Client

        outage, announced = _Trouble(), False
        while True:
            try:
                with Client(self._dsn, self._heard.append) as client:
                    if not announced:
                        views = counted(len(refreshable(client)), "view")
                        say("LOG", f"connected, with {views} to keep fresh")
                    outage, announced = _Trouble(), True
                    # A failure ends the connection too: after an upgrade, only a new one works.
                    while self.poll(client):
                        time.sleep(self._interval)
                time.sleep(self._interval)
            except Exception as error:
                announced = False
                outage.add("waiting for the database", error, self._interval, _LONGEST_RECONNECT)
                time.sleep(outage.wait)

    def poll(self, client: Client) -> bool:
        """Refresh each view that is due, and say whether all of those went well."""
        names, all_well = refreshable(client), True
        for gone in self._views.keys() - names.keys():
            del self._views[gone]
        for oid, name in names.items():
            view = self._views[oid]
            if time.monotonic() < view.trouble.until:
                continue
            try:
                self._refresh_if_due(client, oid, name)
                view.trouble = _Trouble()
            except Exception as error:
                if client.connection.closed:
                    raise
                view.trouble.add(name, error, self._interval, _LONGEST_RETRY)
                all_well = False
        return all_well

    def _refresh_if_due(self, client: Client, oid: int, name: str) -> None:
        from pglof.hosts.psycopg.client import MAY_IDLE

        self._heard.clear()
        with client.connection.transaction():
            client.connection.execute(f"SET LOCAL lock_timeout = '{LOCK_TIMEOUT}'; {MAY_IDLE}")
            asked = {"seconds": self._rebuild_interval, "view": oid}
            if client.connection.execute(_IS_DUE, asked).fetchone() != (True,):
                return
            stages = list(client.call("refresh", source=oid))
        view = self._views[oid]
        for notice in self._heard:
            if notice not in view.notices:
                say(notice.level, f"{name}: {notice.text}", notice.hint)
        view.notices = self._heard.copy()
        changed = sum(stage["rows_changed"] for stage in stages if stage["stage"] == "lof")
        seconds = sum(stage["duration"].total_seconds() for stage in stages)
        say("LOG", f"{name}: refreshed {counted(changed, 'score')} in {seconds:.3f} s")


_SECONDS = click.FloatRange(0, 366 * 86400, min_open=True)


@click.command()
@dsn_option
@click.option(
    "--interval", type=_SECONDS, default=5, metavar="SECONDS", help="Time between polls (5)."
)
@click.option(
    "--rebuild-interval",
    type=_SECONDS,
    default=600,
    metavar="SECONDS",
    help="Time between rebuilds of a view whose changes cannot be seen (600).",
)
def worker(dsn: str, interval: float, rebuild_interval: float) -> None:
    """Keep every view that you may refresh fresh.

    Runs until SIGTERM or Ctrl-C, and logs to standard error. It outlasts a lost connection, and
    one view's error does not hold up the others.
    """
    try:
        Worker(dsn, interval, rebuild_interval).run()
    except KeyboardInterrupt:
        say("LOG", "stopped")
