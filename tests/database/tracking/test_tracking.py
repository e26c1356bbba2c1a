"""lof_track, lof_refresh, lof_untrack and lof_status, in the server and in a client."""

import psycopg
import pytest

from pglof.spec.errors import LofError
from tests.support.smoke import value
from tests.support.tracked import add, builds, leftovers, make_sites, points, status, stored

LAT_LON = {"lat float8": "lat", "lon float8": "lon"}
ID = {"id int": "id"}
# Each column's definition, and its value in terms of id, lat and lon.
KEYS = [
    {"id bigint": "id"},
    {"code text": """'a "b", {c}\\ ' || id"""},
    {"code citext": "'Key' || id"},
    {"code uuid": "md5(id::text)::uuid"},
    {"code numeric(9,2)": "id / 4.0"},
    {"at timestamptz": "'2020-01-01'::timestamptz + id * interval '1.000001 hour'"},
    {'"Day" date': "'2020-01-01'::date + id / 3", "keys varchar(9)": "'NULL' || id % 3"},
]
COORDINATES = [
    {"lat numeric(9,6)": "lat", "lon numeric(9,6)": "lon"},
    {"latitude text": "lat", "longitude text": "lon"},
    {"lat real": "lat", "lng real": "lon"},
    {"place point": "point(lon, lat)"},
    {"geom geometry(Point,4326)": "ST_Point(lon, lat, 4326)"},
    {"geom geography(Point,4326)": "ST_Point(lon, lat, 4326)"},
    {"features float8[]": "ARRAY[lat, lon, id % 3]"},
    {"embedding vector(3)": "ARRAY[lat, lon, id % 3]::float4[]"},
]
TYPES = """
SELECT attname, format_type(atttypid, atttypmod) FROM pg_attribute
WHERE attrelid = %s::regclass AND attnum > 0 ORDER BY attnum
"""


def as_superuser(server, client, statement):
    with psycopg.connect(server.dsn(client.connection.info.dbname), autocommit=True) as connection:
        connection.execute(statement)


def track_sites(client, count=60, partitioned=False, **arguments):
    make_sites(client.connection, count, partitioned=partitioned)
    return client.call("track", source="sites", k=5, **arguments)


def assert_current(client, view="sites_lof"):
    fresh = sorted(client.call("scores", source=view).columns["lof"])
    assert [lof for (lof,) in client.sql(f"SELECT lof FROM {view} ORDER BY 1")] == fresh
    edges = client.call("neighbors", source=view).columns
    assert sorted(
        client.sql(f"SELECT key, neighbor_key, distance FROM {view}_neighbors")
    ) == sorted(zip(edges["key"], edges["neighbor_key"], edges["distance"], strict=True))


def assert_follows_log(client, view="sites_lof"):
    before = builds(client.connection, view)
    assert status(client.connection, "is_fresh", view) is False
    client.call("refresh", source=view)
    assert builds(client.connection, view) == before
    assert status(client.connection, "is_fresh", view) is True
    assert_current(client, view)


@pytest.mark.fresh
@pytest.mark.postgis
def test_views_keep_the_names_and_types_of_every_key_and_coordinate(server, client):
    as_superuser(server, client, "CREATE EXTENSION citext")
    client.sql("SET DateStyle = 'ISO, DMY'; SET TimeZone = 'Asia/Kathmandu'")
    shapes = [(key, LAT_LON) for key in KEYS] + [(ID, place) for place in COORDINATES]
    for at, (key, place) in enumerate(shapes):
        table, columns = f"t{at}", {**key, **place}
        keys, moved = (", ".join(column.split()[0] for column in part) for part in (key, place))
        insert = f"INSERT INTO {table} SELECT {', '.join(columns.values())} FROM"
        client.sql(f"CREATE TABLE {table} ({', '.join(columns)}, PRIMARY KEY ({keys}))")
        client.sql(f"{insert} ({points(1, 40)}) AS p")
        client.call("track", source=table, k=4)
        assert client.sql(TYPES, [f"{table}_lof"]).fetchall()[:-4] == (
            client.sql(TYPES, [table]).fetchall()
        )

        first = f"({keys}) IN (SELECT {keys} FROM {table} ORDER BY {keys} LIMIT 1)"
        client.sql(f"{insert} ({points(41, 43)}) AS p; DELETE FROM {table} WHERE {first}")
        client.sql(
            f"UPDATE {table} SET ({moved}) = (SELECT {', '.join(place.values())} "
            f"FROM ({points(99, 99)}) AS p) WHERE {first}"
        )
        assert_follows_log(client, f"{table}_lof")
        shown = f"SELECT ROW({keys}, {moved})::text FROM {{}} ORDER BY 1"
        assert list(client.sql(shown.format(f"{table}_lof"))) == list(
            client.sql(shown.format(table))
        )


