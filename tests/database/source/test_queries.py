"""A query in place of a source, and what the planner expects of a call."""

import numpy as np
import psycopg
import pytest

from pglof import LofError
from pglof.database.source.queries import open_origin
from pglof.spec.calls import Scores
from tests.support.tables import load

POINTS = np.vstack([np.random.default_rng(0).normal([48, 11], 0.4, (80, 2)), [-48, 11]])
KEPT = "SELECT * FROM sites WHERE id % 4 <> 0"
CALLS = {
    "scores": {"k": 5, "partition_by": ["kind"]},
    "neighbors": {"k": 3},
    "explain": {"key": "81"},
    "predict": {"point": [48, 12]},
    "predict_all": {"candidates": "sites"},
    "tune": {"ks": [5, 9], "contaminations": [0.1]},
    "check": {"baseline": "good"},
    "assert": {"max_failures": 1},
}


def test_every_call_that_reads_gives_what_a_view_would(client):
    load(client.connection, "sites", POINTS, [*"ab" * 40, "a"])
    client.sql(f"CREATE VIEW kept AS {KEPT}")
    client.sql("CREATE VIEW good AS SELECT * FROM sites WHERE lat > 0")
    client.sql("SET default_transaction_read_only = on")
    for name, arguments in CALLS.items():
        assert client.call(name, query=KEPT, **arguments) == client.call(
            name, source="kept", **arguments
        )
    with pytest.raises(LofError, match="the check of the query failed on 1 row"):
        client.call("assert", query=KEPT)


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM sites;",
        "TABLE sites ; -- all of it\n /* truly */ ",
        "SELECT * FROM sites WHERE kind IS DISTINCT FROM 'a;--b' -- no bracket",
        "WITH s AS (SELECT * FROM sites) SELECT s.*, $q$'\\$1$q$ AS q, ROW(1, 2) FROM s",
        "SELECT * FROM sites AS a JOIN (SELECT id, kind FROM sites) AS b ON a.id = b.id",
        '(SELECT id, lat::degrees AS "Lat", lon AS r, lon AS "LON", lon AS s FROM sites)',
        "SELECT id, format('POINT(%s %s)', lon, lat) FROM sites ORDER BY random()",
        "SELECT id, lat || '°' AS lat, lon FROM sites, generate_series(1, 1) AS q",
    ],
)
def test_any_select_will_do(client, query):
    load(client.connection, "sites", POINTS)
    client.sql("CREATE DOMAIN degrees AS numeric(20, 16)")
    found, expected = (
        client.call("scores", **given) for given in ({"query": query}, {"source": "sites"})
    )
    assert found.columns["key"] == expected.columns["key"]
    np.testing.assert_allclose(found.columns["lof"], expected.columns["lof"])


@pytest.mark.postgis
def test_a_query_gives_columns_of_any_type(db):
    load(db, "sites", POINTS, ["a"] * 81)
    db.execute("CREATE TYPE kind AS ENUM ('a')")
    call = "SELECT id, lof FROM lof_scores(query => %s, metric => %s, partition_by => '{kind}')"
    for value, metric in [
        ("ST_Point(lon, lat, 4326)", None),
        ("ST_Point(lon, lat)::geography", None),
        ("ARRAY[lat, lon]", "haversine"),
        ("ARRAY[lat, lon]::vector", "haversine"),
    ]:
        query = f"SELECT id, {value}, kind::kind FROM sites"
        found = db.execute(call, [query, metric]).fetchall()
        expected = db.execute("SELECT id, lof FROM lof_scores('sites')").fetchall()
        np.testing.assert_allclose(sorted(found), sorted(expected), 1e-3)


def test_a_query_means_what_it_does_in_the_callers_session(client):
    load(client.connection, "sites", POINTS)
    client.sql(
        """CREATE SCHEMA mine; CREATE TABLE mine.sites AS
        SELECT timestamptz '2024-01-02 00:00 UTC' + id * interval '1 hour' AS id, lat, lon
        FROM sites;
        CREATE FUNCTION mine.array_agg(float8) RETURNS float8[] RETURN '{1}'::float8[];
        SET search_path = mine, public; SET TimeZone = 'America/New_York'; SET DateStyle = German"""
    )
    query = "SELECT * FROM sites WHERE id::date = '03.01.2024'"
    keys = sorted(client.call("scores", query=query).columns["key"])
    assert (len(keys), keys[0]) == (24, "2024-01-03 05:00:00+00")
    (batch,) = client.batches("scores", query=query)
    assert sorted(batch.columns["key"]) == keys
    with pytest.raises(LofError, match="24 too_few_points"):
        client.call("assert", query=query, k=30)
    assert client.sql("SHOW TimeZone").fetchone() == ("America/New_York",)


