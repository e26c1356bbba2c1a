"""The pieces of SQL in a report accept and repair the right rows, however a table keeps them."""

import pytest

from pglof.client import Client

LONG_JSON = """'{"type": "Point", "coordinates": [' || lon || ', ' || lat || ', 7]}'"""
ANGLE = "abs({0}) || '°' || CASE WHEN {0} < 0 THEN '{2}' ELSE '{1}' END".format


def problems(client, source="other", **options):
    return sorted(client.call("check", source=source, **options).columns["problem"])


def repair(connection, found):
    """The number of rows that each statement changes."""
    update = found.settling["update"]
    return [
        connection.execute(f"{update} {row.assignment} WHERE {row.where}").rowcount
        for row in found.rows
        if row.problem and row.assignment
    ]


def accept(connection, found, rows):
    connection.execute(found.settling["create"] or "SELECT")
    for row in rows:
        connection.execute(f"{found.settling['accept']} {row.where}")


@pytest.mark.postgis
@pytest.mark.parametrize(
    ("selected", "options", "afterwards"),
    [
        ("lat, lon", {}, "(50,10)"),
        (
            'lon::real AS "Längengrad ""O""", lat::real AS "Breite"',
            {"columns": ["Breite", 'Längengrad "O"'], "metric": "haversine"},
            "(10,50)",
        ),
        ("lat::numeric(9, 6), lon::text", {}, "(50.000000,10.0)"),
        (
            '(lat * 1e7)::int AS "latitudeE7", (lon * 1e7)::int AS "longitudeE7"',
            {},
            "(500000000,100000000)",
        ),
        (f"{ANGLE('lat', 'N', 'S')} AS lat, {ANGLE('lon', 'E', 'W')} AS lon", {}, "(50.0,10.0)"),
        (
            f"{ANGLE('lat', 'N', 'S')} || ' ' || {ANGLE('lon', 'E', 'W')} AS location",
            {},
            '("50.0, 10.0")',
        ),
        ("'(' || lat || ', ' || lon || ')' AS latlon", {}, '("(50.0, 10.0)")'),
        (
            "'SRID=4326;POINT(' || lon || ' ' || lat || ')' AS wkt",
            {},
            '("SRID=4326;POINT(10.0 50.0)")',
        ),
        (f"({LONG_JSON})::jsonb AS geojson", {}, "[10.0, 50.0, 7]"),
        ("point(lon, lat) AS place", {"metric": "haversine"}, '("(10,50)")'),
        ("ARRAY[lat, lon]::real[] AS place", {"metric": "haversine"}, '("{50,10}")'),
        ("ARRAY[lat, lon]::vector AS place", {"metric": "haversine"}, '("[50,10]")'),
        (
            "ST_Point(lon, lat, 4326)::geography AS place",
            {},
            "0101000020E610000000000000000024400000000000004940",
        ),
        (
            "ST_PointZ(lon, lat, 2, 4326) AS place",
            {},
            "01010000A0E6100000000000000000244000000000000049400000000000000040",
        ),
    ],
)
@pytest.mark.parametrize("key", ["id, ", ""])
def test_rows_are_repaired_and_accepted(
    dsn, db, load_sites, contents, key, selected, options, afterwards
):
    load_sites(db)
    db.execute(f"CREATE TABLE other AS SELECT {key}{selected} FROM sites WHERE id < 403")
    rows = "SELECT o::text FROM other AS o"
    before = {row for (row,) in db.execute(rows)}
    with Client(dsn) as client:
        found = contents(client, "other", **options)
        assert repair(db, found) == [1]
        (new,) = {row for (row,) in db.execute(rows)} - before
        assert afterwards in new.replace("401,", "")
        assert problems(client, **options) == ["outlier"]
        accept(db, found, [row for row in found.rows if row.problem])
        assert db.execute("SELECT count(*) FROM accepted").fetchone() == (1,)
        assert problems(client, accepted="accepted", **options) == []
    # The row has changed, so the same statement no longer finds it.
    assert repair(db, found) == [0]


@pytest.mark.postgis
def test_a_repair_is_in_the_units_of_the_reference_system(dsn, db, load_sites, contents):
    load_sites(db)
    db.execute(
        "CREATE TABLE other AS SELECT id, ST_Point(lon, lat, 4807) FROM sites WHERE id < 402"
    )
    with Client(dsn) as client:
        assert repair(db, contents(client, "other")) == [1]
    place = db.execute("SELECT ST_X(st_point), ST_Y(st_point) FROM other WHERE id = 401").fetchone()
    assert place == pytest.approx((10, 50))


def test_a_jump_is_put_back_on_its_track(client, contents):
    client.sql(
        "CREATE TABLE other AS SELECT 'ship' AS id, to_timestamp(n) AS seen, "
        "n + (n = 30)::int * 900.0 AS x, 2.0 * n AS y FROM generate_series(1, 90) AS n"
    )
    client.sql("SET TimeZone = 'Asia/Tokyo'; SET DateStyle = German")
    assert repair(client.connection, contents(client, "other", time_column="seen")) == [1]
    assert client.sql("SELECT max(abs(2 * x - y)) FROM other").fetchone() == (0,)


def test_with_no_key_a_row_is_told_from_one_of_another_region(client, load_sites, contents):
    load_sites(client.connection)
    client.sql(
        "CREATE TABLE other AS SELECT lat, lon, 'N' AS country FROM sites WHERE id <= 401 "
        "UNION ALL SELECT -lat, lon, 'S' FROM sites WHERE id <= 400 UNION ALL SELECT -50, 10, 'S'"
    )
    assert repair(client.connection, contents(client, "other")) == [1]
    assert client.sql("SELECT count(*) FROM other WHERE lat < 0").fetchone() == (401,)


def test_a_named_table_of_accepted_rows_gets_every_shared_column(client, load_sites, contents):
    load_sites(client.connection)
    client.sql('CREATE TABLE "Seen" ("LAT" numeric, lon real, kind text, at date DEFAULT now())')
    found = contents(client, "sites", accepted="Seen")
    accept(client.connection, found, [row for row in found.rows if row.problem])
    assert problems(client, "sites", accepted="Seen") == []


def test_only_rows_that_can_be_updated_get_an_update(client, load_sites, contents):
    load_sites(client.connection)
    client.sql("CREATE VIEW plain AS TABLE sites; CREATE MATERIALIZED VIEW frozen AS TABLE sites")
    query = "SELECT * FROM sites WHERE kind = 'a' -- only these\n;"
    assert contents(client, "frozen").settling["update"] is None
    found = contents(client, None, query=query)
    assert found.settling["update"] is None
    accept(client.connection, found, [found.by_key["401"]])
    assert problems(client, None, query=query, accepted="accepted") == ["missing"]
    assert repair(client.connection, contents(client, "plain")) == [1, 1]


def test_a_source_called_accepted_is_not_inserted_into(client, load_sites, contents):
    load_sites(client.connection)
    client.sql("ALTER TABLE sites RENAME TO accepted")
    found = contents(client, "accepted")
    accept(client.connection, found, [row for row in found.rows if row.problem])
    assert problems(client, "accepted", accepted="accepted_rows") == []