def test_a_key_that_changes_only_its_letter_case_is_followed(server, client):
    as_superuser(server, client, "CREATE EXTENSION citext")
    client.sql("CREATE TABLE sites (code citext PRIMARY KEY, lat float8, lon float8)")
    client.sql(f"INSERT INTO sites SELECT 'k' || id, lat, lon FROM ({points(1, 30)}) AS p")
    client.call("track", source="sites", k=4)
    client.sql("UPDATE sites SET code = 'K7' WHERE code = 'k7'")
    assert_follows_log(client)
    assert value(client.connection, "SELECT code::text FROM sites_lof WHERE code = 'k7'") == "K7"


def test_lookups_use_an_index(client):
    track_sites(client, 5000)
    client.sql(
        "CREATE TABLE pairs AS SELECT '2020-01-01'::date + id % 9 AS day, * FROM sites;"
        "CREATE TABLE uuids AS SELECT md5(id::text)::uuid AS id, lat, lon FROM sites;"
        "CREATE TABLE texts AS SELECT id::varchar(9), lat, lon FROM sites;"
        "ALTER TABLE pairs ADD PRIMARY KEY (day, id)"
    )
    for table in ("pairs", "uuids", "texts"):
        client.call("track", source=table, k=5)
    for query in (
        "sites_lof WHERE id = 7",
        "sites_lof_neighbors WHERE id = 7",
        "sites_lof_outliers LIMIT 10",
        "sites_lof_outliers ORDER BY lof DESC LIMIT 10",
        "pairs_lof WHERE (day, id) = ('2020-01-08', 7)",
        "pairs_lof_neighbors WHERE key = '(2020-01-08,7)'",
        "uuids_lof_neighbors WHERE key = md5('7')::uuid::text",
        "texts_lof_neighbors WHERE key = '7'",
    ):
        plan = client.sql(f"EXPLAIN SELECT * FROM {query}").fetchall()
        assert not [line for (line,) in plan if "Seq Scan on rows" in line], query


def test_a_users_view_survives_refreshes_and_rebuilds_and_stops_untracking(client):
    track_sites(client)
    client.sql("CREATE VIEW mine AS SELECT id FROM sites_lof_outliers")
    client.sql("INSERT INTO sites VALUES (99, -40, 170)")
    for rebuild in (False, True):
        report = client.call("refresh", source="sites", rebuild=rebuild)
        assert report.columns["stage"] == ["neighbors", "k_distance", "lrd", "lof"]
        assert (99,) in stored(client.connection, "mine")
    with pytest.raises(LofError, match="depend on"):
        client.call("untrack", source="sites")
    client.sql("DROP VIEW mine")
    client.call("untrack", source="sites")
    assert leftovers(client.connection) == []


@pytest.mark.parametrize("partitioned", [False, True])
def test_only_writes_that_change_a_tracked_value_are_logged(client, partitioned):
    track_sites(client, partitioned=partitioned)
    client.sql("UPDATE sites SET note = 'seen', lat = lat; DELETE FROM sites WHERE false")
    assert value(client.connection, "SELECT count(*) FROM pglof.changes_1") == 0
    client.sql(
        "CREATE FUNCTION nudge() RETURNS trigger LANGUAGE plpgsql AS "
        "'BEGIN NEW.lat := NEW.lat + 0.1; RETURN NEW; END';"
        "CREATE TRIGGER nudge BEFORE UPDATE ON sites FOR EACH ROW EXECUTE FUNCTION nudge();"
        "UPDATE sites SET note = 'moved by a trigger' WHERE id < 3"
    )
    assert status(client.connection, "pending_changes") == 2
    assert_follows_log(client)


