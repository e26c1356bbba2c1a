"""The `pglof` command. Each command imports what it needs when it runs, to keep --help quick."""

import click

from pglof.cli import install, server
from pglof.cli.errors import ReportingGroup


@click.group(cls=ReportingGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="pglof", prog_name="pglof")
def main() -> None:
    """Find outliers in PostgreSQL tables with the Local Outlier Factor."""


main.add_command(install.install)
main.add_command(install.uninstall)
main.add_command(install.doctor)
main.add_command(server.server)
