"""A small tracked table, and checks of what is stored for it."""

import time

from tests.support.smoke import value

COLUMNS = "(id int PRIMARY KEY, lat float8, lon float8, note text)"
_LEFTOVERS = r"""
SELECT nspname::text FROM pg_namespace WHERE nspname LIKE 'pglof\_%'
UNION ALL SELECT relname FROM pg_class WHERE relname ~ '^(changes|pending|refresh)_\d|_lof(?!_idx)'
UNION ALL SELECT tgname FROM pg_trigger WHERE tgname LIKE 'pglof%'
UNION ALL SELECT view::text FROM lof_status
"""


def points(first, last):
    """A query for scattered rows (id, lat, lon), the same on every run."""
    return (
        "SELECT id, 45 + hashint4(id) / 2e9 AS lat, 5 + hashint4(-id) / 2e9 AS lon "
        f"FROM generate_series({first}, {last}) AS id"
    )


def add(connection, first, last=None, table="sites"):
    connection.execute(f"INSERT INTO {table} {points(first, first if last is None else last)}")


def make_sites(connection, count=60, table="sites", partitioned=False):
    connection.execute(f"CREATE TABLE {table} {COLUMNS} {'PARTITION BY RANGE (id)' * partitioned}")
    if partitioned:
        connection.execute(
            f"CREATE TABLE low PARTITION OF {table} FOR VALUES FROM (MINVALUE) TO (30);"
            f"CREATE TABLE high PARTITION OF {table} FOR VALUES FROM (30) TO (100000)"
        )
    add(connection, 1, count, table)


def track_sites(connection, count=60, table="sites", partitioned=False):
    make_sites(connection, count, table, partitioned)
    connection.execute("SELECT public.lof_track(%s, 5)", [table])


def status(connection, column, view="sites_lof"):
    return value(connection, f"SELECT {column} FROM lof_status WHERE view = %s::regclass", [view])


def stored(connection, view="sites_lof"):
    return connection.execute(f"SELECT * FROM {view} ORDER BY 1").fetchall()


def builds(connection, view="sites_lof"):
    """How many times the view has been built from nothing."""
    return value(
        connection, "SELECT generation FROM pglof.visible WHERE view = %s::regclass", [view]
    )


def leftovers(connection):
    return [name for (name,) in connection.execute(_LEFTOVERS)]


def assert_current(connection, view="sites_lof"):
    """The stored scores are those of a fresh lof_scores, and lof_status knows it."""
    query = "SELECT id, lof, k_distance, lrd FROM {} ORDER BY id"
    fresh = connection.execute(query.format("lof_scores(%s)"), [view]).fetchall()
    assert connection.execute(query.format(view)).fetchall() == fresh
    assert status(connection, "is_fresh", view) is True


def assert_refreshes(connection, view="sites_lof"):
    """The view is stale, says so, and is right after one refresh."""
    assert status(connection, "is_fresh", view) is False
    connection.execute("SELECT lof_refresh(%s)", [view])
    assert_current(connection, view)


def wait_until(connection, query, parameters=None):
    deadline = time.monotonic() + 120
    while not value(connection, query, parameters):
        assert time.monotonic() < deadline, f"never true: {query}"
        time.sleep(0.02)