def test_generated_columns_are_followed(server, client):
    for kind in ["stored", "virtual"] if server.version >= 18 else ["stored"]:
        table = f"{kind}_sites"
        client.sql(
            f"CREATE TABLE {table} (id int PRIMARY KEY, raw float8, lon float8, "
            f"lat float8 GENERATED ALWAYS AS (raw / 2) {kind})"
        )
        add(client.connection, 1, 30, table)
        client.call("track", source=table, k=4)
        client.sql(f"UPDATE {table} SET raw = raw + 1 WHERE id = 3")
        assert_follows_log(client, f"{table}_lof")
        if server.version >= 17:
            client.sql(f"ALTER TABLE {table} ALTER lat SET EXPRESSION AS (raw / 3)")
            assert status(client.connection, "is_fresh", f"{table}_lof") is False


def test_direct_writes_to_a_partition_and_moves_between_partitions_are_followed(client):
    track_sites(client, partitioned=True)
    client.call("track", source="high", k=3)
    for statement in (
        "INSERT INTO high VALUES (70, 45, 5)",
        "UPDATE sites SET id = 80 WHERE id = 1",
        "DELETE FROM sites WHERE id = 40",
    ):
        client.sql(statement)
        assert_follows_log(client)
        assert_follows_log(client, "high_lof")


def test_rows_with_no_key_value_are_followed(client):
    client.sql("CREATE TABLE sites (id int UNIQUE, lat float8, lon float8)")
    add(client.connection, 1, 30)
    client.sql("INSERT INTO sites VALUES (NULL, 1, 1), (NULL, 1, 1)")
    client.call("track", source="sites", k=4)
    client.sql("UPDATE sites SET lat = 2 WHERE id IS NULL")
    client.call("refresh")
    assert list(client.sql("SELECT lat FROM sites_lof WHERE id IS NULL")) == [(2,), (2,)]


def test_sources_that_triggers_cannot_watch_are_rebuilt_and_never_called_fresh(server, client):
    make_sites(client.connection)
    owner = client.connection.info.user
    as_superuser(
        server,
        client,
        "CREATE EXTENSION postgres_fdw; CREATE SERVER here FOREIGN DATA WRAPPER postgres_fdw "
        f"OPTIONS (host '{server.host}', dbname '{client.connection.info.dbname}');"
        f"CREATE USER MAPPING FOR {owner} SERVER here OPTIONS (password '{server.password}');"
        f"GRANT USAGE ON FOREIGN SERVER here TO {owner}",
    )
    client.sql(
        "CREATE VIEW viewed AS TABLE sites; CREATE MATERIALIZED VIEW kept AS TABLE sites;"
        "CREATE VIEW numbered AS SELECT lat, lon FROM sites ORDER BY id;"
        "CREATE FOREIGN TABLE far (id int, lat float8, lon float8) SERVER here "
        "OPTIONS (table_name 'sites');"
        "CREATE TABLE keyless AS SELECT lat, lon FROM sites;"
        "CREATE UNLOGGED TABLE unlogged (LIKE sites INCLUDING ALL);"
        "INSERT INTO unlogged TABLE sites"
    )
    sources = ("viewed", "kept", "numbered", "far", "keyless", "unlogged")
    for source in sources:
        client.call("track", source=source, k=4)
        assert "each lof_refresh is a rebuild" in client.messages[-1].text
    add(client.connection, 61)
    add(client.connection, 61, table="unlogged")
    client.sql("REFRESH MATERIALIZED VIEW kept; INSERT INTO keyless VALUES (45, 5)")
    client.call("refresh")
    for source in sources:
        assert_current(client, f"{source}_lof")
    assert list(client.sql("SELECT DISTINCT rows, pending_changes, is_fresh FROM lof_status")) == [
        (61, None, None)
    ]


