"""A row that a person has accepted passes, until it changes."""

import re
from pathlib import Path

import numpy as np
import pytest

from pglof import LofError
from tests.support.smoke import value
from tests.support.tables import load

CLEAN = np.random.default_rng(0).uniform([47, 10], [49, 12], (300, 2))
WRONG = [(20.1, 80.1), (None, 11), (0, 0)]


@pytest.fixture
def sites(client):
    load(client.connection, "sites", [*WRONG, *CLEAN])


def failing(client):
    return sorted(row["id"] for row in client.call("check", source="sites", accepted="passed"))


@pytest.mark.usefixtures("sites")
def test_a_row_passes_where_every_shared_column_is_equal(client):
    client.sql("CREATE TABLE passed AS SELECT *, now() AS reviewed FROM sites WHERE false")
    assert failing(client) == [1, 2, 3]
    client.sql("INSERT INTO passed SELECT *, now() FROM sites WHERE id <= 3")
    assert failing(client) == []
    client.call("assert", source="sites", accepted="passed")
    client.sql("UPDATE sites SET lat = 20.2 WHERE id = 1; UPDATE sites SET kind = '' WHERE id = 2")
    assert failing(client) == [1, 2]


@pytest.mark.usefixtures("sites")
@pytest.mark.parametrize("kind", ["numeric(9, 5)", "real", "text"])
def test_accepted_rows_may_have_other_types_and_letter_case(client, kind):
    client.sql(f'CREATE TABLE passed ("LON" {kind}, "Lat" {kind}, id bigint)')
    client.sql("INSERT INTO passed VALUES (80.1, 20.1, 1), (11, NULL, 2), (0, 0, 4)")
    assert failing(client) == [3]


@pytest.mark.usefixtures("sites")
def test_accepted_rows_need_the_coordinates(client):
    client.sql("CREATE TABLE passed AS SELECT id, lat FROM sites")
    with pytest.raises(LofError, match='has no column "lon"'):
        failing(client)


def test_the_documented_loop_settles_every_row(db):
    page = Path(__file__).parents[3].joinpath("docs", "checks.md").read_text()
    section = page.partition("## Review the failures")[2].partition("\n## ")[0]
    prepare, night, repair, accept = re.findall(r"```sql\n(.*?)```", section, re.DOTALL)
    load(db, "sites", CLEAN)
    load(db, "staging", [(48, 11), (-48.5, 11.5), (20.1, 80.1), (0, 0)], first_id=1001)
    db.execute("ALTER TABLE sites ADD name text; ALTER TABLE staging ADD name text")
    db.execute(f"SELECT lof_track('sites'); {prepare}")

    def ids(table):
        return value(db, f"SELECT coalesce(array_agg(id ORDER BY id), '{{}}') FROM {table}")

    db.execute(night)
    assert (ids("staging"), ids("sites WHERE id > 1000")) == ([1002, 1003, 1004], [1001])
    db.execute(repair)
    db.execute(accept.replace("2001", "1003"))
    db.execute(night)
    assert (ids("staging"), ids("sites_lof WHERE id > 1000")) == ([1004], [1001, 1002, 1003])
    assert value(db, "SELECT lat FROM sites WHERE id = 1002") == 48.5
    history = db.execute("SELECT id, lat, problem FROM failures ORDER BY checked_at, id").fetchall()
    assert history == [
        (1002, -48.5, "misplaced"),
        (1003, 20.1, "outlier"),
        (1004, 0, "null_island"),
        (1004, 0, "null_island"),
    ]
    assert ids("lof_check('sites', accepted => 'accepted')") == []
