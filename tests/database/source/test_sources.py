"""Tables as people keep them give the scores of a clean one, or an error that names the cause."""

import numpy as np
import psycopg
import pytest

import pglof
from pglof import LofError
from pglof.client import Client
from pglof.engine.runtime.decimals import as_printed
from tests.support.tables import by_id, load

POINTS = np.round(np.random.default_rng(0).normal([48, -11], 0.4, (60, 2)), 1)
ON_GLOBE, ON_PLANE = (pglof.lof(POINTS, 3, metric).lof for metric in ("haversine", "euclidean"))
# Mirrored, a plane has the same scores but for the order of its sums.
SPELLINGS = [
    ('lat AS "Latitude", lon AS "LONGITUDE"', {}, ON_GLOBE),
    ('lon AS lng, lat AS " Lat "', {}, ON_GLOBE),
    ('lat AS "decimalLatitude", lon AS "decimalLongitude", 1 AS long_name', {}, ON_GLOBE),
    ("lat AS pickup_lat, lon AS pickup_long, 1 AS population", {}, ON_GLOBE),
    ('lat AS "Latitude (deg)", lon AS "Longitude (deg)"', {}, ON_GLOBE),
    ("lat, lon", {"columns": ["LON", "lat"]}, ON_GLOBE),
    ("lat, lon", {"metric": "Euclidean"}, ON_PLANE),
    ("lat AS a, lon AS b", {"columns": ["a", "b"]}, ON_PLANE),
    ("lat AS a, lon AS b", {"columns": ["a", "b"], "metric": "haversine"}, ON_GLOBE),
    ('lon AS "X", lat AS "Y"', {}, ON_PLANE),
    ("lon AS x, lat AS y, 3 AS z", {}, ON_PLANE),
    ("lon AS x, lat AS y, id AS z", {"metric": "haversine"}, ON_GLOBE),
    ("lat::real, lon::real", {}, ON_GLOBE),
    ("lat::numeric(9, 6), lon::degrees", {}, ON_GLOBE),
    ("round(lat * 10)::smallint AS x, round(lon * 10)::bigint AS y", {}, ON_PLANE),
    ("lat::text, lon::char(12)", {}, ON_GLOBE),
    ("' ' || replace(lat::text, '.', ',') AS lat, lon || E'\\u00a0\\r' AS lon", {}, ON_GLOBE),
    ("'+' || lat AS lat, replace(lon::text, '-', E'\\u2212') AS lon", {}, ON_GLOBE),
    ("point(lon, lat) AS place", {}, ON_PLANE),
    ("point(lon, lat) AS place", {"metric": "haversine"}, ON_GLOBE),
    ("ARRAY[lat, lon] AS v", {}, ON_PLANE),
    ("ARRAY[lat, lon]::real[] AS v", {"metric": "haversine"}, ON_GLOBE),
    ("('[0:1]={' || lat || ',' || lon || '}')::degrees[] AS v", {}, ON_PLANE),
]
WITH_EXTENSIONS = [
    ("ST_Point(lon, lat, 4326) AS geom", {}, ON_GLOBE),
    ("ST_Point(lon, lat, 4258)::geometry(Point, 4258) AS geom", {}, ON_GLOBE),
    ("ST_PointZ(lon, lat, id, 4326)::geography AS geog", {}, ON_GLOBE),
    ("ST_Point(lon, lat, 3857) AS geom", {}, ON_PLANE),
    ("ST_Point(lon, lat) AS geom", {}, ON_PLANE),
    ("ST_Point(lon, lat) AS geom", {"metric": "haversine"}, ON_GLOBE),
    ("('[' || lat || ',' || lon || ',0]')::vector AS embedding", {}, ON_PLANE),
]


@pytest.fixture
def extended(db, dsn):
    db.execute("CREATE SCHEMA gis; CREATE EXTENSION postgis SCHEMA gis")
    db.execute("CREATE EXTENSION vector SCHEMA gis")
    with Client(dsn) as client:
        client.sql = client.connection.execute
        client.sql("SET search_path = public, gis")
        yield client


def check_spellings(client, spellings):
    load(client.connection, "clean", np.vstack([POINTS, [None, None]]))
    client.sql("CREATE DOMAIN degrees AS numeric")
    for number, (columns, options, expected) in enumerate(spellings):
        client.sql(f"CREATE TABLE t{number} AS SELECT id, {columns} FROM clean")
        found = by_id(client.call("scores", source=f"t{number}", k=3, **options)).lof
        assert found.pop() is None, columns
        np.testing.assert_allclose(found, expected, 1e-12, err_msg=columns)


def test_names_and_types_of_coordinates_change_no_score(client):
    check_spellings(client, SPELLINGS)


@pytest.mark.fresh
def test_postgis_and_pgvector_columns_change_no_score(extended):
    check_spellings(extended, WITH_EXTENSIONS)


