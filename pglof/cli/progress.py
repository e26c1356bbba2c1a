"""Show long steps on standard error, which keeps standard output for results."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

from pglof.cli.text import inert_lines
from pglof.install.progress import Progress


@contextmanager
def steps() -> Iterator[Progress]:
    """A line for each step; on a terminal, a spinner and a clock too."""
    if not sys.stderr.isatty():
        yield lambda step: click.echo(inert_lines(step), err=True)
        return
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True, markup=False, emoji=False, highlight=False, soft_wrap=True)
    with progress.Progress(
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
    ) as clock:
        clock.add_task("", total=None)
        yield lambda step: console.print(inert_lines(step))
