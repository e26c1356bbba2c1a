import numpy as np
import pytest

from tests import oracle, shapes
from tests.cases import CASES
from tests.support.tables import assert_edges, by_id, expected_edges, load


def test_known_cases(client):
    for number, (name, case) in enumerate(CASES.items()):
        columns = [f"c{axis}" for axis in range(len(case.points[0]))]
        client.sql(f"CREATE TABLE t{number} (id serial, {' float8, '.join(columns)} float8)")
        with client.connection.cursor().copy(
            f"COPY t{number} ({','.join(columns)}) FROM STDIN"
        ) as copy:
            for point in case.points:
                copy.write_row(point)
        found = by_id(client.call("scores", source=f"t{number}", columns=columns, **case.options))
        for stage in ("lof", "k_distance"):
            actual, expected = (np.array(getattr(x, stage), float) for x in (found, case))
            np.testing.assert_allclose(actual, expected, 1e-8, err_msg=name)


def test_scores_and_neighbors_equal_the_oracle(client):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        options = shapes.options(rng)
        points = shapes.table(rng, 130, options["metric"])
        labels = [["a", None, "a"][row % 3] if seed % 3 == 0 else None for row in range(130)]
        load(client.connection, f"t{seed}", points, labels)
        client.sql(f"UPDATE t{seed} SET id = id WHERE id % 3 = 0")
        expected = oracle.lof(points, **options, partition_by=labels)
        arguments = {
            "source": f"t{seed}",
            "partition_by": ["kind"] if seed % 3 == 0 else None,
            **options,
        }
        oracle.assert_agree(by_id(client.call("scores", **arguments)), expected)
        edges = client.call("neighbors", **arguments).columns
        names = ("id", "neighbor_id", "distance", "reach_distance", "copies")
        assert_edges(
            list(zip(*(edges[name] for name in names), strict=True)),
            expected_edges(range(1, 131), points, labels, expected, options),
        )


def test_the_most_outlying_come_first_and_the_unscored_last(client):
    load(client.connection, "sites", [[0, 4], [None, 1], [0, 1], [0, 0], [0, 9], [0, 0]])
    assert client.call("scores", source="sites", k=1).columns["id"] == [1, 5, 3, 4, 6, 2]
    assert list(client.call("scores", source="sites", k=2))[-1] == {
        **dict.fromkeys(["lof", "is_outlier", "k_distance", "lrd"]),
        "id": 2,
        "key": "2",
    }
    for top in (0, 1, 3, 99):
        found = client.call("scores", source="sites", k=1, top=top)
        assert found.columns["id"] == [1, 5, 3, 4, 6, 2][:top]
    assert client.messages[0][:2] == (
        "WARNING",
        '1 of 6 rows in "sites" cannot be scored: 1 with missing or non-numeric coordinates',
    )


def test_neighbors_are_ranked_from_the_own_location_and_named_by_the_lowest_key(client):
    client.sql("CREATE TABLE t (id numeric PRIMARY KEY, x int, y int DEFAULT 0)")
    client.sql("INSERT INTO t VALUES (10, 0), (9, 0), (30, 1), (4, 1), (5, 5)")
    rows = [row for row in client.call("neighbors", source="t", k=2) if row["key"] == "10"]
    assert [(r["rank"], r["neighbor_key"], r["distance"], r["copies"], r["id"]) for r in rows] == [
        (1, "9", 0, 1, None),
        (2, "4", 1, 2, None),
        (3, "5", 5, 1, None),
    ]


@pytest.mark.parametrize("options", [{}, {"partition_by": ["kind"], "contamination": 0.1}])
@pytest.mark.parametrize("call", ["scores", "neighbors", "check"])
def test_an_empty_source_gives_no_rows(client, call, options):
    load(client.connection, "sites", [])
    assert len(client.call(call, source="sites", **options)) == 0


def test_results_longer_than_a_batch_are_whole(client):
    load(client.connection, "sites", np.random.default_rng(0).random((70_000, 2)))
    scores = client.call("scores", source="sites", k=2).columns
    assert sorted(scores["id"]) == list(range(1, 70_001))
    assert scores["lof"] == sorted(scores["lof"], reverse=True)
    assert len(client.call("neighbors", source="sites", k=2)) == 140_000


def test_groups_follow_their_types_equality_and_small_ones_get_notices(client):
    client.sql("CREATE TABLE t (id serial, x float8, y float8, size numeric, day date)")
    client.sql(
        "INSERT INTO t (x, y, size) SELECT n * n, 0, (ARRAY[1.0, 1.00])[n % 2 + 1] "
        "FROM generate_series(1, 5) AS n UNION ALL SELECT 0, 0, 2"
    )
    found = client.call("scores", source="t", k=3, partition_by=["SIZE", "day"], contamination=0.1)
    assert [score is None for score in by_id(found).lof] == [False] * 5 + [True]
    assert [message.text for message in client.messages if message.level == "NOTICE"] == [
        "1 group with under 6 locations (2k), where no row can stand out",
        "1 group too small for contamination = 0.1 to flag a row",
    ]


def test_a_call_sees_its_statements_snapshot_and_works_read_only(db):
    load(db, "sites", np.random.default_rng(0).random((30, 2)))
    changed = (
        "WITH gone AS (DELETE FROM sites WHERE id < 5) SELECT count(*) FROM lof_scores('sites')"
    )
    assert db.execute(changed).fetchone() == (30,)
    with db.transaction():
        db.execute("SET TRANSACTION READ ONLY; SET LOCAL extra_float_digits = -10")
        joined = "SELECT count(lof) FROM lof_scores('sites', 10) JOIN sites USING (id)"
        assert db.execute(joined).fetchone() == (26,)
        assert db.execute("SELECT id FROM lof_scores('sites') LIMIT 1").fetchone()


def test_every_public_function_has_a_comment(db):
    comments = db.execute(
        "SELECT obj_description(oid) FROM pg_proc WHERE proname LIKE 'lof\\_%'"
    ).fetchall()
    assert len(comments) >= 12
    assert all("SELECT" in (comment or "") for (comment,) in comments)