@pytest.mark.fresh
def test_shapes_that_do_not_fit_say_how_to_convert_them(extended):
    extended.sql(
        "CREATE TABLE t AS SELECT ST_Point(n, n * n, 4326) AS g FROM generate_series(1, 5) n"
    )
    extended.sql("INSERT INTO t VALUES ('POINT EMPTY'), ('SRID=4326;POLYGON EMPTY')")
    assert extended.call("scores", source="t", k=2).columns["lof"][-2:] == [None, None]
    for shape, hint in (
        ("SRID=3857;POINT(1 1)", "Transform"),
        ("SRID=4326;LINESTRING(0 0,1 1)", "Centroid"),
    ):
        extended.sql("INSERT INTO t VALUES (%s)", [shape])
        with pytest.raises(LofError, match=f"ST_{hint}"):
            extended.call("scores", source="t", k=2)


def test_text_that_is_no_number_leaves_its_row_unscored(client):
    load(client.connection, "t", POINTS)
    client.sql("ALTER TABLE t ALTER lat TYPE text")
    junk = ["", " ", "NA", "NaN", "4_8", "1,234.5", "48.1Q", "48 61 N", "40-6", "1e999", "'; --"]
    client.sql(
        "INSERT INTO t SELECT 100 + n, x, 1 FROM unnest(%s::text[]) WITH ORDINALITY AS u(x, n)",
        [junk],
    )
    assert by_id(client.call("scores", source="t", k=3)).lof == [*ON_GLOBE, *[None] * len(junk)]


def test_a_real_is_read_as_postgresql_prints_it(db):
    rng = np.random.default_rng(0)
    bits = rng.integers(0, 0x7F000000, 20_000).astype(np.int32).view(np.float32)
    usual = np.float32(rng.normal(size=60_000) * 10.0 ** rng.integers(-14, 11, 60_000))
    values = np.concatenate([bits, usual, np.float32(2.0 ** np.arange(-60, 60))]).astype(float)
    printed = db.execute("SELECT %b::float8[]::real[]::text[]::float8[]", [values.tolist()])
    np.testing.assert_array_equal(as_printed(values.copy()), printed.fetchone()[0])


@pytest.mark.parametrize(
    ("definition", "options", "first"),
    [
        ("id + 9007199254740992 AS code", {"id_column": "Code"}, (2**53 + 1, str(2**53 + 1))),
        ('id AS "ID"', {}, (1, "1")),
        ("E'a,\"b\\n' || id AS id", {}, (None, 'a,"b\n1')),
        ("lpad(id::text, 32, '0')::uuid AS id", {}, (None, "00000000-0000-0000-0000-000000000001")),
        ("DATE '2020-01-01' + id AS id", {}, (None, "2020-01-02")),
        ("nullif(id, 1) AS id", {}, (None, None)),
        ("id AS other", {}, (None, "(0,1)")),
    ],
)
def test_any_key_names_a_row(client, definition, options, first):
    load(client.connection, "clean", np.vstack([[0, 0], POINTS]))
    client.sql(
        f"CREATE TABLE t AS SELECT {definition}, lat, lon FROM clean; SET DateStyle = German"
    )
    row = next(iter(client.call("scores", source="t", **options)))
    assert (row["id"], row["key"]) == first


def test_any_kind_of_relation_with_any_name_is_a_source(client):
    load(client.connection, "clean", np.vstack([[0, 0], POINTS]))
    client.sql(
        """CREATE SCHEMA "a.b"; CREATE VIEW "a.b"."it's ""%s"";$1" AS SELECT lat, lon FROM clean;
        CREATE MATERIALIZED VIEW stored AS SELECT * FROM clean;
        CREATE TABLE pairs AS SELECT 'x y' AS a, id AS b, lat, lon FROM clean;
        ALTER TABLE pairs ADD PRIMARY KEY (b, a);
        CREATE TABLE parted (lat float8, lon float8) PARTITION BY RANGE (lat);
        CREATE TABLE low PARTITION OF parted FOR VALUES FROM (0) TO (48);
        CREATE TABLE high PARTITION OF parted DEFAULT;
        INSERT INTO parted SELECT lat, lon FROM clean"""
    )
    low = client.oid("low")
    keys = {
        '"a.b"."it\'s ""%s"";$1"': "1",
        "stored": "1",
        "pairs": '(1,"x y")',
        "parted": f'({low},"(0,1)")',
    }
    expected = client.call("scores", source="clean").columns["lof"]
    for source, key in keys.items():
        found = client.call("scores", source=source).columns
        assert (found["key"][0], found["lof"]) == (key, expected)


def test_a_foreign_table_is_a_source(db):
    db.execute(
        """CREATE EXTENSION file_fdw; CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
        CREATE FOREIGN TABLE t (x text, y text) SERVER files
        OPTIONS (program 'printf "0,0\\n1,0\\n3,0\\n7,0\\n"', format 'csv')"""
    )
    assert db.execute("SELECT id FROM lof_scores('t', 2)").fetchall() == [(4,), (2,), (1,), (3,)]


