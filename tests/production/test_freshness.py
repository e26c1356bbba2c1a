"""Stored scores are never called fresh when they are wrong, and lof_status says what is."""

from contextlib import suppress

import numpy as np
import psycopg
import pytest

from pglof.client import Client
from pglof.spec.errors import LofError
from tests import oracle
from tests.support.servers import SETTINGS
from tests.support.smoke import value
from tests.support.tables import assert_equals_fresh
from tests.support.tracked import (
    add,
    assert_current,
    builds,
    make_sites,
    points,
    status,
    stored,
    track_sites,
    wait_until,
)


def track(client, count=60):
    make_sites(client.connection, count)
    client.call("track", source="sites", k=5)


def assert_refreshes(client, view="sites_lof"):
    assert status(client.connection, "is_fresh", view) is False
    client.call("refresh", source=view)
    assert_equals_fresh(client, view)


PARENTS = {
    "partition": (
        "CREATE TABLE p (LIKE sites) PARTITION BY RANGE (id);"
        "ALTER TABLE p ATTACH PARTITION sites DEFAULT",
        "INSERT INTO p VALUES (61, 45, 5)",
        "ALTER TABLE p DETACH PARTITION sites",
    ),
    "child": (
        "CREATE TABLE p (LIKE sites); ALTER TABLE sites INHERIT p",
        "UPDATE p SET lat = 0 WHERE id = 1",
        "ALTER TABLE sites NO INHERIT p",
    ),
    "child that shares no tracked column": (
        "CREATE TABLE p (note text); ALTER TABLE sites INHERIT p",
        "DELETE FROM p WHERE ctid = '(0,1)'",
        "ALTER TABLE sites NO INHERIT p",
    ),
}


@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize("kind", PARENTS)
def test_a_write_through_a_parent_that_has_gone_again_is_followed(client, kind, at_once):
    track(client)
    try:
        for statement in [";".join(PARENTS[kind])] if at_once else PARENTS[kind]:
            client.sql(statement)
    except psycopg.errors.FeatureNotSupported:
        # Older servers refuse a parent to a table whose triggers have transition tables.
        assert_equals_fresh(client, "sites_lof")
    else:
        assert_refreshes(client)


def test_a_parent_with_no_columns_is_heard_of(db):
    track_sites(db)
    with suppress(psycopg.errors.FeatureNotSupported):
        db.execute(
            "CREATE TABLE p (); ALTER TABLE sites INHERIT p; DELETE FROM p WHERE ctid = '(0,1)';"
            "ALTER TABLE sites NO INHERIT p"
        )
    db.execute("SELECT lof_refresh()")
    assert_current(db)


def test_options_that_are_edited_by_hand_make_the_next_refresh_a_rebuild(db):
    track_sites(db)
    db.execute("""UPDATE pglof.owned SET options = options || '{"k": 4}'""")
    assert status(db, "is_fresh") is False
    db.execute("SELECT lof_refresh()")
    assert_current(db)


def test_a_change_to_another_column_needs_no_rebuild(db):
    track_sites(db)
    db.execute("ALTER TABLE sites ADD more int, DROP note; CREATE INDEX ON sites (lat); ANALYZE")
    assert_current(db)


def test_triggers_that_were_off_within_the_refreshs_own_transaction_are_noticed(db):
    make_sites(db)
    with db.transaction():
        db.execute("SELECT lof_track('sites', 5); ALTER TABLE sites DISABLE TRIGGER pglof_1_insert")
        add(db, 61)
        db.execute("ALTER TABLE sites ENABLE TRIGGER pglof_1_insert")
    assert status(db, "is_fresh") is False


def test_a_view_stays_fresh_on_a_standby_and_after_a_crash(own_server, new_server, connect):
    replica = new_server()
    replica.start(standby_of=own_server)
    track_sites(connect(own_server.dsn()))
    standby = connect(replica.dsn())
    wait_until(standby, "SELECT count(*) FROM lof_status")
    assert_current(standby)
    own_server.stop("immediate")
    own_server.start(settings=SETTINGS)
    assert_current(connect(own_server.dsn()))


def load_shapes(client, first, last, shape="ST_Point(lon, lat, 4326)"):
    client.sql(f"INSERT INTO sites SELECT id, {shape} FROM ({points(first, last)}) AS p")


@pytest.mark.postgis
@pytest.mark.parametrize("rows", [30, 300])
def test_the_metric_follows_the_srid_that_an_empty_table_gets(client, rows):
    client.sql("CREATE TABLE sites (id int PRIMARY KEY, geom geometry)")
    client.call("track", source="sites", k=5)
    client.call("track", source="sites", k=5, metric="euclidean", name="flat")
    load_shapes(client, 1, rows)
    for change, metric in (
        ("SELECT", "haversine"),
        ("UPDATE sites SET geom = ST_Transform(geom, 3857)", "euclidean"),
    ):
        client.sql(change)
        assert_refreshes(client)
        assert_refreshes(client, "flat")
        assert status(client.connection, "metric") == metric
        assert status(client.connection, "metric", "flat") == "euclidean"
        plain = client.call("scores", source="sites", k=5).columns["lof"]
        assert client.call("scores", source="sites_lof").columns["lof"] == plain


