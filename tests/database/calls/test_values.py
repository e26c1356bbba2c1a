"""value_column, through every call that takes it."""

from types import SimpleNamespace

import numpy as np
import pytest

from pglof.spec.errors import LofError
from tests import oracle, shapes
from tests.support.tables import (
    SCORES,
    assert_edges,
    assert_equals_fresh,
    by_id,
    expected_edges,
    load,
)
from tests.support.tracked import assert_refreshes, make_sites, status


def load_priced(connection, name, points, values, labels=None):
    load(connection, name, points, labels)
    connection.execute(f"ALTER TABLE {name} ADD price float8")
    prices = [None if value != value else value for value in np.asarray(values, float).tolist()]
    connection.execute(f"UPDATE {name} SET price = (%s::float8[])[id]", [prices])


def make_houses(connection):
    """Prices rise to the north. That of house 7 is nine times too high, and house 8 has none."""
    make_sites(connection, 400, "houses")
    connection.execute(
        "ALTER TABLE houses ADD price numeric;"
        "UPDATE houses SET price = round(exp(lat - 33 + hashint4(id * 3) / 1e10) / 100) * 100;"
        "UPDATE houses SET price = CASE id WHEN 7 THEN 9 * price END WHERE id IN (7, 8)"
    )


def assert_stored_right(client, options):
    source = client.sql("SELECT id, lat, lon, price, kind FROM sites ORDER BY id").fetchall()
    ids, values = [row[0] for row in source], [row[3] for row in source]
    points = [row[1:3] if oracle.usable([row[3]], "euclidean") else (None, None) for row in source]
    labels = [row[4] if options.get("partition_by") else None for row in source]
    expected = oracle.value_scores(points, values, **{**options, "partition_by": labels})
    rows = client.sql(f"SELECT {', '.join(SCORES)} FROM sites_lof ORDER BY id").fetchall()
    oracle.assert_agree(
        SimpleNamespace(**dict(zip(SCORES, zip(*rows, strict=True), strict=True))), expected
    )
    assert_equals_fresh(client, "sites_lof")
    flagged = client.sql("SELECT id FROM sites_lof_outliers ORDER BY id").fetchall()
    assert [row[0] for row in flagged] == np.array(ids)[expected.is_outlier].tolist()
    names = ("id", "neighbor_id", "distance", "reach_distance", "copies")
    edges = expected_edges(ids, points, labels, expected, options)
    assert_edges(
        client.sql(f"SELECT {', '.join(names)} FROM sites_lof_neighbors").fetchall(), edges
    )
    computed = client.call("neighbors", source="sites_lof")
    assert_edges([tuple(row[name] for name in names) for row in computed], edges)


@pytest.mark.parametrize("seed", range(10))
def test_stored_and_new_scores_equal_the_oracle(client, seed):
    rng = np.random.default_rng(seed + 50 * client.in_server)
    options = shapes.value_options(rng) | {"partition_by": ["kind"] if seed % 3 == 0 else None}
    points, values = shapes.table(rng, 160, options["metric"]), shapes.values(rng, 160)
    labels = rng.choice(["a", "b", "c"], 160, p=[0.6, 0.38, 0.02]).tolist()
    load_priced(client.connection, "sites", points[:130], values[:130], labels)
    load_priced(client.connection, "staging", points[130:], values[130:], labels[130:])
    client.call("track", source="sites", value_column="price", build=False, **options)
    client.sql("UPDATE pglof.owned SET tile_size = %s", [int(rng.choice([2, 16, 128]))])
    client.call("refresh")
    grouped = {**options, "partition_by": options["partition_by"] and labels}
    oracle.assert_agree(
        by_id(client.call("predict_all", source="sites_lof", candidates="staging")),
        oracle.value_scores(points, values, **grouped, first_new=130),
    )
    for change in (
        "SELECT",
        "UPDATE sites SET price = price * 3 + id WHERE id % 9 = 0",
        "INSERT INTO sites SELECT -id, lat, lon, kind, price FROM staging",
        "DELETE FROM sites WHERE id % 7 = 1",
    ):
        client.sql(change)
        client.call("refresh")
        assert_stored_right(client, options)


