"""DataFrames get the answers that the same tables get in SQL."""

import io
import pickle
import subprocess
import sys
from decimal import Decimal

import geopandas
import numpy as np
import pandas as pd
import pytest
from shapely import LineString, Point

import pglof
from pglof import LofError, LofWarning

pytestmark = pytest.mark.filterwarnings("error")
POINTS = np.random.default_rng(0).normal([48, -11], 0.4, (60, 2)).round(4)
LAT, LON = POINTS.T
ON_GLOBE, ON_PLANE = (pglof.lof(POINTS, 3, metric).lof for metric in ("haversine", "euclidean"))
INDEX = pd.Index([f"row {at % 50}" for at in range(60)], name="site")
SHAPES = geopandas.points_from_xy(LON, LAT, crs=4326)
FRAMES = [
    ({"decimalLongitude": LON, "decimalLatitude": LAT}, {"metric": "haversine"}, ON_GLOBE),
    (
        {"id": range(60), "Lng": LON.astype("float32"), "Lat": pd.array(LAT), "at": "x"},
        {},
        ON_GLOBE,
    ),
    ({"lat": [f"{x}° N" for x in LAT], "lon": [Decimal(str(x)) for x in LON]}, {}, ON_GLOBE),
    ({"lat": pd.Categorical(map(str, LAT)), "lon": [*LON[:-1], f" {LON[-1]} "]}, {}, ON_GLOBE),
    ({"b": LON, "a": LAT, "c": 1}, {"columns": ["A", "b"], "metric": "haversine"}, ON_GLOBE),
    ({"name": "x", "at": list(zip(LAT, LON, strict=True))}, {"columns": "at"}, ON_GLOBE),
    ({"shape": [{"type": "Point", "coordinates": [x, y]} for y, x in POINTS]}, {}, ON_GLOBE),
    ({"shape": [Point(x, y) for y, x in POINTS]}, {}, ON_GLOBE),
    ({"embedding": list(POINTS), "tag_ids": [[1]] * 60}, {}, ON_PLANE),
    ({"height": LAT, "weight": LON}, {}, ON_PLANE),
    ({0: LAT, 1: LON}, {"metric": "haversine"}, ON_GLOBE),
    ({"lat": LAT, "lon": LON, "z": 0}, {"metric": "euclidean"}, ON_PLANE),
]


@pytest.mark.parametrize(("columns", "options", "expected"), FRAMES)
def test_a_frame_is_read_as_a_table_is(columns, options, expected):
    frame = pd.DataFrame(columns).set_index(INDEX)
    scores = pglof.lof(frame, 3, **options).to_frame()
    assert scores.index.identical(INDEX)
    assert list(scores) == ["lof", "is_outlier", "k_distance", "lrd"]
    np.testing.assert_allclose(scores.lof, expected, 1e-9)


def test_a_geodataframe_goes_by_its_crs():
    frame = geopandas.GeoDataFrame({"lat": 0, "lon": 0}, index=INDEX, geometry=SHAPES)
    # EPSG:4807 counts grads from Paris. Its ellipsoid is another, which moves points a little.
    for given, expected, tolerance in [
        (frame, ON_GLOBE, 0),
        (frame.geometry, ON_GLOBE, 0),
        (frame.to_crs(4807), ON_GLOBE, 1e-3),
        (frame.set_crs(3857, allow_override=True), ON_PLANE, 1e-9),
    ]:
        np.testing.assert_allclose(pglof.lof(given, 3).lof, expected, tolerance)
    with pytest.raises(LofError, match="has SRID 4326, but the frame has 3857"):
        pglof.lof(frame.to_crs(3857)).predict(frame)
    frame.iloc[:2, -1] = [None, Point()]
    with pytest.warns(LofWarning, match="2 of 60 rows"):
        pglof.lof(frame)
    frame.iloc[2, -1] = LineString([(0, 0), (1, 1)])
    with pytest.raises(LofError, match="not points, such as a LineString"):
        pglof.lof(frame)


def test_the_frame_of_another_library_is_ordered_by_its_names():
    class Other:
        columns = ("lng", "lat")

        def __array__(self, dtype=None, copy=None):
            return POINTS[:, ::-1]

        def __getitem__(self, name):
            return LON if name == "lng" else LAT

    result = pglof.lof(Other(), 3, "haversine")
    np.testing.assert_array_equal(result.lof, ON_GLOBE)
    np.testing.assert_array_equal(result.predict(Other()).lof, result.predict(POINTS).lof)
    assert pglof.check(Other(), baseline=POINTS, metric="haversine").empty


def test_a_check_of_a_frame_takes_no_argument_that_only_sql_has():
    with pytest.raises(TypeError, match="query"):
        pglof.check(pd.DataFrame({"lat": LAT, "lon": LON}), query="TABLE sites")


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"rooms": np.arange(60) % 5, "price": LAT * 1e5}, {}, "pass scale='robust'"),
        ({"lat": LAT, "lon": LON, "alt": LON}, {"columns": ["lat", "lon", "alt"]}, "are degrees"),
        ({"id": range(60), "pop": LAT}, {}, "found no coordinates"),
        ({"lat": "?", "lon": LON}, {}, 'such as "\\?" in column "lat"'),
        ({"lat": LAT, "lon": LON}, {"partition_by": "kind"}, '"kind" in partition_by does not'),
        ({"v": [[1.0] * (1 + at % 2) for at in range(60)]}, {}, 'in column "v".* one length'),
    ],
)
def test_what_would_be_misread_is_refused(columns, options, message):
    with pytest.raises(LofError, match=message):
        pglof.lof(pd.DataFrame(columns), **options)