BAD_CALLS = [
    (
        "lat, lon",
        {"columns": ["lat", "lng"]},
        "42703",
        'column "lng".*Its columns are "lat", "lon"',
    ),
    ("lat, lon", {"id_column": "nope"}, "42703", "in id_column"),
    ("lat, lon", {"columns": ["lat", "LAT"]}, "22023", "twice"),
    ("lat, lon", {"columns": ["lat", None]}, "22023", "no NULL"),
    ("lat AS a, lon AS b", {}, "42703", "Name them as columns"),
    ("lat, lon, lat AS lat2, lon AS lon2", {}, "42702", r"columns => ARRAY\['lat', 'lon'\]"),
    ("lat, now() AS lon", {"columns": ["lat", "lon"]}, "42804", "timestamp"),
    (
        "lat, lon",
        {"k": 60},
        "22023",
        r"k = 60 needs at least 61 distinct locations.*k of 26 or less",
    ),
    ("lat + 70 AS lat, lon", {}, "22000", "swapped"),
    ("lat * 1e5 AS lat, lon * 1e5 AS lon", {}, "22000", "metric => 'euclidean'"),
    ("'n/a' AS lat, lon", {}, "22000", "60 with missing or non-numeric coordinates"),
    ("array_fill(lat, ARRAY[2 + id % 2]) AS v", {}, "22000", "not all flat"),
    ("array_fill(lat, ARRAY[2001]) AS v", {}, "54000", "limit of 2,000"),
    (
        "lat, lon, 1 AS z",
        {"columns": ["lat", "lon", "z"], "metric": "haversine"},
        "22023",
        "gives 3",
    ),
    ("lat, lon", {"scale": "standard"}, "22023", "scale cannot be used with metric haversine"),
    ("lat, lon", {"duplicates": "drop"}, "22023", "distinct, collapse, keep"),
    ("lat, lon", {"threshold": float("nan")}, "22023", "finite"),
    ("lat, lon", {"top": -1}, "22023", "top must be"),
]


def test_a_bad_call_gets_a_short_error_with_a_sqlstate_and_a_way_out(client):
    load(client.connection, "clean", POINTS)
    for number, (columns, options, sqlstate, message) in enumerate(BAD_CALLS):
        client.sql(f"CREATE VIEW v{number} AS SELECT {columns} FROM clean")
        with pytest.raises(LofError, match=message) as raised:
            client.call("scores", source=f"v{number}", **options)
        assert raised.value.sqlstate == sqlstate, columns


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("lof_scores('sites', 99)", "k = 99 needs"),
        ("lof_scores(NULL)", "source must be"),
        ("lof_scores('sites_pkey')", '"sites_pkey" is not a table'),
        ("lof_scores('broken')", "division by zero"),
        ("lof_predict('sites', '{{1,2},{3,4}}')", "point must be"),
        ("lof_tune('sites', '{1,NULL}')", "ks must be"),
        ("lof_tune('sites', contaminations => '{NaN}')", "contaminations must be"),
        ("lof_explain('sites', 'abc')", "invalid input syntax"),
        ("lof_check('sites', ignore => '{NULL}')", "unknown problem"),
    ],
)
def test_no_error_shows_a_python_prefix_or_traceback(db, call, message):
    load(db, "sites", POINTS)
    db.execute("CREATE VIEW broken AS SELECT lat / (id - 9) AS lat, lon FROM sites")
    with pytest.raises(psycopg.Error) as raised:
        db.execute(f"SELECT * FROM {call}")
    assert raised.value.diag.message_primary.startswith(message)
    assert "Traceback" not in str(raised.value)


def test_a_long_key_far_down_the_table_comes_back_whole(client):
    load(client.connection, "t", np.random.default_rng(0).random((400, 2)))
    client.sql("ALTER TABLE t ALTER id TYPE text; INSERT INTO t VALUES (repeat('é', 999), 50, 50)")
    assert client.call("scores", source="t", top=1).columns["key"] == ["é" * 999]


def test_a_comma_that_could_mark_thousands_is_not_guessed(client):
    client.sql("CREATE TABLE t (id serial PRIMARY KEY, x text, y int DEFAULT 0)")
    client.sql("INSERT INTO t (x) VALUES ('0'), ('1,000'), ('3,000'), (E'\\uff17\\uff0e0')")
    with pytest.raises(LofError, match='"1,000" in column "x" could mark thousands or decimals'):
        client.call("scores", source="t", k=2)
    client.sql("UPDATE t SET x = '0,000' WHERE id = 1")
    assert by_id(client.call("scores", source="t", k=2)).k_distance == [3, 2, 3, 6]
    client.call("track", source="t", k=2)
    client.sql("UPDATE t SET x = '9,000' WHERE id = 4")
    client.call("refresh", source="t")
    assert client.sql("SELECT k_distance FROM t_lof WHERE id = 4").fetchall() == [(8,)]
