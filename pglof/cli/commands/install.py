"""The commands install, uninstall and doctor."""

import click

from pglof.cli.connection import dsn_option
from pglof.cli.progress import steps


@click.command()
@dsn_option
@click.option("--schema", help="Schema of the lof_* functions. Default: as before, else public.")
@click.option(
    "--max-memory",
    metavar="SIZE",
    help="Most memory that one call may take. Default: as before, else 4GB.",
)
@click.option(
    "--runtime-dir",
    metavar="DIR",
    help="Where on the server's host pglof's code and libraries go. "
    "Default: as before, else .pglof in the server account's home.",
)
@click.option("--no-python", is_flag=True, help="Do without PL/Python, and compute in clients.")
def install(
    dsn: str, schema: str | None, max_memory: str | None, runtime_dir: str | None, no_python: bool
) -> None:
    """Install pglof in a database, or upgrade it."""
    from pglof.install import installer

    with steps() as progress:
        outcome = installer.install(
            dsn,
            schema=schema,
            max_memory=max_memory,
            runtime_dir=runtime_dir,
            python=not no_python,
            progress=progress,
        )
    installed = outcome.installation
    click.echo(f'pglof {installed.version} is installed in schema "{installed.schema}".')
    if outcome.note:
        click.echo(outcome.note)


@click.command()
@dsn_option
@click.option("--drop-tracked", is_flag=True, help="Drop tracked views too. Their sources stay.")
def uninstall(dsn: str, drop_tracked: bool) -> None:
    """Remove pglof from a database."""
    from pglof.install import uninstaller

    removed = uninstaller.uninstall(dsn, drop_tracked=drop_tracked)
    click.echo("pglof is uninstalled." if removed else "pglof is not in this database.")


@click.command()
@dsn_option
def doctor(dsn: str) -> None:
    """Say what is missing, and how to fix it.

    Exits with 1 if anything is.
    """
    from pglof.install.doctor import diagnose

    findings = diagnose(dsn)
    for finding in findings:
        mark = click.style("FAIL", fg="red") if finding.fix else click.style("ok  ", fg="green")
        click.echo(f"{mark}  {finding.subject:<12}  {finding.detail}")
        if finding.fix:
            click.echo(f"      {'fix':<12}  {finding.fix}")
    if any(finding.fix for finding in findings):
        raise SystemExit(1)