def test_columns_that_are_left_out_of_a_frame_of_numbers_get_a_warning():
    frame = pd.DataFrame({"lat": LAT, "lon": LON, "price": LAT * LON})
    with pytest.warns(LofWarning, match="without \"price\".* pass scale='robust'"):
        np.testing.assert_array_equal(pglof.lof(frame, 3).lof, ON_GLOBE)
    expected = pglof.lof(frame.to_numpy(), scale="robust").lof
    np.testing.assert_array_equal(pglof.lof(frame, scale="robust").lof, expected)


def test_groups_and_new_points_go_by_names():
    kinds = pd.array(["a", None] * 30, "string")
    frame = pd.DataFrame({"lon": LON, "lat": LAT, "kind": kinds, "year": 2020}, INDEX)
    labels = ["a", None] * 30
    result = pickle.loads(pickle.dumps(pglof.lof(frame, partition_by=["Kind", "year"])))
    expected = pglof.lof(POINTS, metric="haversine", partition_by=labels)
    np.testing.assert_array_equal(result.lof, expected.lof)
    np.testing.assert_array_equal(pglof.lof(frame, partition_by=labels).lof, expected.lof)
    new = frame[::-1].rename(columns={"lon": "x", "lat": "y"})
    predicted = result.predict(new).to_frame()
    assert predicted.index.identical(new.index)
    np.testing.assert_array_equal(predicted.lof, expected.predict(POINTS, labels).lof[::-1])
    assert pglof.tune(frame, [3, 5], [0.1]) == pglof.tune(POINTS, [3, 5], [0.1], metric="haversine")


@pytest.fixture
def sites():
    """Two countries, with a flipped row, one in the wrong country, one at (0, 0), and a gap."""
    rng = np.random.default_rng(0)
    points = np.vstack(
        [rng.uniform((47, 7), (53, 13), (150, 2)), rng.uniform((37, -8), (42, -1), (150, 2))]
    )
    frame = pd.DataFrame(points, columns=["Latitude", "Longitude"])
    frame["country"], frame["id"] = np.repeat(["DE", "ES"], 150), np.arange(300)
    frame.iloc[[5, 6, 7, 8], :2] = [(-50, 10), (40, -4), (0, 0), (np.nan, 1)]
    return pd.read_csv(io.StringIO(frame.to_csv(index=False))).set_index(frame.id + 1000)


@pytest.mark.parametrize(
    "options", [{}, {"regions": [], "ignore": "missing"}, {"partition_by": "country"}]
)
@pytest.mark.parametrize("has_baseline", [False, True])
def test_a_check_finds_what_sql_does(client, sites, options, has_baseline):
    client.sql("CREATE TABLE sites (lat float8, lon float8, country text, id int)")
    with client.connection.cursor().copy("COPY sites FROM STDIN (FORMAT csv)") as copy:
        copy.write(sites.to_csv(index=False, header=False))
    client.sql("CREATE VIEW good AS SELECT * FROM sites WHERE id > 9")
    found = pglof.check(sites, baseline=sites[10:] if has_baseline else None, **options)
    listed = {name: [value] if isinstance(value, str) else value for name, value in options.items()}
    expected = client.call(
        "check", source="sites", baseline="good" if has_baseline else None, **listed
    )
    assert len(found) >= 2
    assert found.index.tolist() == [1000 + key for key in expected.columns["id"]]
    for name in ("id", "problem", "hint"):
        assert found[name].tolist() == expected.columns[name]
    assert [r and list(r) for r in found.repair] == expected.columns["repair"]
    np.testing.assert_array_equal(found.lof, np.array(expected.columns["lof"], float))


def test_reviewed_rows_pass_until_they_move(sites):
    failing = pglof.check(sites)
    assert failing.attrs["regions"] == ["country"]
    assert sorted(failing.problem) == ["misplaced", "missing", "null_island", "wrong_region"]
    assert pglof.check(sites, accepted=failing).empty
    sites.loc[1006, "Latitude"] = 39
    assert pglof.check(sites, accepted=failing).index.tolist() == [1006]
    with pytest.raises(LofError, match='it has no column "Longitude"'):
        pglof.check(sites, accepted=failing[["Latitude"]])


def test_a_check_takes_any_frame_or_array(sites):
    shapes = geopandas.points_from_xy(sites.Longitude, sites.Latitude, crs=4326)
    layer = geopandas.GeoDataFrame({"hint": 1, "country": sites.country}, geometry=shapes)
    found = pglof.check(layer)
    assert (type(found), len(found), found.source_hint.sum()) == (geopandas.GeoDataFrame, 4, 4)
    assert 5 in pglof.check(sites.to_numpy()[:, :2].astype(float), metric="haversine").index
    assert pglof.check(sites[:0]).columns.tolist() == ["problem", "lof", "hint", "repair", *sites]


def test_an_array_loads_neither_pandas_nor_scipys_blas_nor_the_compiler(kernels):
    script = (
        "import sys; from pglof import *; lof([0, 1, 3, 7, 9])\n"
        "assert not {'pandas', 'scipy.linalg', 'numba.np.arraymath'} & {*sys.modules}"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
