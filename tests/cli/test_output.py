"""Formats, files and terminals."""

import json
import os
import pty
from contextlib import suppress

import pytest

from pglof.cli.formats.csv import csv
from pglof.cli.formats.table import table
from pglof.client import Table

ODD = '=1+1,"[red]\x1b[2J\r\n\u202e\x9b é'


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *[(text, f"'{text}") for text in ("=A1", "+A1", "-1+A1", "@A1", "\tA1", " =A1")],
        *[(text, text) for text in ("-5", "-0.5", "a=b", "é x")],
        *[("", '""'), (None, ""), ('a"b', '"a""b"'), ("a\rb", '"a\rb"'), ("a,b", '"a,b"')],
    ],
)
def test_a_csv_cell_is_never_a_formula(text, cell):
    assert "".join(csv([Table({"id": [-1], "key": [text]})])) == f"id,key\n-1,{cell}\n"


def test_a_column_of_mixed_json_holds_no_formula_either():
    mixed = Table({"tags": [float("-inf"), "=A1", [1, 2], None]})
    assert "".join(csv([mixed])) == 'tags\n-Infinity\n\'=A1\n"[1, 2]"\n\n'


def test_wide_characters_line_up():
    lines = "".join(table([Table({"name": ["東京都", "Rome"], "n": [1, 22]})])).splitlines()
    assert lines == ["name     n", "------  --", "東京都   1", "Rome    22"]


def test_keys_stay_text_in_each_format(pglof):
    pglof.sql("UPDATE sites SET kind = CASE id WHEN 61 THEN %s ELSE id::text END", ODD)
    call = ("scores", "sites", "--id-column", "kind", "--top", 1)
    assert pglof.json(*call)[0]["key"] == ODD
    assert pglof.csv(*call)[0]["key"] == "'" + ODD
    (feature,) = pglof.json(*call, format="geojson")["features"]
    assert feature["geometry"]["coordinates"] == [11.25, -48.25]
    assert r'=1+1,"[red]\x1b[2J\r\n\u202e\x9b é' in pglof(*call).stdout


def test_infinite_scores_are_valid_json(pglof):
    pglof.sql("INSERT INTO sites SELECT n, -48, 11 FROM generate_series(100, 105) AS n")
    options = ("-k", 3, "--duplicates", "keep")
    assert pglof.json("scores", "sites", *options)[0]["lof"] == "Infinity"
    assert pglof.csv("scores", "sites", *options)[0]["lof"] == "Infinity"
    assert pglof.json("explain", "sites", 61, *options)[0]["lof"] == "Infinity"


def test_a_file_is_replaced_only_by_a_whole_result(pglof, tmp_path):
    path, link = tmp_path / "scores.txt", tmp_path / "latest.JSON"
    path.write_text("yesterday")
    path.chmod(0o600)
    link.symlink_to(path)
    pglof("scores", "sites", "-k", 100, "-o", link, code=2)
    assert path.read_text() == "yesterday"
    assert pglof("scores", "sites", "-o", link).output == ""
    assert len(json.loads(path.read_text())) == 61
    assert path.stat().st_mode & 0o777 == 0o600
    assert sorted(tmp_path.iterdir()) == [link, path]


def on_a_terminal(pglof, *arguments):
    ours, theirs = pty.openpty()
    process = pglof.start(*arguments, stdout=theirs)
    os.close(theirs)
    shown = b""
    with suppress(OSError):  # Linux's way to say that the other side has closed.
        while piece := os.read(ours, 1 << 16):
            shown += piece
    os.close(ours)
    return shown.decode(), process.communicate()[1]


def test_a_terminal_gets_a_screenful_and_no_escapes(superuser):
    shown, told = on_a_terminal(superuser, "scores", "sites")
    assert len(shown.splitlines()) == 52
    assert "11 more rows" in told
    superuser.sql("UPDATE sites SET kind = %s", "\x1b[2J")
    shown, _ = on_a_terminal(superuser, "scores", "sites", "--id-column=kind", "--format=csv")
    assert shown.count(r"\x1b[2J") == 61


def test_a_closed_pipe_ends_quietly(superuser):
    process = superuser.start("scores", "sites")
    process.stdout.close()
    assert (process.stderr.read(), process.wait()) == ("", 2)


def test_a_terminal_shows_a_name_unasked(superuser):
    superuser.sql("ALTER TABLE sites ADD address text, ADD site_name text DEFAULT repeat('n', 99)")
    superuser.sql("UPDATE sites SET address = id || ' Main St'")
    assert "61 Main St" in on_a_terminal(superuser, "check", "sites")[0]
    assert "Main St" not in superuser("check", "sites", code=1).stdout


def test_a_name_is_given_up_before_the_call_is(client):
    client.sql(
        "CREATE TABLE sites AS SELECT repeat('é', 99) AS site_name, random() AS x, random() AS y "
        "FROM generate_series(1, 5000)"
    )
    (table,) = client.batches("scores", source="sites", top=1, with_name=True)
    assert table.columns["site_name"] == ["é" * 60]
    client.sql("SET pglof.max_memory = '3300kB'")
    (table,) = client.batches("scores", source="sites", top=1, with_name=True)
    assert (table.carried, "left out" in client.messages[-1].text) == ((), True)