def test_a_table_tracked_several_ways_keeps_each_apart(client):
    track_sites(client)
    client.call("track", source="sites", k=9, method="simplified", name="wide")
    add(client.connection, 61)
    assert_follows_log(client, "wide")
    assert_follows_log(client)
    client.call("untrack", source="sites_lof")
    add(client.connection, 62)
    assert_follows_log(client, "wide")
    client.call("track", source="sites")
    assert len(client.call("refresh", source="sites")) == 8
    client.call("untrack", source="sites")
    assert leftovers(client.connection) == []


def test_errors_say_why_and_leave_nothing_half_made(client):
    track_sites(client)
    client.sql(
        "CREATE TABLE taken_neighbors (); CREATE TEMPORARY TABLE brief AS TABLE sites;"
        "CREATE TABLE clash (lof int PRIMARY KEY, lat float8, lon float8);"
        "CREATE TABLE ragged AS SELECT id, array_fill(1., ARRAY[id]) FROM generate_series(2, 9) id"
    )
    before = leftovers(client.connection)
    for call, arguments, message in (
        ("track", {"source": "sites"}, "already tracked"),
        ("track", {"source": "sites", "name": "taken"}, '"taken_neighbors" is taken'),
        ("track", {"source": "sites", "name": "n" * 60}, "bytes long"),
        ("track", {"source": "sites", "name": "other", "k": 0}, "k must"),
        ("track", {"source": "brief"}, "is temporary"),
        ("track", {"source": "clash"}, "name of a column of scores"),
        ("track", {"source": "ragged", "k": 2}, "not all flat"),
        ("refresh", {"source": "clash"}, "is not tracked"),
        ("untrack", {"source": "clash"}, "is not tracked"),
    ):
        with pytest.raises(LofError, match=message):
            client.call(call, **arguments)
        assert leftovers(client.connection) == before


def test_a_view_that_was_never_built_is_empty_and_says_so(client):
    track_sites(client, build=False)
    assert stored(client.connection) == stored(client.connection, "sites_lof_neighbors") == []
    assert status(client.connection, "is_fresh") is False
    assert "never built" in status(client.connection, "problem")
    with pytest.raises(LofError, match="never been built"):
        client.call("predict", source="sites_lof", point=[45, 5])
    client.call("refresh")
    assert_current(client)
    assert client.call("predict", source="sites_lof", point=[0, 0]).columns["lof"][0] > 10


def test_between_refreshes_a_score_stays_beside_the_coordinates_it_was_computed_for(client):
    track_sites(client)
    before = stored(client.connection)
    client.sql("UPDATE sites SET lat = 0 WHERE id = 1; DELETE FROM sites WHERE id = 2")
    assert stored(client.connection) == before
    assert status(client.connection, "pending_changes") == 2
    assert_follows_log(client)


@pytest.mark.parametrize("dimensions", [1, 2, 3, 4, 40])
def test_the_view_of_neighbors_has_the_distances_of_lof_neighbors_to_the_bit(client, dimensions):
    client.sql(
        "CREATE TABLE sites AS SELECT id, ARRAY(SELECT hashint4(id * 50 + axis) / 7e8 + 1e3 FROM "
        f"generate_series(1, {dimensions}) AS axis)::float8[] AS v "
        "FROM generate_series(1, 400) AS id;"
        "ALTER TABLE sites ADD PRIMARY KEY (id)"
    )
    client.call("track", source="sites", k=30 if dimensions == 40 else 4)
    client.sql("INSERT INTO sites SELECT -id, v FROM sites WHERE id < 3")
    client.sql("DELETE FROM sites WHERE id = 9")
    assert_follows_log(client)


def test_so_it_has_on_the_globe_from_the_shortest_arc_to_the_longest(client):
    client.sql("CREATE TABLE sites (id serial PRIMARY KEY, lat float8, lon float8)")
    client.sql(
        "INSERT INTO sites (lat, lon) SELECT side * 10 ^ -power, 0 FROM unnest('{1,-1}'::int[]) AS "
        "side, unnest('{-1.9,-1,-0.7,0,3,8,40,49,125}'::float8[]) AS power "
        "UNION ALL VALUES (0, 180)"
    )
    client.call("track", source="sites", k=18, metric="haversine")
    assert_current(client)
