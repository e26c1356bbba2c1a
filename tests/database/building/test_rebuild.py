"""A rebuild computes everything again, and writes only what differs from what is stored."""

import numpy as np
import pytest

from pglof.database.stored.tables import TABLES
from pglof.engine.texts.column import Texts
from tests import shapes
from tests.database.tracking.test_random_changes import KINDS, Writer
from tests.support.smoke import value
from tests.support.tables import assert_equals_fresh, assert_stored_right, load
from tests.support.tracked import add, make_sites, points


def written_by(client, **arguments):
    """How many rows of each stored table a refresh wrote, or locked."""
    query = "SELECT ctid::text, xmin::text, xmax::text FROM pglof_1.{}"
    before = {table: set(client.sql(query.format(table))) for table in TABLES}
    client.call("refresh", **arguments)
    return {table: len(set(client.sql(query.format(table))) - before[table]) for table in TABLES}


def track(client, source, **options):
    client.call("track", source=source, name="sites_lof", build=False, **{"k": 5, **options})
    client.sql("UPDATE pglof.owned SET tile_size = 16")
    client.call("refresh")


@pytest.mark.parametrize(
    "options",
    [{}, {"k_max": 8, "contamination": 0.1, "partition_by": ["note"]}, {"method": "loop"}],
)
def test_a_rebuild_of_an_unchanged_table_writes_nothing(client, options):
    make_sites(client.connection, 2000)
    client.sql("UPDATE sites SET note = nullif(id % 3, 0), lat = nullif(lat * sign(id % 97), 0)")
    track(client, "sites", **options)
    assert written_by(client, rebuild=True) == dict.fromkeys(TABLES, 0)
    assert_equals_fresh(client, "sites_lof")


def test_a_view_with_one_more_row_has_only_the_tiles_around_it_written(client):
    make_sites(client.connection, 4000)
    client.sql("CREATE VIEW v AS SELECT 'k' || id AS id, lat::numeric(9, 6), lon::text FROM sites")
    track(client, "v")
    add(client.connection, 4001)
    client.sql("DELETE FROM sites WHERE id = 7")
    written = written_by(client)
    assert value(client.connection, "SELECT count(*) FROM pglof_1.scores") > 250
    assert written["rows"] == 1 and written["points"] <= 2 and 0 < written["scores"] < 25
    assert sorted(client.sql("SELECT id, lof FROM sites_lof")) == sorted(
        (row["key"], row["lof"]) for row in client.call("scores", source="sites_lof")
    )


def test_under_scale_a_change_leaves_the_other_rows_as_they_are(client):
    make_sites(client.connection, 2000)
    track(client, "sites", metric="euclidean", scale="standard")
    add(client.connection, 2001)
    assert written_by(client)["rows"] == 1
    assert_equals_fresh(client, "sites_lof")


DAMAGE = [
    "UPDATE pglof_1.rows SET address = 3 WHERE c1 % 9 = 0",
    "UPDATE pglof_1.rows SET address = -5 WHERE c1 = 1",
    "UPDATE pglof_1.rows SET address = 9e18, c2 = NULL WHERE c1 = 2",
    "DELETE FROM pglof_1.rows WHERE c1 < 9",
    "INSERT INTO pglof_1.rows VALUES (0, -1, 1, 1, NULL), (7777777, -2, 1, 1, 'x')",
    "UPDATE pglof_1.scores SET lof[2] = 99, k_index = 'x', lrd_by_k = '{1}' WHERE tile = 1",
    "UPDATE pglof_1.lists SET distances = array_fill(5, '{999}'), group_id = 8",
    "UPDATE pglof_1.points SET metric = 'euclidean', width = 2",
    "INSERT INTO pglof_1.points VALUES (5000, 0); DELETE FROM pglof_1.directory",
    "UPDATE pglof_1.outliers SET lof = 0; INSERT INTO pglof_1.outliers VALUES (1, 50, 1)"
    " ON CONFLICT DO NOTHING",
    "UPDATE pglof_1.groups SET cutoff = 0; INSERT INTO pglof_1.groups VALUES (9, 1, 'x', NULL)",
]


def test_a_rebuild_mends_whatever_was_done_to_the_stored_tables(client):
    options = {"k": 4, "metric": "haversine", "contamination": 0.1, "partition_by": ["kind"]}
    load(client.connection, "sites", np.random.default_rng(0).random((150, 2)), [None, "a"] * 75)
    track(client, "sites", **options)
    for key, statements in enumerate(DAMAGE, 200):
        client.sql(statements)
        client.call("refresh", rebuild=True)
        client.sql(f"INSERT INTO sites VALUES ({key}, 0.5, {key} / 400.0)")
        client.call("refresh")
        assert not client.messages, statements
        assert_stored_right(client.connection, "sites_lof", "sites", options)


