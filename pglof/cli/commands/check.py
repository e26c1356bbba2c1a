"""The command check: a data-quality gate, with its verdict as the exit status."""

from collections import Counter
from typing import Any

import click

from pglof.cli.connection import connect, dsn_option
from pglof.cli.options import call_options, with_option
from pglof.cli.output import Output, output_options
from pglof.cli.text import inert
from pglof.spec.calls import Assert
from pglof.spec.errors import counted
from pglof.spec.problems import PROBLEMS

EXIT_FAILED = 1


@click.command()
@dsn_option
@call_options(Assert)
@with_option
@output_options("geojson", "junit")
def check(dsn: str, output: Output, max_failures: int, **arguments: Any) -> None:
    """List the rows whose coordinates look wrong.

    Exits with 0 on a pass, 1 on failing rows and 2 on any other error. Here --threshold defaults
    to 10 (0.99 for loop).

    \b
      pglof check staging --baseline sites_lof -o check.xml
    """
    from pglof.cli.formats.junit import junit
    from pglof.client import Table

    with connect(dsn) as client, output.call(client, "check", **arguments) as tables:
        failing = Table.joined(tables)
    source, passed = arguments["source"] or "the query", len(failing) <= max_failures
    if output.format == "junit":
        problems = [problem for problem in PROBLEMS if problem not in (arguments["ignore"] or ())]
        output.write([junit(failing, source, problems, passed)])
    else:
        output.show([failing], empty=None)

    verdict = f"{'PASS' if passed else 'FAIL'}:  {inert(source)} has "
    verdict += counted(len(failing), "failing row")
    if counts := Counter(failing.columns["problem"]).most_common():
        verdict += f" ({', '.join(f'{count:,} {problem}' for problem, count in counts)})"
    click.echo(verdict + (f", with {max_failures:,} allowed" if max_failures else ""), err=True)
    if not passed:
        output.status = EXIT_FAILED
