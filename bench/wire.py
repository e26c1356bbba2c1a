"""What a backend gains by reading arrays as their bytes in memory, rather than by array_send."""

from __future__ import annotations

from bench import data
from bench.harness import Bench, faster

# Has this connection's backend read arrays in PostgreSQL's documented binary format.
_BY_ARRAY_SEND = """
DO LANGUAGE plpython3u $$
import numpy as np
from pglof.hosts.plpython.backend import Backend

def unpacked(self, value, dtype):
    header = 12 + 8 * int.from_bytes(value[:4], "big")
    items = np.frombuffer(value, [("length", ">i4"), ("value", ">" + dtype)], offset=header)
    return items["value"].astype(dtype)

Backend.packed, Backend.unpacked = lambda self, array: f"array_send({array})", unpacked
$$
"""


def run(bench: Bench) -> None:
    bench.load("sites", data.clustered(1_000_000))
    bench.load("few", data.clustered(20_000))
    bench.sql(
        "CREATE TABLE wide AS SELECT id, array_fill(lat, '{63}') || lon AS vector FROM few;"
        "ANALYZE wide"
    )
    with bench.new_connection() as plain:
        plain.sql("SELECT pglof.warm()")
        plain.sql(_BY_ARRAY_SEND)
        for table, work in (("sites", "1M rows"), ("wide", "20,000 arrays of 64")):
            query = f"SELECT count(lof) FROM lof_scores('{table}', 10)"
            turns = [(bench.time(query, 1), plain.time(query, 1)) for _ in range(9)]
            ours, theirs = map(min, zip(*turns, strict=True))
            faster(f"lof_scores, {work}", ours, "the same with array_send", theirs)
    bench.sql("DROP TABLE sites, few, wide")
