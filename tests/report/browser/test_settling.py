"""Marking rows, and handing them on as CSV and SQL."""

import csv
import re
import subprocess

import pytest
from psycopg import sql

from tests.support.reports import (
    column,
    totals,
)

pytestmark = pytest.mark.system

NASTY = "=cmd|' /C'!A0\r\n\\'); DROP TABLE sites; --\n\\! echo \u2028 :x \"é\", $$"


@pytest.fixture
def run(server, dsn):
    """Runs a script with psql, and gives what it prints."""

    def in_psql(script):
        command = [server.bin_dir / "psql", dsn, "-XAt", "-v", "ON_ERROR_STOP=1", "-f", script]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    return in_psql


def failing(db, source="sites"):
    found = db.execute("SELECT problem FROM lof_check(%s, accepted => 'accepted')", [source])
    return sorted(problem for (problem,) in found)


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_decisions_settle_the_rows_in_the_database(opened, db, run):
    page = opened()
    assert not page.one("#sql").is_enabled()
    page.click("#repair")
    page.click("#table tbody tr:nth-child(3) td")
    page.press("a", "r")
    assert column(page, "decision")[:5] == ["repair", "", "accepted", "by hand", ""]
    script = page.download("#sql")
    assert script.name == "sites-decisions.sql"
    assert run(script).endswith("INSERT 0 1\nUPDATE 1\nCOMMIT\n403||10\n")
    assert failing(db) == ["missing", "out_of_range"]
    assert db.execute("SELECT lat, lon FROM sites WHERE id = 401").fetchone() == (50, 10)
    assert "UPDATE 0" in run(script)
    assert totals(opened(accepted="accepted"))[0] == 2


def test_many_rows_are_settled_at_once(opened, db, run):
    db.execute("UPDATE sites SET lat = -lat WHERE id <= 60")
    db.execute("UPDATE sites SET lat = NULL WHERE id BETWEEN 61 AND 210")
    page = opened()
    page.click("#repair-all")
    assert page.texts("#shows [value=open], #shows [value=marked]") == [
        "Still to settle 152",
        "Marked 62",
    ]
    page.click("#accept-all")
    run(page.download("#sql"))
    assert db.execute("SELECT count(*) FROM accepted").fetchone() == (152,)
    assert failing(db) == ["outlier"]


def test_marks_survive_a_reload_and_a_new_report_until_the_row_moves(opened, db):
    page = opened()
    page.click("#table tbody tr td")
    page.press("r", "a", "a")
    page.reload()
    assert column(page, "decision")[:4] == ["repair", "accepted", "accepted", ""]
    stored = page.value("Object.keys(localStorage)")
    assert len(stored) == 3 and all(re.fullmatch(r"pglof( \w+-\w+){2}", name) for name in stored)
    db.execute("UPDATE sites SET lon = 31 WHERE id = 402")
    page = opened()
    assert column(page, "decision")[:4] == ["repair", "accepted", "", ""]
    page.click("#repair")
    page.reload()
    assert column(page, "decision")[:2] == ["", "accepted"]
    page.one("#unmark-all").click()
    page.driver.switch_to.alert.dismiss()
    assert column(page, "decision")[1] == "accepted"
    db.execute("CREATE TABLE other AS TABLE sites")
    assert not any(column(opened("other"), "decision"))


def test_the_csv_has_the_rows_in_view_in_their_order(opened, db, name_sites):
    name_sites(db)
    page = opened(fragment="#show=failing&in.country=WW")
    page.click("#accept")
    page.click("#table th:first-child button")
    rows = rows_of(page.download("#csv"))
    assert [row["id"] for row in rows] == column(page, "id") == ["7", "401", "403"]
    (lof,) = db.execute("SELECT lof FROM lof_explain('sites', 401)").fetchone()
    assert rows[1] == {
        **{"id": "401", "name": "Site 401", "country": "WW", "latitude": "-50", "longitude": "10"},
        **{"score": repr(lof), "problem": "misplaced", "decision": "accepted"},
        "hint": "flip the sign of latitude: (50, 10)",
        **{"repair_latitude": "50", "repair_longitude": "10"},
    }
    assert (rows[0]["name"], rows[2]["latitude"], rows[2]["score"]) == ("Zürich", "", "")


def test_text_stays_text_in_both_downloads(opened, db, run):
    table = sql.Identifier('x"; \n\\q')
    columns = "{1} || id AS id, {1} AS name, '@' AS \"=a\", lat, lon"
    db.execute(sql.SQL(f"CREATE TABLE {{0}} AS SELECT {columns} FROM sites").format(table, NASTY))
    page = opened(table.as_string(), with_columns=["name", "=a"], fragment="#show=failing")
    first = rows_of(page.download("#csv"))[0]
    assert (first["id"], first["name"], first["'=a"]) == (f"'{NASTY}401", f"'{NASTY}", "'@")
    page.click("#repair")
    page.click("#accept-all")
    assert (
        run(page.download("#sql")) == "SET\nBEGIN\nCREATE TABLE AS\nINSERT 0 3\nUPDATE 1\nCOMMIT\n"
    )
    assert failing(db, table.as_string()) == []
    assert db.execute("SELECT count(*) FROM sites").fetchone() == (404,)
