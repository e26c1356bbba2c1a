import numpy as np
import pytest

import pglof
from pglof import LofError
from tests import oracle
from tests.support.tables import by_id, load

POINTS = np.random.default_rng(0).normal([48, 11], 0.4, (300, 2))
KINDS = ["a", None] * 150


@pytest.fixture(params=["sites", "sites_lof"])
def source(request, client):
    """Arguments for the same groups at k = 5: computed on the spot, or read from stored tiles."""
    load(client.connection, "sites", np.vstack([POINTS, POINTS[0], [None, 1]]), [*KINDS, "a", "a"])
    options = {"k": 5, "partition_by": ["kind"]}
    if request.param == "sites":
        return {"source": "sites", **options}
    client.call("track", source="sites", **options)
    return {"source": "sites_lof"}


def expected(**arguments):
    return oracle.lof([*POINTS, POINTS[0]], 5, "haversine", partition_by=[*KINDS, "a"], **arguments)


def test_one_new_point_is_scored_in_its_group(client, source):
    for kind in ("a", None, "unknown"):
        found = client.call("predict", **source, point=[49.5, 11], partition=[kind]).columns["lof"]
        want = expected(new=[[49.5, 11]], new_partition=[kind]).lof
        np.testing.assert_allclose(np.array(found, float), want)
    with pytest.raises(LofError, match='point has 3 coordinates, but "sites" has 2'):
        client.call("predict", **source, point=[1, 2, 3], partition=["a"])
    with pytest.raises(LofError, match="partition has 0 values, but partition_by has 1"):
        client.call("predict", **source, point=[1, 2])


def test_candidates_may_spell_their_columns_another_way(client, source):
    new = POINTS[:20] + 0.3
    load(client.connection, "clean", new, KINDS)
    client.sql(
        'CREATE TABLE staging AS SELECT id AS "ID", lon::text AS "Longitude", '
        'lat::text AS "Latitude", kind AS "Kind" FROM clean'
    )
    found = client.call("predict_all", **source, candidates="staging", threshold=1.2)
    oracle.assert_agree(by_id(found), expected(new=new, new_partition=KINDS[:20], threshold=1.2))


def test_an_explanation_gives_the_score_and_the_neighbours(client, source):
    (row,) = client.call("explain", **source, key="301")
    want = expected()
    assert row["lof"] == pytest.approx(want.lof[300])
    assert "its reach to its 6 nearest neighbours (1 at its own location) is" in row["summary"]
    assert row["neighbors"][0]["key"] == "1"
    distances = sorted(distance for _, distance, _ in want.neighbors[300])
    assert [n["distance"] for n in row["neighbors"]] == pytest.approx(distances)
    assert [n["lof"] for n in row["neighbors"]] == pytest.approx(
        [want.lof[int(n["key"]) - 1] for n in row["neighbors"]]
    )
    assert row["contributions"] is None

    (row,) = client.call("explain", **source, key="302")
    assert (row["lof"], row["summary"]) == (None, "This row has no score: a coordinate is missing.")
    with pytest.raises(LofError, match='no row with the key "999"'):
        client.call("explain", **source, key="999")


@pytest.mark.parametrize("tracked", [False, True])
def test_contributions_are_shares_of_scaled_squared_distances(client, tracked):
    client.sql("CREATE TABLE t (a text, b int, x float8, y float8, PRIMARY KEY (a, b))")
    client.sql("INSERT INTO t VALUES ('p',1,0,0), ('p',2,1,0), ('p',3,0,100), ('q, r',1,4,200)")
    arguments = {"source": "t", "k": 1, "scale": "minmax"}
    if tracked:
        arguments = {"source": client.call("track", **arguments).columns["view"][0]}
    (row,) = client.call("explain", **arguments, key='("q, r",1)')
    assert row["contributions"] == pytest.approx({"x": 0.8, "y": 0.2})
    assert row["neighbors"][0]["key"] == "(p,3)"


def test_stored_tiles_that_are_behind_their_source_say_so(client):
    load(client.connection, "sites", POINTS)
    client.call("track", source="sites", k=5)
    client.sql("DELETE FROM sites WHERE id < 3")
    client.call("predict", source="sites_lof", point=[48, 11])
    assert "as of its last refresh: 2 changes are pending" in client.messages[-1].text
    other_k = client.call("predict", source="sites_lof", point=[48, 11], k=7).columns["lof"]
    assert other_k == pglof.lof(POINTS[2:], 7, "haversine").predict([[48, 11]]).lof.tolist()


def test_tuning_equals_that_of_an_array(client, source):
    source.pop("k", None)
    found = client.call("tune", **source, ks=[4, 8], contaminations=[0.02, 0.1])
    want = pglof.tune(
        [*POINTS, POINTS[0]], [4, 8], [0.02, 0.1], metric="haversine", partition_by=[*KINDS, "a"]
    )
    assert list(found) == [entry._asdict() for entry in want]


def test_an_infinite_score_crosses_whole(db):
    load(db, "sites", [[0, 0]] * 4 + [[0, 1]])
    assert db.execute(
        "SELECT lof, lof_predict('sites', '{0,0.1}', 2, duplicates => 'keep') "
        "FROM lof_explain('sites', 5, 2, duplicates => 'keep')"
    ).fetchone() == (np.inf, np.inf)


def test_stored_tiles_are_not_searched_with_points_of_a_new_length(client):
    client.sql(
        "CREATE TABLE t AS SELECT n AS id, ARRAY[n, 1.0 * n * n] AS v FROM generate_series(1, 9) n"
    )
    client.call("track", source="t", k=2)
    client.sql("UPDATE t SET v = v || 0")
    with pytest.raises(LofError, match="holds points of 2 coordinates"):
        client.call("predict", source="t_lof", point=[1, 1, 0])
    client.call("refresh", source="t")
    assert client.call("predict", source="t_lof", point=[1, 1, 0]).columns["lof"][0] > 0


def test_a_repeated_key_is_explained_if_its_rows_lie_together(client):
    load(client.connection, "sites", POINTS[:30])
    client.sql("CREATE TABLE twice AS TABLE sites UNION ALL SELECT * FROM sites WHERE id < 3")
    client.sql("UPDATE twice SET id = 2 WHERE id = 3")
    (row,) = client.call("explain", source="twice", key="1")
    assert "(1 at its own location)" in row["summary"]
    with pytest.raises(LofError, match='3 rows of "twice" have the key "2"'):
        client.call("explain", source="twice", key="2")