def test_an_odd_price_leads_and_is_explained_and_fails_the_check(client):
    make_houses(client.connection)
    options = {"source": "houses", "value_column": "PRICE"}
    first, *rest, last = client.call("scores", **options)
    assert (first["id"], first["is_outlier"], first["lrd"]) == (7, True, None)
    assert not any(row["is_outlier"] for row in rest) and (last["id"], last["lof"]) == (8, None)
    assert "1 with no usable number in value_column" in client.messages[0].text

    (found,) = client.call("explain", key=7, **options)
    price = client.sql("SELECT price FROM houses WHERE id = 7").fetchone()[0]
    median = np.median([each["value"] for each in found["neighbors"]])
    assert found["summary"] == (
        f"This row scores {first['lof']:.2f}: its price is {price:,.0f}; "
        f"its 20 neighbours' median is {median:,.0f}."
    )

    client.sql("UPDATE houses SET lat = lon, lon = lat WHERE id = 9")
    client.sql("UPDATE houses SET price = (SELECT avg(price) FROM houses) WHERE id = 9")
    failed = {row["id"]: row for row in client.call("check", **options)}
    assert {key: row["problem"] for key, row in failed.items()} == {
        7: "outlier",
        8: "missing",
        9: "misplaced",
    }
    assert failed[7]["hint"].startswith(f"its price is {price:,.0f}; its neighbours' median is ")
    assert failed[8]["hint"] == "its price is NULL, empty or unusable"


@pytest.mark.parametrize("baseline", ["houses", "houses_lof"])
def test_new_rows_are_checked_against_a_baselines_values(client, baseline):
    make_houses(client.connection)
    client.sql("CREATE TABLE staging AS SELECT * FROM houses WHERE id < 30")
    client.sql("DELETE FROM houses WHERE id < 30; UPDATE staging SET price = 0 WHERE id = 3")
    client.call("track", source="houses", value_column="price")
    value = {"value_column": "price"} if baseline == "houses" else {}
    failed = client.call("check", source="staging", baseline=baseline, **value)
    assert [(row["id"], row["problem"]) for row in failed] == [
        (3, "outlier"),
        (7, "outlier"),
        (8, "missing"),
    ]


@pytest.mark.parametrize("type_", ["int", "real", "money", "text", "numeric(12, 2)"])
def test_every_type_of_number_gives_the_same_scores(db, type_):
    make_houses(db)
    query = "SELECT * FROM lof_scores('houses', value_column => 'price')"
    expected = db.execute(query).fetchall()
    db.execute(f"ALTER TABLE houses ALTER price TYPE {type_}")
    assert db.execute(query).fetchall() == expected
    db.execute("SELECT lof_track('houses', value_column => 'price')")
    db.execute("UPDATE houses SET price = NULL WHERE id = 7")
    assert_refreshes(db, "houses_lof")


def test_a_tracked_view_follows_its_value_column(db):
    make_houses(db)
    db.execute("SELECT lof_track('houses', value_column => 'price')")
    db.execute("UPDATE houses SET note = 'x'")
    assert status(db, "is_fresh", "houses_lof") is True
    db.execute("ALTER TABLE houses RENAME price TO cost; UPDATE houses SET cost = 9e6 WHERE id = 1")
    assert_refreshes(db, "houses_lof")
    assert db.execute("SELECT id, price FROM houses_lof_outliers").fetchall()[0] == (1, 9e6)
    db.execute("DELETE FROM houses")
    assert_refreshes(db, "houses_lof")


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("scores", {"value_column": "cost"}, '"cost" in value_column does not exist'),
        ("scores", {"value_column": "sold"}, 'value_column "sold" of "houses" is of type date'),
        ("scores", {"value_column": "note"}, r'no usable number .*such as "\$5" in column "note"'),
        ("track", {"value_column": "price", "method": "knn"}, "method cannot be used"),
        ("tune", {"value_column": "price"}, "value_column cannot be used with tuning"),
        ("predict", {"value_column": "price", "point": [45, 5]}, "a point has no value"),
    ],
)
def test_bad_arguments_are_named(client, call, arguments, message):
    make_houses(client.connection)
    client.sql("ALTER TABLE houses ADD sold date; UPDATE houses SET note = '$5'")
    with pytest.raises(LofError, match=message):
        client.call(call, source="houses", **arguments)
