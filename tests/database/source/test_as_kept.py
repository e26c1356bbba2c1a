"""Other names and spellings give a clean table's scores, or a hint whose call does."""

import re

import numpy as np
import psycopg
import pytest

import pglof
from pglof import LofError
from tests.support.tables import assert_equals_fresh, by_id, load

# Whole seconds of arc are exact in every spelling below, and no two distances tie.
POINTS = np.random.default_rng(0).normal([48, -11], 0.4, (60, 2)).round(4)
ON_GLOBE, ON_PLANE = (pglof.lof(POINTS, 3, metric).lof for metric in ("haversine", "euclidean"))
HAVERSINE = {"metric": "haversine"}
GEOJSON = "jsonb_build_object('type', 'Point', 'coordinates', ARRAY[lon, lat])"


def dms(column, hemisphere):
    value = f"abs({column})::numeric"
    minutes = f"mod({value}, 1) * 60"
    return (
        f"""format('%s°%s''%s"{hemisphere}', trunc({value}), trunc({minutes}), """
        f"mod({minutes}, 1) * 60)"
    )


SPELLINGS = [
    ("lon AS x_wgs84, lat AS y_wgs84", {}, ON_GLOBE),
    ("lon AS x_wgs84, lat AS y_wgs84", {"columns": ["x_wgs84", "y_wgs84"], **HAVERSINE}, ON_GLOBE),
    ("lon AS shop_x, lat AS shop_y", {"columns": ["shop_x", "shop_y"], **HAVERSINE}, ON_GLOBE),
    ("lat AS ylat, lon AS xlong", {"columns": ["ylat", "xlong"]}, ON_GLOBE),
    ('lat AS "LATITUDE", lon AS "LONGITUD"', {}, ON_GLOBE),
    ('id AS pop, lat AS "Y_COORD", lon AS "X_COORD"', {}, ON_PLANE),
    ("lon AS easting, lat AS northing, ARRAY[id] AS tag_ids", {}, ON_PLANE),
    ("lat AS lat_n, -lon AS long_w", {}, ON_GLOBE),
    ("lat AS lat_n, 360 + lon AS long_e", {}, ON_GLOBE),
    ("0 AS x_lambert, 0 AS y_lambert, lon AS x_wgs84, lat AS y_wgs84", {}, ON_GLOBE),
    (
        "point(lon, lat), 0 AS easting, 0 AS northing, id / 7.0 breite, id / 9.0 laenge",
        {},
        ON_PLANE,
    ),
    ("lat, lon, 0 AS gps_x, 0 AS gps_y", {}, ON_GLOBE),
    ("lon AS bodega_x, lat AS bodega_y", {"columns": ["bodega_x", "bodega_y"]}, ON_PLANE),
    ('lon AS "Länge", lat AS "Breite"', {}, ON_GLOBE),
    ('round(lat * 1e7)::int AS "latitudeE7", round(lon * 1e7)::int AS longitudeE7', {}, ON_GLOBE),
    ("radians(lat) AS lat_rad, radians(lon) AS lon_rad", {}, ON_GLOBE),
    (f"{dms('lat', 'N')} AS lat, {dms('lon', 'W')} AS lon", {}, ON_GLOBE),
    ("'N' || lat AS latitud, -lon || ' O' AS longitud", {}, ON_GLOBE),
    ("lat || '°' AS lat, replace(lon::text, '-', E'\\u2013') AS lon", {}, ON_GLOBE),
    ("'a, b' AS name, format('(%s, %s)', lat, lon) AS location", {}, ON_GLOBE),
    ("lon || ',' || lat AS lng_lat, id || ',2' AS pair", {}, ON_GLOBE),
    ("lon + 101 || ' ' || lat AS at", {}, ON_GLOBE),
    ("lat || ',' || lon AS at", {"columns": ["at"], "metric": "euclidean"}, ON_PLANE),
    ("format('POINT (%s %s)', lon, lat) AS the_geom", {}, ON_GLOBE),
    ("format('SRID=3857;POINT(%s %s)', lon * 1000, lat * 1000) AS wkt", {}, ON_PLANE),
    (f"{GEOJSON} AS shape, '{{}}'::json AS tags", {}, ON_GLOBE),
    (f"{GEOJSON}::text AS shape", {}, ON_GLOBE),
    (
        "lat, lon, id AS x, id AS y, lat::text AS verbatimLatitude, 0 AS verbatimLongitude",
        {},
        ON_GLOBE,
    ),
    (
        "(lat * 1e4)::int AS x, (lon * 1e4)::int AS y, id / 1e9 AS z",
        {"columns": [*"xyz"]},
        ON_PLANE,
    ),
    ("lat AS a, lon + 1e9 * (id = 0)::int AS b, 5 AS c", {"columns": [*"abc"]}, ON_PLANE),
    ("ARRAY[lat * 1e4, lon * 1e4]::int[] AS tag_ids", {"columns": ["tag_ids"]}, ON_PLANE),
]


