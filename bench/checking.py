"""The check with regions, with few and with many failing rows, and against a tracked view."""

from __future__ import annotations

from bench import data
from bench.harness import Bench, costs

# Cells of 10° and of 2° stand for countries and states, and cells of 0.1° for postcodes.
_WITH_REGIONS = """
CREATE TABLE {name} AS SELECT id, lat, lon,
       'C' || floor(lat / 10) || ' ' || floor(lon / 10) AS country,
       'S' || floor(lat / 2) || ' ' || floor(lon / 2) AS state,
       floor(lat * 10) || ' ' || floor(lon * 10) AS cell
FROM points;
ALTER TABLE {name} ADD PRIMARY KEY (id)
"""
_SPOILT = """
CREATE TABLE flipped AS
SELECT id, CASE WHEN id % 10 < 3 THEN -lat ELSE lat END AS lat, lon, country, state FROM places;
CREATE TABLE namesakes AS SELECT a.id, a.lat, a.lon, b.country, b.state
FROM places AS a JOIN places AS b ON b.id = CASE WHEN a.id % 10 < 3 THEN a.id / 2 ELSE a.id END
"""
_CHECKS = {
    "No regions": "'places', regions => '{}'",
    "Two levels, found": "'places'",
    "Two levels, with {cells:,} regions": "'places', regions => '{country,cell}'",
    "30% of the latitudes flipped": "'flipped', regions => '{country,state}'",
    "30% of the rows in a wrong region": "'namesakes', regions => '{country,state}'",
    "5,000 against a tracked 1M, two levels": "'staging', baseline => 'places_lof'",
    "The same with no regions": "'staging', baseline => 'places_lof', regions => '{}'",
}


def run(bench: Bench) -> None:
    for name, count in (("places", 1_000_000), ("staging", 5000)):
        bench.load("points", data.clustered(count, seed=count))
        bench.sql(f"DROP TABLE IF EXISTS {name} CASCADE; {_WITH_REGIONS.format(name=name)}")
    bench.sql(f"{_SPOILT}; SELECT lof_track('places')")
    bench.settle()
    cells = bench.db.execute("SELECT count(DISTINCT cell) FROM places").fetchall()[0][0]
    plain = bench.time("SELECT sum(lof) FROM lof_scores('places')")
    for name, arguments in _CHECKS.items():
        ours = bench.time(f"SELECT count(hint) FROM lof_check({arguments})")
        costs(name.format(cells=cells), ours, "`lof_scores` of the 1M", plain)
    bench.sql("DROP TABLE points, places, staging, flipped, namesakes CASCADE")
