"""Help, and calls that are wrong before any connection is made."""

import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from click.testing import CliRunner

from pglof.cli import main
from pglof.spec.options import Options


def test_no_help_page_imports_anything_heavy():
    script = (
        "import sys; from pglof.cli import main\n"
        "for name in main.commands: main([name, '--help'], standalone_mode=False)\n"
        "print(*sys.modules, file=sys.stderr)"
    )
    ran = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert ran.stdout.count("Usage:") == len(main.commands)
    assert not set(ran.stderr.split()) & {"numba", "numpy", "psycopg", "rich", "sqlalchemy"}


@pytest.mark.parametrize("name", ["scores", "neighbors", "explain", "predict", "check", "track"])
def test_every_option_is_a_flag(name):
    assert {f.name for f in fields(Options)} <= {p.name for p in main.commands[name].params}


def test_the_manual_names_every_command():
    manual = (Path(__file__).parents[2] / "docs" / "cli.md").read_text()
    assert [name for name in main.commands if f"`{name}" not in manual] == []


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ("predict sites", "either CANDIDATES or --point"),
        ("predict sites new --point 1,2", "either CANDIDATES or --point"),
        ("predict sites new --partition a", "goes with --point"),
        ("predict sites --point 1,north", "'north' is not a valid"),
        ("predict sites --point 1,2 --format geojson", "not for --point"),
        ('scores sites --columns "a', "cannot read"),
        ("scores", "either SOURCE or --query"),
        ("scores sites --query x", "either SOURCE or --query"),
        ("explain --query x", "Missing argument 'KEY'"),
        ("scores sites --format junit", "'junit' is not one of"),
        ("scores sites -o scores.xlsx", "Pass --format"),
        ("scores sites -o missing/scores.csv", 'cannot write "missing/scores.csv"'),
        ("check sites --ignore typo", "'null_island'"),
        ("check sites --max-failures -1", "not in the range"),
        ("refresh sites --dask local", "goes with --rebuild"),
        ("track sites --no-build --dask local", "nothing for --dask"),
        ("worker --interval 0", "not in the range"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(words, told, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, [*words.split(), "--dsn", f"host={tmp_path}"])
    assert result.exit_code == 2
    assert told in result.stderr
    assert list(tmp_path.iterdir()) == []