def test_names_and_spellings_change_no_score(client):
    load(client.connection, "clean", np.vstack([POINTS, [None, None]]))
    for number, (columns, options, expected) in enumerate(SPELLINGS):
        client.sql(f"CREATE VIEW t{number} AS SELECT id, {columns} FROM clean".encode())
        found = by_id(client.call("scores", source=f"t{number}", k=3, **options)).lof
        assert found.pop() is None, columns
        np.testing.assert_allclose(found, expected, 1e-8, err_msg=columns)


def test_a_choice_among_several_gets_a_notice(client):
    load(client.connection, "clean", POINTS)
    client.sql("CREATE VIEW t AS SELECT id, 1 AS x, 2 AS y, lon, lat, point(1, 2) AS at FROM clean")
    client.call("scores", source="t")
    ((level, text, hint),) = client.messages
    assert hint == "To use others, name them: columns => ARRAY['x', 'y']."
    assert len(client.call("scores", source="t", columns=["x", "y"], k=1, duplicates="keep")) == 60
    assert (level, text) == (
        "NOTICE",
        'the coordinates of "t" are taken from ("lat", "lon"), not ("x", "y") or ("at")',
    )


ARGUMENT = r"(\w+) => (\$\$.*?\$\$|'[^']*'|ARRAY\[.*?\]|\d+|NULL)"
FAR_EAST = pglof.lof(np.add(POINTS, [0, 140]), 3, "haversine").lof
ANY = None
# The columns, the arguments, the message, and the scores that each call in the hint gives.
REFUSALS = [
    ("lat, lon, id AS alt", "columns => '{lat,lon,alt}'", 'degrees.* to "alt"', [ON_GLOBE, ANY]),
    (
        "id % 5 AS bedrooms, lat * 1e5 AS price",
        "columns => '{bedrooms,price}'",
        'column "price" .* decide every distance.* "bedrooms"',
        [ANY, ANY],
    ),
    ("id * 7 AS pop, lon + 140 AS a, lat AS b", "", "found no coordinates", [FAR_EAST]),
    ("id * 7 AS pop, lat::numeric(9, 2) AS price, ARRAY[id] AS tag_ids", "", "found no", []),
    ("lat, lon, lat AS lat_error, lon AS lon_error", "", "could be", [ON_GLOBE]),
    ("id / 2.0 AS breite, id % 7 AS laenge", "", "degrees or sizes", [ANY, ANY]),
    ("lon + 140 AS lat, lat AS lon", "", 'past 90 degrees, such as 12.* in "lat"', [FAR_EAST]),
    ("lon + 140 || ', ' || lat AS latlng", "", "past 90 degrees", [FAR_EAST]),
    ("round(lat * 1e7)::int AS lat, round(lon * 1e7)::int AS lon", "", "past 90", [ON_GLOBE]),
    ("round(lat * 1e6) AS lat, round(lon * 1e6) AS lon", "", "past 90", [ON_GLOBE]),
    ("round(lat * 1e5) AS lat, round(lon * 1e5) AS lon", "", "past 90", [ON_PLANE, ON_GLOBE]),
    ("-lon || 'W' AS lat, lat || 'N' AS lon", "", 'taken as latitude, but holds "1', [ON_GLOBE]),
    ("lat, -lon || ' O' AS longitude", "", 'the O of "1.*" in column "longitude"', [ON_GLOBE]),
    ("lat || 'N' AS y, -lon || 'W' AS x", "", r'such as "1[\d.]+W" in column "x"', [ON_GLOBE]),
    ("'see map' AS lat, lon", "", 'such as "see map" in column "lat"', []),
    ("to_char(lat * 1e4, '999,999') AS x, lon * 1e4 AS y", "", "thousands", [ON_PLANE]),
    ("array_fill(lat, ARRAY[2 + id / 60]) AS v", "", "not all flat", [ANY]),
    ("lat, lon", "scale => 'minmax'", "cannot be used with", [ANY]),
    ("lat, lon, lon AS x, lat AS y", "metric => 'euclidean'", "could be", [ON_PLANE]),
    ("lat, lon, id AS z", "columns => '{lat,lon,z}', metric => 'haversine'", "gives 3", [ANY]),
    ("lat, lon", "method => 'loop', duplicates => 'keep'", "duplicates keep", [ANY]),
    ("id % 3 AS x, 0 AS y", "k => NULL", "needs 5 distinct", [ANY]),
]
LINE = "ST_MakeLine(ST_Point(lon, lat - 1, 4326), ST_Point(lon, lat + 1, 4326))"
SHAPES = [
    (f"{LINE} AS geom", "", "not points, such as LINESTRING", [ON_GLOBE]),
    (f"ST_AsEWKT({LINE}) AS wkt", "", 'not points, such as "SRID=4326;LINESTRING', [ON_GLOBE]),
    (f"ST_AsGeoJSON({LINE})::jsonb AS shape", "", "not points", [ON_GLOBE]),
    (f"{LINE}::geography AS geog", "", "not points", [ON_GLOBE]),
    ("ST_Point(lat, lon + 140, 4326) AS geom", "", "past 90 degrees", [FAR_EAST]),
    *(
        (f"{cast}(ST_Transform(ST_Point(lon, lat, 4326), {srid})) AS geom", given, told, [ON_GLOBE])
        for cast, srid, given, told in [
            ("", "CASE id WHEN 9 THEN 3857 ELSE 4326 END", "", "mixes SRIDs, such as 3857"),
            ("ST_AsEWKT", "CASE id WHEN 9 THEN 3857 ELSE 4326 END", "", '"SRID=3857;POINT'),
            ("", "3857", "metric => 'haversine'", "is projected"),
        ]
    ),
]


