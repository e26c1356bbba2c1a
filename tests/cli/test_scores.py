"""scores, neighbors, explain, predict and tune."""

import pytest

from tests import oracle


def test_scores_are_exact_in_csv_and_json(pglof):
    expected = oracle.lof(pglof.points.tolist(), k=5, metric="haversine").lof
    rows = pglof.json("scores", "sites", "-k", 5)
    assert list(rows[0]) == ["id", "lof", "is_outlier", "k_distance", "lrd", "key"]
    assert (rows[0]["id"], rows[0]["is_outlier"], len(rows)) == (61, True, 61)
    assert [row["lof"] for row in rows] == pytest.approx([expected[r["id"] - 1] for r in rows])
    lines = pglof.csv("scores", "sites", "--k", 5)
    assert [float(line["lof"]) for line in lines] == [row["lof"] for row in rows]


def test_the_default_is_a_table_with_warnings_apart(pglof):
    pglof.sql("INSERT INTO sites VALUES (62, NULL, 1)")
    result = pglof("scores", "sites", "--top", 2, "--duplicates", "Collapse")
    header, _, first, _ = result.stdout.splitlines()
    assert header.split() == ["key", "lof", "is_outlier", "k_distance", "lrd"]
    assert first.split()[0:3:2] == ["61", "true"]
    assert result.stderr.startswith("WARNING:  1 ")


@pytest.mark.parametrize("size", [7, 61])
def test_a_result_in_pieces_is_the_same(pglof, monkeypatch, size):
    def results():
        return [pglof("scores", "sites", "--format", f).stdout for f in ("csv", "geojson")]

    whole = results()
    # Only a client takes this from here. A server's pieces are cut by its memory limit.
    monkeypatch.setattr("pglof.database.wire.results.BATCH_ROWS", size)
    pglof.dsn += "&options=-cpglof.max_memory%3D100kB"
    assert results() == whole
    assert len(pglof("scores", "sites").stdout.splitlines()) == 63


def test_an_empty_source_is_an_empty_result(pglof):
    pglof.sql("TRUNCATE sites")
    assert pglof.json("scores", "sites") == []
    assert pglof.json("scores", "sites", format="geojson")["features"] == []
    assert pglof("scores", "sites", "--format", "csv").stdout.startswith("id,lof,")
    assert pglof("scores", "sites").stderr == "No rows.\n"


def test_names_may_hold_commas_and_spaces(pglof):
    pglof.sql('CREATE TABLE "My sites" AS SELECT id, lat AS "a, b", lon AS "c d" FROM sites')
    expected = pglof.json("scores", "sites", "--metric", "euclidean")
    assert pglof.json("scores", "My sites", "--columns", '"a, b", c d') == expected
    repeated = ("--columns", '"a, b"', "--columns", "c d")
    assert pglof.json("scores", 'public."My sites"', *repeated) == expected


def test_a_hint_gives_the_flag_to_pass(pglof):
    pglof.sql("ALTER TABLE sites ADD home_lat float8, ADD home_lon float8")
    told = pglof("scores", "sites", code=2).stderr
    assert told.startswith("ERROR:  ")
    assert "HINT:  Name them: --columns lat,lon." in told


def test_neighbors_lists_k_for_each_row(pglof):
    rows = pglof.json("neighbors", "sites", "-k", 3)
    assert [(row["id"], row["rank"]) for row in rows] == [
        (key, rank) for key in range(1, 62) for rank in (1, 2, 3)
    ]


def test_explain_gives_a_sentence_neighbors_and_shares(pglof):
    call = ("explain", "sites", 61, "-k", 3, "--metric", "euclidean")
    (row,) = pglof.json(*call)
    summary, neighbors, shares = pglof(*call).stdout.split("\n\n")
    assert summary == row["summary"]
    listed = [line.split()[0] for line in neighbors.splitlines()[2:]]
    assert listed == [str(neighbor["key"]) for neighbor in row["neighbors"]]
    assert shares.splitlines()[2].split() == ["lat", "1.000"]
    assert "999" in pglof("explain", "sites", 999, code=2).stderr


def test_predict_scores_a_point_as_it_does_a_row(pglof):
    pglof.sql("UPDATE sites SET kind = 'a, b'")
    pglof.sql("CREATE TABLE new AS SELECT 7 AS id, -3.5 AS lat, 11 AS lon, 'a, b' AS kind")
    (row,) = pglof.json("predict", "sites", "new", "--partition-by", "kind")
    point = ("--point", "-3.5, 11", "--partition-by", "kind", "--partition", '"a, b"')
    assert row["id"] == 7
    assert pglof.json("predict", "sites", *point) == [{"lof": pytest.approx(row["lof"])}]


def test_tune_marks_one_best_pair(pglof):
    rows = pglof.json("tune", "sites", "--ks", "3,5,8", "--contaminations", "0.05,0.1")
    assert [row["contamination"] for row in rows] == [0.05, 0.1]
    assert {row["k"] for row in rows} <= {3, 5, 8}
    assert sum(row["is_best"] for row in rows) == 1
