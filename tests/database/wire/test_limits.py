"""Memory limits and cancelling."""

from contextlib import suppress
from pathlib import Path

import numpy as np
import psycopg
import pytest

from pglof import LofError
from tests.support.memory import megabytes, private_peak
from tests.support.tables import load


def peak_megabytes(db):
    return megabytes(db, "VmHWM")


def test_a_refusal_gives_the_need_the_limit_and_the_way_out(client):
    load(client.connection, "sites", np.random.default_rng(0).random((20_000, 2)))
    client.sql("ANALYZE sites; SET pglof.max_memory = '16MB'")
    assert len(client.call("scores", source="sites", k=10)) == 20_000
    with pytest.raises(LofError, match=r"about 2\d\d MB .* limit is 16 MB\. lof_track") as raised:
        client.call("scores", source="sites", k=1000)
    assert raised.value.sqlstate == "53200"


def test_the_setting_cannot_raise_the_installers_limit(db):
    db.execute("CREATE VIEW v AS SELECT n AS x, n AS y FROM generate_series(1, 400000) AS n")
    db.execute("SET pglof.max_memory = '1TB'")
    with pytest.raises(psycopg.errors.OutOfMemory, match="limit is 4,096 MB"):
        db.execute("SELECT * FROM lof_scores('v', 1000)")


ENDLESS = "(SELECT generate_series(1, 10000000000) AS n) AS s"
HUNGRY = {
    "an endless view": (f"SELECT random() AS x, random() AS y FROM {ENDLESS}", 10),
    "endless arrays": (f"SELECT array_fill(random(), ARRAY[2000]) AS v FROM {ENDLESS}", 10),
    "long keys": (f"SELECT repeat('x', 900) || n AS id, n AS x, n AS y FROM {ENDLESS}", 10),
    "keys that grow": (
        f"SELECT repeat('x', (n / 30)::int) AS id, n AS x, n AS y FROM {ENDLESS}",
        10,
    ),
    "a huge k": ("SELECT random() AS x, random() AS y FROM generate_series(1, 50000)", 1000),
    # From so far away, all the other rows are equally near.
    "ties everywhere": (
        "SELECT CASE WHEN n <= 40 THEN n * 1e18 ELSE random() END AS x, 0 AS y "
        "FROM generate_series(1, 80000) AS n",
        40,
    ),
}


@pytest.mark.fresh
@pytest.mark.parametrize("name", HUNGRY)
def test_the_backend_stays_within_the_limit_as_it_refuses(db, name):
    query, k = HUNGRY[name]
    db.execute(f"CREATE VIEW v AS {query}; SELECT pglof.warm(); SET pglof.max_memory = '100MB'")
    before = peak_megabytes(db)
    with pytest.raises(psycopg.errors.OutOfMemory, match="limit is 100 MB") as raised:
        db.execute(f"SELECT count(*) FROM lof_scores('v', {k})")
    assert ("tied" in str(raised.value)) == ("ties" in name)
    assert peak_megabytes(db) - before < 110


@pytest.mark.fresh
@pytest.mark.parametrize(
    "call",
    [
        "lof_scores('v', 20)",
        "lof_scores('v', 10, k_max => 15, method => 'loop', scale => 'robust', components => 2)",
        "lof_neighbors('v', 5)",
        "lof_tune('v', '{5,10,15}')",
        "lof_track('v', 10)",
    ],
)
def test_a_call_that_is_let_through_stays_within_its_estimate(db, call):
    db.execute(
        "CREATE TABLE v AS SELECT random() AS x, random() AS y, n::text AS id "
        "FROM generate_series(1, 200000) n"
    )
    db.execute("SELECT pglof.warm(); SELECT count(*) FROM v")
    db.execute("SET pglof.max_memory = '160MB'")
    before = peak_megabytes(db)
    assert db.execute(f"SELECT count(*) FROM (SELECT {call}) AS r").fetchone()[0] > 0
    # A build also touches the server's shared buffers, and sorts for its indexes.
    assert peak_megabytes(db) - before < 160 + 128 * ("track" in call)


@pytest.mark.fresh
def test_a_check_with_regions_and_many_failures_stays_within_the_limit(db):
    db.execute("""
        CREATE TABLE v AS SELECT lat, lon, floor(lat) AS state,
               CASE WHEN n % 5 > 0 THEN floor(lon) ELSE n / 5 % 40 END AS zip
        FROM (SELECT n, 40 * random() AS lat, 40 * random() AS lon
              FROM generate_series(1, 100000) AS n) AS s;
        SELECT pglof.warm()""")
    check = "SELECT count(hint) FROM lof_check('v', regions => '{state,zip}')"
    with private_peak(db) as peak:
        # Raise the limit until the call is let through.
        for limit in range(120, 200, 10):
            db.execute(f"SET pglof.max_memory = '{limit}MB'")
            with suppress(psycopg.errors.OutOfMemory):
                assert db.execute(check).fetchone()[0] > 10_000
                break
    assert peak[0] < limit < 190