def scores(db, arguments):
    listed = ", ".join(f"{name} => {value}" for name, value in arguments.items())
    return [
        row[0] for row in db.execute(f"SELECT lof FROM lof_scores({listed}) ORDER BY id".encode())
    ]


def check_refusals(db, refusals):
    load(db, "clean", POINTS)
    for number, (columns, given, message, expected) in enumerate(refusals):
        db.execute(f"CREATE TABLE t{number} AS SELECT id AS site, {columns} FROM clean".encode())
        db.execute(f"ALTER TABLE t{number} ADD PRIMARY KEY (site)")
        arguments = {"source": f"'t{number}'", "k": 3, **dict(re.findall(ARGUMENT, given))}
        with pytest.raises(psycopg.Error, match=message) as raised:
            scores(db, arguments)
        hint = raised.value.diag.message_hint
        calls = [found[0] for found in re.finditer(f"{ARGUMENT}(, {ARGUMENT})*", hint)]
        assert len(calls) == len(expected), hint
        for call, lof in zip(calls, expected, strict=True):
            advised = dict(re.findall(ARGUMENT, call))
            found = scores(
                db, arguments | advised | ({"source": "NULL"} if "query" in advised else {})
            )
            assert len(found) >= 59, hint
            np.testing.assert_allclose(found, found if lof is ANY else lof, 1e-6, err_msg=hint)


def test_each_call_in_a_hint_works(db):
    check_refusals(db, REFUSALS)


@pytest.mark.postgis
def test_each_call_in_a_hint_about_shapes_works(db):
    check_refusals(db, SHAPES)


def test_the_call_in_the_notice_about_order_works(client):
    load(client.connection, "clean", POINTS)
    client.sql("CREATE VIEW t AS SELECT id, ARRAY[lon, lat]::text AS at FROM clean")
    client.call("scores", source="t")
    ((_, text, hint),) = client.messages
    assert text == '"at" of "t" is read as (latitude, longitude)'
    query, column = re.search(r"query => '(.*)', columns => ARRAY\['(.*)'\]", hint).groups()
    found = client.call("scores", query=query, columns=[column], k=3)
    assert by_id(found).lof == ON_GLOBE.tolist()


def test_a_check_lists_the_rows_of_misread_columns_and_says_why(client):
    load(client.connection, "clean", POINTS)
    client.sql(
        "CREATE VIEW e7 AS SELECT round(lat * 1e7) AS lat, round(lon * 1e7) AS lon FROM clean"
    )
    client.sql("CREATE VIEW words AS SELECT 'see map' AS lat, lon FROM clean")
    for source, told in [("e7", "degrees times 10^7"), ("words", '"see map" in column "lat"')]:
        for baseline in (None, "clean"):
            assert len(client.call("check", source=source, baseline=baseline)) == 60
            assert told in " ".join(client.messages.pop())