@pytest.mark.postgis
def test_a_first_row_of_another_srid_fails_the_refresh_as_it_fails_lof_scores(client):
    client.sql("CREATE TABLE sites (id int PRIMARY KEY, geom geometry)")
    load_shapes(client, 1, 30)
    client.call("track", source="sites", k=5)
    client.sql("DELETE FROM sites WHERE id = 1")
    client.sql("VACUUM sites")
    load_shapes(client, 31, 31, "ST_Point(lon, lat, 4269)")
    with pytest.raises(LofError, match="mixes SRIDs"):
        client.call("refresh", source="sites")


@pytest.mark.postgis
@pytest.mark.parametrize(
    ("srid", "unit", "meridian"), [(4807, 0.9, 2.33722917), (4805, 1, -17.6666666666667)]
)
def test_an_srids_unit_and_meridian_are_applied(client, srid, unit, meridian):
    given = np.random.default_rng(0).uniform([80, -180], [90, 180], (60, 2)) / unit
    client.sql("CREATE TABLE sites (id int PRIMARY KEY, geom geometry)")
    for key, (y, x) in enumerate(given.tolist()):
        client.sql("INSERT INTO sites VALUES (%s, ST_Point(%s, %s, %s))", [key, x, y, srid])
    degrees = given * unit + [0, meridian]
    expected = oracle.lof([(lat, lon % 360) for lat, lon in degrees], k=5, metric="haversine")
    rows = sorted(client.call("scores", source="sites", k=5), key=lambda row: row["id"])
    for stage in ("lof", "k_distance"):
        np.testing.assert_allclose([row[stage] for row in rows], getattr(expected, stage), 1e-9)

    # PostGIS also shifts the datum, which moves a point by some hundreds of metres.
    moved = "ST_Translate(ST_Transform(geom, 4326), 1e-5, 0)"
    client.sql(f"CREATE VIEW wgs84 AS SELECT id, {moved} AS geom FROM sites")
    found = client.call("predict_all", source="sites", candidates="wgs84", k=1)
    assert max(found.columns["k_distance"]) < 1000


def test_key_labels_that_are_swapped_while_a_change_is_pending_are_followed(client):
    labels = ", ".join(f"'{number}'" for number in range(1, 31))
    client.sql(
        f"CREATE TYPE label AS ENUM ({labels}); CREATE TYPE pair AS (label label, n int);"
        f"CREATE TABLE sites AS SELECT id::text::label, lat, lon FROM ({points(1, 30)}) AS p;"
        "CREATE TABLE pairs AS SELECT (id, 0)::pair AS id, lat, lon FROM sites"
    )
    for table in ("sites", "pairs"):
        client.sql(f"ALTER TABLE {table} ADD PRIMARY KEY (id)")
        client.call("track", source=table, k=5)
        client.sql(f"UPDATE {table} SET lat = 0 WHERE ctid = '(0,1)'")
    for old, new in (("1", "spare"), ("2", "1"), ("spare", "2")):
        client.sql(f"ALTER TYPE label RENAME VALUE '{old}' TO '{new}'")
    assert_refreshes(client)
    assert_refreshes(client, "pairs_lof")


def test_no_key_or_label_is_read_as_null(client):
    lowest = [-(2**63) + step for step in range(40)]
    client.sql("CREATE TABLE sites (id bigint UNIQUE, lat float8, lon float8, kind float8)")
    client.sql(
        f"INSERT INTO sites SELECT (%s::bigint[])[id], lat, lon, -1.2345678912345e308 "
        f"FROM ({points(1, 41)}) AS p",
        [lowest],
    )
    for call in ("scores", "neighbors"):
        found = client.call(call, source="sites", k=5).columns
        assert set(found["id"]) == {*lowest, None}
        assert set(found["key"]) == {*map(str, lowest), None}
    client.call("track", source="sites", k=5, partition_by=["kind"])
    client.sql("UPDATE sites SET lat = 0 WHERE id = -9223372036854775783")
    assert_refreshes(client)
    shown = "(SELECT id, lat, lon, kind FROM {}) AS r"
    assert stored(client.connection, shown.format("sites_lof")) == stored(
        client.connection, shown.format("sites")
    )
    assert client.call("check", source="sites", k=5).columns["id"] == [-9223372036854775783]


KEYS = {
    "pair": "ROW(id, CASE WHEN id % 2 = 0 THEN 'a \"b\"' END)::pair",
    "single": "ROW(id)::single",
    "named_pair": "ROW(id, 'a')::named_pair",
    "int4range": "int4range(id, id + 2)",
    "int4multirange": "int4multirange(int4range(id, id + 2))",
    "bytea": "int4send(id)",
    "inet": "'10.0.0.0'::inet + id",
    "interval": "id * interval '1 day 1.5 s'",
    "money": "id::money / 3",
    "real": "id / 7.0",
    "jsonb": "jsonb_build_object('a', id)",
    "bit(9)": "id::bit(9)",
    "char(7)": "id",
}


