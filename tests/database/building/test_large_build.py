"""Builds under a memory limit that the source is far past."""

import numpy as np
import pytest

from pglof import LofError
from tests import shapes
from tests.support.tables import assert_equals_fresh, assert_stored_right, load


def limit(client, size):
    client.sql(f"SET pglof.max_memory = '{size}'")


def built_by_regions(client):
    return client.sql("SELECT is_called FROM pglof_1.tile_ids").fetchone()[0]


@pytest.mark.parametrize("seed", range(6))
def test_a_build_by_regions_equals_one_in_memory_and_then_follows_changes(client, seed):
    rng = np.random.default_rng(seed)
    options = {**shapes.options(rng, local=True), "partition_by": ["kind"] if seed % 2 else None}
    points = shapes.table(rng, 9000, options["metric"]) + rng.integers(0, 9, (9000, 1)) * 1e-3
    load(client.connection, "sites", points, rng.choice(["a", "b", "b", None], 9000).tolist())
    client.call("track", source="sites", build=False, **options)
    client.sql("UPDATE pglof.owned SET tile_size = 32")
    limit(client, "2MB")
    client.call("refresh", source="sites")
    limit(client, "1GB")
    assert built_by_regions(client)
    assert_equals_fresh(client, "sites_lof")

    generation = client.sql("SELECT generation FROM pglof.owned").fetchall()
    client.sql("DELETE FROM sites WHERE id % 1000 = 0; INSERT INTO sites VALUES (0, 1, 2, 'a')")
    client.call("refresh", source="sites")
    assert_equals_fresh(client, "sites_lof")
    assert client.sql("SELECT generation FROM pglof.owned").fetchall() == generation
    assert not client.sql("SELECT 1 FROM pg_class WHERE relpersistence = 'u'").fetchall()


def test_a_build_by_regions_equals_the_oracle(client):
    rng = np.random.default_rng(7)
    load(client.connection, "sites", shapes.table(rng, 700, "haversine"))
    client.call("track", source="sites", k=3, build=False)
    client.sql("UPDATE pglof.owned SET tile_size = 8")
    limit(client, "200kB")
    client.call("refresh", source="sites")
    assert built_by_regions(client)
    assert_stored_right(client.connection, "sites_lof", "sites", {"k": 3, "metric": "haversine"})


def test_wild_rows_and_one_huge_pile_stay_within_the_limit(client):
    rng = np.random.default_rng(1)
    wild = rng.uniform([-90, -180], [90, 180], (20, 2))
    points = np.vstack([rng.normal([48, 11], 1, (20_000, 2)), wild, np.full((40_000, 2), 48.5)])
    load(client.connection, "sites", rng.permutation(points))
    limit(client, "3MB")
    client.call("track", source="sites", k=10)
    limit(client, "1GB")
    assert built_by_regions(client)
    assert_equals_fresh(client, "sites_lof")


def test_many_dimensions_and_text_keys_build_by_regions(client):
    client.sql("CREATE TABLE docs (id text PRIMARY KEY, v real[]); SELECT setseed(0.5)")
    client.sql(
        "INSERT INTO docs SELECT 'doc ' || n, (SELECT array_agg(random()) "
        "FROM generate_series(n, n + 23)) FROM generate_series(1, 2800) AS n"
    )
    client.call("track", source="docs", k=5, build=False)
    client.sql("UPDATE pglof.owned SET tile_size = 64")
    limit(client, "3MB")
    client.call("refresh", source="docs")
    limit(client, "1GB")
    assert built_by_regions(client)
    assert_equals_fresh(client, "docs_lof")


def test_options_that_need_the_whole_table_refuse_past_the_limit(client):
    load(client.connection, "sites", np.random.default_rng(0).random((9000, 2)))
    limit(client, "1MB")
    with pytest.raises(LofError, match="loop and knn need the whole table") as raised:
        client.call("track", source="sites", method="loop")
    assert raised.value.sqlstate == "53200"
    assert not client.status()