def test_uneven_columns_are_not_tracked_either(client):
    client.sql(
        "CREATE TABLE t AS SELECT n % 5 AS rooms, n * 99 AS price FROM generate_series(1, 99) n"
    )
    for call in ("track", "check", "tune"):
        with pytest.raises(LofError, match='column "price"'):
            client.call(call, source="t", columns=["rooms", "price"])
    client.call("track", source="t", columns=["rooms", "price"], scale="robust")
    assert len(client.call("scores", source="t_lof")) == 99


NEW_ROWS = [
    ("lon AS x, lat AS y", HAVERSINE, "lat, lon"),
    ("lat, lon", {}, "lon AS x, lat AS y"),
    ("lat, lon", {}, "format('POINT(%s %s)', lon, lat) AS wkt"),
    ("lat AS lat_n, -lon AS long_w", {}, "lat, lon"),
    ("lat AS lat_n, lon AS long_w", {}, "lat AS latitude_n, -lon AS longitude_w"),
    ("lat, lon", {}, "round(lat * 1e7) AS latitudeE7, round(lon * 1e7) AS longitudeE7"),
    ("lat, lon", {"metric": "euclidean"}, "lon AS x, lat AS y"),
    ("lat, lon", {"metric": "euclidean"}, "point(lon, lat) AS at"),
    ("lat, lon", {"metric": "euclidean"}, "lon AS longitude, lat AS latitude"),
    ("lon AS x, lat AS y", {"columns": ["y", "x"]}, "lon AS easting, lat AS northing"),
    ("ARRAY[lon, lat] AS v", {}, "lat AS y, lon AS x"),
]


def test_new_rows_are_matched_by_meaning(client):
    load(client.connection, "old", POINTS[:50])
    load(client.connection, "new", POINTS[50:])
    for number, (theirs, options, ours) in enumerate(NEW_ROWS):
        client.sql(f"CREATE VIEW a{number} AS SELECT id, {theirs} FROM old".encode())
        client.sql(f"CREATE VIEW b{number} AS SELECT id, {ours} FROM new".encode())
        found = client.call("predict_all", source=f"a{number}", candidates=f"b{number}", **options)
        metric = "haversine" if number < 6 else "euclidean"
        expected = pglof.lof(POINTS[:50], metric=metric).predict(POINTS[50:]).lof
        np.testing.assert_allclose(by_id(found).lof, expected, 1e-9, err_msg=ours)


@pytest.mark.parametrize(
    ("trusted", "mistaken"),
    [
        ("lat AS lat_n, -lon AS long_w", "lat AS lat_n, lon AS long_w"),
        ("lat || ',' || lon + 140 AS at", "lon + 140 || ',' || lat AS at"),
        ("lon + 140 || ',' || lat AS at", "lat || ',' || lon + 140 AS at"),
    ],
)
def test_new_rows_with_the_baselines_names_are_read_as_it_is(client, trusted, mistaken):
    load(client.connection, "clean", POINTS)
    client.sql(f"CREATE VIEW old AS SELECT id, {trusted} FROM clean")
    found = client.call("check", query=f"SELECT id, {mistaken} FROM clean", baseline="old")
    assert len(found) == 60


def test_new_rows_that_mean_something_else_are_refused(client):
    load(client.connection, "new", POINTS)
    client.sql("CREATE VIEW plane AS SELECT id, lon AS x, lat AS y, lat AS a, lon AS b FROM new")
    for columns in (None, ["a", "b"]):
        with pytest.raises(LofError, match=r'cannot compare \("lat", "lon"\) of "new"'):
            client.call("predict_all", source="plane", candidates="new", columns=columns)
    with pytest.raises(LofError, match="if both are degrees, pass metric => 'haversine'"):
        client.call("check", source="new", baseline="plane")
    assert len(client.call("check", source="new", baseline="plane", **HAVERSINE)) == 0


@pytest.mark.postgis
def test_new_shapes_of_another_srid_are_refused(db):
    load(db, "clean", POINTS)
    for srid in (3857, 4326):
        db.execute(f"CREATE VIEW v{srid} AS SELECT id, ST_Point(lon, lat, {srid}) FROM clean")
    with pytest.raises(psycopg.Error, match='"v4326" has SRID 4326, but "v3857" has 3857'):
        db.execute("SELECT * FROM lof_predict_all('v3857', 'v4326')")


