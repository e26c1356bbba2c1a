"""Reach the server's host through a superuser's connection."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psycopg
from psycopg import sql

from pglof.install.session import Connection, value
from pglof.spec.errors import LofError

_CHUNK_BYTES = 4 << 20

# A standby cannot create a function, so each step runs as a DO block. A DO block has no arguments
# and no result, so both travel in a setting that lasts until the transaction ends.
_DISPATCH = """
import json
request = plpy.execute("SELECT current_setting('pglof.message') AS text")[0]["text"]
step, arguments = json.loads(request)
agent = {}
exec(%r, agent)
try:
    reply = {"result": agent[step](*arguments)}
except OSError as error:
    reply = {"error": str(error)}
plpy.prepare("SELECT set_config('pglof.message', $1, true)", ["text"]).execute([json.dumps(reply)])
"""

# Imports compiled modules of the standard library, which load only in the Python that they were
# built for. F0000 is config_file_error, which `describe` catches.
_CHECK_LIBRARY = """
import sys
try:
    import binascii, contextvars, ctypes, json, math, pickle, random, select, struct, zlib
    from datetime import datetime_CAPI
except ImportError as error:
    plpy.error(
        "unusable standard library",
        sqlstate="F0000",
        detail=f"PL/Python took the standard library of {sys.executable}, and fails: {error}",
    )
"""


@dataclass(frozen=True)
class Host:
    """The server's Python and platform."""

    python: str
    abi: str
    platform: str
    machine: str
    libc: str
    macos: str
    byteorder: str
    home: str


def describe(connection: Connection) -> Host:
    """Ask the server about itself, and refuse one that cannot run pglof."""
    try:
        _do(connection, _CHECK_LIBRARY)
    except psycopg.errors.ConfigFileError as error:
        raise LofError(
            error.diag.message_detail or str(error),
            hint="The wrong python3 comes first on the server's PATH. Restart PostgreSQL with "
            "the Python that PL/Python was built for first (on Debian: PATH=/usr/bin:/bin).",
        ) from error
    host = Host(**_call(connection, "describe"))
    if host.byteorder != "little":
        raise LofError(
            f"pglof cannot run in a big-endian server ({host.machine})",
            hint="Run pglof install --no-python, and compute in a little-endian client.",
        )
    return host


def has_directory(connection: Connection, directory: str) -> bool:
    return bool(_call(connection, "exists", directory))


def unpack(connection: Connection, archives: Iterable[Path], directory: str) -> None:
    """Send wheels or tar files, whose contents become the server's `directory`."""
    staging = _call(connection, "begin", directory)
    for archive in archives:
        with archive.open("rb") as file:
            while chunk := file.read(_CHUNK_BYTES):
                _call(connection, "append", staging, archive.name, base64.b64encode(chunk).decode())
    _call(connection, "finish", staging, directory)


def _call(connection: Connection, step: str, *arguments: str) -> Any:
    request = json.dumps([step, arguments])
    connection.execute("SELECT set_config('pglof.message', %s, true) IS NULL", [request])
    _do(connection, _DISPATCH % Path(__file__).with_name("agent.py").read_text())
    reply = json.loads(value(connection, "SELECT current_setting('pglof.message')"))
    if "error" in reply:
        raise LofError(
            f"the server cannot store pglof's runtime: {reply['error']}",
            hint="Pass as --runtime-dir a directory that the server's account alone can write to.",
        )
    return reply["result"]


def _do(connection: Connection, code: str) -> None:
    connection.execute(sql.SQL("DO LANGUAGE plpython3u {}").format(code))
