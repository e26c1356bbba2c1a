"""Memory limits and cancelling."""

import re
from pathlib import Path

import numpy as np
import psycopg
import pytest

from pglof import LofError
from tests.support.tables import load


def peak_megabytes(db):
    status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
    return int(re.search(r"VmHWM:\s+(\d+)", status)[1]) / 1024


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


@pytest.mark.parametrize("name", HUNGRY)
def test_the_backend_stays_within_the_limit_as_it_refuses(db, name):
    query, k = HUNGRY[name]
    db.execute(f"CREATE VIEW v AS {query}; SELECT pglof.warm(); SET pglof.max_memory = '100MB'")
    before = peak_megabytes(db)
    with pytest.raises(psycopg.errors.OutOfMemory, match="limit is 100 MB") as raised:
        db.execute(f"SELECT count(*) FROM lof_scores('v', {k})")
    assert ("tied" in str(raised.value)) == ("ties" in name)
    assert peak_megabytes(db) - before < 110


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