@pytest.mark.parametrize(
    "columns",
    [
        f"{dms('lat', 'N')} AS lat, lon::numeric",
        "lat AS lat_n, -lon AS long_w",
        f"{GEOJSON} AS shape",
        "format('(%s, %s)', lat, lon) AS location",
    ],
)
def test_any_spelling_can_be_tracked_from_empty(client, columns):
    load(client.connection, "clean", POINTS)
    rows = f"SELECT id, {columns} FROM clean"
    client.sql(f"CREATE TABLE t AS {rows} LIMIT 0; ALTER TABLE t ADD PRIMARY KEY (id)".encode())
    names = [column.name for column in client.sql("TABLE t").description[1:]]
    client.call("track", source="t", k=3, columns=names)
    for condition in ("id <= 55", "id > 55"):
        client.sql(f"INSERT INTO t {rows} WHERE {condition}".encode())
        client.call("refresh", source="t")
        assert_equals_fresh(client, "t_lof")
    found = [row[0] for row in client.sql("SELECT lof FROM t_lof ORDER BY id")]
    np.testing.assert_allclose(found, ON_GLOBE, 1e-8)
    assert client.call("explain", source="t_lof", key="7").columns["lof"] == [found[6]]


def test_a_tracked_view_follows_a_change_in_what_its_columns_mean(client):
    load(client.connection, "clean", POINTS)
    client.sql("CREATE TABLE t AS SELECT id, -lon AS a, lat::numeric AS b FROM clean")
    client.sql("ALTER TABLE t ADD PRIMARY KEY (id)")
    client.call("track", source="t", k=3, columns=["a", "b"], **HAVERSINE)
    for change in (
        "ALTER TABLE t RENAME a TO long_w; ALTER TABLE t RENAME b TO lat_n",
        "UPDATE t SET long_w = -long_w WHERE id <= 45",
    ):
        client.sql(change)
        with pytest.raises(LofError, match="another length, order, sign or SRID"):
            client.call("predict", source="t_lof", point=[48, -11])
        client.call("refresh", source="t")
        assert_equals_fresh(client, "t_lof")
        stored = client.sql("SELECT id, a, b FROM t_lof ORDER BY id").fetchall()
        assert stored == client.sql("TABLE t ORDER BY id").fetchall()


@pytest.mark.parametrize("key", ["id % 59", "md5((id % 59)::text)::uuid", "'é' || id % 59"])
def test_an_id_that_repeats_gets_a_warning(client, key):
    load(client.connection, "clean", POINTS)
    client.sql(f"CREATE VIEW t AS SELECT {key} AS id, lat, lon FROM clean".encode())
    client.sql(
        "CREATE VIEW u AS SELECT CASE WHEN lat > 48 THEN id END AS id, lat, lon FROM t LIMIT 50"
    )
    client.call("scores", source="t", id_column="id")
    client.call("scores", source="u")
    assert client.messages == []
    client.call("scores", source="t")
    client.call("check", source="t", baseline="clean")
    (twice,) = client.sql("SELECT id::text FROM t LIMIT 1").fetchone()
    text = f'several rows of "t" have "{twice}" in "id", so a join on it multiplies rows'
    assert [message[:2] for message in client.messages] == [("WARNING", text)] * 2


def test_keys_print_as_postgresql_prints_them(client):
    load(client.connection, "clean", POINTS)
    texts = ["", "a b", 'q"\\', "(,)", "é\t", "\x1f", "\x1e", "NULL", "plain"]
    client.sql(
        "CREATE TABLE t AS SELECT (%s::text[])[1 + id %% 9] AS a, md5(id::text)::uuid AS b, "
        "(ARRAY[-9223372036854775808, 0, 9223372036854775807, -id])[1 + id %% 4]::bigint AS c, "
        "'x'::char(3) AS d, DATE '2020-01-01' + id AS e, lat, lon FROM clean",
        [texts],
    )
    client.sql("ALTER TABLE t ADD PRIMARY KEY (a, b, c, d, e)")
    for column, printed in [(None, "ROW(a, b, c, d, e)"), ("a", "a"), ("b", "b")]:
        expected = sorted(row[0] for row in client.sql(f"SELECT {printed}::text FROM t"))
        whole = client.call("scores", source="t", id_column=column)
        (piece,) = client.batches("scores", source="t", id_column=column)
        assert sorted(whole.columns["key"]) == expected
        assert piece.columns == whole.columns
    client.sql("CREATE VIEW blank AS SELECT '' AS id, lat, lon FROM clean")
    assert client.call("scores", source="blank", top=1).columns["key"] == [""]
