"""The check of tracks, beside the rule that people write with lag and lead."""

from __future__ import annotations

import numpy as np

from bench import data
from bench.harness import Bench, faster

_METRES = (
    "12742018 * asin(sqrt(sin(radians(lat - {0}_lat) / 2) ^ 2 "
    "+ cos(radians(lat)) * cos(radians({0}_lat)) * sin(radians(lon - {0}_lon) / 2) ^ 2))"
)
_SPEED = _METRES + " / greatest(abs(date_part('epoch', seen_at - {0}_at)), 1)"
# A fix fails if the steps to it and from it are both too fast.
_RULE = f"""
SELECT count(*) FROM (
    SELECT *, lag(lat) OVER w AS last_lat, lag(lon) OVER w AS last_lon,
           lag(seen_at) OVER w AS last_at, lead(lat) OVER w AS next_lat,
           lead(lon) OVER w AS next_lon, lead(seen_at) OVER w AS next_at
    FROM fixes WINDOW w AS (PARTITION BY ship ORDER BY seen_at)) AS steps
WHERE {_SPEED.format("last")} > 50 AND {_SPEED.format("next")} > 50
"""
_CHECK = (
    "SELECT count(*) FROM lof_check('fixes', time_column => 'seen_at', partition_by => '{ship}')"
)


def _load(bench: Bench, count: int, ship: str, order: str) -> int:
    """Tracks of 1,000 fixes, a second apart. Gives the number of jumps, which is one in each."""
    points, ids = data.tracks(count), np.arange(count)
    points[500::1000, 0] += 0.05
    bench.sql("CREATE TEMP TABLE raw (id bigint, lat float8, lon float8)")
    bench.copy_in("raw", ids, *points.T)
    bench.sql(
        f"CREATE TABLE fixes AS SELECT id, {ship} AS ship, to_timestamp(1.7e9 + id % 1000) AS "
        f"seen_at, lat, lon FROM raw ORDER BY {order}; DROP TABLE raw"
    )
    bench.sql("ALTER TABLE fixes ADD PRIMARY KEY (id)")
    bench.settle("fixes")
    return count // 1000


def run(bench: Bench) -> None:
    for name, count, ship, order in (
        ("10,000 fixes", 10_000, "id / 1000", "seen_at"),
        ("1M fixes", 1_000_000, "id / 1000", "seen_at"),
        ("10M fixes", 10_000_000, "id / 1000", "seen_at"),
        ("10M, shuffled, with text names", 10_000_000, "'ship ' || id / 1000", "hashint8(id)"),
    ):
        jumps = _load(bench, count, ship, order)
        assert bench.sql(_CHECK) == [(jumps,)]
        ours = bench.time(_CHECK, 2)
        faster(name, ours, "`lag` and `lead`", bench.time(_RULE, 2))
        bench.sql("CREATE INDEX ON fixes (ship, seen_at)")
        bench.settle("fixes")
        faster(name, ours, "the same with an index", bench.time(_RULE, 1))
        bench.sql("DROP TABLE fixes")