@pytest.mark.parametrize(("rows", "dimensions", "k"), [(200_000, 2, 1000), (300_000, 60, 10)])
def test_a_timeout_ends_a_long_search_and_the_connection_goes_on(db, rows, dimensions, k):
    columns = [f"c{axis}" for axis in range(dimensions)]
    values = ", ".join(f"random() AS {column}" for column in columns)
    db.execute(f"CREATE VIEW v AS SELECT {values} FROM generate_series(1, {rows})")
    db.execute("SELECT pglof.warm(); SET statement_timeout = '1500ms'")
    with pytest.raises(psycopg.errors.QueryCanceled) as raised:
        db.execute(f"SELECT count(*) FROM lof_scores('v', {k}, columns => %s)", [columns])
    assert raised.value.diag.message_primary == "canceling statement due to statement timeout"
    db.execute("RESET statement_timeout")
    load(db, "sites", np.random.default_rng(0).random((30, 2)))
    assert db.execute("SELECT count(lof) FROM lof_scores('sites')").fetchone() == (30,)


LONG_KEYS = {
    "all long": ("repeat(md5(n::text), 190)", 1400),
    "long after the first": ("repeat(md5(n::text), CASE WHEN n > 300 THEN 320 ELSE 1 END)", 12_000),
    "wide letters": ("repeat(md5(n::text), 100) || chr(128512)", 3000),
}


@pytest.mark.fresh
@pytest.mark.parametrize(
    ("keys", "call"),
    [
        ("all long", "lof_neighbors('v', 50)"),
        ("all long", "lof_scores('v', 50)"),
        ("wide letters", "lof_neighbors('v', 20)"),
        ("long after the first", "lof_track('v', 5)"),
        ("wide letters", "lof_track('v', 5, partition_by => '{kind}')"),
    ],
)
def test_long_keys_stay_within_the_limit(db, keys, call):
    key, rows = LONG_KEYS[keys]
    db.execute(
        f"CREATE TABLE v AS SELECT {key} AS id, random() AS x, random() AS y, "
        f"repeat('k', 500) || n % 3 AS kind FROM generate_series(1, {rows}) AS n;"
        "SELECT pglof.warm(); SET pglof.max_memory = '64MB'"
    )
    with private_peak(db) as peak:
        assert db.execute(f"SELECT count(*) FROM (SELECT {call}) AS r").fetchone()[0] > 0
    assert peak[0] < 64
    if "track" in call:
        same = "SELECT count(*) FROM v JOIN v_lof USING (id, x, y) WHERE lof IS NOT NULL"
        assert db.execute(same).fetchone() == (rows,)


@pytest.mark.fresh
def test_a_refresh_of_long_keys_stays_within_the_limit(db):
    rows = "SELECT repeat(md5(n::text), %s), random(), random() FROM generate_series(%s::int, %s) n"
    db.execute("CREATE TABLE v (id text PRIMARY KEY, x float8, y float8)")
    db.execute(f"INSERT INTO v {rows}", [1, 1, 20_000])
    db.execute("SELECT lof_track('v', 1); SET pglof.max_memory = '64MB'")
    db.execute(f"INSERT INTO v {rows}", [1500, 20_001, 21_500])
    with private_peak(db) as peak:
        db.execute("SELECT lof_refresh('v')")
    assert peak[0] < 64
    assert db.execute("SELECT rows, is_fresh FROM lof_status").fetchone() == (21_500, True)


def test_rows_that_cross_in_pieces_score_as_those_that_cross_at_once(client):
    client.sql(
        "CREATE TABLE v AS SELECT CASE WHEN n % 9000 > 0 THEN n::text END AS id, n % 3 AS kind, "
        "random() AS x, nullif(random(), 0) AS y FROM generate_series(1, 20000) AS n;"
        "INSERT INTO v VALUES ('', NULL, 1, NULL), (repeat('long', 90000), 1, 2, 2)"
    )
    arguments = {"source": "v", "k": 3, "partition_by": ["kind"]}
    pieces = {row["key"]: row["lof"] for row in client.call("scores", **arguments)}
    pieces["long"] = pieces.pop("long" * 90000)
    client.sql("UPDATE v SET id = 'long' WHERE length(id) > 9")
    assert {row["key"]: row["lof"] for row in client.call("scores", **arguments)} == pieces


def test_pieces_come_from_the_statements_own_snapshot_and_leave_no_cursor(db):
    db.execute(
        "CREATE TABLE v AS SELECT array_fill(n + 0., ARRAY[200]) a FROM generate_series(1, 30) n"
    )
    with db.transaction():
        scored = db.execute(
            "WITH gone AS (DELETE FROM v RETURNING 1) "
            "SELECT (SELECT count(*) FROM gone), (SELECT count(*) FROM lof_scores('v', 3))"
        )
        assert scored.fetchone() == (30, 30)
        assert db.execute("SELECT count(*) FROM pg_cursors WHERE name <> ''").fetchone() == (0,)


@pytest.mark.system
def test_more_values_than_one_array_holds_are_scored(db):
    db.execute(
        "CREATE EXTENSION vector; CREATE VIEW v AS SELECT n AS id, n / 50 AS kind, "
        "array_fill(CASE n WHEN 77 THEN 9e5 ELSE n END, ARRAY[1536])::vector(1536) AS embedding "
        "FROM generate_series(1, 44000) AS n"
    )
    found = (
        "SELECT count(lof), (array_agg(id))[1] FROM lof_scores('v', 5, partition_by => '{kind}')"
    )
    assert db.execute(found).fetchone() == (43_999, 77)


@pytest.mark.fresh
def test_no_thread_outlives_a_call(db):
    db.execute(
        "CREATE VIEW v AS SELECT random() AS x, random() AS y FROM generate_series(1, 99000)"
    )
    db.execute("SELECT pglof.warm(); SELECT count(*) FROM lof_scores('v', components => 2)")
    assert len(list(Path(f"/proc/{db.info.backend_pid}/task").iterdir())) == 1
