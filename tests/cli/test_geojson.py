"""GeoJSON puts each row where its coordinates say, longitude first."""

import pytest

FLIPPED = {"type": "Point", "coordinates": [11.25, -48.25]}


def geometries(pglof, *arguments, code=0):
    features = pglof.json(*arguments, format="geojson", code=code)["features"]
    return [feature["geometry"] for feature in features]


def test_any_columns_and_any_key(pglof):
    for number, (kind, selected, options) in enumerate(
        [
            ("TABLE", "lon::real, lat::numeric", ()),
            ("VIEW", "replace(lat::text, '.', ',') AS lat, lon::text", ()),
            ("VIEW", "id, point(lon, lat)", ("--metric", "haversine")),
            ("VIEW", "id, ARRAY[lat, lon] AS at", ("--metric", "haversine")),
            ("VIEW", "id, lon AS x, lat AS y", ()),
            ("VIEW", "id, lat, lon", ("--metric", "euclidean", "--columns", "lat,lon")),
            ("VIEW", "id, lat, lon", ("--metric", "euclidean", "--columns", "lon,lat")),
            ("VIEW", "timestamptz '2020-01-01' + id * interval '1h' AS id, lat, lon", ()),
        ]
    ):
        pglof.sql(f"CREATE {kind} t{number} AS SELECT {selected} FROM sites")
        assert geometries(pglof, "scores", f"t{number}", "--top", 1, *options) == [FLIPPED]


@pytest.mark.postgis
def test_postgis(superuser):
    superuser.sql(
        "CREATE TABLE shapes AS SELECT id, ST_Point(lon, lat, 4326)::geography AS at FROM sites"
    )
    assert geometries(superuser, "scores", "shapes", "--top", 1) == [FLIPPED]


def test_new_rows_are_placed_by_their_own_coordinates(pglof):
    pglof("track", "sites", "-k", 5)
    pglof.sql(
        "CREATE TABLE new (id int, latitude float8, longitude float8);"
        "INSERT INTO new VALUES (1, 10, 359.9), (2, NULL, 1), (3, 95, 1), (4, 48.2, 11.2)"
    )
    wrapped = {"type": "Point", "coordinates": [-0.1, 10]}
    near = {"type": "Point", "coordinates": [11.2, 48.2]}
    assert geometries(pglof, "predict", "sites_lof", "new") == [wrapped, near, None, None]
    failing = geometries(pglof, "check", "new", "--baseline", "sites_lof", code=1)
    assert list(filter(None, failing)) == [wrapped]
    assert len(failing) == 3


def test_neighbors_are_lines(pglof):
    last = pglof.json("neighbors", "sites", "-k", 1, format="geojson")["features"][-1]
    neighbor = pglof.points[last["properties"]["neighbor_id"] - 1][::-1].tolist()
    assert last["geometry"] == {"type": "LineString", "coordinates": [[11.25, -48.25], neighbor]}


def lines_between(pglof, first, second, columns="lon, lat"):
    """The lines from each of two points to the other."""
    pglof.sql(
        f"CREATE OR REPLACE VIEW pair (id, {columns}) AS VALUES {(1, *first)}, {(2, *second)}"
    )
    lines = geometries(pglof, "neighbors", "pair", "-k", 1)
    pglof.sql("DROP VIEW pair")
    return [(line["type"], line["coordinates"]) for line in lines]


def test_lines_are_cut_at_the_antimeridian(superuser):
    for east in (-177, 183):
        assert lines_between(superuser, (179, 10), (east, 14)) == [
            ("MultiLineString", [[[179, 10], [180, 11]], [[-180, 11], [-177, 14]]]),
            ("MultiLineString", [[[-177, 14], [-180, 11]], [[180, 11], [179, 10]]]),
        ]


def test_an_end_on_the_antimeridian_takes_the_side_of_the_other(superuser):
    for edge, other, side in [(180, -179, -180), (-180, 179, 180), (180, 179, 180)]:
        assert lines_between(superuser, (edge, 10), (other, 14)) == [
            ("LineString", [[side, 10], [other, 14]]),
            ("LineString", [[other, 14], [side, 10]]),
        ]
    for kind, (start, end) in lines_between(superuser, (180, 10), (-180, 14)):
        assert (kind, abs(start[0]), start[0]) == ("LineString", 180, end[0])


def test_lines_that_cross_no_antimeridian_stay_whole(superuser):
    for first, second, columns in [([-90, 1], [90, 2], "lon, lat"), ([179, 1], [-177, 2], "x, y")]:
        assert lines_between(superuser, first, second, columns)[0] == (
            "LineString",
            [first, second],
        )


def test_a_row_has_its_own_point_whatever_its_key(pglof):
    query = "SELECT least(id, 60) AS id, lat, lon FROM sites ORDER BY random()"
    assert geometries(pglof, "scores", "--query", query, "--top", 1) == [FLIPPED]


@pytest.mark.parametrize("values", ["lat", "lat, lon, lat, lon"])
def test_other_dimensions_are_refused(superuser, values):
    superuser.sql(f"CREATE VIEW wide AS SELECT id, ARRAY[{values}] AS at FROM sites")
    result = superuser("scores", "wide", "--format", "geojson", code=2)
    assert (result.stdout, "2 or 3 coordinates" in result.stderr) == ("", True)