def test_a_query_keeps_its_columns_collations(client):
    """They decide which groups are equal, and which key is the lowest."""
    load(client.connection, "sites", POINTS, ["a"] * 81)
    client.sql('CREATE COLLATION mine FROM "C"')
    query = "SELECT id, lat, lon, kind COLLATE mine AS kind FROM sites"
    grouped = client.call("scores", query=query, partition_by=["kind"])
    assert grouped == client.call("scores", source="sites")
    origin = Scores(**client.resolved("scores", {"query": query})).origin
    with client.transaction() as db:
        collations = [column.collate for column in open_origin(db, origin).columns]
    assert collations == ["", "", "", " COLLATE public.mine"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM sites RETURNING *", "must be one SELECT"),
        ("WITH gone AS (DELETE FROM sites RETURNING *) TABLE gone", "must be one SELECT"),
        ("TABLE sites; DELETE FROM sites", "must be one SELECT"),
        ("TABLE sites; TABLE sites", "must be one SELECT"),
        ("SELECT * INTO copy FROM sites", "must be one SELECT"),
        ("EXPLAIN ANALYZE DELETE FROM sites", "must be one SELECT"),
        ("SHOW ALL", "must be one SELECT"),
        ("", "must be one SELECT"),
        ("TABLE sites) AS a, (SELECT 1", "syntax error"),
        ("SELECT * FROM nowhere", '"nowhere" does not exist'),
        ("SELECT * FROM sites AS a JOIN sites AS b USING (id)", "different names"),
        ("SELECT", "has no columns"),
        ("SELECT id FROM sites", 'no coordinates among the columns of the query: "id"'),
        ("SELECT lat / (id - 9) AS lat, lon FROM sites", "division by zero"),
    ],
)
def test_anything_else_is_refused_and_changes_nothing(client, query, message):
    load(client.connection, "sites", POINTS)
    with pytest.raises(LofError, match=message):
        client.call("scores", query=query)
    assert client.sql("SELECT count(*), to_regclass('copy') FROM sites").fetchone() == (81, None)


def test_a_source_or_a_query_is_needed_and_not_both(db):
    load(db, "sites", POINTS)
    for call, message in [
        ("lof_scores('sites', query => 'TABLE sites')", "cannot be used together"),
        ("lof_scores()", "source must be"),
        ("lof_predict('sites', '{}')", "point has 0 coordinates"),
        ("lof_predict_all('sites')", "candidates must be"),
    ]:
        with pytest.raises(psycopg.errors.InvalidParameterValue, match=message):
            db.execute(f"SELECT * FROM {call}")
    found = db.execute("SELECT lof > 9 FROM lof_explain(query => 'TABLE sites', key => 81)")
    assert found.fetchone() == (True,)


def test_a_query_runs_with_the_callers_rights(db, role):
    load(db, "sites", POINTS)
    reader = role()
    call = "SELECT count(*) FROM lof_scores(query => 'SELECT id, lat, lon FROM sites')"
    with pytest.raises(psycopg.errors.InsufficientPrivilege):
        reader.execute(call)
    db.execute(
        f"GRANT SELECT (id, lat, lon) ON sites TO {reader.info.user};"
        "ALTER TABLE sites ENABLE ROW LEVEL SECURITY; CREATE POLICY p ON sites USING (id <= 30)"
    )
    assert reader.execute(call).fetchone() == (30,)


def test_an_endless_query_is_refused_at_the_memory_limit(client):
    client.sql("SET pglof.max_memory = '8MB'; SET statement_timeout = '60s'")
    query = "SELECT generate_series(1, 1e12::bigint) AS x, random() AS y"
    with pytest.raises(LofError, match="the query at k = 20 needs more than"):
        client.call("scores", query=query)


def test_the_planner_expects_many_rows_unless_top_is_given(db):
    def plan(query):
        return db.execute(f"EXPLAIN (FORMAT json) {query}").fetchone()[0][0]["Plan"]

    load(db, "sites", POINTS)
    for call in ("scores('sites')", "neighbors('sites')", "predict_all('sites', 'sites')"):
        assert plan(f"SELECT * FROM lof_{call}")["Plan Rows"] >= 100_000
    assert plan("SELECT * FROM lof_scores((SELECT 'sites'::regclass))")["Plan Rows"] >= 100_000
    assert plan("SELECT * FROM lof_scores('sites', top => 7)")["Plan Rows"] == 7
    db.execute("CREATE TABLE t AS SELECT n AS id FROM generate_series(1, 20000) n; ANALYZE t")
    joined = (
        "SELECT * FROM t JOIN lof_scores('t', 5) a USING (id) JOIN lof_scores('t', 9) b USING (id)"
    )
    assert "Nested Loop" not in str(plan(joined))
