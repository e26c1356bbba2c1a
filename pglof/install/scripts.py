"""Turn the files in sql/ into statements for one installation, by expanding their @macros@."""

from __future__ import annotations

import re
from dataclasses import fields

from psycopg import sql

from pglof.database.connection import PINNED
from pglof.install.resources import SQL
from pglof.install.runtime import Runtime
from pglof.options import PROBLEMS, Options


def scripts(schema: str, runtime: Runtime | None) -> list[str]:
    """The text of each file, in the order to run them. No runtime means no PL/Python."""
    k, *options = fields(Options)
    documented = "\n".join(
        f"  {o.name}: {o.metadata['help']} {' | '.join(o.metadata['choices'])}".rstrip()
        for o in (k, *options)
    )
    macros = {
        "public": sql.Identifier(schema).as_string(),
        "pinned": " ".join(f"SET {name} = {value}" for name, value in PINNED.items()),
        "options": ", ".join(f"{o.name} {o.metadata['sql']} DEFAULT NULL" for o in options),
        "option_types": ", ".join(o.metadata["sql"] for o in options),
        "options_json": ", ".join(f"'{o.name}', pglof.as_json({o.name})" for o in options),
        "options_help": documented.replace("'", "''"),
        "problems": f"ARRAY{list(PROBLEMS)}",
    }
    if runtime:
        # Hexadecimal, so that no character of a path can end the function body that holds it.
        macros["runtime_paths"] = repr([path.encode().hex() for path in runtime.paths])
        macros["build"] = repr(runtime.build)
    folder = "plpython" if runtime else "managed"
    files = sorted([*SQL.glob("*.sql"), *SQL.glob(f"{folder}/*.sql")], key=lambda file: file.name)
    return [re.sub(r"@(\w+)@", lambda m: macros[m[1]], file.read_text()) for file in files]
