"""The `pglof` command. Each command imports what it needs when it runs, to keep --help quick."""

import click

from pglof.cli.commands import (
    analysis,
    check,
    demo,
    install,
    report,
    scores,
    server,
    tracking,
    worker,
)
from pglof.cli.errors import ReportingGroup

_COMMANDS: list[click.Command] = [
    *(demo.demo, install.install, install.uninstall, install.doctor, server.server),
    *(scores.scores, scores.neighbors, analysis.explain, analysis.predict, analysis.tune),
    *(check.check, report.report),
    *(tracking.track, tracking.refresh, tracking.status, tracking.untrack, worker.worker),
]


@click.group(
    cls=ReportingGroup,
    commands=_COMMANDS,
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="pglof", prog_name="pglof")
def main() -> None:
    """Find outliers in PostgreSQL tables with the Local Outlier Factor.

    New here? Run `pglof demo`.
    """
