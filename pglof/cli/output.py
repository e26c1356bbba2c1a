"""Where a command's result goes, and in which format: the options --format and -o."""

from __future__ import annotations

import functools
import os
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import click

from pglof.cli.progress import steps
from pglof.cli.text import inert_lines
from pglof.spec.calls import CALLS
from pglof.spec.errors import LofError, counted

if TYPE_CHECKING:
    from pglof.client import Client, Table

_SUFFIXES = {
    "table": ".txt",
    "csv": ".csv",
    "json": ".json",
    "geojson": ".geojson",
    "junit": ".xml",
}
_SCREENFUL = 50


@dataclass
class Output:
    format: str
    stream: TextIO
    is_glance: bool  # A terminal, and no format was asked for.
    status: int = 0  # To exit with once the result is in place.

    @contextmanager
    def call(self, client: Client, name: str, /, **arguments: Any) -> Iterator[Iterator[Table]]:
        """A call's result with all that this format needs. Nothing is written if it fails."""
        if CALLS[name].is_long:
            arguments["with_point"] = self.format == "geojson"
            is_read = self.format == "table" and self.stream.isatty()
            arguments["with_name"] = is_read and arguments.get("with_columns") is None
        tables = client.batches(name, **arguments)
        with closing(tables):
            with steps():
                first = next(tables)
            yield chain([first], tables)

    def show_call(self, client: Client, name: str, /, **arguments: Any) -> None:
        with self.call(client, name, **arguments) as tables:
            self.show(tables)

    def show(self, tables: Iterable[Table], empty: str | None = "No rows.") -> None:
        # Only the format in use is imported, as a table needs the slow library rich.
        module = "json" if self.format == "geojson" else self.format
        writer = getattr(import_module(f"pglof.cli.formats.{module}"), self.format)
        if not self.write(writer(_first_rows(tables) if self.is_glance else tables)) and empty:
            click.echo(empty, err=True)

    def write(self, pieces: Iterable[str]) -> int:
        """Returns the number of characters written."""
        safe = map(inert_lines, pieces) if self.stream.isatty() else pieces
        written = sum(map(self.stream.write, safe))
        self.stream.flush()
        return written


def _first_rows(tables: Iterable[Table]) -> Iterator[Table]:
    pieces = iter(tables)
    first = next(pieces)
    yield first.first(_SCREENFUL)
    if more := max(len(first) - _SCREENFUL, 0) + sum(map(len, pieces)):
        click.echo(f"... and {counted(more, 'more row')}: pass -o FILE or --format.", err=True)


def output_options(*extra: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Give a command the argument `output`, in a table, CSV, JSON or one of the `extra` formats."""
    formats = ("table", "csv", "json", *extra)

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @click.option(
            "--format",
            type=click.Choice(formats, case_sensitive=False),
            help="Default: by the suffix of -o, else table.",
        )
        @click.option(
            "-o",
            "--output",
            "path",
            type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
            help="Write to this file. It is replaced only by a whole result.",
        )
        @functools.wraps(command)
        def with_output(format: str | None, path: Path | None, **arguments: Any) -> None:
            if path is None or path == Path("-"):
                output = Output(format or "table", sys.stdout, not format and sys.stdout.isatty())
                command(output=output, **arguments)
            else:
                format = format or _format_of(path, formats)
                with _replacing(path) as stream:
                    output = Output(format, stream, False)
                    command(output=output, **arguments)
            click.get_current_context().exit(output.status)

        return with_output

    return decorate


def _format_of(path: Path, formats: tuple[str, ...]) -> str:
    known = {_SUFFIXES[format]: format for format in formats}
    if path.suffix.lower() not in known:
        raise LofError(
            f'cannot tell the format from the name "{path}"',
            f"Pass --format, or end the name in one of: {', '.join(known)}.",
        )
    return known[path.suffix.lower()]


@contextmanager
def _replacing(path: Path) -> Iterator[TextIO]:
    """Opened before the work starts, so that a wrong path costs no wait."""
    if path.exists() and not path.is_file():  # A pipe or a device is there to be written to.
        with path.open("w", encoding="utf-8", newline="") as stream:
            yield stream
        return
    target = path.resolve()
    draft = target.with_name(f".pglof-{os.urandom(6).hex()}.tmp")
    try:
        draft.touch(exist_ok=False)
    except OSError as error:
        raise LofError(f'cannot write "{path}": {error.strerror}') from None
    try:
        with draft.open("w", encoding="utf-8", newline="") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
