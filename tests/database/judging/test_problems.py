import numpy as np
import psycopg
import pytest

from pglof import LofError
from tests.support.tables import load

RNG = np.random.default_rng(0)
CLEAN = RNG.uniform([47, 10], [49, 12], (1000, 2))
BAD = {
    "missing": [None, 11],
    "out_of_range": [120, 48],
    "null_island": [0, 0],
    "misplaced": [11.25, 48.5],
    "outlier": [20, 80],
}


def problems(table):
    return {row["id"]: row["problem"] for row in table}


def test_each_row_gets_its_first_problem_with_a_hint(client):
    kinds = ["a"] * 1005 + ["lone"]
    load(client.connection, "sites", [*BAD.values(), *CLEAN, [48, 11]], kinds)
    found = client.call("check", source="sites", partition_by=["kind"])
    assert problems(found) == {**dict(enumerate(BAD, 1)), 1006: "too_few_points"}
    hints = {row["problem"]: row["hint"] for row in found}
    assert hints["misplaced"] == "swap latitude and longitude: (48.5, 11.25)"
    assert hints["out_of_range"] == "swap latitude and longitude: (48, 120)"
    assert not client.messages
    kept = client.call("check", source="sites", ignore=["Missing", "null_island", "outlier"])
    assert problems(kept) == {2: "out_of_range", 4: "misplaced"}


@pytest.mark.parametrize("baseline", ["sites", "sites_lof"])
def test_a_baseline_catches_rows_that_would_vouch_for_each_other(client, baseline):
    load(client.connection, "sites", CLEAN)
    client.call("track", source="sites")
    flipped = RNG.uniform([-49, 10], [-47, 12], (50, 2))
    load(client.connection, "staging", [*flipped, *[[48.5, 11.5]] * 10, *[CLEAN[0]] * 10, [48, 11]])
    found = client.call("check", source="staging", baseline=baseline)
    assert problems(found) == {key: "misplaced" if key <= 50 else "pile" for key in range(1, 61)}
    assert next(iter(found))["hint"].startswith("flip the sign of latitude: (4")


def test_a_check_fails_rows_where_scoring_would_fail_the_call(client):
    load(client.connection, "sites", CLEAN[:5] * [3, 1])
    load(client.connection, "few", CLEAN[:4])
    assert set(problems(client.call("check", source="sites")).values()) == {"out_of_range"}
    assert set(problems(client.call("check", source="few")).values()) == {"too_few_points"}


def test_a_failed_assert_counts_the_problems_and_shows_the_first_rows(client):
    load(client.connection, "sites", [*BAD.values(), *CLEAN])
    client.call("assert", source="sites", max_failures=5)
    with pytest.raises(LofError, match="failed on 5 rows: 1 ") as raised:
        client.call("assert", source="sites", max_failures=4)
    assert raised.value.sqlstate == "23514"
    assert "Key 4: misplaced (swap latitude and longitude: (48.5, 11.25))" in raised.value.detail


def test_the_nightly_load_passes_clean_rows_and_stops_at_a_bad_one(db):
    load(db, "sites", CLEAN)
    db.execute("SELECT lof_track('sites')")
    load(db, "staging", RNG.uniform([47, 10], [49, 12], (20, 2)), first_id=2000)
    night = """SELECT lof_assert('staging', baseline => 'sites_lof');
               INSERT INTO sites SELECT * FROM staging; SELECT lof_refresh('sites')"""
    db.execute(night)
    db.execute("UPDATE staging SET id = id + 100, lon = CASE id WHEN 2000 THEN -lon ELSE lon END")
    with pytest.raises(psycopg.errors.CheckViolation, match="1 misplaced"):
        db.execute(night)
    assert db.execute("SELECT rows, is_fresh FROM lof_status").fetchall() == [(1020, True)]
