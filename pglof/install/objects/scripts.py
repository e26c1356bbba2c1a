"""Turn the files in sql/ into statements for one installation, by expanding their @macros@."""

from __future__ import annotations

import re
from pathlib import Path

from psycopg import sql

from pglof.database.wire.connection import PINNED
from pglof.install.objects.call_macros import call_macros
from pglof.install.resources import SQL
from pglof.install.state import Installation
from pglof.spec.quoting import literal


def scripts(installation: Installation) -> list[str]:
    """The text of each file, in the order to run them. No runtime means no PL/Python."""
    schema, runtime = installation.schema, installation.runtime
    public = sql.Identifier(schema).as_string()
    macros = {
        **call_macros(public),
        "public": public,
        "pinned": " ".join(f"SET {name} = {value}" for name, value in PINNED.items()),
        "version": literal(installation.version),
        "schema_name": literal(schema),
        "runtime": f"ARRAY[{', '.join(map(literal, runtime.paths))}]" if runtime else "NULL",
        "build": literal(installation.build or ""),
        "max_memory": str(installation.max_memory),
        "revision": literal(installation.revision),
    }
    if runtime:
        # Hexadecimal, so that no character of a path can end the function body that holds it.
        macros["runtime_paths"] = repr([path.encode().hex() for path in runtime.paths])
        macros["body"] = _expanded(SQL / "plpython" / "body.plpy", macros)
    return [_expanded(file, macros) for file in _files("plpython" if runtime else "managed")]


def _files(way_into_python: str) -> list[Path]:
    """Each file may use what those before it define. Within a folder, they run by name."""
    folders = ("wire", way_into_python, "tracking", "following", "api")
    middle = [file for folder in folders for file in sorted((SQL / folder).glob("*.sql"))]
    return [SQL / "installation.sql", *middle, SQL / "mending.sql"]


def _expanded(file: Path, macros: dict[str, str]) -> str:
    return re.sub(r"@([\w.]+)@", lambda found: macros[found[1]], file.read_text())