def test_rows_that_repeat_whole_are_counted(client):
    make_sites(client.connection, 200)
    client.sql("CREATE TABLE twice AS TABLE sites; CREATE VIEW v AS TABLE twice")
    track(client, "v")
    for change in (
        "INSERT INTO twice TABLE sites LIMIT 3",
        "DELETE FROM twice WHERE ctid = '(0,1)'",
    ):
        client.sql(change)
        assert written_by(client)["rows"] <= 6
        shown = "SELECT id, lat, lon FROM {} ORDER BY id"
        assert list(client.sql(shown.format("sites_lof"))) == list(client.sql(shown.format("v")))


@pytest.mark.parametrize("client", ["in_client"], indirect=True)
def test_texts_with_equal_hashes_are_not_taken_for_each_other(client, monkeypatch):
    client.sql(
        f"CREATE TABLE t AS SELECT chr(200 + id) AS id, lat, lon FROM ({points(1, 40)}) AS p"
    )
    track(client, "t")
    monkeypatch.setattr(Texts, "hashes", lambda texts: np.zeros(len(texts)))
    client.sql("UPDATE t SET id = 'ab' WHERE id = chr(207)")
    client.call("refresh")
    assert value(client.connection, "SELECT count(*) FROM sites_lof JOIN t USING (id)") == 40


@pytest.mark.parametrize("seed", range(6))
def test_rebuilds_and_refreshes_in_any_order_leave_what_the_oracle_gives(client, seed):
    rng = np.random.default_rng(seed + 50 * client.in_server)
    options = {**shapes.options(rng, local=True), "partition_by": ["kind"] if seed % 2 else None}
    writer = Writer(client.connection, rng, options["metric"])
    load(client.connection, "sites", writer.pool[:120], [KINDS[i % 7] for i in range(120)])
    client.call("track", source="sites", build=False, **options)
    client.sql("UPDATE pglof.owned SET tile_size = 4")
    for _ in range(8):
        client.call("refresh", rebuild=bool(rng.random() < 0.6))
        assert_stored_right(client.connection, "sites_lof", "sites", options)
        writer.act()


def test_a_null_and_an_empty_text_are_two_values(client):
    make_sites(client.connection, 200)
    client.sql("UPDATE sites SET note = CASE WHEN id > 100 THEN '' END")
    track(client, "sites", partition_by=["note"])
    client.sql("UPDATE sites SET note = '' WHERE id = 1")
    assert written_by(client, rebuild=True)["rows"] == 1
    assert_equals_fresh(client, "sites_lof")


def test_a_tile_of_long_points_may_have_no_list_entries(client):
    client.sql(
        "CREATE TABLE t AS SELECT id, id = 1 AS is_lone, lat, lon, id % 7 AS a, id % 5 AS b "
        f"FROM ({points(1, 40)}) AS p; ALTER TABLE t ADD PRIMARY KEY (id)"
    )
    track(
        client, "t", columns=["lat", "lon", "a", "b"], metric="euclidean", partition_by=["is_lone"]
    )
    assert written_by(client, rebuild=True) == dict.fromkeys(TABLES, 0)
    assert list(client.sql("SELECT distances FROM pglof_1.lists WHERE distances = '{}'")) == [([],)]
    assert_equals_fresh(client, "sites_lof")


@pytest.mark.parametrize("kind", ["float8[]", "real[]"])
def test_arrays_are_stored_to_the_bit_however_odd(client, kind):
    client.sql(
        f"CREATE TABLE t AS SELECT id, ARRAY[lat, lon, id / 7.0]::{kind} AS v "
        f"FROM ({points(1, 60)}) AS p; ALTER TABLE t ADD PRIMARY KEY (id)"
    )
    track(client, "t")
    odd = [
        "NULL",
        "'{}'",
        "'{1,NULL,3}'",
        "'[0:2]={45,5,1}'",
        "'{-0,NaN,Infinity}'",
        "'{1e-40,2,3}'",
    ]
    for key, array in enumerate(odd, 1):
        client.sql(f"UPDATE t SET v = {array} WHERE id = {key}")
    # This one keeps a bitmap of its NULLs, though it has none left.
    client.sql("UPDATE t SET v[1] = NULL WHERE id = 9; UPDATE t SET v[1] = 45 WHERE id = 9")
    shown = "SELECT id, v::text FROM {} ORDER BY id"
    for rebuild in (False, True):
        assert written_by(client, rebuild=rebuild)["rows"] <= (1 if rebuild else 7)
        assert list(client.sql(shown.format("sites_lof"))) == list(client.sql(shown.format("t")))
        assert_equals_fresh(client, "sites_lof")
