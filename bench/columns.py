"""Other types and spellings of keys and coordinates, each beside bigint and float8."""

from __future__ import annotations

from functools import partial

import pandas as pd

import pglof
from bench import data
from bench.harness import Bench, best, costs
from bench.scoring import scores


def _dms(column: str, positive: str, negative: str) -> str:
    time = f"to_char(abs({column}) * interval '1 hour', 'HH24°MI''SS.MS')"
    return f"""{time} || CASE WHEN {column} < 0 THEN '"{negative}' ELSE '"{positive}' END"""


_COLUMNS = {
    "uuid key": "md5(id::text)::uuid AS id, lat, lon",
    "Composite key": "id / 1000 AS a, id % 1000 AS b, lat, lon",
    "real coordinates": "id, lat::real, lon::real",
    "numeric coordinates": "id, lat::numeric(9, 6), lon::numeric(9, 6)",
    "numeric coordinates of 15 digits": "id, lat::numeric, lon::numeric",
    "Text key": "'site ' || id AS id, lat, lon",
    "text coordinates": "id, lat::numeric(9, 6)::text, lon::numeric(9, 6)::text",
    "Degrees with a hemisphere": (
        "id, abs(lat) || CASE WHEN lat < 0 THEN '° S' ELSE '° N' END AS lat, "
        "abs(lon) || CASE WHEN lon < 0 THEN '° W' ELSE '° E' END AS lon"
    ),
    "Degrees, minutes and seconds": f"id, {_dms('lat', *'NS')} AS lat, {_dms('lon', *'EW')} AS lon",
    "(latitude, longitude) as text": "id, format('(%s, %s)', lat, lon) AS location",
    "EWKT": "id, ST_AsEWKT(ST_Point(lon, lat, 4326)) AS wkt",
    "GeoJSON as text": "id, ST_AsGeoJSON(ST_Point(lon, lat, 4326)) AS shape",
    "GeoJSON as jsonb": "id, ST_AsGeoJSON(ST_Point(lon, lat, 4326))::jsonb AS shape",
    "PostGIS points": "id, ST_Point(lon, lat, 4326)::geometry(Point, 4326) AS geom",
    "Rows of 600 bytes": "id, repeat(md5(id::text), 18) AS note, lat, lon",
}


def run(bench: Bench) -> None:
    points = data.clustered(1_000_000)
    bench.load("sites", points)

    def beside_plain(name: str, query: str) -> None:
        """The two take turns, as the machine's speed drifts."""
        pairs = [(bench.time(query, 1), bench.time(scores("sites"), 1)) for _ in range(4)]
        ours, plain = map(min, zip(*pairs, strict=True))
        costs(f"{name}, 1M rows", ours, "bigint and float8", plain)

    for name, columns in _COLUMNS.items():
        bench.sql(f"CREATE TABLE other AS SELECT {columns} FROM sites")
        if name == "Composite key":
            bench.sql("ALTER TABLE other ADD PRIMARY KEY (a, b)")
        bench.settle("other")
        beside_plain(name, scores("other"))
        bench.sql("DROP TABLE other")
    beside_plain("A query", scores("sites").replace("'sites', ", "query => 'TABLE sites', k => "))

    frame = pd.DataFrame({"name": "a site", "lon": points[:, 1], "lat": points[:, 0]})
    plain = best(lambda: pglof.lof(points, 10, "haversine"))
    for name, given in {"A DataFrame": frame, "A DataFrame of texts": frame.astype(str)}.items():
        costs(f"{name}, 1M rows", best(partial(pglof.lof, given, 10)), "an array", plain)
