"""pgspot's audit of the rendered scripts."""

import subprocess
import sys

import pytest
from pglast import ast, parse_sql
from pglast.stream import RawStream

from pglof.install.objects.scripts import scripts
from pglof.install.runtime.shipping import Runtime
from pglof.install.state import Installation

# What the installer does before it runs the scripts.
PREAMBLE = "SET search_path = pg_catalog, pg_temp; CREATE SCHEMA pglof"
IGNORED = (
    # CREATE OR REPLACE of a function or a view keeps the owner of an earlier one. It is how an
    # upgrade keeps users' views and grants, and the installer refuses any owner it cannot trust.
    "--ignore=PS002",
    "--ignore=PS015",
    # pgspot reads no Python. These bodies pin their search_path like the rest.
    "--ignore-lang=plpython3u",
    # Its body is `SELECT $1`, which names nothing; a SET clause would stop its inlining.
    "--proc-without-search-path=pglof.unpack(anyarray)",
)


def readable(script):
    """pgspot fails on SQL-standard bodies. Their names are bound at creation: show it that."""
    # It also fails on a cursor for a dynamic query, which it reads the same as any EXECUTE.
    script = script.replace("OPEN portal NO SCROLL FOR EXECUTE", "EXECUTE")
    for raw in parse_sql(script):
        statement = raw.stmt
        is_function = isinstance(statement, ast.CreateFunctionStmt)
        if is_function and statement.funcname[-1].sval == "lof_predict" and not statement.sql_body:
            # These bodies run on the caller's path, so pgspot must find every name qualified.
            (body,) = (each.arg[0].sval for each in statement.options if each.defname == "as")
            yield f"RESET search_path; {body}; {PREAMBLE.partition(';')[0]}"
        elif not (is_function and statement.sql_body):
            end = raw.stmt_location + raw.stmt_len if raw.stmt_len else None
            yield script[raw.stmt_location : end]
        elif isinstance(statement.sql_body, ast.ReturnStmt):
            yield f"SELECT {RawStream()(statement.sql_body.returnval)}"
        else:
            yield from map(RawStream(), statement.sql_body[0])


def pgspot(path, texts):
    path.write_text("\n;\n".join([PREAMBLE, *(part for text in texts for part in readable(text))]))
    command = [sys.executable, "-m", "pgspot", *IGNORED, path]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("runtime", [Runtime(("/code", "/libraries")), None])
def test_pgspot_finds_nothing(tmp_path, runtime):
    result = pgspot(
        tmp_path / "pglof.sql", scripts(Installation("1.0", "public", runtime, 1, "build", "1"))
    )
    assert result.returncode == 0, result.stdout + result.stderr


def test_pgspot_would_find_a_function_with_no_search_path(tmp_path):
    unsafe = "CREATE FUNCTION pglof.f() RETURNS int LANGUAGE sql SECURITY DEFINER AS 'SELECT 1'"
    assert "PS003" in pgspot(tmp_path / "unsafe.sql", [unsafe]).stdout
