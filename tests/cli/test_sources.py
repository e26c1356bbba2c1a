"""--query, --with, and a SOURCE that is no relation."""

import shlex
import subprocess
import sys

import psycopg
import pytest
from click.testing import CliRunner

from pglof.cli import main

NAMED = """
ALTER TABLE sites ADD "Name" text, ADD price numeric,
                  ADD open boolean, ADD tags jsonb, ADD hint int;
UPDATE sites SET "Name" = 'site ' || id;
UPDATE sites SET "Name" = '=far, "away"', price = -12345678901234567890.10, open = true,
                 tags = '{"a": [1]}', hint = -3 WHERE id = 61
"""


def test_each_command_that_reads_takes_a_query(pglof, tmp_path):
    query = ("--query", "SELECT * FROM sites WHERE id > 9")
    pglof.sql(f"CREATE VIEW kept AS {query[1]}")
    for command, *rest in [
        *(["scores"], ["neighbors"], ["explain", 61], ["predict", "sites"]),
        *(["predict", "--point", "48,11"], ["tune"], ["check", "--max-failures", 1]),
    ]:
        assert pglof.json(command, *query, *rest) == pglof.json(command, "kept", *rest)
    assert "the query has 1 failing row" in pglof("check", *query, code=1).stderr
    pglof("report", *query, "-o", tmp_path / "report.html")
    assert "<title>Review of a query" in (tmp_path / "report.html").read_text()


def test_the_command_in_a_managed_servers_hint_works(managed_db, managed_dsn, kernels):
    query = "SELECT n AS x, length('it''s') * n * n AS y FROM generate_series(1, 9) AS n"
    with pytest.raises(psycopg.errors.FeatureNotSupported) as raised:
        managed_db.execute("SELECT * FROM lof_scores(query => %s)", [query])
    words = shlex.split(raised.value.diag.message_hint.partition(": pglof ")[2])
    assert len(CliRunner().invoke(main, [*words, "--dsn", managed_dsn]).stdout.splitlines()) == 11


def test_a_query_or_a_file_as_source_says_what_to_do(superuser, tmp_path):
    told = superuser("scores", "select * from public.sites s where s.kind is null", code=2).stderr
    advised = shlex.split(told.partition("Pass it as ")[2].rstrip(".\n"))
    assert len(superuser.json("scores", *advised)) == 61
    assert "Make a view" in superuser("track", "TABLE sites", code=2).stderr
    for name in ("sites.csv", "../my data/Sites.GeoJSON", "a.b.c.d.parquet"):
        assert "looks like a file" in superuser("check", name, code=2).stderr
    unconnected = CliRunner().invoke(main, ["check", "sites.csv", "--dsn", f"host={tmp_path}"])
    assert "pglof.check(pandas.read_csv('sites.csv'))" in unconnected.stderr
    (tmp_path / "my rows.sql").write_text("TABLE sites;\n")
    told = superuser("scores", tmp_path / "my rows.sql", code=2).stderr
    command = shlex.join([sys.executable, "-m", "pglof", *superuser.words(["scores"])])
    advised = told.partition("To run it, pass ")[2].rstrip(".\n")
    assert len(subprocess.check_output(f"{command} {advised}", shell=True).splitlines()) == 63
    superuser.sql('CREATE VIEW "sites.csv" AS TABLE sites')
    assert len(superuser.json("scores", "sites.csv")) == 61


def test_source_columns_keep_their_types_in_each_format(pglof):
    pglof.sql(NAMED)
    call = ("sites", "--with", "name,price,open", "--with", "tags,hint,id,lat")
    added = {"Name": '=far, "away"', "price": -12345678901234567890.1, "open": True}
    added |= {"tags": {"a": [1]}, "hint": -3, "source_id": 61, "lat": -48.25}
    first, second, *_ = pglof.json("scores", *call)
    assert dict(list(first.items())[6:]) == added
    assert (second["Name"], second["price"]) == (f"site {second['id']}", None)
    assert list(pglof.csv("scores", *call)[0].values())[6:] == [
        *['\'=far, "away"', "-12345678901234567890.10", "true", '{"a": [1]}', "-3", "61", "-48.25"]
    ]
    (feature,) = pglof.json("check", *call, format="geojson", code=1)["features"]
    assert (feature["properties"]["source_hint"], feature["properties"]["tags"]) == (-3, {"a": [1]})
    assert pglof("scores", *call).stdout.split()[:3] == ["key", "Name", "price"]
    assert "key 61 (=far" in pglof("check", *call, "--format", "junit", code=1).stdout
    assert 'column "nope" in --with' in pglof("scores", "sites", "--with", "nope", code=2).stderr


def test_each_row_has_its_own_columns_whatever_its_key(pglof):
    pglof.sql(NAMED)
    query = 'SELECT 1 AS id, id AS "=n%", "Name", lat, lon FROM sites ORDER BY random()'
    rows = pglof.json("scores", "--query", query, "--with", "=n%")
    assert [row["=n%"] for row in rows] == [row["id"] for row in pglof.json("scores", "sites")]
    assert "'=n%" in pglof.csv("scores", "--query", query, "--with", "=n%")[0]
    for edge in pglof.json("neighbors", "sites", "-k", 2, "--with", "name")[:9]:
        assert (edge["Name"], edge["neighbor_Name"]) == (
            f"site {edge['id']}",
            f"site {edge['neighbor_id']}",
        )
    pglof.sql("CREATE VIEW staging AS SELECT lat, lon, 'new' AS note FROM sites LIMIT 1")
    assert pglof.json("predict", "sites", "staging", "--with", "note")[0]["note"] == "new"
    header = pglof("check", "sites", "--ignore", "misplaced", "--with", "name", "--format", "csv")
    assert header.stdout == "id,problem,lof,hint,key,repair,Name\n"


def test_a_role_needs_the_calls_own_function(db, role):
    reader = role()
    db.execute("CREATE VIEW t AS SELECT 1 AS x, 2 AS y; GRANT SELECT ON t TO PUBLIC")
    db.execute("REVOKE EXECUTE ON FUNCTION lof_scores FROM PUBLIC")
    dsn = f"{reader.info.dsn} password={reader.info.password}"
    assert "permission denied" in CliRunner().invoke(main, ["scores", "t", "--dsn", dsn]).stderr