def test_a_key_of_any_type_is_followed_through_the_log(client):
    client.sql(
        "CREATE TYPE pair AS (n int, t text); CREATE TYPE single AS (n int);"
        "CREATE DOMAIN named_pair AS pair"
    )
    for at, (type_name, key) in enumerate(KEYS.items()):
        table, view = f"t{at}", f"t{at}_lof"
        insert = f"INSERT INTO {table} SELECT {key}, lat, lon FROM"
        client.sql(f"CREATE TABLE {table} (id {type_name} PRIMARY KEY, lat float8, lon float8)")
        client.sql(f"{insert} ({points(1, 30)}) AS p")
        client.call("track", source=table, k=4)
        client.sql(f"{insert} ({points(31, 32)}) AS p; DELETE FROM {table} WHERE ctid = '(0,1)'")
        client.sql(f"UPDATE {table} SET lat = 0 WHERE ctid = '(0,2)'")
        client.call("refresh", source=table)
        fresh = client.call("scores", source=view).columns
        kept = client.sql(f"SELECT concat(id), lof FROM {view}").fetchall()
        assert {key.rstrip(): lof for key, lof in kept} == dict(
            zip(fresh["key"], fresh["lof"], strict=True)
        )
        assert builds(client.connection, view) == 1, type_name


def test_a_key_that_prints_as_a_name_is_not_trusted_to_the_log(db):
    db.execute("CREATE TABLE sites (id regclass PRIMARY KEY, lat float8, lon float8)")
    db.execute("INSERT INTO sites SELECT oid, random(), random() FROM pg_class LIMIT 30")
    db.execute("SELECT lof_track('sites', 5)")
    assert status(db, "is_fresh") is None


@pytest.mark.parametrize(
    ("columns", "good", "bad"),
    [
        ("v float8[]", "ARRAY[lat, lon]", "'{1,2,3}'"),
        ("x text, y text", "lat, lon", "'1,234', '5'"),
    ],
)
def test_a_refresh_that_keeps_failing_shows_in_the_status(client, columns, good, bad):
    client.sql(f"CREATE TABLE sites (id int PRIMARY KEY, {columns})")
    client.sql(f"INSERT INTO sites SELECT id, {good} FROM ({points(1, 30)}) AS p")
    client.call("track", source="sites", k=5)
    for key, source in ((31, "sites"), (32, None)):
        client.sql(f"INSERT INTO sites VALUES ({key}, {bad})")
        assert status(client.connection, "problem") is None
        try:
            client.call("refresh", source=source)
        except LofError:
            assert source
        assert "failed on the source's data (SQLSTATE 22000)" in status(
            client.connection, "problem"
        )
        client.sql(f"DELETE FROM sites WHERE id = {key}")
        assert_refreshes(client)


def test_forced_row_level_security_and_timeouts_show_in_the_status(owner, connect):
    track_sites(owner)
    owner.execute("ALTER TABLE sites ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    assert "NO FORCE ROW LEVEL SECURITY" in status(owner, "problem")
    owner.execute("ALTER TABLE sites NO FORCE ROW LEVEL SECURITY")
    holder = connect()
    with holder.transaction(), pytest.raises(psycopg.errors.QueryCanceled):
        holder.execute("LOCK pglof_1.lists")
        with owner.transaction():
            owner.execute("SET LOCAL statement_timeout = 1500")
            owner.execute("SELECT lof_refresh('sites')")
    assert "by a cancel or a timeout" in status(owner, "problem")
    owner.execute("SELECT lof_refresh()")
    assert status(owner, "problem") is None


@pytest.mark.parametrize("duplicates", ["distinct", "keep"])
def test_a_build_by_regions_says_what_a_build_in_memory_says(client, duplicates):
    make_sites(client.connection, 9000)
    client.sql(
        "UPDATE sites SET note = CASE WHEN id <= 3 THEN 'tiny' WHEN id <= 10 THEN 'small' END,"
        "lat = CASE WHEN id = 11 THEN NULL WHEN id IN (12, 13) THEN 99 ELSE lat END"
    )
    options = {"k": 5, "partition_by": ["note"], "contamination": 0.01, "duplicates": duplicates}
    client.call("track", source="sites", **options)
    in_memory = client.messages.copy()
    client.messages.clear()
    client.sql("SET pglof.max_memory = '2MB'")
    client.call("refresh", source="sites", rebuild=True)
    assert value(client.connection, "SELECT is_called FROM pglof_1.tile_ids")
    assert client.messages == in_memory and len(in_memory) == 3
    assert "3 in a group with too few locations" in in_memory[0].text


def test_a_client_that_computes_outlasts_the_idle_timeout(managed_dsn, kernels):
    with Client(managed_dsn) as client:
        make_sites(client.connection, 100_000)
        client.connection.execute("SET idle_in_transaction_session_timeout = 40")
        assert len(client.call("scores", source="sites", k=100)) == 100_000
        client.call("track", source="sites", k=20)
        assert value(client.connection, "SHOW idle_in_transaction_session_timeout") == "40ms"
