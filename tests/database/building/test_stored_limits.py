"""Calls that read stored tiles stay within the memory limit, and give the same answers."""

import psycopg
import pytest

from tests.support.memory import megabytes
from tests.support.servers import database
from tests.support.smoke import value
from tests.support.tracked import builds

LIMIT = 32
TABLES = """
SELECT setseed(0.5);
CREATE TABLE sites AS SELECT id, 40 + 10 * random() AS lat, 20 * random() AS lon
FROM generate_series(1, 250000) AS id;
ALTER TABLE sites ADD PRIMARY KEY (id);
CREATE VIEW new_sites AS SELECT id, lat + 0.001 AS lat, lon FROM sites WHERE id <= 40000;
CREATE VIEW flipped AS SELECT id, -lat AS lat, lon FROM sites WHERE id <= 12000;

-- In this many dimensions, one point's search reads every tile.
CREATE TABLE docs AS
SELECT id, (SELECT array_agg(random()) FROM generate_series(id, id + 127)) AS v
FROM generate_series(1, 12000) AS id;
ALTER TABLE docs ADD PRIMARY KEY (id);
CREATE VIEW new_docs AS SELECT * FROM docs WHERE id <= 300;

-- On the corners of a cube, each list holds 15 tied neighbours though k is 1.
CREATE TABLE corners AS
SELECT id, ARRAY(SELECT (id >> axis & 1)::float8 FROM generate_series(0, 14) AS axis) AS v
FROM generate_series(0, 32767) AS id;
ALTER TABLE corners ADD PRIMARY KEY (id);
-- The middle of a face is equally near all of its 512 corners.
CREATE VIEW faces AS SELECT id, array_fill(0.5::float8, '{9}') || v[1:6] AS v
FROM corners WHERE id < 700;

ANALYZE;
SELECT lof_track('sites', 10), lof_track('docs', 10), lof_track('corners', 1);
"""


@pytest.fixture(scope="module")
def tracked_template(server, template):
    with database(server, template) as name:
        with psycopg.connect(server.dsn(name), autocommit=True) as connection:
            connection.execute(TABLES)
        yield name


@pytest.fixture
def db(server, tracked_template):
    """A new backend, whose peak no earlier test has raised."""
    with (
        database(server, tracked_template) as name,
        psycopg.connect(server.dsn(name), autocommit=True) as connection,
    ):
        yield connection


def within_limit(db, query):
    """Run a query under the limit, and check how far the backend's own memory rose."""
    db.execute(f"SELECT pglof.warm(); SET pglof.max_memory = '{LIMIT}MB'")
    before, shared = megabytes(db, "VmRSS"), megabytes(db, "RssShmem")
    try:
        return db.execute(query).fetchall()
    finally:
        # The peak also counts the server's shared buffers, as the backend touches them.
        shared = megabytes(db, "RssShmem") - shared
        assert megabytes(db, "VmHWM") - before - shared < LIMIT
        db.execute("RESET pglof.max_memory")


@pytest.mark.parametrize(
    "call",
    [
        "lof_predict_all('sites_lof', 'new_sites')",
        "lof_predict_all('docs_lof', 'new_docs')",
        "lof_predict_all('corners_lof', 'faces')",
        "lof_check('flipped', baseline => 'sites_lof')",
        "lof_explain('docs_lof', 7)",
    ],
)
def test_a_call_stays_within_the_limit_and_gives_the_same_bits(db, call):
    query = f"SELECT * FROM {call}"
    limited = within_limit(db, query)
    assert limited
    assert limited == db.execute(query).fetchall()


def test_candidates_that_do_not_fit_are_refused_within_the_limit(db):
    with pytest.raises(psycopg.errors.OutOfMemory, match=f"limit is {LIMIT} MB"):
        within_limit(db, "SELECT count(*) FROM lof_predict_all('sites_lof', 'sites')")


def test_a_point_that_ties_with_every_row_is_refused_within_the_limit(db):
    # From so far away, all the rows are equally near.
    with pytest.raises(psycopg.errors.OutOfMemory, match=f"limit is {LIMIT} MB"):
        within_limit(db, "SELECT lof_predict('docs_lof', array_fill(1e18::float8, '{128}'))")


@pytest.mark.parametrize(("changed", "generation"), [(5, 1), (1500, 2)])
def test_a_refresh_follows_the_log_or_rebuilds_within_the_limit(db, changed, generation):
    db.execute("UPDATE sites SET lat = lat + 0.01 WHERE id <= %s", [changed])
    # A rebuild's own statements sort and hash, which the server's settings bound.
    db.execute("SET work_mem = '1MB'; SET maintenance_work_mem = '1MB'")
    within_limit(db, "SELECT lof_refresh('sites')")
    assert builds(db) == generation
    assert not differences(db, "sites_lof")


def test_a_build_by_regions_with_long_ties_stays_within_the_limit(db):
    within_limit(db, "SELECT lof_refresh('corners', rebuild => true)")
    assert not differences(db, "corners_lof")


def differences(db, view):
    columns = "SELECT id, lof, k_distance, lrd FROM"
    query = f"SELECT count(*) FROM ({columns} lof_scores('{view}') EXCEPT {columns} {view}) AS d"
    return value(db, query)
