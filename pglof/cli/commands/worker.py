"""The command worker, which keeps tracked views fresh."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import click

from pglof.cli.connection import dsn_option
from pglof.cli.errors import explained, say
from pglof.spec.errors import counted

if TYPE_CHECKING:
    from pglof.client import Client, Message, View

_LONGEST_RECONNECT, _LONGEST_RETRY = 30.0, 300.0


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
class _History:
    """What the worker remembers of one view, so that it does not repeat itself."""

    trouble: _Trouble = field(default_factory=_Trouble)
    notices: list[Message] = field(default_factory=list)


class Worker:
    def __init__(self, dsn: str, interval: float, rebuild_interval: float) -> None:
        self._dsn, self._interval, self._rebuild_interval = dsn, interval, rebuild_interval
        self._histories: dict[int, _History] = {}
        self._heard: list[Message] = []

    def run(self) -> None:
        from pglof.client import Client

        outage, announced = _Trouble(), False
        while True:
            try:
                with Client(self._dsn, self._heard.append) as client:
                    if not announced:
                        views = counted(len(client.refreshable()), "view")
                        say("LOG", f"connected, with {views} to keep fresh")
                    outage, announced = _Trouble(), True
                    # After a failure it reconnects, since an upgrade breaks old connections.
                    while self.poll(client):
                        time.sleep(self._interval)
                time.sleep(self._interval)
            except Exception as error:
                announced = False
                outage.add("waiting for the database", error, self._interval, _LONGEST_RECONNECT)
                time.sleep(outage.wait)

    def poll(self, client: Client) -> bool:
        """Refresh each view that is due, and say whether all of those went well."""
        failures: list[View] = []
        # The history of a view that is no longer listed is dropped.
        earlier, self._histories = self._histories, {}

        def refresh(view: View) -> None:
            history = self._histories[view.id] = earlier.get(view.id) or _History()
            if time.monotonic() >= history.trouble.until:
                self._refresh_if_due(client, view, history)
                history.trouble = _Trouble()

        def failed(view: View, error: Exception) -> None:
            if client.connection.closed:
                raise error
            self._histories[view.id].trouble.add(view.name, error, self._interval, _LONGEST_RETRY)
            failures.append(view)

        client.refresh_every_view(refresh, failed)
        return not failures

    def _refresh_if_due(self, client: Client, view: View, history: _History) -> None:
        self._heard.clear()
        stages = client.refresh_if_due(view, self._rebuild_interval)
        if stages is None:
            return
        for notice in self._heard:
            if notice not in history.notices:
                say(notice.level, f"{view.name}: {notice.text}", notice.hint)
        history.notices = self._heard.copy()
        changed = sum(stage["rows_changed"] for stage in stages if stage["stage"] == "lof")
        seconds = sum(stage["duration"].total_seconds() for stage in stages)
        say("LOG", f"{view.name}: refreshed {counted(changed, 'score')} in {seconds:.3f} s")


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
