"""What a command does with its SOURCE: let --query stand in for it, and explain a wrong kind."""

from __future__ import annotations

import functools
import re
import shlex
from collections.abc import Callable
from typing import Any

import click

from pglof.spec.errors import WRONG_OBJECT, WRONG_STATE, LofError
from pglof.spec.wording import spelled

_QUERY = re.compile(r"[\s(]*(select|with|values|table)[\s(*]", re.IGNORECASE)
_FILE = re.compile(
    r".*\.(csv|tsv|txt|(geo|nd)?jsonl?|parquet|xlsx?|ods|shp|gpkg|gpx|kml|sql)(\.gz|\.zip)?",
    re.IGNORECASE | re.DOTALL,
)
# What the server says of a name that is no relation's, and pglof of a database without it.
_NOT_FOUND = ("42P01", "3F000", "42602", "42601", "0A000", WRONG_STATE)
_RELATIONS = ("source", "candidates", "baseline", "accepted")


def with_source(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def checked(**arguments: Any) -> Any:
        import psycopg

        if "query" in arguments:
            _shift_for_query(arguments)
        try:
            return command(**arguments)
        except (LofError, psycopg.OperationalError) as error:
            # A table can have any name, so a file or a query is suspected only now.
            if error.sqlstate is None or error.sqlstate in _NOT_FOUND:
                for name in _RELATIONS:
                    takes_query = name == "source" and "query" in arguments
                    _refuse_other_kind(arguments.get(name) or "", takes_query)
            raise

    return checked


def _shift_for_query(arguments: dict[str, Any]) -> None:
    """With --query, the first word on the line is not SOURCE, but whatever follows it."""
    following = next((name for name in ("key", "candidates") if name in arguments), None)
    if arguments["query"] is not None and following and arguments[following] is None:
        arguments["source"], arguments[following] = None, arguments["source"]
    if (arguments["source"] is None) == (arguments["query"] is None):
        raise click.UsageError("Pass either SOURCE or --query.")
    if following == "key" and arguments["key"] is None:
        raise click.UsageError("Missing argument 'KEY'.")


def _refuse_other_kind(given: str, takes_query: bool) -> None:
    if _QUERY.match(given):
        hint = "Make a view of it, and pass the view's name."
        if takes_query:
            hint = f"Pass it as {spelled(query=given)}."
        raise LofError("that is a query, and not the name of a table", hint, WRONG_OBJECT)
    if _FILE.fullmatch(given):
        hint = "Load it into a table first, as with psql's \\copy or ogr2ogr."
        if given.lower().endswith(".sql") and takes_query:
            hint = f'To run it, pass --query "$(cat {shlex.quote(given)})".'
        elif ".csv" in given.lower():
            hint += f" Or in Python, with no database: pglof.check(pandas.read_csv({given!r}))."
        raise LofError(f'"{given}" looks like a file, but pglof reads tables', hint, WRONG_OBJECT)
